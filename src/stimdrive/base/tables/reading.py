"""Reading a table in the format that its suffix names."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.tables.delimited import read_delimited
from stimdrive.base.tables.excel import read_excel
from stimdrive.base.tables.jsonl import read_jsonl
from stimdrive.base.tables.options import DEFAULTS, ReadOptions
from stimdrive.base.tables.parquet import read_parquet
from stimdrive.base.tables.table import Table
from stimdrive.base.text import check_file, suffixes

_Reader = Callable[[Path, ReadOptions, int], Iterator[Table]]
_READERS: dict[str, _Reader] = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_excel),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".jsonl", ".ndjson"], read_jsonl),
}
SUMMARY_LABELS = ("total", "totals", "grand total", "sum", "mean", "average")


def is_table(path: Path) -> bool:
    """Whether the suffix is that of a table."""
    return suffixes(path)[0] in _READERS


def stream_table(path: Path, options: ReadOptions = DEFAULTS, size: int = 50_000) -> Iterator[Table]:
    """A table in parts of at most `size` rows. A header alone gives one part with no rows."""
    check_file(path)
    suffix = suffixes(path)[0]
    # Excel saves tab-separated text as .txt.
    if suffix not in _READERS and suffix != ".txt" and options.delimiter is None:
        raise StimdriveError(
            f"{path} does not have the suffix of a table: .csv, .tsv, .xlsx, .parquet or .jsonl.\n"
            "If it is delimited text, pass --delimiter."
        )
    return _READERS.get(suffix, read_delimited)(path, options, size)


def read_table(path: Path, options: ReadOptions = DEFAULTS, *, most_rows: int | None = None) -> Table:
    """A whole table. One of more than `most_rows` rows is refused before the rest is read."""
    parts, count = [], 0
    for part in stream_table(path, options):
        parts.append(part)
        count += len(part)
        if most_rows is not None and count > most_rows:
            raise StimdriveError(f"{path} is too long: the limit is {most_rows:,} rows.")
    table = replace(
        parts[0],
        cells=pa.concat_tables([part.cells for part in parts], promote_options="default"),
        rows=np.concatenate([part.rows for part in parts]),
        empty_rows=sum(part.empty_rows for part in parts),
    )
    _refuse_summary_row(table)
    return table


def _refuse_summary_row(table: Table) -> None:
    """A spreadsheet's closing row of totals would pass for an observation, and an extreme one."""
    if len(table) < 3:
        return
    first_columns = table.columns[:20]
    last = [str(cells[-1].as_py()) for cells in table.cells.columns[:20]]
    label = next((cell for cell in last if cell.lower().rstrip(":") in SUMMARY_LABELS), None)
    if label is None:
        return
    for column in filter(table.is_numeric, first_columns):
        values = table.numbers(column)
        above = values[:-1][~np.isnan(values[:-1])]
        if len(set(above)) > 1 and np.isclose(values[-1], [above.sum(), above.mean()], rtol=0.01).any():
            raise StimdriveError(
                f"{table.path}, row {table.rows[-1]}: {quoted(label)} sums up the rows above it.\n"
                "Delete that row."
            )
