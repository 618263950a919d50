"""From the rows of a sheet or a delimited file to tables: the header, empty rows and ragged rows."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.tables.formulas import unprotect
from stimdrive.base.tables.header import Row, find_header, name_columns
from stimdrive.base.tables.numbers import usual_decimal
from stimdrive.base.tables.options import ReadOptions
from stimdrive.base.tables.table import Table

# A row's number, and its cells joined by NUL, which no text holds. One string a row lets Arrow do the
# splitting, so that no Python object is made for each cell.
Record = tuple[int, str]
JOINER = "\0"

_HEAD_ROWS = 60
_BATCH_CHARACTERS = 1 << 24


def grid_tables(
    path: Path, records: Iterator[Record], options: ReadOptions, size: int, *, delimited: bool
) -> Iterator[Table]:
    """Tables of at most `size` rows. There is always one, though it may have no rows."""
    seen: list[Record] = []
    head = list(islice(_filled_rows(records, seen, options.header_row or 1, delimited), _HEAD_ROWS))
    position = find_header(path, head, options.header_row)
    header, below = head[position], head[position + 1 :]
    names = name_columns(path, header, below)
    usual = usual_decimal(cell for row in below for cell in row.cells[:200])
    body = chain((record for record in seen if record[0] > header.number), records)
    for batch in _batches(body, size):
        rows = np.array([number for number, _ in batch], dtype=np.int64)
        cells, counts = _split([joined for _, joined in batch], delimited)
        starts = np.cumsum(counts) - counts
        filled = np.asarray(pc.binary_length(cells)) > 0
        keep = np.logical_or.reduceat(filled, starts) if batch else filled
        rows, starts, counts = rows[keep], starts[keep], counts[keep]

        width = max(names) + 1
        if (short := counts < width).any():
            at = short.argmax()
            raise StimdriveError(
                f"{path}, row {rows[at]}: the header has {width} cells, but this row has {counts[at]}.\n"
                "Complete the row, or delete it if it is a note."
            )
        # Whatever is filled and is neither taken nor a row number has no header.
        taken = starts + np.array(list(names))[:, None]
        filled[taken] = False
        filled[starts + np.arange(min(names))[:, None]] = False
        if filled.any():
            stray = int(filled.argmax())
            at = np.searchsorted(starts, stray, side="right") - 1
            raise _no_header(path, rows[at], stray - starts[at] + 1, cells[stray].as_py(), delimited)

        by_column = cells.take(taken.ravel())
        columns = [by_column.slice(place * len(rows), len(rows)) for place in range(len(names))]
        table = pa.Table.from_arrays(columns, names=list(names.values()))
        yield Table(path, table, rows, options.decimal, usual, empty_rows=len(batch) - len(rows))


def _filled_rows(records: Iterable[Record], seen: list[Record], first: int, delimited: bool) -> Iterator[Row]:
    for number, joined in records:
        if number >= first:
            seen.append((number, joined))
            if joined.replace(JOINER, "").strip():
                cells = _split([joined], delimited)[0].to_pylist()
                if any(cells):
                    yield Row(number, cells)


def _split(records: list[str], delimited: bool) -> tuple[pa.Array, np.ndarray]:
    """All the cells, row after row, and how many each row has."""
    lists = pc.split_pattern(pa.array(records, pa.string()), JOINER)
    cells = unprotect(lists.flatten()) if delimited else lists.flatten()
    return pc.utf8_trim_whitespace(cells), np.asarray(lists.value_lengths(), dtype=np.int64)


def _batches(records: Iterable[Record], size: int) -> Iterator[list[Record]]:
    batch: list[Record] = []
    characters = 0
    for record in records:
        if len(batch) == size or characters > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
        batch.append(record)
        characters += len(record[1])
    yield batch


def _no_header(path: Path, row: int, column: int, cell: str, delimited: bool) -> StimdriveError:
    fix = "Give the column a header, empty it, or name the row of headers with --header-row."
    if delimited:
        fix += " If a cell of this row holds the delimiter, put that cell in double quotes."
    return StimdriveError(
        f"{path}, row {row}: {quoted(cell)} is in column {column}, which has no header.\n{fix}"
    )
