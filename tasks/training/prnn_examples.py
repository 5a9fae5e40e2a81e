"""Depth artifacts and skeleton files to PRNN's inputs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from configs.errors import Depth2ActionError
from configs.settings import PrnnInput
from models.halves import to_half
from models.prnn.examples import Example, about_the_hip, smooth
from models.prnn.inputs import Viewer, kept_frames
from storage.cache.artifacts import count_rows, read_pieces
from storage.media.skeletons import read_skeleton
from tasks.cluster.parallel import on_cores
from tasks.running.history import format_bytes
from tasks.steps.step import Step
from tasks.steps.workspace import Video


def read_images(
    depth: Path, options: PrnnInput, frames: range | None = None
) -> Iterator[np.ndarray]:
    """What the trained network sees of a whole recording, or of some of its `frames`."""
    rows = kept_frames(frames or range(count_rows(depth, "depth")), options)
    return map(Viewer(options), read_pieces(depth, "depth", rows[:: options.stride]))


def read_examples(
    depth: Step, videos: Sequence[Video], labels: Sequence[int], *, with_joints: bool
) -> tuple[list[Example], dict[str, str]]:
    """Return an example for each video, and by a video's name why its skeleton is unusable.

    A video with no usable skeleton gets one in which no joint is known.
    """
    options = depth.settings.prnn
    counts = [count_rows(depth.path(video), "depth") for video in videos]
    kept = [kept_frames(range(count), options.input) for count in counts]
    if (
        needed := 2 * options.input.views * options.input.size**2 * sum(map(len, kept))
    ) > psutil.virtual_memory().total:
        raise Depth2ActionError(
            f"The training frames take {format_bytes(needed)} of memory, more than this machine "
            "has. Lower prnn.input.size or prnn.input.max_frames."
        )

    def read(index: int) -> tuple[Example, str]:
        video, rows, viewer = videos[index], list(kept[index]), Viewer(options.input)
        maps = read_pieces(depth.path(video), "depth", rows)
        images = to_half(np.stack(list(map(viewer, maps))))
        plain = _without_joints(Example(images, images, images, labels[index]), 0, 0)
        if not (with_joints and video.joints and viewer.region):
            return plain, ""
        try:
            skeleton = read_skeleton(video.joints, video.path, counts[index])
        except Depth2ActionError as error:
            return plain, str(error)
        window = options.training.smoothing
        positions = viewer.region.positions(smooth(skeleton.pixels, window))
        points = smooth(about_the_hip(skeleton.points, skeleton.hip), window)
        return Example(images, positions[rows], points[rows], labels[index]), ""

    found = list(on_cores(read, range(len(videos)), depth.workspace.share.cores))
    sizes = Counter(_joints_size(example) for example, _ in found if example.points.size)
    usual = sizes.most_common(1)[0][0] if sizes else (0, 0)
    examples, problems = [], {}
    for video, (example, problem) in zip(videos, found, strict=True):
        is_usual = _joints_size(example) == usual
        if problem:
            problems[video.name] = problem
        elif example.points.size and not is_usual:
            problems[video.name] = f"{video.joints} has other joints or coordinates than the rest"
        examples.append(example if is_usual else _without_joints(example, *usual))
    return examples, problems


def _joints_size(example: Example) -> tuple[int, int]:
    """Return how many joints are regressed, and how many coordinates a skeleton has."""
    return example.positions.shape[1], example.points.shape[1]


def _without_joints(example: Example, joints: int, coordinates: int) -> Example:
    frames = len(example.images)
    positions, points = np.full((frames, joints, 2), np.nan), np.full((frames, coordinates), np.nan)
    return replace(example, positions=positions, points=points)
