"""The skeleton files of the sensor datasets, and a user's own joints, read into one form."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from configs.errors import BadVideoError, Depth2ActionError
from storage.datasets.dataset import read_lines
from storage.media.recordings import read_matlab, read_numpy, recording_header
from storage.media.sequences import depth_files

_KINECT_FOCAL = np.array([285.63 / 320, -285.63 / 240])  # The units are image widths and heights.


@dataclass(frozen=True)
class Skeleton:
    """Joints for each frame of a recording, with NaN for what is not known."""

    # (frames, 6 per person, 2): head, hands, feet and hip, as fractions of the image's sides.
    pixels: np.ndarray
    points: np.ndarray  # (frames, joints, 3 or 2): all joints, in the file's unit.
    # (frames, 3 or 2): the centre of the hips, or the midpoint between two people's.
    hip: np.ndarray


def read_skeleton(path: str, recording: str, frames: int) -> Skeleton:
    """Read a skeleton file, whose name tells its format."""
    name = os.path.basename(path).lower()
    try:
        if name.endswith(".npy"):
            skeleton = _read_user_joints(path, recording)
        elif name.endswith(".mat"):
            skeleton = _kinect(read_matlab(path), [0, 7, 11, 15, 19], hips=[3])
        elif name.endswith("_skeleton3d.txt"):
            skeleton = _msr(_read_numbers(path, 4))
        elif name.endswith("_skeleton.txt"):
            skeleton = _msr(_from_screen(_read_numbers(path, 4)))
        elif name == "skeleton_pos.txt":
            skeleton = _sbu(_by_frame(_read_numbers(path, 91), recording))
        else:
            skeleton = _cad60(_by_frame(_read_numbers(path, 171), recording))
    except (BadVideoError, ValueError, IndexError) as error:
        raise Depth2ActionError(f"The joints in {path} can't be read: {error}") from None
    if len(skeleton.pixels) != frames:
        raise Depth2ActionError(
            f"{path} has joints for {len(skeleton.pixels)} frames, and its recording has {frames}"
        )
    return skeleton


def _read_user_joints(path: str, recording: str) -> Skeleton:
    joints = np.array(read_numpy(path), float)
    if joints.ndim != 3 or joints.shape[1] < 6 or joints.shape[2] not in (2, 5):
        raise ValueError(f"the shape is {joints.shape}, and must be (frames, 6 or more, 2 or 5)")
    joints[~np.isfinite(joints)] = np.nan
    joints[~joints.any(axis=(1, 2))] = np.nan
    header = recording_header(recording, fps=1000)
    pixels = joints[..., :2] / [header.width, header.height]
    points = joints[..., 2:] if joints.shape[2] == 5 else pixels
    return Skeleton(pixels[:, :6], points, points[:, 5])


def _kinect(points: np.ndarray, extremities: list[int], hips: list[int]) -> Skeleton:
    """Build a skeleton from a Kinect's (frames, joints, xyz). An untracked joint has z = 0."""
    points = np.where(points[..., 2:] > 0, points, np.nan)
    hip = points[:, hips].mean(axis=1)
    key_joints = np.concatenate([points[:, extremities], hip[:, None]], axis=1)
    return Skeleton(0.5 + _KINECT_FOCAL * key_joints[..., :2] / key_joints[..., 2:], points, hip)


def _msr(rows: np.ndarray) -> Skeleton:
    return _kinect(rows[:, :3].reshape(-1, 20, 3), [19, 11, 12, 17, 18], hips=[6])


def _from_screen(rows: np.ndarray) -> np.ndarray:
    """Convert MSR's screen coordinates, which are pixels and 250 z, to xyz.

    A joint above the image has a huge row number.
    """
    z = np.where(rows[:, 1:2] < 1e6, rows[:, 2:3] / 250, 0)
    return np.hstack([(rows[:, :2] / [320, 240] - 0.5) / _KINECT_FOCAL * z, z])


def _cad60(rows: np.ndarray) -> Skeleton:
    starts = np.array([*range(10, 154, 14), *range(154, 170, 4)])
    return _kinect(rows[:, starts[:, None] + np.arange(3)], [0, 11, 12, 13, 14], hips=[7, 9])


def _sbu(rows: np.ndarray) -> Skeleton:
    """Build a skeleton with the person on the left first. The files list them in either order."""
    people = rows.reshape(-1, 2, 15, 3)
    people[..., 0] = 1 - people[..., 0]  # The images are mirrored relative to the skeletons.
    people = people[:, np.argsort(np.nanmean(people[..., 0], axis=(0, 2)))]
    hips = people[:, :, [9, 12]].mean(axis=2, keepdims=True)
    key_joints = np.concatenate([people[:, :, [0, 5, 8, 11, 14]], hips], axis=2).reshape(-1, 12, 3)
    millimetres = [2560, -1920, 1280]
    return Skeleton(
        key_joints[..., :2],
        people.reshape(-1, 30, 3) * millimetres,
        hips.mean(axis=(1, 2)) * millimetres,
    )


def _read_numbers(path: str, columns: int) -> np.ndarray:
    lines = [line.replace(",", " ").split() for line in read_lines(Path(path)) if line != "END"]
    if bad_lengths := [len(line) for line in lines if len(line) != columns]:
        raise ValueError(f"a row has {bad_lengths[0]} numbers, not {columns}")
    return np.array(lines, float).reshape(-1, columns)


def _by_frame(rows: np.ndarray, folder: str) -> np.ndarray:
    """Return, for each image, the row that begins with its number, without that number."""
    found = {int(row[0]): row[1:] for row in rows}
    numbers = [int(re.findall(r"\d+", os.path.basename(file))[-1]) for file in depth_files(folder)]
    if found.keys().isdisjoint(numbers):
        raise ValueError("no row has the number of an image")
    return np.stack([found.get(number, np.full(rows.shape[1] - 1, np.nan)) for number in numbers])
