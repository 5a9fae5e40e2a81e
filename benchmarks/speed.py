"""The product against `baseline.py`, in turn, as whole commands. Run nothing else meanwhile.

python -m benchmarks.speed videos CLIPS... [--device cuda --copies 20]
python -m benchmarks.speed depth-anything CLIPS...
python -m benchmarks.speed fits testTrainMulti_7030_splits
python -m benchmarks.speed commands MODEL CLIPS...
"""

import argparse
import json
import os
import shutil
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from benchmarks import baseline
from benchmarks.harness import (
    BUILTIN,
    EVERY_FRAME,
    FIT_STAGES,
    VIDEO_STAGES,
    gather,
    luigi,
    measure,
    stand_in_features,
    stand_in_videos,
)
from benchmarks.operations import count_operations, matrix_rate
from models.runtime import choose_runtime
from pipeline import ExtractFeatures, Recognizer, RunDataset, TrainSvm
from pipeline.reports.console import print_table
from storage.datasets.dataset import read_lines
from tasks.running import history
from tasks.running.job import Flags
from tasks.stages.stage import Stage

WHOLE_COMMAND = "Whole command"
type Seconds = Mapping[str, float]  # by stage, and under WHOLE_COMMAND


def run_stock(folder: Path, *words: object) -> Seconds:
    cost = measure(folder, "python", baseline.__file__, *words)
    return {**json.loads(cost.printed), WHOLE_COMMAND: cost.seconds}


def run_ours(task: Stage, folder: Path) -> Seconds:
    cost = measure(folder, "luigi", *task.arguments())
    stages = history.usage(task.walk(unfinished_only=False))
    return {name: used["seconds"] for name, used in stages.items()} | {WHOLE_COMMAND: cost.seconds}


def to_features(folder: Path, work: str, overrides: str, config: str = "") -> ExtractFeatures:
    flags = Flags(str(folder / "clips"), "", str(folder / work), config, overrides)
    return ExtractFeatures(**flags._asdict())


def show(
    stock: Seconds, ours: Seconds, operations: Counter[str] | None = None, device: str = "cpu"
) -> None:
    """Our share of the matrix rate counts the plain networks' operations, so it can pass 100%."""
    rows = [
        [name, f"{stock[name]:.1f}", f"{ours[name]:.1f}", f"{stock[name] / ours[name]:.2f}"]
        for name in (*VIDEO_STAGES, *FIT_STAGES, WHOLE_COMMAND)
        if name in stock
    ]
    header = ["Stage", "Baseline, s", "Ours, s", "Ratio"]
    if operations:
        operations[WHOLE_COMMAND] = operations.total()
        rate = matrix_rate(choose_runtime(device, "fp32", cores=1))
        header += [f"Baseline's share of {rate / 1e9:,.0f} GFLOPS", "Our share"]
        for row in rows:
            shares = (operations[row[0]] / side[row[0]] / rate for side in (stock, ours))
            row += [f"{share:.0%}" if share else "" for share in shares]
    print_table(header, rows)


def videos(folder: Path, arguments: argparse.Namespace) -> None:
    frames, device = gather(arguments.clips, folder / "clips", arguments.copies), arguments.device
    overrides = f"{BUILTIN} run.device={device}"
    operations = count_operations(folder / "clips", "builtin", 196)  # it fetches the weights too
    stock = run_stock(folder, "videos", "clips", folder, "--device", device)
    every = run_ours(to_features(folder, "every", f"{overrides} {EVERY_FRAME}"), folder)
    print(f"With {EVERY_FRAME}, which is the baseline's work")
    show(stock, every, operations, device)
    ours = run_ours(to_features(folder, "default", overrides), folder)
    print("\nBy default, with depth on keyframes, which is less work")
    show(stock, ours)

    fast = run_ours(to_features(folder, "fast", overrides, "fast"), folder)
    idle = to_features(folder, "idle", overrides).arguments()
    rest = measure(folder, "python", Path(__file__).with_name("idle_networks.py"), *idle).seconds
    light = sum(ours[name] for name in ("ExtractFrames", "NormalizeDepth", "ComputeMotionMaps"))
    whole, ratio = ours[WHOLE_COMMAND], stock[WHOLE_COMMAND] / fast[WHOLE_COMMAND]
    print(f"\n{frames:,} frames, {frames / whole:,.1f} a second")
    print(f"--config fast: {fast[WHOLE_COMMAND]:.1f} s, {ratio:.1f}x the baseline")
    print(f"The stages with no network: {light / whole:.1%} of the time")
    print(f"All but the networks' arithmetic: {rest:.1f} s, {rest / whole:.1%} of the time")


