"""One program's file as a table, and the finding of each role's column in it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.tables import Table
from stimdrive.base.tables.names import name_key
from stimdrive.base.text import suffixes
from stimdrive.experiments.responses.options import ROLES
from stimdrive.experiments.responses.result import Problem

OURS, PLAIN = "stimdrive", "table"
# What a participant's `state` can be, besides "" for unknown and the reason for being screened out.
COMPLETE, UNFINISHED, PILOT = "complete", "unfinished", "pilot"

_BLANK = re.compile(r"(?<![_.])(?:__+[.?!]?|\.\.\.+|…)$")
_COMPUTED = re.compile(r"(.*)\{(.+?)([+-]\d+)?\}")


@dataclass(frozen=True)
class Export:
    """A role's column is the one that the user names, else `fixed`, else a usual header, else `fallback`."""

    format: str
    table: Table
    fixed: Mapping[str, str] = field(default_factory=dict)
    fallback: Mapping[str, str] = field(default_factory=dict)
    problems: Sequence[Problem] = ()

    def column(self, role: str, named: Mapping[str, str]) -> str | None:
        if role in named:
            return self._require(named[role], role) if named[role] else None
        if role in self.fixed or role not in ROLES:
            return self.fixed.get(role) or None
        flag = f"--column {role}=COL"
        usual = self.table.find(role, flag=flag) or self.table.find(*ROLES[role], flag=flag)
        return usual or self.fallback.get(role)

    def text(self, role: str, named: Mapping[str, str]) -> list[str] | None:
        """A role's cells. The user's "a+b" joins two columns, and "S{N+1}" picks one for each row."""
        name = named.get(role, "")
        if not name or self.table.find(name, flag="--column"):
            column = self.column(role, named)
            return None if column is None else self.table.text(column)
        if computed := _COMPUTED.fullmatch(name):
            return self._picked(role, computed[1], computed[2], int(computed[3] or 0))
        parts = [self._cells(part.strip(), role) for part in name.split("+")]
        return ["_".join(filter(None, cells)) for cells in zip(*parts, strict=True)]

    def _cells(self, name: str, role: str) -> list[str]:
        if name == "file" and not self.table.find(name, flag="--column"):
            return [stem(self.table.path)] * len(self.table)
        return self.table.text(self._require(name, role))

    def _picked(self, role: str, prefix: str, index: str, shift: int) -> list[str]:
        numbers = self.table.numbers(self._require(index, role))
        cells = np.full(len(numbers), "", object)
        for number in np.unique(numbers[~np.isnan(numbers)]):
            column = self.table.text(self._require(f"{prefix}{number + shift:g}", role))
            cells[numbers == number] = np.array(column, object)[numbers == number]
        return list(cells)

    def _require(self, name: str, role: str) -> str:
        return self.table.require(name, flag=f"--column {role}=COL")

    def lacks(self, role: str) -> StimdriveError:
        return StimdriveError(
            f"{self.table.path} has no column for the {quoted(role)}. Its columns are "
            f"{listed(self.table.columns, 30)}.\nName one with --column {role}=COL."
        )


def stem(path: Path) -> str:
    return Path(path.stem).stem if suffixes(path)[1] else path.stem


def without_blank(context: str) -> str:
    """The line or the dots that stand for the word to be guessed are no part of its context."""
    return _BLANK.sub("", context).rstrip()


def table_of(path: Path, records: Sequence[Mapping[str, str]], rows: Sequence[int]) -> Table:
    """Records with their line numbers. Every key becomes a column."""
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: [record.get(name, "") for record in records] for name in names}
    return Table(path, pa.table(columns), np.array(rows, np.int64))


def respelt(table: Table, *names: str) -> Table:
    """With these headers as a program writes them, whatever their case, spaces and underscores now."""
    usual = {name_key(name): name for name in names if name not in table.columns}
    headers = [usual.pop(name_key(name), name) for name in table.columns]
    return replace(table, cells=table.cells.rename_columns(headers))


def with_columns(table: Table, columns: Mapping[str, Sequence[str]]) -> Table:
    cells = table.cells.drop_columns([name for name in columns if name in table.columns])
    for name, values in columns.items():
        cells = cells.append_column(name, pa.array(values, pa.large_string()))
    return replace(table, cells=cells)


def cut_off(path: Path) -> Problem:
    return Problem("cut-off last line", path.name, 1)
