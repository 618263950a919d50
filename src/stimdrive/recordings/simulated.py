"""The marks by which made-up brain data stay known as such, from the scans to each result."""

from collections.abc import Iterable
from pathlib import Path

from stimdrive.base.tables import Table
from stimdrive.recordings.bids import entities_of

SIMULATED = "simulated"
"""The `acq` label of a scan, and the header of a column in a table of responses."""
CAUTION = "These responses are simulated, wholly or in part. Nothing here is a finding about brains."
ENCODER_CAUTION = "The encoder was fitted on simulated responses. Do not run a real study with this set."


def is_simulated_run(scan: Path, events: Path) -> bool:
    return entities_of(scan).get("acq") == SIMULATED or "bids.simulated" in events.parts


def has_simulated_rows(tables: Iterable[Table]) -> bool:
    return any(
        cell.lower() in ("true", "yes", "1")
        for table in tables
        if (column := table.find(SIMULATED, flag="one header"))
        for cell in table.strings(column).unique().to_pylist()
    )
