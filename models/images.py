"""Image resizing, and the normalisation that ImageNet networks expect."""

import cv2
import numpy as np

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def fit_short_side(shape: tuple[int, ...], short_side: int, multiple: int = 1) -> tuple[int, int]:
    """Return `shape` scaled to `short_side`, with each side rounded to a `multiple`."""
    scale = short_side / min(shape[:2]) / multiple
    return max(round(shape[0] * scale), 1) * multiple, max(round(shape[1] * scale), 1) * multiple


def resize(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize to (height, width): by area when shrinking, bilinearly when enlarging."""
    method = cv2.INTER_AREA if shape[0] < image.shape[0] else cv2.INTER_LINEAR
    return cv2.resize(image, (shape[1], shape[0]), interpolation=method)
