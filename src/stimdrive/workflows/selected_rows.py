"""`--where` over several tables, which need not have the same columns."""

from collections.abc import Sequence

from stimdrive.base.errors import quoted
from stimdrive.base.progress import note
from stimdrive.base.tables import Table


def selected_rows(tables: Sequence[Table], where: Sequence[str]) -> list[Table]:
    """Each table's rows that meet the conditions on the columns that it has. Some table must have each column."""
    applying: list[list[str]] = [[] for _ in tables]
    for condition in where:
        column = condition.partition("=")[0].strip()
        has = [table.find(column, flag="--where") is not None for table in tables]
        for table, own, found in zip(tables, applying, has, strict=True):
            if found or not any(has):
                own.append(condition)
            else:
                note(
                    f"{table.path} has no column {quoted(column)}, so --where {condition} keeps all its rows."
                )
    return [table.where(own) for table, own in zip(tables, applying, strict=True)]
