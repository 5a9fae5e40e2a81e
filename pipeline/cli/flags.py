"""The flags that name a run, which most commands share with `luigi`."""

from argparse import ArgumentParser, Namespace

from tasks.running.job import Flags
from tasks.stages.parameters import JoinRepeats
from tasks.stages.stage import Stage


def add_run_flags(parser: ArgumentParser, *, needs_dataset: bool) -> None:
    group = parser.add_argument_group("the run's flags, as given to luigi")
    for name in Flags._fields:
        group.add_argument(
            "--" + name.replace("_", "-"),
            default=Flags._field_defaults.get(name, ""),
            action=JoinRepeats if name in ("config", "set") else "store",
            required=needs_dataset and name == "dataset",
            help=getattr(Stage, name).description,
        )


def run_flags(arguments: Namespace) -> Flags:
    return Flags(*(getattr(arguments, name) for name in Flags._fields))
