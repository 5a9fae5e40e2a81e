"""What large datasets and long videos cost, through the commands that users run.

python -m benchmarks.scale scheduling --lists UCF101/ucfTrainTestlist
python -m benchmarks.scale fits --lists UCF101/ucfTrainTestlist
python -m benchmarks.scale length --video CLIP
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pipeline import ExtractFeatures, RunDataset, read_video
from storage import artifacts
from storage.datasets.dataset import read_lines
from tasks.features import FeaturesStep
from tasks.job import Flags

_BUILTIN = "depth.model=builtin"
_VIDEO_STAGES = (
    "ExtractFrames",
    "EstimateDepth",
    "NormalizeDepth",
    "ComputeMotionMaps",
    "ExtractFeatures",
)
_LINKS_PER_FILE = 50_000  # ext4 allows 65,000


class Cost(NamedTuple):
    seconds: float
    peak_gb: float


def measure(folder: Path, *words: str) -> Cost:
    """Run one of our commands in `folder`, under a small parent whose memory does not count."""
    parent = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=2, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [
        sys.executable,
        "-c",
        parent,
        str(Path(sys.executable).with_name(words[0])),
        *words[1:],
    ]
    start = time.perf_counter()
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if run.returncode:
        sys.exit(run.stderr)
    return Cost(time.perf_counter() - start, int(run.stdout) * 1024 / 1e9)


def luigi(folder: Path, task: str, *flags: str) -> Cost:
    return measure(folder, "luigi", "--module", "pipeline", task, *flags)


def write_clip(path: Path, frames: np.ndarray, count: int) -> None:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, frames.shape[2:0:-1])
    for frame in islice(cycle(frames), count):
        writer.write(frame)
    writer.release()


def stand_in_ucf101(folder: Path, lists: Path, copies: int) -> RunDataset:
    """The official lists with each line `copies` times, over tiny videos that all differ."""
    root = folder / "data/ucf101"
    (root / "lists").mkdir(parents=True)
    names = set()
    for path in lists.glob("*list0?.txt"):
        listed = [line.split()[0] for line in read_lines(path)]
        listed = [name.replace(".avi", f"{n}.avi") for name in listed for n in range(copies)]
        (root / "lists" / path.name).write_text("\n".join(listed))
        names.update(listed)
    write_clip(folder / "tiny.avi", np.zeros((1, 32, 32, 3), np.uint8), 2)
    tiny = (folder / "tiny.avi").read_bytes()
    for name in names:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(tiny + name.encode())
    time.sleep(2)  # or the newest files would be read again by every command
    return RunDataset(**Flags("ucf101", str(root), str(folder / "work"), set=_BUILTIN)._asdict())


def pretend_finished(folder: Path, run: RunDataset) -> None:
    """Put a stand-in at every artifact's path, and the demo's results in the results folder."""
    paths = {path for part in run.walk(unfinished_only=False) for path in part.artifacts()}
    for index, path in enumerate(path for path in paths if path.suffix == ".h5"):
        if index % _LINKS_PER_FILE == 0:
            with artifacts.create(template := folder / f"template{index}.h5"):
                pass
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(template, path)
    tiny = f"{_BUILTIN} depth.size=28 features.frames=1 streams.depth-temporal.source=depth"
    luigi(folder.parent, "RunDataset", "--dataset", "demo", "--set", tiny)
    for path in paths:
        if path.suffix != ".h5":
            shutil.copy(next(folder.parent.glob(f"work/results/*/{path.name}")), path)


def scheduling(base: Path, lists: Path) -> None:
    flags = "--dataset", "ucf101", "--set", _BUILTIN
    print("videos   first scheduling  scheduling  status, new  finished rerun  status, finished")
    for copies in (1, 10):
        folder = base / f"times{copies}"
        run = stand_in_ucf101(folder, lists, copies)
        # With no workers, Luigi schedules every task and runs none.
        idle = *flags, "--workers", "0", "--retcode-not-run", "0"
        costs = [luigi(folder, "RunDataset", *idle) for _ in range(2)]
        costs.append(measure(folder, "depth2action", "status", *flags))
        pretend_finished(folder, run)
        costs.append(luigi(folder, "RunDataset", *flags))
        costs.append(measure(folder, "depth2action", "status", *flags))
        print(f"{len(run.job.videos):<7,}", *(f"{c.seconds:12.1f} s" for c in costs), flush=True)


def fits(folder: Path, lists: Path) -> None:
    """One split and stream, on random features of one image a video that depend on its class."""
    run = stand_in_ucf101(folder, lists, 1)
    rng = np.random.default_rng(0)
    step = FeaturesStep.of(run.job.workspace, run.job.settings.streams["depth-spatial"])
    others = [s for s in ExtractFeatures.steps(run.job.workspace) if s is not step]
    shapes = {"fc6": (1, 4096), "conv5": (1, 512, 7, 7)}
    means: dict[tuple[str, str], np.ndarray] = {}
    for video in run.job.videos:
        with step.create(video) as writer:
            for name, shape in shapes.items():
                mean = means.setdefault((video.label, name), 0.6 * rng.normal(size=shape))
                writer.append(name, (mean + rng.normal(-0.8, 1, shape)).clip(0).astype(np.float16))
        for other in others:
            other.folder.mkdir(exist_ok=True)
            os.link(step.path(video), other.path(video))
    flags = "--dataset", "ucf101", "--set", _BUILTIN, "--split", "1", "--stream", "depth-spatial"
    for task in ("FitCodebook", "EncodeVideos", "TrainSvm"):
        cost = luigi(folder, task, *flags)
        print(f"{task:<13} {cost.seconds:6.0f} s {cost.peak_gb:6.2f} GB", flush=True)


def length(folder: Path, video: Path) -> None:
    """Each stage alone, on the clip looped. A small depth input makes it quick, and leaks plain."""
    frames = read_video(video)
    for minutes in (1, 10):
        write_clip(folder / f"{minutes}.mp4", frames, minutes * 60 * 30)
    print("peak memory        1 minute  10 minutes")
    for stage in _VIDEO_STAGES:
        options = "--set", f"{_BUILTIN} depth.size=28 run.batch_size=8"
        costs = [luigi(folder, stage, "--dataset", f"{n}.mp4", *options) for n in (1, 10)]
        print(f"{stage:<17}", *(f"{cost.peak_gb * 1000:6.0f} MB" for cost in costs), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for benchmark, flag in ((scheduling, "--lists"), (fits, "--lists"), (length, "--video")):
        command = commands.add_parser(benchmark.__name__)
        command.add_argument(flag, dest="source", type=Path, required=True)
        command.set_defaults(benchmark=benchmark)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        arguments.benchmark(Path(folder), arguments.source)


if __name__ == "__main__":
    main()
