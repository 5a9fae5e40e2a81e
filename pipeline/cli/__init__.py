"""The `depth2action` command. `luigi --module pipeline` also runs single stages."""

import argparse
import gc
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from luigi.cmdline import luigi_run

from configs.errors import Depth2ActionError
from configs.loading import load_settings
from pipeline import luigi_defaults
from pipeline.cli.clean import clean
from pipeline.cli.compare import compare
from pipeline.cli.predict import FORMATS, MOST_PLOTTED, PLOT_SUFFIXES, predict
from pipeline.cli.status import show_status
from pipeline.prediction import Prediction
from pipeline.recognizer import Recognizer
from pipeline.run import RunDataset
from storage.media.files import content_files
from tasks.running.job import Flags, Job
from tasks.running.progress import say
from tasks.stages.parameters import JoinRepeats
from tasks.stages.stage import Stage, plain_errors
from tasks.steps.depth import depth_step
from tasks.steps.features import stream_step
from tasks.steps.step import Step
from tasks.steps.workspace import Workspace

type Arguments = argparse.Namespace


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else list(argv)
    if words[:1] == ["train"] and words[1:] and not {"-h", "--help"} & set(words):
        _train(words[1:])
    if argv is None:  # the process is ours
        gc.freeze()  # as in luigi_defaults
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly under `| head`
    arguments = _parser().parse_args(words)
    try:
        with plain_errors():
            return int(arguments.run(arguments) or 0)
    except Depth2ActionError as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130


def _train(flags: list[str]) -> None:
    """Run RunDataset and exit. Luigi parses the flags, so flags such as --workers work too."""
    words = ["--module", "pipeline", "RunDataset", *flags]
    luigi_defaults.install(words)
    luigi_run(words)


def _flags(arguments: Arguments) -> Flags:
    return Flags(*(getattr(arguments, name) for name in Flags._fields))


def _status(arguments: Arguments) -> None:
    show_status(_flags(arguments), verify=arguments.verify)


def _clean(arguments: Arguments) -> None:
    stages = [name for word in arguments.stages for name in word.split(",") if name]
    clean(_flags(arguments), stages=stages, superseded=arguments.superseded, yes=arguments.yes)


def _download(arguments: Arguments) -> None:
    if arguments.dataset:
        settings = Job(_flags(arguments)).settings
    else:
        settings = load_settings(arguments.config, arguments.set)
    workspace = Workspace(Path(arguments.work_dir), settings)
    goals: list[Step] = [stream_step(workspace, stream) for stream in settings.streams.values()]
    goals = goals if settings.method == "svm" else [depth_step(workspace)]
    for weights in dict.fromkeys(w for g in goals for step in g.lineage() for w in step.weights):
        print(weights.fetch())


def _inspect(arguments: Arguments) -> None:
    from pipeline.cli.inspect import inspect_file, inspect_video

    if arguments.target.lower().endswith(".h5"):
        inspect_file(Path(arguments.target), arguments.output)
        return
    if not arguments.dataset and not content_files(arguments.target):
        raise Depth2ActionError(
            f"There is no file {arguments.target}. To find a video by name, add --dataset."
        )
    flags = _flags(arguments)._replace(dataset=arguments.dataset or arguments.target)
    inspect_video(RunDataset(**flags._asdict()).job, arguments.target, arguments.output)


