"""The BIDS events of one run of a sentence study or a localiser."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stimdrive.base.arrays import Floats, Mask
from stimdrive.base.errors import StimdriveError
from stimdrive.base.tables import Table, read_table
from stimdrive.base.tables.names import SENTENCE_NAMES
from stimdrive.recordings.onsets import event_times

ATTENTION = "attention"
_BLANK = ("", "n/a")


@dataclass(frozen=True)
class Events:
    path: Path
    onsets: Floats
    durations: Floats
    types: list[str]
    conditions: list[str]
    """From their own column if there is one, and otherwise the types."""
    items: list[str]
    sentences: list[str]
    """In order of onset. A cell that is missing is empty."""

    def of(self, kind: str) -> Mask:
        return np.array([one.casefold() == kind.casefold() for one in self.types], bool)

    @property
    def is_sentence(self) -> Mask:
        """A fixation cross may stand in the column of sentences."""
        worded = np.array([any(map(str.isalnum, text)) for text in self.sentences])
        return np.asarray(worded & ~self.of(ATTENTION))


def event_cells(table: Table, *names: str) -> list[str]:
    """The first of these columns that there is. A missing cell is empty."""
    column = next(filter(None, (table.find(name, flag="one header") for name in names)), None)
    return ["" if cell in _BLANK else cell for cell in table.text(column)] if column else [""] * len(table)


def read_task_events(path: Path) -> Events:
    table = read_table(path)
    onsets, durations = event_times(table)
    if not len(table):
        raise StimdriveError(f"{path} has no events.")
    order = np.argsort(onsets, kind="stable")
    table = table.take(order)
    headers = [("trial_type", "condition"), ("condition", "trial_type"), ("item", "item_id"), SENTENCE_NAMES]
    cells = [event_cells(table, *names) for names in headers]
    events = Events(path, onsets[order], np.nan_to_num(durations[order]), *cells)
    if (bad := (durations[order] < 0) | (np.isnan(durations[order]) & events.is_sentence)).any():
        raise StimdriveError(f"{path}, row {table.rows[bad.argmax()]} needs a duration, in seconds.")
    return events
