"""One-vs-rest linear SVMs, solved by LIBLINEAR in the span of the training videos.

An SVM sees its samples only through their inner products. The rows of the Gram matrix's Cholesky
factor have the same inner products as the descriptors, and far fewer entries.

Only the few samples inside the margin decide the solution. So LIBLINEAR gets those that a quick
estimate puts there, and runs again with any that it missed. The result is that for all samples.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from models.halves import widen
from models.work import Mapper

_JITTER = 1e-4  # Duplicate videos make the Gram matrix singular, and rounding makes it worse.
_TOLERANCE = 0.01  # The tolerance applies to margins.
_SCREENING_STEPS = 20
_SCREENING_TOLERANCE = 0.02
_BLOCK_COLUMNS = 2048


def _blocks(descriptors: np.ndarray) -> Iterator[np.ndarray]:
    return (
        widen(descriptors[:, i : i + _BLOCK_COLUMNS])
        for i in range(0, descriptors.shape[1], _BLOCK_COLUMNS)
    )


def gram_matrix(descriptors: np.ndarray) -> np.ndarray:
    """Return all inner products between rows, in float32."""
    from scipy.linalg.blas import ssyrk

    half = np.zeros((len(descriptors),) * 2, np.float32, order="F")
    for columns in _blocks(descriptors):
        half = ssyrk(1, columns.T, beta=1, c=half, trans=1, overwrite_c=True)
    half[np.diag_indices_from(half)] /= 2
    return np.add(half, half.T, order="C")


def solve_svm(
    gram: np.ndarray, labels: np.ndarray, classes: int, c: float, map_classes: Mapper = map
) -> np.ndarray:
    """Return (samples, classes) coefficients. A video x scores (x . samples + 1) @ coefficients.

    This is LIBLINEAR's default problem (squared hinge loss), with a bias feature of 1.
    """
    seen = np.unique(labels)
    signs = np.where(labels == seen[:, None], np.float32(1), np.float32(-1))
    likely = _guess_margins(gram, signs, c) < 1 + _SCREENING_TOLERANCE
    solve_one = partial(_solve_one_vs_rest, gram, signs, likely, c)
    solved = np.zeros((len(gram), classes))
    solved[:, seen] = np.stack(list(map_classes(solve_one, range(len(seen)))), axis=1)
    return solved


def _solve_one_vs_rest(
    gram: np.ndarray, signs: np.ndarray, likely: np.ndarray, c: float, row: int
) -> np.ndarray:
    """Solve the SVM of one row of `signs`, starting from its `likely` support vectors."""
    active, to_add = np.zeros(len(gram), bool), np.array(likely[row])
    to_add[[signs[row].argmin(), signs[row].argmax()]] = True
    while to_add.any():
        active |= to_add
        products = gram[active]
        solution = _liblinear(products[:, active], signs[row, active], c)
        margins = signs[row] * (solution.astype(np.float32) @ products + solution.sum())
        to_add = ~active & (margins < 1 - _TOLERANCE)
    coefficients = np.zeros(len(gram))
    coefficients[active] = solution
    return coefficients


def solve_least_squares(gram: np.ndarray, labels: np.ndarray, classes: int, c: float) -> np.ndarray:
    """Solve as `solve_svm` does, but count a score beyond the margin as an error too."""
    from scipy import linalg

    system = np.add(gram, 1, dtype=np.float64)
    system[np.diag_indices(len(gram))] += 1 / (2 * c) + _JITTER
    signs = np.where(labels[:, None] == np.arange(classes), 1.0, -1.0)
    return np.asarray(linalg.solve(system, signs, overwrite_a=True, assume_a="pos"))


def _guess_margins(gram: np.ndarray, signs: np.ndarray, c: float) -> np.ndarray:
    """Estimate each sample's margin in each class's SVM, by a few ADMM steps on all the duals."""
    from scipy import linalg

    penalty = float(8 * (gram.diagonal().mean() - gram.mean())) + 0.1
    system = gram + np.float32(1)
    system[np.diag_indices(len(gram))] += 1 / (2 * c) + penalty
    inverse = linalg.inv(system.T, overwrite_a=True, check_finite=False, assume_a="pos")
    # This is the dual variable where positive, and the slack elsewhere.
    state = np.zeros_like(signs)
    for _ in range(_SCREENING_STEPS):
        duals = signs * ((signs * (1 + penalty * np.abs(state))) @ inverse)
        state += 1.7 * (duals - state.clip(min=0))
    return np.asarray(1 - penalty * state)


def _liblinear(gram: np.ndarray, signs: np.ndarray, c: float) -> np.ndarray:
    from liblinear import liblinear, liblinearutil
    from scipy import linalg, sparse

    size = len(gram)
    kernel = np.add(gram, 1, dtype=np.float64)
    kernel[np.diag_indices(size)] += _JITTER
    factor = linalg.cholesky(kernel.T, overwrite_a=True, check_finite=False).T
    lower = np.tri(size, dtype=bool)
    columns = np.broadcast_to(np.arange(size, dtype=np.int32), lower.shape)[lower]
    rows = sparse.csr_matrix((factor[lower], columns, np.arange(size + 1).cumsum()), lower.shape)

    liblinear.liblinear.srand(1)  # LIBLINEAR orders the samples by C's global random generator.
    options = f"-s 1 -c {c!r} -e {_TOLERANCE} -q"
    model = liblinearutil.train(signs.astype(np.float64), rows, options)
    weights = np.ctypeslib.as_array(model.w, (size,)) * model.get_labels()[0]
    solved = linalg.solve_triangular(factor, weights, trans="T", lower=True, check_finite=False)
    return np.asarray(solved)


def primal_weights(descriptors: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Map coefficients back to (dimensions, classes) weights."""
    return np.concatenate(
        [part.T @ coefficients.astype(np.float32) for part in _blocks(descriptors)]
    )
