"""The sources of streams: which stored maps each reads, and the images that it makes of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from configs import settings
from configs.settings import Settings
from models.maps import Shading, depth_images, evenly_spaced, evenly_spaced_threes, motion_images
from tasks.motion import MotionStep
from tasks.normalize import NormalizeStep
from tasks.step import Step

Read = Callable[[list[int]], Iterable[np.ndarray]]
Sample = tuple[list[int], np.ndarray]  # the row that each image stands for, and the images

_MOST_PROJECTED = 120  # frames


@dataclass(frozen=True)
class Source:
    """`sample` chooses among some rows, and makes images of the maps that it reads for them."""

    step: type[Step]
    dataset: str
    sample: Callable[[range, Read, Settings], Sample]
    options: Callable[[Settings], dict[str, object]] = lambda s: {"frames": s.features.frames}
    frames_per_row: Callable[[Settings], int] = lambda _: 1
    is_aligned: bool = False  # whether every video gives the same views of a centred person


def _singly(shade: Shading, rows: range, read: Read, options: Settings) -> Sample:
    chosen = evenly_spaced(rows, options.features.frames)
    return chosen, shade(np.stack(list(read(chosen))))


def _in_threes(rows: range, read: Read, options: Settings) -> Sample:
    threes = evenly_spaced_threes(rows, options.features.frames, options.motion.length)
    maps = np.stack(list(read([row for three in threes for row in three])))
    return [middle for _, middle, _ in threes], depth_images(maps).reshape(-1, 3, *maps.shape[1:])


def _projected(rows: range, read: Read, _: Settings, *, of_motion: bool) -> Sample:
    from models.projections import motion_pictures, pose_pictures

    depth = np.stack(list(read(evenly_spaced(rows, _MOST_PROJECTED))))
    pictures = motion_pictures(depth) if of_motion else pose_pictures(depth)
    return [rows[len(rows) // 2]] * len(pictures), pictures


def _projections(*, of_motion: bool) -> Source:
    sample = partial(_projected, of_motion=of_motion)
    return Source(NormalizeStep, "depth", sample, lambda _: {}, is_aligned=True)


SOURCES: dict[settings.Source, Source] = {
    "depth": Source(NormalizeStep, "depth", partial(_singly, depth_images)),
    "mdmm": Source(
        MotionStep,
        "mdmm",
        partial(_singly, motion_images),
        frames_per_row=lambda s: s.motion.length,
    ),
    "difference": Source(MotionStep, "difference", partial(_singly, motion_images)),
    "moments": Source(
        NormalizeStep,
        "depth",
        _in_threes,
        lambda s: {"frames": s.features.frames, "gap": s.motion.length},
    ),
    "motion-views": _projections(of_motion=True),
    "pose-views": _projections(of_motion=False),
}
