"""Whether a text file is delimited, by which character, and whether its quote marks are syntax or text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from stimdrive.base.tables.header import TITLE_ROWS
from stimdrive.base.tables.names import names_sentences

DELIMITERS = "\t;,|"  # In order of preference: a tab is the least likely to be part of a cell.
ONE_COLUMN = "\0"  # A delimiter that never occurs.

_LONGEST_CELL = 1000  # In lines.


def looks_like_table(head: Iterable[str]) -> bool:
    """Whether a text file's first lines all have tabs, or one at the top is a header over sentences."""
    lines = [line.strip() for line in head if line.strip()]
    return len(lines) > 1 and (
        all("\t" in line for line in lines) or any(map(_heads_sentences, lines[:5], lines[1:], strict=False))
    )


def _heads_sentences(line: str, below: str) -> bool:
    cells = [cell.strip('" ') for cell in re.split("[\t;,]", line)]
    # Commas and semicolons are punctuation too, as in "Text, if you get lost."
    reads_as_prose = "\t" not in line and (
        cells[-1].endswith((".", "!", "?"))
        or any(len(cell.split()) > 2 for cell in cells)
        or len(re.split("[;,]", below)) < len(cells)
    )
    return any(map(names_sentences, cells)) and not reads_as_prose


def find_delimiter(head: Sequence[str]) -> str:
    """The delimiter that gives the most of the first lines one number of cells."""
    lines = [line for line in head if line.strip()]
    shares = {delimiter: _regular_share(lines, delimiter) for delimiter in DELIMITERS}
    best = max(shares, key=shares.__getitem__)
    if not shares[best]:
        return ONE_COLUMN
    top = [_cells([line], best)[0] for line in lines[:TITLE_ROWS]]
    named = [cells for cells in top if any(map(names_sentences, cells))]
    if any(len(cells) > 1 for cells in named):
        return best
    # A comma that is punctuation has a space or a quote mark after it, or is inside a number.
    punctuation = not any(re.search(rf"\D{re.escape(best)}[^\s\"'”’]", line) for line in lines)
    if named and best != "\t" and (shares[best] < 0.8 or punctuation):
        return ONE_COLUMN
    return best if len(top[0]) > 1 or shares[best] >= 0.5 else ONE_COLUMN


def quotes_are_syntax(lines: Iterator[str], delimiter: str) -> bool:
    """Whether a CSV writer could have put the quote marks there. Reads on until a line settles it."""
    mark = re.escape(delimiter)
    cell = f'(?: *"(?:[^"]|"")*+" *|[^"{mark}]*+)'
    well_formed = re.compile(f"{cell}(?:{mark}{cell})*+[\r\n]*")
    plain = quoted = needless = per_row = 0
    for line in lines:
        if '"' not in line:
            plain += 1
            per_row = line.count(delimiter) or per_row
            continue
        parts = _whole_record(line, lines)
        record = "".join(parts)
        if not well_formed.fullmatch(record):
            return False
        if len(parts) > 1 and per_row and all(part.count(delimiter) == per_row for part in parts):
            return False  # Each line is a whole row: one opens a quotation, and a later one closes it.
        if re.search(f'[^{mark}]""[^{mark}\r\n]', record):
            return True
        quoted += 1
        if quoted == 1 and not plain:
            return True  # The header is quoted.
        needless += (
            not re.search(f"[{DELIMITERS}\r\n]", "".join(record.split('"')[1::2])) and '""' not in record
        )
    # A writer quotes either the cells that need it, or text in every row.
    return not needless or plain < quoted / 4


def _whole_record(line: str, lines: Iterator[str]) -> list[str]:
    parts, marks = [line], line.count('"')
    while marks % 2 and len(parts) < _LONGEST_CELL and (more := next(lines, None)) is not None:
        parts.append(more)
        marks += more.count('"')
    return parts


def _regular_share(lines: Sequence[str], delimiter: str) -> float:
    """The share of rows that have the commonest number of cells above one, with or without quoting."""
    quoted = [len(cells) for cells in _cells(lines, delimiter)]
    readings = [quoted] if delimiter != "\t" else [quoted, [line.count("\t") + 1 for line in lines]]
    return max(
        max(Counter(count for count in counts if count > 1).values(), default=0) / max(len(counts), 1)
        for counts in readings
    )


def _cells(lines: Iterable[str], delimiter: str) -> list[list[str]]:
    with suppress(csv.Error):
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    return [line.split(delimiter) for line in lines]
