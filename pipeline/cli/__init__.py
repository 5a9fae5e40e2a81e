"""The `depth2action` command, with a file for each of its commands."""

import argparse
import gc
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from configs.errors import Depth2ActionError
from pipeline.cli import clean, compare, download, inspect, predict, status, train
from tasks.running.progress import log
from tasks.stages.stage import plain_errors

_COMMANDS = {
    "train": (train, "train and evaluate on a dataset, as RunDataset does"),
    "status": (status, "show what is done, failed and waiting"),
    "inspect": (inspect, "describe and draw an artifact, or what the model sees of a video"),
    "predict": (predict, "recognise the action in videos"),
    "compare": (compare, "set runs side by side"),
    "clean": (clean, "free stages or superseded artifacts, showing them first"),
    "download": (download, "fetch the weights that a configuration needs"),
}


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else list(argv)
    if words[:1] == ["train"] and words[1:] and not {"-h", "--help"} & set(words):
        train.run_with_luigi(words[1:])
    if argv is None:  # The whole process is ours.
        gc.freeze()  # Searching the imported modules for garbage would slow a quick command.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # End quietly under `| head`.
    arguments = _parser().parse_args(words)
    try:
        with plain_errors():
            return int(arguments.run(arguments) or 0)
    except Depth2ActionError as error:
        log(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="depth2action",
        description="Recognise human actions from depth.",
        epilog="To run a single stage: luigi --module pipeline EstimateDepth --dataset demo",
    )
    parser.add_argument("--version", action="version", version=version("depth2action"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module, about) in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=about, description=about))
    return parser
