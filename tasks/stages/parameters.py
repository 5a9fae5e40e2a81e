"""The kinds of flag that our Luigi tasks take."""

import argparse
import os
from collections.abc import Sequence
from typing import Any

import luigi

from configs.errors import Depth2ActionError
from configs.loading import PRESETS


class Location(luigi.Parameter):
    """A path or one of some names. Paths become absolute, so that `luigid` tells runs apart."""

    def __init__(self, names: Sequence[str] = (), **options: Any) -> None:
        super().__init__(**options)
        self._names = names

    def normalize(self, x: Any) -> str:
        text = str(x)
        path = os.path.abspath(os.path.expanduser(text))
        if not text or text in self._names or (self._names and not os.path.exists(path)):
            return text.lower() if text.lower() in self._names else text
        return path


class JoinRepeats(argparse.Action):
    """A second `--set` or `--config` adds to the first, where argparse would drop the first."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: object, value: Any, flag: object = None
    ) -> None:
        name = self.dest.rpartition("_")[2]
        separator = "\n" if name == "config" else " "
        # If the command's own task is one of ours, `--RunDataset-set` is one more `--set` for it.
        for dest in {self.dest, name} if parser.get_default(name) == "" else {self.dest}:
            joined = f"{getattr(namespace, dest) or ''}{separator}{value}"
            setattr(namespace, dest, joined.strip(separator))


class Repeatable(luigi.Parameter):
    @classmethod
    def _parser_kwargs(cls, param_name: str, task_name: str | None = None) -> dict[str, Any]:
        options = super()._parser_kwargs(param_name, task_name)
        return {**options, "action": JoinRepeats, "default": None if task_name else ""}


class Configs(Repeatable, Location):
    """Presets and YAML files, each on a line of its own. Python may give a list of them."""

    def __init__(self) -> None:
        description = f"{' | '.join(PRESETS)} | a YAML file. Of several, the later wins"
        super().__init__(list(PRESETS), default="", description=description)

    def normalize(self, x: Any) -> str:
        configs = x if isinstance(x, list | tuple) else str(x).splitlines()
        return "\n".join(Location.normalize(self, config) for config in configs)


class PartNumber(luigi.OptionalIntParameter):
    def parse(self, x: Any) -> Any:
        try:
            return super().parse(x)
        except ValueError:
            raise Depth2ActionError(f"--shard and --split take one number, not {x!r}") from None


class Force(luigi.BoolParameter):
    def __init__(self) -> None:
        super().__init__(significant=False, description="redo this task, and no other")
