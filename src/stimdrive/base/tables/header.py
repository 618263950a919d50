"""Finding the header among the first rows of a sheet or a delimited file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.tables.names import names_sentences
from stimdrive.base.tables.numbers import MISSING, is_number

TITLE_ROWS = 20  # How far down the header is looked for.

_UNNAMED = re.compile(r"|Unnamed: \d+|\.\.\.\d+|__index_level_\d+__")  # As pandas and R leave them.


class Row(NamedTuple):
    """A row that is not empty, with its number in the file."""

    number: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """How many cells there are, up to the last that is filled."""
        return next(end for end in range(len(self.cells), 0, -1) if self.cells[end - 1])

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("# ")


def find_header(path: Path, head: Sequence[Row], header_row: int | None) -> int:
    """The position in `head` of the header: the first row that is no title or note."""
    if header_row is not None:
        for position, row in enumerate(head):
            if row.number == header_row:
                return position
        raise StimdriveError(f"{path}: row {header_row} is empty, so it cannot be the --header-row.")
    if not head:
        raise StimdriveError(f"{path} is empty.")
    if head[0].cells[0].startswith("```"):
        raise StimdriveError(f"{path} opens with ```, as text pasted from a chat does. Delete those lines.")
    position = _first_full_row(head)
    header = head[position]
    if any(map(names_sentences, header.cells)) and (position == 0 or not any(map(is_number, header.cells))):
        return position
    if any(is_number(cell) and not cell.isdigit() for cell in header.cells):
        raise _unclear(path, head[0], header)
    if not all(row.is_comment for row in head[:position]) and not _heads_numbers(head, position):
        set_apart = header.number > head[position - 1].number + 1
        if not set_apart or any(map(is_number, header.cells)) or header.extent == 1:
            raise _unclear(path, head[0], header)
    return position


def name_columns(path: Path, header: Row, below: Sequence[Row]) -> dict[int, str]:
    """The name of each column to keep, by position. A leading column of row numbers is not kept."""
    names = {place: name for place, name in enumerate(header.cells) if not is_unnamed(name)}
    for place in range(min(names, default=0)):
        cells = [row.cells[place] for row in below if place < len(row.cells)]
        if not all(cell.isdigit() for cell in cells if cell):
            names[place] = f"column {place + 1}"
    check_distinct(path, names.values())
    return dict(sorted(names.items()))


def is_unnamed(name: str) -> bool:
    """Whether a header is empty, or a program's stand-in for an empty one."""
    return _UNNAMED.fullmatch(name) is not None


def check_distinct(path: Path, names: Iterable[str]) -> None:
    """Refuse a table with no headers, or with one used twice."""
    counts = Counter(names)
    if not counts:
        raise StimdriveError(f"{path} has no named columns.")
    for name, count in counts.items():
        if count > 1:
            raise StimdriveError(
                f"{path} has {count} columns called {quoted(name)}. Give each its own header."
            )


def _first_full_row(head: Sequence[Row]) -> int:
    usual_extent = Counter(row.extent for row in reversed(head)).most_common(1)[0][0]
    full = [
        position
        for position, row in enumerate(head[:TITLE_ROWS])
        if row.extent >= usual_extent and not (position + 1 < len(head) and row.is_comment)
    ]
    if not full:
        return 0
    if any(map(names_sentences, head[full[0]].cells)):
        return full[0]
    # A title can be as wide as a narrow table: then the header is known by its names or by the gap above it.
    for position in full[1:4]:
        row = head[position]
        named = any(map(names_sentences, row.cells))
        set_apart = row.number > head[position - 1].number + 1
        if usual_extent == 1 and named:
            return position
        under_title = named and position == full[0] + 1 and _reads_as_title(head[full[0]])
        if (set_apart or under_title) and _heads_numbers(head, position):
            return position
    return full[0]


def _reads_as_title(row: Row) -> bool:
    return any(len(cell.split()) > 2 or cell.endswith(":") for cell in row.cells)


def _heads_numbers(head: Sequence[Row], position: int) -> bool:
    """Whether a row has no numbers, and has a word above a column of numbers."""
    cells, below = head[position].cells, head[position + 1 : position + 11]
    if not below or any(map(is_number, cells)):
        return False
    return any(
        2 * sum(place < len(row.cells) and is_number(row.cells[place]) for row in below) > len(below)
        for place, cell in enumerate(cells)
        if cell.lower() not in MISSING
    )


def _unclear(path: Path, first: Row, likely: Row) -> StimdriveError:
    if first is likely:
        problem = f"row {first.number} looks like data, not headers: {listed(first.cells, 4)}"
    else:
        problem = (
            f"it is not clear which row is the header: row {first.number} has {listed(first.cells, 4)}, "
            f"and row {likely.number} has {listed(likely.cells, 4)}"
        )
    return StimdriveError(
        f"{path}: {problem}.\nGive each column a header, or name the row of headers with --header-row."
    )
