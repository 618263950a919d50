"""What the three `geometry` commands write and print alike."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from stimdrive.analysis.geometry.sources import Failures
from stimdrive.base.outputs import MANIFEST, atomic_folder
from stimdrive.base.provenance import describe_inputs, stamp, versions, write_json
from stimdrive.base.summary import counted
from stimdrive.base.tables import write_table


def columns_of(kind: Any, records: Sequence[Any]) -> dict[str, list[Any]]:
    """A column for each field of a dataclass."""
    return {one.name: [getattr(record, one.name) for record in records] for one in fields(kind)}


def closing_rows(
    cautions: Sequence[str], failed: Failures, left_out: Mapping[str, int], out: Path
) -> dict[str, str | None]:
    return {
        "no result": str(failed),
        "caution": "\n".join(cautions),
        "left out": counted(left_out),
        "written": f"{out}; open {out / 'report.html'}",
    }


def write_folder(
    out: Path,
    kind: str,
    tables: Mapping[str, Mapping[str, Any]],
    report: Callable[[Path], None],
    files: Iterable[Path],
    failed: Failures,
    **record: Any,
) -> None:
    with atomic_folder(out) as draft:
        for name, columns in tables.items():
            write_table(draft / name, columns)
        report(draft)
        # The causes of failures are left out, since they can name folders.
        record |= {"inputs": describe_inputs(files), "failed": list(failed), "versions": versions()}
        write_json(draft / MANIFEST, stamp(f"geometry-{kind}", 1) | record)
