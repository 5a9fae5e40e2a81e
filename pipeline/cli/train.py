"""`depth2action train`: train and evaluate, as `luigi --module pipeline RunDataset` does."""

from argparse import ArgumentParser

from luigi.cmdline import luigi_run

from pipeline import luigi_defaults
from pipeline.cli.flags import add_run_flags


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments for `--help` only. Luigi parses the command itself."""
    parser.epilog = (
        "--force writes the results again. Luigi's own flags work too, such as --workers."
    )
    add_run_flags(parser, needs_dataset=True)


def run_with_luigi(flags: list[str]) -> None:
    """Run RunDataset, and exit."""
    words = ["--module", "pipeline", "RunDataset", *flags]
    luigi_defaults.install(words)
    luigi_run(words)
