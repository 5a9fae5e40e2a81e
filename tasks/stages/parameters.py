"""The kinds of flag that our Luigi tasks take."""

import argparse
import os
from collections.abc import Sequence
from typing import Any

import luigi

from configs.errors import Depth2ActionError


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
    """A second `--set` adds to the first, where argparse would drop the first."""

    def __call__(self, _: object, namespace: object, value: Any, option: object = None) -> None:
        setattr(namespace, self.dest, f"{getattr(namespace, self.dest) or ''} {value}".strip())


class Overrides(luigi.Parameter):
    @classmethod
    def _parser_kwargs(cls, param_name: str, task_name: str | None = None) -> dict[str, Any]:
        return {**super()._parser_kwargs(param_name, task_name), "action": JoinRepeats}


class PartNumber(luigi.OptionalIntParameter):
    def parse(self, x: Any) -> Any:
        try:
            return super().parse(x)
        except ValueError:
            raise Depth2ActionError(f"--shard and --split take one number, not {x!r}") from None


class Force(luigi.BoolParameter):
    def __init__(self) -> None:
        super().__init__(significant=False, description="redo this task, and no other")
