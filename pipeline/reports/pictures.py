"""Draw what artifacts hold, as uint8 RGB."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from configs.errors import Depth2ActionError
from models.images import resize
from models.maps.jpeg import JpegFrames
from models.maps.shading import depth_images, motion_images
from models.rows import Output, Rows, evenly_spaced, take
from models.sources.color import MAX_FLOW_PIXELS
from storage.cache.atomic import atomic_path

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
MOVIE_CODECS = {".mp4": "mp4v", ".avi": "MJPG"}
_GAP = 4


def colorize(brightness: np.ndarray) -> np.ndarray:
    """Map values to colours, from dark violet at 0 to pale yellow at 1."""
    levels = (255 * brightness).astype(np.uint8)
    return np.ascontiguousarray(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1])


def flow_colors(flow: np.ndarray) -> np.ndarray:
    """Draw (2, height, width) flow in pixels, with direction as hue and speed as brightness."""
    right, down = flow.astype(np.float32)
    speed, angle = cv2.cartToPolar(right, down, angleInDegrees=True)
    hsv = np.dstack([angle, np.ones_like(angle), np.tanh(speed / 4)])
    return np.asarray(255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB).clip(0, 1), np.uint8)


def tracks(points: np.ndarray) -> np.ndarray:
    """Draw (tracks, points, 2) positions, given as column and row, as lines on black."""
    width, height = np.maximum(points.max(axis=(0, 1), initial=0) + 2, (160, 120)).astype(int)
    picture = np.zeros((height, width, 3), np.uint8)
    lines = list(np.rint(points[:: len(points) // 500 + 1]).astype(np.int32))
    return cv2.polylines(picture, lines, False, (120, 255, 160), 1, cv2.LINE_AA)


def network_input(image: np.ndarray) -> np.ndarray:
    """Draw (channels, [time,] height, width). A clip or flow stack shows its middle frame."""
    if image.ndim == 4:
        image = image[:, image.shape[1] // 2]
    if len(image) == 1:
        return colorize(image[0])
    if len(image) == 3:
        return np.ascontiguousarray((255 * image).astype(np.uint8).transpose(1, 2, 0))
    pairs = image.reshape(-1, 2, *image.shape[1:])
    return flow_colors((2 * pairs[len(pairs) // 2] - 1) * MAX_FLOW_PIXELS)


def enlarge(picture: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resize with no smoothing, so that a matrix's cells stay cells."""
    return cv2.resize(picture, shape[::-1], interpolation=cv2.INTER_NEAREST)


def heat_map(conv5: np.ndarray, under: np.ndarray | None = None) -> np.ndarray:
    """Draw the strength of a (channels, height, width) activation, over `under` if given."""
    energy = np.linalg.norm(conv5.astype(np.float32).reshape(-1, *conv5.shape[-2:]), axis=0)
    shape = (224, 224) if under is None else under.shape
    heat = colorize(resize((energy - energy.min()) / (np.ptp(energy) or 1), shape))
    if under is None:
        return heat
    grey = under.mean(axis=2, keepdims=True)
    return np.asarray(0.65 * heat + 0.35 * grey, np.uint8)


def rows_of(output: Output, dataset: str) -> Rows:
    return JpegFrames(output) if dataset == "jpeg" else output[dataset]


def painter(output: Output, dataset: str) -> Callable[[int], np.ndarray]:
    """Return a function that draws a row of the dataset. Maps share the whole video's range."""
    rows = rows_of(output, dataset)
    if dataset == "jpeg":
        return rows.__getitem__
    if dataset == "conv5":
        return lambda row: heat_map(rows[row])
    if dataset == "flow":
        return lambda row: flow_colors(rows[row])
    shade = depth_images if dataset == "depth" else motion_images
    reference = take(rows, evenly_spaced(range(len(rows)), 8))
    return lambda row: colorize(shade(rows[row], reference))


def grid(rows: Sequence[Sequence[np.ndarray]], titles: Sequence[str] = ()) -> np.ndarray:
    """Arrange pictures in rows, at the size of the first, with a title over each column."""
    height, width = rows[0][0].shape[:2]
    top = 24 if titles else 0
    size = top + len(rows) * (height + _GAP) - _GAP, len(rows[0]) * (width + _GAP) - _GAP
    even_size = [side + side % 2 for side in size]  # Video codecs need even sides.
    sheet = np.full((*even_size, 3), 255, np.uint8)
    for row, pictures in enumerate(rows):
        for column, picture in enumerate(pictures):
            y, x = top + row * (height + _GAP), column * (width + _GAP)
            sheet[y : y + height, x : x + width] = resize(picture, (height, width))
    for column, title in enumerate(titles):
        corner = column * (width + _GAP) + 2, 17
        cv2.putText(sheet, title, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
    return sheet


def encode(picture: np.ndarray, suffix: str) -> bytes:
    return cv2.imencode(suffix, picture[..., ::-1])[1].tobytes()


def is_movie(path: Path) -> bool:
    if path.suffix.lower() not in (*PICTURE_SUFFIXES, *MOVIE_CODECS):
        valid = ", ".join((*PICTURE_SUFFIXES, *MOVIE_CODECS))
        raise Depth2ActionError(f"--output {path} must end in one of: {valid}")
    return path.suffix.lower() in MOVIE_CODECS


def save_picture(path: Path, picture: np.ndarray) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(encode(picture, path.suffix.lower()))


def save_movie(path: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    remaining = iter(frames)
    first = next(remaining)
    codec = cv2.VideoWriter.fourcc(*MOVIE_CODECS[path.suffix.lower()])
    with atomic_path(path, suffix=path.suffix) as temporary:  # The suffix sets the container.
        writer = cv2.VideoWriter(str(temporary), codec, fps, (first.shape[1], first.shape[0]))
        if not writer.isOpened():
            raise Depth2ActionError(f"OpenCV can't write {path}")
        try:
            for frame in chain([first], remaining):
                writer.write(np.ascontiguousarray(frame[..., ::-1]))
        finally:
            writer.release()
