"""Find who is in each clip from the clips' names, such as `daria_bend` or `P01_take1`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from storage.media.files import stem

# The words that come before a number: those that number a person, and those that count takes.
_PERSON = "p|id|sub|subj|subject|person|participant|performer|patient|actor|signer|user"
_COUNTER = (
    "c|d|e|r|t|v|attempt|cam|camera|clip|day|img|part|rep|run|sample|seg|segment|seq|session|set"
    "|take|trial|vid|video|view"
)
_PART = re.compile(rf"(?:{_PERSON}|{_COUNTER}|s)[ _-]\d+|[^\W\d_]+\d*|\d+")
# These say how an action was done or filmed, and not by whom.
_MANNER = "left|right|front|back|side|top|fast|slow|indoors?|outdoors?|rgb|colou?r|depth"
_MIN_RECURRING_SHARE = 0.8


def people_in_names(names: Sequence[str], labels: Sequence[str]) -> list[str] | None:
    """Return the part of each name that recurs across classes, or None if there is no such part.

    A name that lacks the part gets "".
    """
    parts = list(map(_parts, names, labels, strict=True))
    columns = map(_spelled_alike, _columns(parts))
    candidates = [column for column in columns if _could_be_people(column, labels)]
    return max(candidates, key=_plausibility, default=None)


def are_numbered_people(names: Sequence[str]) -> bool:
    """Return whether most names are such as `P01` or `subject_3`."""
    return _mostly([name.casefold() for name in names], rf"(?:{_PERSON}|s)[ _-]?\d+")


def are_takes(names: Sequence[str]) -> bool:
    """Return whether all names are such as `take1`, `cam 2` or `indoor`."""
    pattern = rf"(?=[a-z]{{3}})(?:{_COUNTER})[ _-]?\d+|indoors?|outdoors?|rgb|colou?r|depth|"
    return all(re.fullmatch(pattern, name.casefold()) for name in set(names))


def _parts(name: str, label: str) -> list[str]:
    """Return the words and numbers of a path, without its class or a counter at its end."""
    folder = name.rpartition("/")[0]
    parts = _PART.findall(f"{folder}/{stem(name)}".casefold())
    if parts and parts[-1].isdigit():
        parts.pop()
    words = _PART.findall(label.casefold())
    of_class = {*words, "".join(words)}
    kept = (part for part in parts if not {part, _letters(part)} & of_class)
    return [re.sub(r"[ _-]", "", part) for part in kept]


def _letters(part: str) -> str:
    return part.rstrip("0123456789")


def _columns(parts: Sequence[Sequence[str]]) -> Iterator[list[str]]:
    """Yield every name's first part, then its second and so on, and the same from the end."""
    longest = max(map(len, parts))
    for ordered in (parts, [each[::-1] for each in parts]):
        for position in range(longest):
            yield [each[position] if position < len(each) else "" for each in ordered]


def _spelled_alike(column: list[str]) -> list[str]:
    """Make one value of `anna1` and `anna2`, or of `p1` and `p01`."""
    ((_, commonest),) = Counter(map(_letters, column)).most_common(1)
    if commonest < _MIN_RECURRING_SHARE * len(column) and _mostly(column, r"\D{2,}\d*"):
        return list(map(_letters, column))
    first: dict[str, str] = {}
    return [first.setdefault(re.sub(r"(?<!\d)0+(?=\d)", "", value), value) for value in column]


def _could_be_people(column: Sequence[str], labels: Sequence[str]) -> bool:
    classes_of = defaultdict(set)
    for value, label in zip(column, labels, strict=True):
        classes_of[value].add(label)
    recurring = [value for value in column if value and len(classes_of[value]) > 1]
    return (
        len(recurring) >= _MIN_RECURRING_SHARE * len(column)
        and len(set(recurring)) > 1
        and not _mostly(column, rf"(?:{_COUNTER})\d+|{_MANNER}")
    )


def _plausibility(column: Sequence[str]) -> tuple[bool, bool, bool, int]:
    """Rank `p01` first, then words, then `s01`, which may be a session, then the most values."""
    return (
        _mostly(column, rf"(?:{_PERSON})\d+"),
        _mostly(column, r"\D{2,}"),
        _mostly(column, r"s\d+"),
        len(set(column)),
    )


def _mostly(column: Sequence[str], pattern: str) -> bool:
    return 2 * sum(bool(re.fullmatch(pattern, value)) for value in column) > len(column)