def depth_anything(folder: Path, arguments: argparse.Namespace) -> None:
    """V2 Small's architecture, with random weights, which take as long as trained ones."""
    import transformers

    config = transformers.DepthAnythingConfig()
    config.backbone_config.out_indices = [3, 6, 9, 12]
    transformers.DepthAnythingForDepthEstimation(config).save_pretrained(folder / "model")
    frames, model = gather(arguments.clips, folder / "clips"), str(folder / "model")
    operations = count_operations(folder / "clips", model, 238)
    options = folder, "--depth-model", model, "--device", arguments.device
    stock = run_stock(folder, "videos", "clips", *options, "--size", 238)
    overrides = f"depth.model={model} run.device={arguments.device} {EVERY_FRAME}"
    ours = run_ours(to_features(folder, "work", overrides), folder)
    show(stock, ours, operations, arguments.device)

    few = gather([min((folder / "clips").iterdir(), key=os.path.getsize)], folder / "one")
    large = run_stock(folder, "videos", "one", *options, "--size", 518)["EstimateDepth"] / few
    ratio = large / (ours["EstimateDepth"] / frames)
    print(f"\n{frames:,} frames. Other work: at its stock 518 lines, on {few} frames, the")
    print(f"baseline's depth takes {large:.2f} s a frame, {ratio:.1f}x as long as ours at 238")


def fits(folder: Path, arguments: argparse.Namespace) -> None:
    """One stream and all splits, on random features of five images a video."""
    root = folder / "hmdb51"
    shutil.copytree(arguments.lists, root / "lists")
    lines = [line for path in root.glob("lists/*.txt") for line in read_lines(path)]
    stand_in_videos(root, {f"videos/{line.rsplit(maxsplit=1)[0]}" for line in lines})
    (folder / "one.yaml").write_text("streams: {depth-spatial: {source: depth}}")
    flags = Flags("hmdb51", str(root), str(folder / "work"), str(folder / "one.yaml"), BUILTIN)
    run = RunDataset(**flags._asdict())
    step = stand_in_features(run, images=5)
    splits = [
        [
            [(str(run.job.cache.path(step, v)), v.label) for v in side]
            for side in (split.train, split.test)
        ]
        for split in run.job.protocol.splits.values()
    ]
    (folder / "splits.json").write_text(json.dumps(splits))

    stock = run_stock(folder, "fits", folder / "splits.json")
    ours = run_ours(TrainSvm(**flags._asdict()), folder)
    show(stock, ours)
    measure(folder, "luigi", *run.arguments())
    theirs = json.loads((folder / "accuracy.json").read_bytes())
    accuracy = json.loads((run.results / "results.json").read_bytes())["accuracy"]
    print(f"\nAccuracy on these features: baseline {theirs:.1%}, ours {accuracy:.1%}")


def commands(folder: Path, arguments: argparse.Namespace) -> None:
    ours = [measure(folder, "depth2action", "--help").seconds for _ in range(11)]
    luigis = [luigi(folder, "RunDataset", "--help").seconds for _ in range(11)]
    print(f"depth2action --help: {statistics.median(ours):.2f} s")
    print(f"luigi --module pipeline RunDataset --help: {statistics.median(luigis):.2f} s")

    gather(arguments.clips, folder / "clips")
    first, *others = sorted((folder / "clips").iterdir())
    whole = measure(folder, "depth2action", "predict", arguments.model.absolute(), first)
    print(f"depth2action predict, one clip: {whole.seconds:.1f} s")
    recognizer, speeds = Recognizer.load(arguments.model), []
    recognizer.predict(first)
    for clip in others:
        start = time.perf_counter()
        speeds.append(recognizer.predict(clip).end_seconds / (time.perf_counter() - start))
    print(f"Once loaded: {min(speeds):.1f}x to {max(speeds):.1f}x the speed of play")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    subparsers = parser.add_subparsers(required=True)
    for benchmark in (videos, depth_anything, fits, commands):
        command = subparsers.add_parser(benchmark.__name__.replace("_", "-"))
        command.set_defaults(benchmark=benchmark)
        if benchmark is commands:
            command.add_argument("model", type=Path)
        if benchmark is fits:
            command.add_argument("lists", type=Path)
        else:
            command.add_argument("clips", type=Path, nargs="+", help="videos, or folders of them")
        if benchmark in (videos, depth_anything):
            command.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
        if benchmark is videos:
            command.add_argument("--copies", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        arguments.benchmark(Path(folder), arguments)


if __name__ == "__main__":
    main()
