"""One-against-rest linear SVMs, solved by LIBLINEAR in the span of the training videos.

An SVM sees its samples only through their inner products. The rows of the Gram matrix's Cholesky
factor have the same inner products as the descriptors, and far fewer entries.
"""

import numpy as np

_JITTER = 1e-5  # duplicate videos make the Gram matrix singular
_BLOCK = 2048


def gram_matrix(descriptors: np.ndarray) -> np.ndarray:
    """All inner products between rows, in float64 from a few columns at a time."""
    gram = np.zeros((len(descriptors),) * 2)
    for start in range(0, descriptors.shape[1], _BLOCK):
        columns = descriptors[:, start : start + _BLOCK].astype(np.float64)
        gram += columns @ columns.T
    return gram


def solve_svm(gram: np.ndarray, labels: np.ndarray, classes: int, c: float) -> np.ndarray:
    """(samples, classes) coefficients: a video x scores (x . samples + 1) @ coefficients.

    This is LIBLINEAR's default problem (squared hinge loss), with a bias feature of 1.
    """
    from liblinear import liblinear, liblinearutil
    from scipy import linalg, sparse

    size = len(gram)
    kernel = gram + 1
    kernel[np.diag_indices(size)] += _JITTER
    factor = linalg.cholesky(kernel.T, overwrite_a=True, check_finite=False).T
    lower = np.tri(size, dtype=bool)
    columns = np.broadcast_to(np.arange(size, dtype=np.int32), lower.shape)[lower]
    rows = sparse.csr_matrix((factor[lower], columns, np.arange(size + 1).cumsum()), lower.shape)

    liblinear.liblinear.srand(1)  # it visits samples in the order of C's global generator
    model = liblinearutil.train(labels.astype(np.float64), rows, f"-s 1 -c {c!r} -e 0.01 -q")
    seen = model.get_labels()  # in order of first appearance
    vectors = np.ctypeslib.as_array(model.w, (size, 1 if len(seen) == 2 else len(seen)))
    weights = np.zeros((size, classes))
    weights[:, seen] = vectors * [1, -1] if len(seen) == 2 else vectors
    return np.asarray(linalg.solve_triangular(factor, weights, trans="T", lower=True))


def combine(descriptors: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Map coefficients back to (dimensions, classes) weights."""
    starts = range(0, descriptors.shape[1], _BLOCK)
    blocks = [descriptors[:, i : i + _BLOCK].astype(np.float64).T @ coefficients for i in starts]
    return np.concatenate(blocks).astype(np.float32)