def _predict(arguments: Arguments) -> int:
    if arguments.top < 1:
        raise Depth2ActionError(f"--top must be at least 1, not {arguments.top}")
    if arguments.step is not None and arguments.window is None:
        raise Depth2ActionError("--step goes with --window")
    is_timeline, plot = arguments.live or arguments.window is not None, arguments.plot
    if plot and not (is_timeline and len(arguments.videos) <= MOST_PLOTTED):
        raise Depth2ActionError(
            f"--plot goes with --live or --window, and {MOST_PLOTTED} videos at most"
        )
    if plot and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise Depth2ActionError(f"--plot {plot} must end in one of: {', '.join(PLOT_SUFFIXES)}")
    recognizer = Recognizer.load(arguments.model, split=arguments.split, device=arguments.device)

    def answer(video: str) -> Iterable[Prediction]:
        if arguments.window is not None:
            return recognizer.timeline(
                video, window_seconds=arguments.window, step_seconds=arguments.step
            )
        return recognizer.follow(video) if arguments.live else [recognizer.predict(video)]

    options = {"top": arguments.top, "style": arguments.style, "plot": plot}
    return 0 if predict(answer, arguments.videos, is_timeline=is_timeline, **options) else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="depth2action",
        description="Recognise human actions from depth.",
        epilog="To run a single stage: luigi --module pipeline EstimateDepth --dataset demo",
    )
    parser.add_argument("--version", action="version", version=version("depth2action"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[Arguments], object], about: str
    ) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=about, description=about)
        subparser.set_defaults(run=run)
        return subparser

    def add_run_flags(subparser: argparse.ArgumentParser, *, needs_dataset: bool) -> None:
        group = subparser.add_argument_group("the run's flags, as given to luigi")
        for name in Flags._fields:
            group.add_argument(
                "--" + name.replace("_", "-"),
                default=Flags._field_defaults.get(name, ""),
                action=JoinRepeats if name == "set" else "store",
                required=needs_dataset and name == "dataset",
                help=getattr(Stage, name).description,
            )

    # Only its help is given here, as `main` hands the command itself to Luigi.
    sub = commands.add_parser(
        "train",
        help="train and evaluate on a dataset",
        description="Train and evaluate, as `luigi --module pipeline RunDataset` does.",
        epilog="Luigi's own flags work too, such as --workers 2.",
    )
    add_run_flags(sub, needs_dataset=True)

    sub = command("status", _status, "show what is done, failed and waiting")
    sub.add_argument("--verify", action="store_true", help="read all artifacts; remove the damaged")
    add_run_flags(sub, needs_dataset=True)

    sub = command("inspect", _inspect, "describe and draw an artifact, or a video's stages")
    sub.add_argument("target", help="an .h5 file, a video file, or a video's name in --dataset")
    sub.add_argument("-o", "--output", type=Path, help="a .png, .jpg, .mp4 or .avi file to write")
    add_run_flags(sub, needs_dataset=False)

    sub = command("predict", _predict, "recognise the action in videos")
    sub.add_argument("model", type=Path, help="a run's model.h5, or its results folder")
    sub.add_argument("videos", nargs="+", metavar="video", help="a file or a folder of frames")
    sub.add_argument("--top", type=int, default=3, help="how many classes to show (default: 3)")
    sub.add_argument("--format", dest="style", choices=FORMATS, default=FORMATS[0])
    over_time = sub.add_mutually_exclusive_group()
    over_time.add_argument("--live", action="store_true", help="answer after each frame (PRNN)")
    over_time.add_argument("--window", type=float, metavar="SECONDS", help="give a timeline")
    sub.add_argument("--step", type=float, metavar="SECONDS", help="between windows")
    sub.add_argument("--plot", type=Path, metavar="FILE", help="draw the confidence over time")
    sub.add_argument("--split", type=int, help="use only this split's model")
    sub.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")

    sub = command("compare", lambda given: compare(given.runs), "set runs side by side")
    sub.add_argument("runs", nargs="*", type=Path, default=[Path("work")], help="results folders")

    sub = command("clean", _clean, "free stages or superseded artifacts, showing them first")
    sub.add_argument(
        "--stages", nargs="+", default=[], metavar="STAGE", help="such as frames depth"
    )
    sub.add_argument("--superseded", action="store_true", help="what these settings do not use")
    sub.add_argument("-y", "--yes", action="store_true", help="do not ask")
    add_run_flags(sub, needs_dataset=True)

    sub = command("download", _download, "fetch the weights that a configuration needs")
    add_run_flags(sub, needs_dataset=False)
    return parser


if __name__ == "__main__":
    sys.exit(main())
