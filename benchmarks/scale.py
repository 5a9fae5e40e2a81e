"""What large datasets and long videos cost, through the commands that users run.

python -m benchmarks.scale scheduling --lists UCF101/ucfTrainTestlist
python -m benchmarks.scale fits --lists UCF101/ucfTrainTestlist
python -m benchmarks.scale length --video CLIP
"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.harness import (
    BUILTIN,
    FIT_STAGES,
    VIDEO_STAGES,
    luigi,
    measure,
    stand_in_features,
    stand_in_videos,
    write_clip,
)
from pipeline import RunDataset, read_video
from storage.cache import artifacts
from storage.datasets.dataset import read_lines
from tasks.running.job import Flags
from tasks.running.repair import write_result

_LINKS_PER_FILE = 50_000  # ext4 allows 65,000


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
    stand_in_videos(root, names)
    return RunDataset(**Flags("ucf101", str(root), str(folder / "work"), set=BUILTIN)._asdict())


def pretend_finished(folder: Path, run: RunDataset) -> None:
    """Put a stand-in at every artifact's path, and the demo's results in the results folder."""
    paths = {path for part in run.walk(unfinished_only=False) for path in part.artifacts()}
    for index, path in enumerate(path for path in paths if path.suffix == ".h5"):
        if index % _LINKS_PER_FILE == 0:
            with artifacts.create(template := folder / f"template{index}.h5"):
                pass
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(template, path)
    tiny = f"{BUILTIN} depth.size=28 features.frames=1 streams.depth-temporal.source=depth"
    luigi(folder.parent, "RunDataset", "--dataset", "demo", "--set", tiny)
    for path in paths:
        if path.suffix != ".h5":
            write_result(path, next(folder.parent.glob(f"work/results/*/{path.name}")).read_bytes())


def scheduling(base: Path, lists: Path) -> None:
    flags = "--dataset", "ucf101", "--set", BUILTIN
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
    """One split and stream, on random features of one image a video."""
    stand_in_features(stand_in_ucf101(folder, lists, 1), images=1)
    flags = "--dataset", "ucf101", "--set", BUILTIN, "--split", "1", "--stream", "depth-spatial"
    for task in FIT_STAGES:
        cost = luigi(folder, task, *flags)
        print(f"{task:<13} {cost.seconds:6.0f} s {cost.peak_gb:6.2f} GB", flush=True)


def length(folder: Path, video: Path) -> None:
    """Each stage alone, on the clip looped. A small depth input makes it quick, and leaks plain."""
    frames = read_video(video)
    for minutes in (1, 10):
        write_clip(folder / f"{minutes}.mp4", frames, minutes * 60 * 30)
    print("peak memory        1 minute  10 minutes")
    for stage in VIDEO_STAGES:
        options = "--set", f"{BUILTIN} depth.size=28 run.batch_size=8"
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
