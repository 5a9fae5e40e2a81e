"""Find who is in each clip from the clips' names, such as `daria_bend` or `P01_take1`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from storage.media.files import stem

# The words that come before a number: those that number a person, and those that count takes.
_PERSON = "p|s|id|sub|subj|subject|person|participant|performer|patient|actor|signer|user"
_COUNTER = "c|e|r|t|v|cam|camera|clip|img|rep|sample|seq|session|take|trial|vid|video|view"
_PART = re.compile(rf"(?:{_PERSON}|{_COUNTER})[ _-]\d+|[^\W\d_]+\d*|\d+")
# These say how an action was done or filmed, and not by whom.
_MANNERS = {"left", "right", "front", "back", "side", "top", "fast", "slow", "rgb", "depth"}
_MIN_RECURRING_SHARE = 0.8


def people_in_names(names: Sequence[str], labels: Sequence[str]) -> list[str] | None:
    """Return the part of each name that recurs across classes, or None if there is no such part.

    Of several, one that is numbered like `P01` wins, and then the one with the most values.
    """
    parts = list(map(_parts, names, labels, strict=True))
    candidates = [column for column in _columns(parts) if _could_be_people(column, labels)]
    if not candidates:
        return None
    return max(candidates, key=lambda column: (_is_numbered(column, _PERSON), len(set(column))))


def _parts(name: str, label: str) -> list[str]:
    """Return the words and numbers of a path, without its class or a counter at its end."""
    folder = name.rpartition("/")[0]
    parts = _PART.findall(f"{folder}/{stem(name)}".casefold())
    if parts and parts[-1].isdigit():
        parts.pop()
    words = _PART.findall(label.casefold())
    of_class = {*words, "".join(words)}
    kept = (part for part in parts if not {part, part.rstrip("0123456789")} & of_class)
    return [re.sub(r"[ _-]", "", part) for part in kept]


def _columns(parts: Sequence[Sequence[str]]) -> Iterator[list[str]]:
    """Yield every name's first part, then its second and so on, and the same from the end."""
    shortest = min(map(len, parts))
    for position in (*range(shortest), *range(-shortest, 0)):
        yield [each[position] for each in parts]


def _could_be_people(column: Sequence[str], labels: Sequence[str]) -> bool:
    classes_of = defaultdict(set)
    for value, label in zip(column, labels, strict=True):
        classes_of[value].add(label)
    if len(classes_of) < 2 or classes_of.keys() <= _MANNERS or _is_numbered(column, _COUNTER):
        return False
    recurring = sum(len(classes_of[value]) > 1 for value in column)
    return recurring >= _MIN_RECURRING_SHARE * len(column)


def _is_numbered(column: Sequence[str], words: str) -> bool:
    """Return whether most values are one of these words and a number."""
    return 2 * sum(bool(re.fullmatch(rf"(?:{words})\d+", value)) for value in column) > len(column)
