"""Resolve the settings, in order: defaults, sensor preset, dataset defaults, --config, --set."""

import difflib
import json
import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from configs.errors import Depth2ActionError, join_first
from configs.settings import SENSOR, Settings
from configs.yaml_text import MAX_BYTES, MAX_DEPTH, parse_yaml

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}
_SECTIONS = {name for name, value in Settings() if isinstance(value, BaseModel)}
_SHORT = reprlib.Repr(maxlevel=2, maxstring=100)  # It keeps a long value from filling the screen.


def load_settings(
    config: str = "", overrides: str = "", *, dataset_defaults: Mapping[str, Any] | None = None
) -> Settings:
    """Return the validated settings.

    `config` is a preset's name or a YAML file, or several on lines of their own. `overrides` looks
    like "stdn.window=8 seed=1".
    """
    files = list(map(_read_config, config.splitlines()))
    assignments = filter(None, re.split(r"\s+(?=[\w.-]+=)", overrides.strip()))
    edits = [_parse_assignment(assignment) for assignment in assignments]
    tree = _resolve([dataset_defaults or {}, *files], edits)
    if isinstance(tree["depth"], dict) and tree["depth"].get("model") == SENSOR:
        tree = _resolve([_read_config(SENSOR), dataset_defaults or {}, *files], edits)
    return validate(tree)


def _resolve(
    layers: Sequence[Mapping[str, Any]], edits: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    tree = Settings().model_dump()
    for layer in layers:
        if "streams" in layer:  # A file lists all its streams, whereas --set edits one.
            tree["streams"] = {}
        _merge(tree, layer)
    for edit in edits:
        _merge(tree, edit)
    return tree


def settings_from(values: Mapping[str, Any]) -> Settings:
    """Return the defaults, overridden by `values` such as {"stdn.window": 8}."""
    tree = Settings().model_dump()
    _merge(tree, values)
    return validate(tree)


def validate(tree: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        problems = error.errors(include_url=False)
        raise Depth2ActionError(join_first(map(_explain, problems), separator="\n")) from None


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each setting's name and value in the form that `--set` takes."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, str) else json.dumps(value)


def _read_config(config: str) -> dict[str, Any]:
    path = PRESETS.get(config, Path(config))
    if not path.is_file():
        raise Depth2ActionError(
            f"--config {config} is neither a YAML file nor a preset ({', '.join(PRESETS)})"
        )
    with path.open("rb") as file:
        layer = parse_yaml(file.read(MAX_BYTES + 1), str(path)) or {}
    if not isinstance(layer, dict):
        raise Depth2ActionError(f"{path} must hold settings, such as `stdn: {{window: 8}}`")
    # A section whose settings are all commented out changes nothing.
    return {key: value for key, value in layer.items() if value is not None or key not in _SECTIONS}


def _parse_assignment(assignment: str) -> dict[str, Any]:
    key, equals, text = assignment.partition("=")
    if not equals or not re.fullmatch(r"[\w.-]+", key) or key.count(".") > MAX_DEPTH:
        raise Depth2ActionError(
            '--set takes key=value pairs, such as "stdn.window=8 seed=1", not '
            + _SHORT.repr(assignment)
        )
    if _annotation(key.split(".")) in (str, str | None) and text != "null":
        # Paths and patterns are not parsed as YAML.
        return {key: re.sub(r"""^(["'])(.*)\1$""", r"\2", text)}
    return {key: parse_yaml(text, f"--set {key}")}


def _merge(tree: dict[str, Any], layer: Mapping[str, Any]) -> None:
    for dotted, given in layer.items():
        key, dot, rest = str(dotted).partition(".")
        value = {rest: given} if dot else given
        if isinstance(value, Mapping):
            if not isinstance(tree.get(key), dict):
                tree[key] = {}
            _merge(tree[key], value)
        else:
            tree[key] = value


def _annotation(location: Sequence[object]) -> Any:
    """Return the type of the setting or section at `location`, or None if there is none."""
    annotation: Any = Settings
    for part in location:
        if get_origin(annotation) is dict:
            annotation = get_args(annotation)[1]
        elif part in _fields(annotation):
            annotation = annotation.model_fields[part].annotation
        else:
            return None
    return annotation


def _fields(annotation: Any) -> list[str]:
    is_section = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return list(annotation.model_fields) if is_section else []


def _explain(problem: Mapping[str, Any]) -> str:
    location = problem["loc"]
    key = ".".join(map(str, location))
    if problem["type"] == "extra_forbidden":
        valid = _fields(_annotation(location[:-1]))
        guess = difflib.get_close_matches(str(location[-1]).lower()[:40], valid, n=1)
        hint = f" Did you mean {guess[0]}?" if guess else ""
        return f"Unknown setting {key}.{hint} Valid here: {', '.join(valid)}"
    if problem["type"] == "model_type":
        return f"{key} is a section. Its settings: {', '.join(_fields(_annotation(location)))}"
    if problem["type"] == "missing":
        return f"{key} must be given"
    message: str = problem["msg"].removeprefix("Value error, ")
    return f"Bad value {_SHORT.repr(problem['input'])} for {key}: {message}" if key else message
