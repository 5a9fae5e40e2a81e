"""What the benchmarks share: timing whole commands, and stand-ins for data that is not at hand."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks import baseline
from models.halves import to_half
from pipeline import ExtractFeatures, RunDataset
from storage.media.files import find_videos
from tasks.steps.features import FeaturesStep

BUILTIN = "depth.model=builtin"
EVERY_FRAME = "depth.keyframe_rate=null"
VIDEO_STAGES = (
    "ExtractFrames",
    "EstimateDepth",
    "NormalizeDepth",
    "ComputeMotionMaps",
    "ExtractFeatures",
)
FIT_STAGES = ("FitCodebook", "EncodeVideos", "TrainSvm")
_SMALL_PARENT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Cost(NamedTuple):
    seconds: float
    peak_gb: float  # of the largest process
    printed: str


def measure(folder: Path, program: str, *words: object) -> Cost:
    """Run a command in `folder`, under a small parent whose memory does not count."""
    command = map(str, [Path(sys.executable).with_name(program), *words])
    start = time.perf_counter()
    run = subprocess.run(
        [sys.executable, "-S", "-c", _SMALL_PARENT, *command],
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    if run.returncode:
        sys.exit(run.stderr)
    *printed, peak_kb = run.stdout.splitlines()
    return Cost(time.perf_counter() - start, int(peak_kb) * 1024 / 1e9, "\n".join(printed))


def luigi(folder: Path, task: str, *flags: object) -> Cost:
    return measure(folder, "luigi", "--module", "pipeline", task, *flags)


def gather(sources: Sequence[Path], folder: Path, copies: int = 1) -> int:
    """Put the videos in `folder`, each copy with other bytes at its end. Returns their frames."""
    paths = [
        path
        for source in sources
        for path in ([source] if source.is_file() else [source / n for n in find_videos(source)])
    ]
    folder.mkdir()
    for path in paths:
        for copy in range(copies):
            (folder / f"{copy}-{path.name}").write_bytes(path.read_bytes() + bytes(copy))
    return copies * sum(len(baseline.read_frames(path)) for path in paths)


def write_clip(path: Path, frames: np.ndarray, count: int) -> None:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, frames.shape[2:0:-1])
    for frame in islice(cycle(frames), count):
        writer.write(frame)
    writer.release()


def stand_in_videos(root: Path, names: Iterable[str]) -> None:
    """Tiny videos that all differ."""
    write_clip(root / "tiny.avi", np.zeros((1, 32, 32, 3), np.uint8), 2)
    tiny = (root / "tiny.avi").read_bytes()
    (root / "tiny.avi").unlink()
    for name in names:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(tiny + name.encode())
    time.sleep(2)  # or the newest files would be read again by every command


def stand_in_features(run: RunDataset, images: int) -> FeaturesStep:
    """Random features, the same for every stream, that depend on the class and on the video.

    As in real ones, about a quarter of fc6 and a tenth of conv5 are not zero.
    """
    rng, cache = np.random.default_rng(0), run.job.cache
    step = FeaturesStep.of(run.job.workspace, run.job.settings.streams["depth-spatial"])
    others = [each for each in ExtractFeatures.steps(run.job.workspace) if each is not step]
    kinds = {"fc6": ((4096,), -0.7), "conv5": ((512, 7, 7), -1.3)}
    mixing = {n: rng.standard_normal((64, shape[0]), np.float32) for n, (shape, _) in kinds.items()}
    labels = sorted({video.label for video in run.job.videos})
    classes = {label: 0.35 * rng.standard_normal(64, np.float32) for label in labels}
    for video in run.job.videos:
        content = classes[video.label] + rng.standard_normal(64, np.float32)
        features = {}
        for name, (shape, offset) in kinds.items():
            noise = rng.standard_normal((images, *shape), np.float32)
            mean = np.resize(content @ mixing[name] / 12 + offset, shape[::-1]).T
            features[name] = to_half((mean + 0.7 * noise).clip(0))
        cache.slot(step, video).store({}, [features])
        for other in others:
            cache.folder(other).mkdir(exist_ok=True)
            os.link(cache.path(step, video), cache.path(other, video))
    return step
