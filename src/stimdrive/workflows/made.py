"""The result of making a study from items."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from stimdrive.base.outputs import MANIFEST
from stimdrive.base.summary import aligned, counted, plural
from stimdrive.experiments.item_files import STIMULI
from stimdrive.experiments.items import Item
from stimdrive.experiments.session import Session
from stimdrive.recordings.simulated import ENCODER_CAUTION


@dataclass(frozen=True)
class MadeStudy:
    out: str
    paradigm: str
    participants: int
    lists: int
    conditions: dict[str, int]
    """How many trials of each the first participant gets, without practice."""
    minutes: float
    """For one participant: time in the scanner, or an estimate of the time to read."""
    design: dict[str, Any]
    """The paradigm's own figures."""
    description: dict[str, str | None]
    """The same, in words."""
    left_out: dict[str, int]
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        record = asdict(self)
        del record["description"], record["design"]
        return record | self.design

    def __str__(self) -> str:
        conditions = {condition or "items": count for condition, count in self.conditions.items()}
        return aligned(
            f"Study  {self.paradigm}, {plural(self.participants, 'participant')}, {plural(self.lists, 'list')}",
            {
                "each sees": counted(conditions),
                **self.description,
                "left out": counted(self.left_out),
                "note": "\n".join(self.warnings),
                "written": self.out,
                "next": "edit its texts/ folder, then `stimdrive run` it with --participant CODE or --simulate",
            },
        )


def design_cautions(table: Path) -> list[str]:
    """A set that came of simulated responses stays known as such in any study of it."""
    if table.name != STIMULI:
        return []
    try:
        encoders = json.loads(table.with_name(MANIFEST).read_bytes())["encoders"]
    except OSError, ValueError, LookupError, TypeError:
        return []
    return [ENCODER_CAUTION] * any(encoder.get("simulated") for encoder in encoders)


def item_versions(items: Sequence[Item]) -> str | None:
    """Says so if rows were taken as versions of one item, in case their ids only happen to be the same."""
    most = max(Counter(name for name, _ in {(item.name, item.condition) for item in items}).values())
    return f"up to {most} of an item, of which each person sees one" if most > 1 else None


def scanner_result(
    out: Path,
    sessions: Sequence[Session],
    lists: int,
    design: Mapping[str, Any],
    description: Mapping[str, str | None],
    left_out: Counter[str],
    warnings: list[str],
) -> MadeStudy:
    """Adds what the scanner's operator needs to know."""
    visits = [[run for run in session.runs if run.number] for session in sessions if session.slot == 1]
    scanner, seconds, runs = sessions[0].scanner, visits[0][0].duration, list(map(len, visits))
    assert scanner is not None
    assert seconds is not None
    volumes, minutes = round(seconds / scanner.tr), sum(runs) * seconds / 60
    shown = [trial for visit in visits for run in visit for trial in run.trials if trial.kind == "stimulus"]
    split = f" ({' + '.join(map(str, runs))})" * (len(runs) > 1)
    return MadeStudy(
        out=str(out),
        paradigm=sessions[0].paradigm,
        participants=sessions[-1].slot,
        lists=lists,
        conditions=dict(sorted(Counter(trial.condition for trial in shown).items())),
        minutes=round(minutes, 1),
        design={
            "runs_per_visit": runs,
            "run_seconds": seconds,
            "volumes": volumes,
            "tr": scanner.tr,
            **design,
        },
        description={
            "scanning": f"{plural(sum(runs), 'run')} in {plural(len(runs), 'visit')}{split}, {minutes:.0f} minutes",
            "each run": f"{seconds:g} s: {volumes} volumes at a TR of {scanner.tr:g} s, "
            f"from the first trigger (key {' or '.join(scanner.trigger_keys)})",
            **description,
        },
        left_out=dict(+left_out),
        warnings=warnings,
    )
