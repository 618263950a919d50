"""Files as passages: runs of lines or rows that a model reads as one context."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.tables import ReadOptions, Table, is_table, stream_table
from stimdrive.base.tables.dialect import looks_like_table
from stimdrive.base.tables.names import SENTENCE_NAMES
from stimdrive.base.text import text_lines
from stimdrive.stimuli.corpus import tidy


class Line(NamedTuple):
    """A line of a text file, or the row at `position` of `table`."""

    number: int
    words: list[str]
    group: tuple[str, ...] = ()
    table: Table | None = None
    position: int = 0


@dataclass(frozen=True)
class Passages:
    """A file, and how to read it.

    A table has sentences in the column `text`, or one word a row in the column `word`. Each line or row is a
    passage, unless `group` names the columns that a passage's rows share, or `running` makes the file one
    passage. With `running` None, a text file that looks like a table is refused.
    """

    path: Path
    text: str | None = None
    word: str | None = None
    group: Sequence[str] = ()
    running: bool | None = None
    options: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        if self.text and self.word:
            raise StimdriveError(
                "--text names a column of sentences, and --word one of words. Pass only one."
            )
        if self.group and self.running:
            raise StimdriveError("--running makes the whole file one context, so it cannot go with --group.")

    @property
    def is_table(self) -> bool:
        return is_table(self.path) or bool(self.text or self.word or self.group or self.options.delimiter)

    def word_column(self, table: Table) -> str | None:
        """The column of words, if the table has one word a row."""
        if self.word:
            column = table.require(self.word, flag="--word")
        elif self.text or not (found := table.find("word", flag="--word")):
            return None
        else:
            column, sentences = found, table.find(*SENTENCE_NAMES, flag="--text")
            if sentences and not table.is_numeric(sentences):
                raise StimdriveError(
                    f"{self.path} has both {quoted(sentences)} and {quoted(column)}.\n"
                    "Pass --text for a sentence a row, or --word for a word a row."
                )
        if not self.group and not self.running:
            raise StimdriveError(
                f"{self.path} has one word a row, in {quoted(column)}. Its columns are {listed(table.columns)}.\n"
                "Name those that tell its texts apart with --group, or pass --running if it is one text."
            )
        return column

    def read(self, left_out: Counter[str]) -> Iterator[list[Line]]:
        """Each passage in order. `left_out` counts what has no words, by reason."""
        lines = self._rows(left_out) if self.is_table else self._lines(left_out)
        if not self.group and not self.running:
            yield from ([line] for line in lines)
            return
        ended = set()
        for group, members in groupby(lines, lambda line: line.group):
            passage = list(members)
            if group in ended:
                raise StimdriveError(
                    f"{self.path}, row {passage[0].number}: the group {listed(group)} has ended already.\n"
                    "Put each text's rows together in reading order, or add a --group that tells them apart."
                )
            ended.add(group)
            yield passage

    def _lines(self, left_out: Counter[str]) -> Iterator[Line]:
        with closing(text_lines(self.path, self.options.encoding)) as lines:
            first = 1
            while block := list(islice(lines, 10_000)):
                if first == 1 and self.running is None:
                    self._refuse_table(block)
                for number, line in enumerate(tidy(pa.array(block)).to_pylist(), first):
                    if line:
                        yield Line(number, line.split())
                    else:
                        left_out["empty lines"] += 1
                first += len(block)

    def _refuse_table(self, lines: list[str]) -> None:
        if looks_like_table(lines):
            raise StimdriveError(
                f"{self.path} looks like a table, but its suffix is that of a text file.\n"
                "Name its column with --text or --word, or pass --lines to take each line as it is."
            )

    def _rows(self, left_out: Counter[str]) -> Iterator[Line]:
        column = word = None
        for table in stream_table(self.path, self.options):
            left_out["empty rows"] += table.empty_rows
            if not len(table):
                continue
            if column is None:
                word = self.word_column(table)
                column = word or table.sentence_column(self.text)
            keys = {name: table.text(table.require(name, flag="--group")) for name in self.group}
            for index, cell in enumerate(tidy(table.strings(column)).to_pylist()):
                number, group = int(table.rows[index]), tuple(key[index] for key in keys.values())
                if not cell and not word:
                    left_out["empty cells"] += 1
                elif "" in group:
                    raise StimdriveError(
                        f"{self.path}, row {number}: {quoted(list(keys)[group.index('')])} is empty.\n"
                        "Every row needs its --group."
                    )
                else:
                    yield Line(number, [cell] if word else cell.split(), group, table, index)
