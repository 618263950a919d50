"""Reading CSV and TSV."""

import csv
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from stimdrive.base.errors import StimdriveError
from stimdrive.base.tables.dialect import find_delimiter, quotes_are_syntax
from stimdrive.base.tables.grid import JOINER, Record, grid_tables
from stimdrive.base.tables.options import ReadOptions
from stimdrive.base.tables.table import Table
from stimdrive.base.text import text_lines

_EXCEL_HINT = re.compile(r'"?sep=(.)"?[\s,;]*', re.IGNORECASE)
_HEAD_LINES = 60


def read_delimited(path: Path, options: ReadOptions, size: int) -> Iterator[Table]:
    """Tables of at most `size` rows, numbered by the line on which each row starts."""
    skip = (options.header_row or 1) - 1
    with closing(text_lines(path, options.encoding)) as lines:
        hint = _EXCEL_HINT.fullmatch(next(lines, ""))
    if hint:
        skip = max(skip, 1)
    with closing(text_lines(path, options.encoding)) as lines:
        head = list(islice(filter(str.strip, islice(lines, skip, None)), _HEAD_LINES))
        delimiter = options.delimiter or (hint[1] if hint else find_delimiter(head))
    with closing(text_lines(path, options.encoding)) as lines:
        # Sentences hold commas, so a comma-separated file cannot do without quoting.
        quoting = delimiter == "," or quotes_are_syntax(islice(lines, skip, None), delimiter)
    with closing(_records(path, options.encoding, skip, delimiter, quoting)) as records:
        yield from grid_tables(path, records, options, size, delimited=True)


def _records(path: Path, encoding: str, skip: int, delimiter: str, quoting: bool) -> Generator[Record]:
    with closing(text_lines(path, encoding)) as lines:
        dialect = csv.reader(
            [],
            delimiter=delimiter,
            skipinitialspace=delimiter != " ",
            strict=True,
        ).dialect
        number = skip + 1
        for line in islice(lines, skip, None):
            if quoting and '"' in line:
                reader = csv.reader(chain([line], lines), dialect)
                try:
                    yield number, JOINER.join(next(reader))
                except csv.Error as error:
                    if "field limit" in str(error):
                        raise StimdriveError(
                            f"{path}, row {number}: a cell opens with a quote mark, and has not ended within the "
                            f"limit of {csv.field_size_limit():,} characters.\nClose it, or use .jsonl or .parquet."
                        ) from None
                    raise StimdriveError(
                        f"{path}, row {number}: a cell opens with a quote mark, but does not end with one.\n"
                        'Put the whole cell in quotes and double those inside it: """Yes,"" he said."'
                    ) from None
                number += reader.line_num
            else:
                yield number, line.rstrip("\r\n").replace(delimiter, JOINER)
                number += 1
