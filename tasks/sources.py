"""The sources of streams: which stored maps each reads, and the images that it makes of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from configs import settings
from configs.settings import Settings
from models.maps.shading import color_images, depth_images, flow_images, motion_images
from storage.cache.artifacts import count_rows, read_pieces
from tasks.steps.flow import FlowStep
from tasks.steps.frames import FramesStep
from tasks.steps.motion import MotionStep
from tasks.steps.normalize import NormalizeStep
from tasks.steps.step import Step


class Shade(Protocol):
    def __call__(self, maps: np.ndarray, *, range_of: np.ndarray | None = None) -> np.ndarray:
        """(maps, [channels,] height, width), from 0 to 1."""


@dataclass(frozen=True)
class Source:
    step: type[Step]
    dataset: str
    shade: Shade
    stacked: int = 1  # the rows that make one image, as its channels
    is_spaced: bool = False  # whether those lie `motion.length` rows apart
    is_temporal: bool = False  # which decides its schedule in fine-tuning
    frames_per_row: Callable[[Settings], int] = lambda _: 1
    rightward: slice | None = None  # the channels that a mirror turns into their opposite
    project: Callable[[np.ndarray], np.ndarray] | None = None  # all the maps to aligned pictures

    def count(self, path: Path) -> int:
        return count_rows(path, "seconds" if self.dataset == "jpeg" else self.dataset)

    def read(self, path: Path, rows: Sequence[int]) -> Iterable[np.ndarray]:
        from models.maps.jpeg import read_frames

        is_jpeg = self.dataset == "jpeg"
        return read_frames(path, rows) if is_jpeg else read_pieces(path, self.dataset, rows)


def _motion_pictures(depth: np.ndarray) -> np.ndarray:
    from models.maps.projections import motion_pictures

    return motion_pictures(depth)


def _pose_pictures(depth: np.ndarray) -> np.ndarray:
    from models.maps.projections import pose_pictures

    return pose_pictures(depth)


SOURCES: dict[settings.Source, Source] = {
    "depth": Source(NormalizeStep, "depth", depth_images),
    "mdmm": Source(
        MotionStep,
        "mdmm",
        motion_images,
        is_temporal=True,
        frames_per_row=lambda s: s.motion.length,
    ),
    "difference": Source(MotionStep, "difference", motion_images, is_temporal=True),
    "moments": Source(NormalizeStep, "depth", depth_images, stacked=3, is_spaced=True),
    "motion-views": Source(NormalizeStep, "depth", depth_images, project=_motion_pictures),
    "pose-views": Source(NormalizeStep, "depth", depth_images, project=_pose_pictures),
    "rgb": Source(FramesStep, "jpeg", color_images),
    "flow": Source(
        FlowStep, "flow", flow_images, stacked=10, is_temporal=True, rightward=slice(0, None, 2)
    ),
}
