"""The tidy rows that every player records. docs/sessions.md says what each column means."""

import csv
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

SESSION_VERSION = 1

COLUMNS = (
    "participant",
    "slot",
    "list",
    "modality",
    "visit",
    "run",
    "attempt",
    "trial",
    "kind",
    "item",
    "condition",
    "practice",
    "position",
    "word",
    "region",
    "response",
    "correct",
    "rt",
    "onset",
    "duration",
    "planned_onset",
    "note",
    "player",
    "simulated",
    "time",
)

Row = dict[str, Any]

# The rule of stimdrive's table writer, which this package cannot import.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class PlayerError(Exception):
    """Something that the experimenter can put right."""


def as_lines(rows: Iterable[Sequence[Any]], delimiter: str = ",") -> bytes:
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return out.getvalue().encode("utf-8")


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return round(value, 4)
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value


def read_rows(path: Path) -> list[dict[str, str]]:
    """A data file's whole rows, as text. Empty if there is no file."""
    written = path.read_bytes() if path.exists() else b""
    try:
        whole = written[: written.rfind(b"\n") + 1].decode("utf-8-sig")
        lines = [line for line in csv.reader(io.StringIO(whole, newline="")) if line]
    except (UnicodeError, csv.Error):
        lines = [[]]
    if lines and (tuple(lines[0]) != COLUMNS or any(len(line) != len(COLUMNS) for line in lines)):
        raise PlayerError(
            f"{path} is not as the player wrote it. Was it saved from a spreadsheet?\n"
            "Put the original back, or use another participant code."
        )
    return [dict(zip(COLUMNS, map(_as_typed, line), strict=True)) for line in lines[1:]]


def _as_typed(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


class DataFile:
    """A participant's CSV file, which only ever grows."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab+", buffering=0)
        self._file.seek(max(path.stat().st_size - 1, 0))
        if self._file.read(1) == b"\n":
            return
        self._file.seek(0)
        written = self._file.read()
        end = written.rfind(b"\n") + 1
        if end < len(written):
            # A power cut tore the last line. It is kept aside, since the next row would run into it.
            with path.with_suffix(".torn").open("ab") as torn:
                torn.write(written[end:] + b"\n")
            self._file.truncate(end)
        if not end:
            self._file.write(as_lines([COLUMNS]))

    def append(self, rows: Iterable[Row]) -> None:
        """Hand rows to the operating system, after which they outlive this process."""
        lines = as_lines([row.get(column) for column in COLUMNS] for row in rows)
        while lines:
            lines = lines[self._file.write(lines) :]

    def sync(self) -> None:
        """Make the rows outlive a power cut too. This can take longer than a frame."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self.sync()
        self._file.close()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep a second player from a data file. The system lifts the lock however this process ends."""
    with path.with_name(f".{path.name}.lock").open("ab") as lock:
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise PlayerError(f"Another player is writing {path}. Close it first.") from None
        yield
