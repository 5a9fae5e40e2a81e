"""A small synthetic dataset: a drawn figure acts in a drawn room, seen through a pinhole camera."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from storage.datasets.dataset import Dataset
from storage.datasets.folder import read_folder

_WIDTH, _HEIGHT, _FOCAL, _EYE_METRES = 320, 240, 260.0, 1.1
_FRAMES = 12
_CLIPS = {"train": 5, "test": 3}


@dataclass(frozen=True)
class Pose:
    """A pose, in metres from the figure's starting point. `arms` is in radians."""

    right: float = 0
    nearer: float = 0
    crouch: float = 0
    stride: float = 0
    arms: float = 0.15


_ACTIONS: dict[str, Callable[[float], Pose]] = {
    "approach": lambda t: Pose(nearer=1.7 * t, stride=0.12 * np.sin(8 * t)),
    "cross": lambda t: Pose(right=1.6 * t - 0.8, stride=0.4 * np.sin(8 * t)),
    "squat": lambda t: Pose(crouch=0.55 * np.sin(np.pi * t)),
    "wave": lambda t: Pose(arms=1.9 + 0.8 * np.sin(7 * t)),
}


def read_demo(root: Path) -> Dataset:
    """Render the clips into `root` unless they are there, and read them as any folder."""
    if not root.is_dir() or not any(root.iterdir()):
        root.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=".demo-", dir=root.parent))
        try:
            _render_all(draft / "demo")
            (draft / "demo").replace(root)
        except OSError:
            if not (root / "train").is_dir():  # If it exists, another run has just rendered it.
                raise
        finally:
            shutil.rmtree(draft)
    return read_folder(root)


def _render_all(root: Path) -> None:
    rng = np.random.default_rng(0)
    for side, count in _CLIPS.items():
        for label, action in _ACTIONS.items():
            (root / side / label).mkdir(parents=True)
            for number in range(1, count + 1):
                _render_clip(root / side / label / f"{label}_{side}{number}.avi", action, rng)


def _render_clip(path: Path, action: Callable[[float], Pose], rng: np.random.Generator) -> None:
    room = _draw_room(rng)
    start = rng.uniform(-0.4, 0.4), rng.uniform(3.4, 4.2)
    clothes = rng.uniform(20, 170, (2, 3))
    mirror, pace = rng.choice([-1, 1]), rng.uniform(0.8, 1.1)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 12, (_WIDTH, _HEIGHT))
    for moment in np.linspace(0, pace, _FRAMES):
        frame = room.copy()
        _draw_figure(frame, action(moment), start, clothes)
        writer.write(np.ascontiguousarray(frame[:, ::mirror]))
    writer.release()


def _project(x: float, y: float, z: float) -> tuple[int, int]:
    return round(_WIDTH / 2 + _FOCAL * x / z), round(_HEIGHT / 2 - _FOCAL * (y - _EYE_METRES) / z)


def _draw_room(rng: np.random.Generator) -> np.ndarray:
    far, half, high = rng.uniform(5.5, 7), rng.uniform(2.2, 3), 2.8
    wall, floor = rng.uniform(170, 235, 3), rng.uniform(70, 150, 3)
    image = np.full((_HEIGHT, _WIDTH, 3), 240, np.uint8)

    def fill(corners: Sequence[tuple[float, float, float]], colour: np.ndarray) -> None:
        outline = np.array([_project(*corner) for corner in corners])
        cv2.fillConvexPoly(image, outline, colour.tolist(), cv2.LINE_AA)

    for row, z in enumerate(np.arange(1, far, 0.6).tolist()):
        for column, x in enumerate(np.arange(-half, half, 0.6).tolist()):
            tile = [(x, 0, z), (x + 0.6, 0, z), (x + 0.6, 0, z + 0.6), (x, 0, z + 0.6)]
            fill(tile, floor * (0.85 + 0.3 * ((row + column) % 2)))
    fill([(-half, 0, far), (half, 0, far), (half, high, far), (-half, high, far)], wall)
    for x in (-half, half):
        fill([(x, 0, 1), (x, 0, far), (x, high, far), (x, high, 1)], 0.8 * wall)
    x = rng.uniform(-half, half - 0.9)
    fill([(x, 0, far), (x + 0.9, 0, far), (x + 0.9, 2, far), (x, 2, far)], 0.8 * floor)
    return image


def _draw_figure(
    image: np.ndarray, pose: Pose, start: tuple[float, float], clothes: np.ndarray
) -> None:
    x, z = start[0] + pose.right, start[1] - pose.nearer
    hip, skin = 0.9 - pose.crouch, np.array([130.0, 165.0, 215.0])

    def limb(joints: list[tuple[float, float]], metres: float, colour: np.ndarray) -> None:
        line = np.array([_project(x + across, up, z) for across, up in joints])
        for width, shade in ((1, 0.7), (0.6, 1.0)):  # Darker edges make the limb look round.
            pixels = max(round(width * metres * _FOCAL / z), 1)
            cv2.polylines(image, [line], False, (shade * colour).tolist(), pixels, cv2.LINE_AA)

    for side in (-1, 1):
        knee = side * (0.1 + pose.stride / 2 + pose.crouch / 2), hip / 2
        limb([(0.09 * side, hip), knee, (side * (0.1 + pose.stride), 0.05)], 0.15, clothes[0])
        hand = side * (0.2 + 0.58 * np.sin(pose.arms)), hip + 0.5 - 0.58 * np.cos(pose.arms)
        limb([(0.2 * side, hip + 0.5), hand], 0.1, clothes[1])
        limb([hand, hand], 0.11, skin)
    limb([(0, hip + 0.1), (0, hip + 0.42)], 0.36, clothes[1])
    limb([(0, hip + 0.76), (0, hip + 0.78)], 0.21, np.full(3, 50.0))
    limb([(0, hip + 0.68), (0, hip + 0.73)], 0.18, skin)
