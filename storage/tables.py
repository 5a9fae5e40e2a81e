"""Read CSV files as users save them, and write them so that spreadsheets keep text as text."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from configs.errors import Depth2ActionError

PATH_COLUMNS = (
    "path",
    "file",
    "filename",
    "filepath",
    "video",
    "videopath",
    "videofile",
    "videoname",
    "clip",
    "clippath",
)
type Aliases = Mapping[str, Sequence[str]]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Depth2ActionError(
            f'{path} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in a spreadsheet).'
        ) from None


def simplified(title: str) -> str:
    return "".join(filter(str.isalnum, title.lower()))


def read_table(
    path: Path, columns: Aliases, needs: Sequence[set[str]], wanted: str
) -> tuple[list[str], dict[str, int], Iterator[tuple[int, list[str]]]]:
    """Return the header, the indices of `columns`, and each non-empty row with its line number.

    The header may have any separator, and a title above it. It must have all the columns of one of
    the sets in `needs`.
    """
    lines = read_text(path).splitlines(keepends=True)
    headers = [
        (number, separator, [cell.strip() for cell in cells])
        for number, line in enumerate(lines[:50])
        for separator in ",;\t|"
        for cells in csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)
    ]
    for needed in needs:
        for number, separator, header in headers:
            if needed <= (indices := _match_columns(header, columns)).keys():
                return header, indices, _rows(path, lines, number + 1, separator, header)
    raise Depth2ActionError(f"{path} needs a header row with the columns {wanted}")


def _match_columns(header: list[str], columns: Aliases) -> dict[str, int]:
    names = list(map(simplified, header))
    return {
        column: names.index(alias)
        for column, aliases in columns.items()
        for alias in reversed(aliases)  # A column's own name wins over its aliases.
        if alias in names
    }


def _rows(
    path: Path, lines: list[str], start: int, separator: str, header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw] + [""] * len(header)
            if any(cells[len(header) :]):
                raise Depth2ActionError(
                    f"{path}, line {start + reader.line_num}: more cells than the header has. "
                    f"Put quotes around a value that holds {separator!r}."
                )
            if any(cells) and cells[: len(header)] != header:
                yield start + reader.line_num, cells[: len(header)]
    except csv.Error as error:
        raise Depth2ActionError(f"{path}, line {start + reader.line_num}: {error}") from None


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return CSV text, with an apostrophe before any cell that would be read as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows([_escape_formula(cell) for cell in row] for row in (header, *rows))
    return text.getvalue()


def _escape_formula(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
