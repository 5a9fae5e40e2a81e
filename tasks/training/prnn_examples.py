"""Build PRNN's training examples from depth artifacts and skeleton files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from configs.errors import Depth2ActionError
from configs.settings import Prnn
from models.halves import to_half
from models.prnn.examples import Example, center_on_hip, smooth
from models.prnn.inputs import FramePreprocessor, kept_frames
from storage.cache.artifacts import Reader
from storage.media.header import WHOLE
from storage.media.skeletons import read_skeleton
from tasks.cluster.parallel import on_cores
from tasks.running.history import format_bytes
from tasks.running.job import Job
from tasks.running.video import Video
from tasks.steps.depth import depth_step


def read_examples(
    job: Job, videos: Sequence[Video], labels: Sequence[int], *, with_joints: bool
) -> tuple[list[Example], dict[str, str]]:
    """Return an example for each video, and the problem with each bad skeleton by video name.

    A video with no usable skeleton gets one in which no joint is known.
    """
    paths = [job.cache.path(depth_step(job.workspace), video) for video in videos]
    _check_memory(job.settings.prnn, paths)
    read = partial(_read_example, job.settings.prnn, with_joints)
    clips = list(zip(videos, labels, paths, strict=True))
    found = list(on_cores(read, clips, job.workspace.share.cores))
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


def _check_memory(options: Prnn, paths: Sequence[Path]) -> None:
    counts = [len(Reader(path)["depth"]) for path in paths]
    frames = sum(len(kept_frames(range(count), options.input)) for count in counts)
    needed = 2 * options.input.views * options.input.size**2 * frames
    if needed > psutil.virtual_memory().total:
        raise Depth2ActionError(
            f"The training frames take {format_bytes(needed)} of memory, more than this machine "
            "has. Lower prnn.input.size or prnn.input.max_frames."
        )


def _read_example(
    options: Prnn, with_joints: bool, clip: tuple[Video, int, Path]
) -> tuple[Example, str]:
    """Return the example, and what is wrong with its skeleton, if anything."""
    video, label, path = clip
    depth, preprocessor = Reader(path)["depth"], FramePreprocessor(options.input)
    rows = list(kept_frames(range(len(depth)), options.input))
    images = to_half(np.stack([preprocessor(depth[row]) for row in rows]))
    plain = _without_joints(Example(images, images, images, label), 0, 0)
    if not (with_joints and video.joints and preprocessor.region):
        return plain, ""
    if video.span != WHOLE:
        return plain, "joints are read only for whole recordings, not for ranges"
    try:
        skeleton = read_skeleton(video.joints, video.path, len(depth))
    except Depth2ActionError as error:
        return plain, str(error)
    window = options.training.smoothing
    positions = preprocessor.region.positions(smooth(skeleton.pixels, window))
    points = smooth(center_on_hip(skeleton.points, skeleton.hip), window)
    return Example(images, positions[rows], points[rows], label), ""


def _joints_size(example: Example) -> tuple[int, int]:
    """Return how many joints are regressed, and how many coordinates a skeleton has."""
    return example.positions.shape[1], example.points.shape[1]


def _without_joints(example: Example, joints: int, coordinates: int) -> Example:
    frames = len(example.images)
    positions, points = np.full((frames, joints, 2), np.nan), np.full((frames, coordinates), np.nan)
    return replace(example, positions=positions, points=points)
