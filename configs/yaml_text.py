"""Parse a user's YAML, keeping names as they were typed and refusing repeated keys."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from configs.errors import Depth2ActionError

MAX_BYTES = 1_000_000
MAX_VALUES = 10_000
MAX_DEPTH = 20
MAX_VALUE_LENGTH = 10_000

_TAG = "tag:yaml.org,2002:"
_WORDS = {"true": True, "false": False, ".nan": float("nan"), ".inf": float("inf")}
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(?P<fraction>\.\d{1,17})?", re.ASCII)
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"
_TOO_MANY = f"it has more than {MAX_VALUES:,} values, counting each use of an alias"


class _RefusedError(Exception):
    pass


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Return the values in `text`. An error begins with `source`, which names where it is from."""
    try:
        if len(text) > MAX_BYTES:
            raise _RefusedError(f"it is larger than {MAX_BYTES:,} bytes")
        _check_size(yaml.parse(text, yaml.CSafeLoader))
        node = yaml.compose(text, yaml.CSafeLoader)
        return _Converter().convert(node, (), depth=0) if node else None
    except _RefusedError as error:
        raise Depth2ActionError(f"{source}: {error}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = " ".join(filter(None, [error.context, error.problem]))
        raise Depth2ActionError(f"{source}{line} is not valid YAML: {problem}") from None
    except yaml.YAMLError, UnicodeError:
        raise Depth2ActionError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None


def _check_size(events: Iterator[yaml.Event]) -> None:
    """Stop at a limit before any tree is built, since the parser builds one by recursion."""
    depth = 0
    for count, event in enumerate(events):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _RefusedError(_TOO_DEEP)
        if count > 4 * MAX_VALUES:
            raise _RefusedError(_TOO_MANY)


class _Converter:
    """Turns nodes into plain values. An alias is a shared node, which counts at each use."""

    def __init__(self) -> None:
        self._count = 0
        self._lines: dict[tuple[str, ...], int] = {}  # Where each setting was given.

    def convert(self, node: yaml.Node, path: tuple[str, ...], depth: int) -> Any:
        self._count += 1
        if self._count > MAX_VALUES:
            raise _RefusedError(_TOO_MANY)
        if max(depth, len(path)) > MAX_DEPTH:
            raise _RefusedError(_TOO_DEEP)
        if not node.tag.startswith(_TAG) or ":python/" in node.tag:
            raise _RefusedError(f"line {_line(node)} has a tag, and settings take none")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, depth)
        if isinstance(node, yaml.SequenceNode):
            items = enumerate(node.value)
            return [self.convert(item, (*path, str(index)), depth + 1) for index, item in items]
        return _scalar(node)

    def _mapping(self, node: yaml.Node, path: tuple[str, ...], depth: int) -> dict[str, Any]:
        values: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        key_lines: dict[str, int] = {}
        for key, child in node.value:
            if not isinstance(key, yaml.ScalarNode) or len(key.value) > 200:
                raise _RefusedError(f"the key on line {_line(key)} is not the name of a setting")
            own_path = (*path, *key.value.split("."))
            earlier = key_lines.get(key.value) or self._lines.get(own_path)
            if earlier:
                name = ".".join(own_path)
                raise _RefusedError(f"line {_line(key)} repeats {name}, from line {earlier}")
            key_lines[key.value] = _line(key)
            value = self.convert(child, own_path, depth + 1)
            if key.tag == f"{_TAG}merge":
                for parent in value if isinstance(value, list) else [value]:
                    if not isinstance(parent, dict):
                        raise _RefusedError(f"the << on line {_line(key)} takes a mapping")
                    inherited = parent | inherited
            else:
                values[key.value] = value
                if not isinstance(value, dict):  # `a.b: 1` may stand beside `a: {c: 2}`.
                    self._lines[own_path] = _line(key)
        return inherited | values


def _scalar(node: yaml.Node) -> object:
    """Return a number only if it prints as it was typed, so that the name `010` stays `010`.

    A setting that needs a number reads it from the text.
    """
    text: str = node.value
    if len(text) > MAX_VALUE_LENGTH:
        raise _RefusedError(f"line {_line(node)} has over {MAX_VALUE_LENGTH:,} characters")
    if node.tag == f"{_TAG}str":
        return text
    if node.tag == f"{_TAG}null":
        return None
    if match := _NUMBER.fullmatch(text):
        number = float(text) if match["fraction"] else int(text)
        return number if str(number) == text else text
    return _WORDS.get(text.lower(), text)


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1
