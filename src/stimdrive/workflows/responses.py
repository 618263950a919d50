"""From preprocessed scans and their events to each person's response to each sentence in each region."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version
from os import cpu_count
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from stimdrive.base.arrays import Floats
from stimdrive.base.checkpoints import Arrays, resumable
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.outputs import MANIFEST, atomic_folder, claim
from stimdrive.base.progress import progress
from stimdrive.base.provenance import describe_inputs, stamp, versions, write_json
from stimdrive.base.summary import aligned, counted, plural
from stimdrive.base.tables import check_writable, write_table
from stimdrive.base.text import Paths, as_list, suffixes
from stimdrive.recordings.cleaning import HIGH_PASS_S
from stimdrive.recordings.haemodynamics import HRFS
from stimdrive.recordings.patterns import placeholders
from stimdrive.recordings.simulated import CAUTION, SIMULATED, is_simulated_run
from stimdrive.recordings.spaces import group_mean
from stimdrive.recordings.task_runs import Reading, find_people
from stimdrive.recordings.trial_responses import METHODS, Estimation, Plan, estimate, plan

NETWORK = "network"
MOST_READERS = 8

Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class ResponsesResult:
    out: Path
    regions: Path
    """The folder of maps, with the report."""
    participants: list[str]
    targets: list[str]
    runs: int
    trials: int
    sentences: int
    method: str
    unit: str
    mean_response: float
    localizer_effect: float
    """The contrast in runs that did not choose the regions. NaN without two localiser runs."""
    simulated: bool
    cautions: list[str]
    left_out: dict[str, int]

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        effect = f"{self.localizer_effect:+z.2f} {self.unit}, in runs that did not choose the regions"
        return aligned(
            f"Responses  {plural(len(self.participants), 'participant')}, {plural(self.sentences, 'sentence')}",
            {
                "trials": f"{self.trials:,} in {plural(self.runs, 'run')}, by {self.method}",
                "targets": listed(self.targets, 8),
                "mean response": f"{self.mean_response:+z.2f} {self.unit}",
                "localiser": None if np.isnan(self.localizer_effect) else effect,
                "caution": "\n".join(self.cautions),
                "left out": counted(self.left_out),
                "written": f"{self.out}; open {self.regions / 'report.html'}",
            },
        )


def responses(
    bids: str | Path,
    out: str | Path,
    *,
    events: Paths = (),
    parcels: str | Path | None = None,
    parcel_names: str | Path | None = None,
    resample: bool = False,
    top: float | None = None,
    task: str | Sequence[str] = (),
    localizer: str | None = None,
    contrast: tuple[str, str] = Reading.contrast,
    participant: str | Sequence[str] = (),
    space: str | None = None,
    method: str = "auto",
    glmsingle: str | Path | None = None,
    confounds: str | Sequence[str] | None = None,
    high_pass: float = HIGH_PASS_S,
    hrf: str = "spm",
    percent: bool = True,
    tr: float | None = None,
    slack: float | None = None,
    overwrite: bool = False,
) -> ResponsesResult:
    """Write the long table that `fit` and `analyze_control` take, and beside it a folder with the regions.

    `events` are study folders, if the events are not in the BIDS folder. A region is the `top` percent of a
    parcel in the localiser's contrast. After an interruption, the same call goes on with the next participant.
    """
    out, left_out = Path(out), Counter[str]()
    beside = out.with_name(out.name[: -len("".join(suffixes(out))) or None] + "_regions")
    reading = Reading(
        events=[Path(events)] if isinstance(events, str | Path) else list(map(Path, events)),
        tasks=as_list(task),
        localizer=localizer,
        contrast=contrast,
        participants=as_list(participant),
        space=space,
        tr=tr,
        slack=slack,
        confounds=None if confounds is None else as_list(confounds),
        high_pass=high_pass,
        hrf=hrf,
    )
    estimation = Estimation(
        parcels=None if parcels is None else str(parcels),
        parcel_names=None if parcel_names is None else Path(parcel_names),
        resample=resample,
        top=top,
        method=method,
        glmsingle=None if glmsingle is None else str(glmsingle),
        percent=percent,
    )
    _check(reading, estimation)
    check_writable(out)

    with claim(out, folder=False, overwrite=overwrite), claim(beside, folder=True, overwrite=overwrite):
        people = find_people(Path(bids), reading, left_out)
        if len(people) > 1 and estimation.glmsingle and "{participant}" not in estimation.glmsingle:
            raise StimdriveError("--glmsingle needs {participant} in it, since there are several.")
        plans = [plan(person, reading, estimation) for person in people]
        if any(NETWORK in one.parcels.region_names and len(one.parcels.region_names) > 1 for one in plans):
            raise StimdriveError(f"A parcel is called {quoted(NETWORK)}, which is the name of their mean.")
        files = list(dict.fromkeys(path for one in plans for path in one.files))
        if out.exists() and any(path.samefile(out) for path in files):
            raise StimdriveError(f"{out} is also an input. Choose another --out.")
        trials = sum(len(run.trials) for person in people for run in person.runs)
        check_writable(out, trials * (len(plans[0].parcels.region_names) + 1))

        scans = sum(len(one.amplitudes or one.designs) + len(one.localizer_designs) for one in plans)
        with (
            ThreadPoolExecutor(min(cpu_count() or 1, MOST_READERS)) as pool,
            threadpool_limits(1),  # The threads are better spent on a scan each.
        ):
            inputs = [one[0] for one in pool.map(describe_inputs, ([path] for path in files))]
            clocks = [(run.times[0], run.times[-1]) for one in people for run in [*one.runs, *one.localizer]]
            with resumable(out, [inputs, clocks, reading, estimation]) as checkpoint:
                with progress("Reading", scans, "scans") as advance:
                    found = [
                        checkpoint.once(f"person-{at}", partial(estimate, one, estimation, pool, advance))
                        for at, one in enumerate(plans)
                    ]
                settings = _published(reading, estimation)
                record = {
                    "inputs": inputs,
                    "settings": settings,
                    "versions": versions() | {"nilearn": version("nilearn")},
                }
                return _write(out, beside, plans, found, reading, estimation, left_out, record)


def _check(reading: Reading, estimation: Estimation) -> None:
    for flag, value, choices in [("--method", estimation.method, METHODS), ("--hrf", reading.hrf, HRFS)]:
        if value not in choices:
            raise StimdriveError(f"{flag} takes {listed(choices)}, not {quoted(value)}.")
    for flag, number, low, high in [
        ("--top", estimation.top, 0.01, 100),
        ("--tr", reading.tr, 0.05, 30),
        ("--slack", reading.slack, 0, 3600),
        ("--high-pass, a period in seconds,", reading.high_pass or None, 20, 10_000),
    ]:
        if number is not None and not low <= number <= high:
            raise StimdriveError(f"{flag} must be from {low:g} to {high:,}, not {number:g}.")
    for flag, pattern, allowed in [
        ("--parcels", estimation.parcels, {"participant", "hemi"}),
        ("--glmsingle", estimation.glmsingle, {"participant", "visit"}),
    ]:
        if unknown := placeholders(pattern or "") - allowed:
            raise StimdriveError(
                f"{flag} takes {{{'} and {'.join(sorted(allowed))}}}, not {{{min(unknown)}}}."
            )
    if len({name.casefold() for name in reading.contrast}) != 2:
        raise StimdriveError("--contrast takes two different conditions.")
    if estimation.parcel_names and not estimation.parcels:
        raise StimdriveError("--parcel-names needs --parcels.")
    if estimation.glmsingle and estimation.method != "auto":
        raise StimdriveError("--glmsingle's trials are already estimated, so it cannot go with --method.")


def _published(reading: Reading, estimation: Estimation) -> dict[str, Any]:
    """The settings without their folders, since a manifest is made to be published."""
    settings = asdict(reading) | asdict(estimation)
    del settings["events"]
    return settings | {
        key: settings[key] and Path(settings[key]).name for key in ("parcels", "parcel_names", "glmsingle")
    }


def _mean(values: Floats, axis: int | None = None) -> Floats:
    """Of the values that are there, and NaN if none is."""
    return np.asarray(np.ma.filled(np.ma.masked_invalid(values).mean(axis), np.nan))


def _with_network(names: Sequence[str], values: Floats) -> tuple[list[str], Floats]:
    if len(names) == 1:
        return list(names), values
    return [NETWORK, *names], np.concatenate([_mean(values, -1)[..., None], values], axis=-1)


def _trial_rows(one: Plan, found: Arrays, left_out: Counter[str]) -> Columns:
    targets, raw = _with_network(one.parcels.region_names, found["amplitudes"])
    trials = [(run, at + 1, event) for run in one.person.runs for at, event in enumerate(run.trials)]
    visits, z = np.array([run.visit for run, _, _ in trials]), np.full(raw.shape, np.nan)
    for visit in np.unique(visits):
        centred = raw[visits == visit] - _mean(raw[visits == visit], 0)
        sd = np.sqrt(_mean(centred**2, 0))
        z[visits == visit] = centred / np.where(sd > 0, sd, np.nan)
    left_out["responses of regions without a usable signal"] += int(np.isnan(raw).sum())
    columns, rows = np.nonzero(~np.isnan(raw.T))
    shown = [trials[row] for row in rows]
    return {
        "participant": [one.person.name] * len(rows),
        "visit": [run.visit for run, _, _ in shown],
        "run": [run.number for run, _, _ in shown],
        "trial": [number for _, number, _ in shown],
        "item": [run.events.items[event] for run, _, event in shown],
        "condition": [run.events.conditions[event] for run, _, event in shown],
        "sentence": [run.events.sentences[event] for run, _, event in shown],
        "target": [targets[column] for column in columns],
        "response": z[rows, columns].round(6).tolist(),
        "response_raw": [float(f"{value:.6g}") for value in raw[rows, columns]],
    }


def _region_rows(one: Plan, found: Arrays) -> Columns:
    parcels, names = one.parcels, one.parcels.region_names
    return {
        "participant": [one.person.name] * len(names),
        "region": list(names),
        "index": list(range(1, len(names) + 1)),
        "size": np.bincount(parcels.region_of[found["chosen"]], minlength=len(names)).tolist(),
        "parcel_size": np.bincount(parcels.region_of, minlength=len(names)).tolist(),
        "localizer_effect": found["held_out"].tolist(),
        "mean_response": _mean(found["amplitudes"], 0).tolist(),
    }


def _joined(parts: Sequence[Columns]) -> Columns:
    return {name: [cell for part in parts for cell in part[name]] for name in parts[0]}


def _is_simulated(one: Plan) -> bool:
    runs = [*one.person.runs, *one.person.localizer]
    return any(is_simulated_run(run.scan.paths[0], run.events.path) for run in runs)


def _cautions(
    plans: Sequence[Plan], found: Sequence[Arrays], reading: Reading, estimation: Estimation
) -> list[str]:
    def who(key: str) -> list[str]:
        return [one.person.name for one, own in zip(plans, found, strict=True) if _mean(own[key]) <= 0]

    runs = [run for one in plans for run in [*one.person.runs, *one.person.localizer]]
    bare = sum(run.confounds is None for run in runs) * (reading.confounds is None)
    unselective, silent = who("held_out"), who("amplitudes")
    cautions = [
        (any(map(_is_simulated, plans)), CAUTION),
        (
            unselective,
            f"The regions of {listed(unselective)} do not prefer {reading.contrast[0]} in a held-out run.",
        ),
        (
            silent,
            f"Sentences do not raise the signal of {listed(silent)}. Do the events belong to these scans?",
        ),
        (
            estimation.share is None,
            "Without --parcels, the region is all that passes p < 0.001, wherever it lies.",
        ),
        (
            bare,
            f"{bare} of {len(runs)} runs have no table of confounds, so head motion is not removed from them.",
        ),
    ]
    return [text for applies, text in cautions if applies]


def _write(
    out: Path,
    beside: Path,
    plans: Sequence[Plan],
    found: Sequence[Arrays],
    reading: Reading,
    estimation: Estimation,
    left_out: Counter[str],
    record: dict[str, Any],
) -> ResponsesResult:
    from stimdrive.reports.responses import write_responses_report

    people = list(zip(plans, found, strict=True))
    table = _joined([_trial_rows(one, own, left_out) for one, own in people])
    regions = _joined([_region_rows(one, own) for one, own in people])
    if simulated := {one.person.name for one in plans if _is_simulated(one)}:
        for columns in (table, regions):
            columns[SIMULATED] = [name in simulated for name in columns["participant"]]
    for one, own in people:
        left_out[f"{one.parcels.unit} with NaN"] += int(own["missing"].sum())
        left_out[f"constant or empty {one.parcels.unit}"] += int(own["constant"].sum())
    runs = [run for one in plans for run in one.person.runs]
    result = ResponsesResult(
        out=out,
        regions=beside,
        participants=[one.person.name for one in plans],
        targets=list(dict.fromkeys(table["target"])),
        runs=len(runs),
        trials=sum(len(run.trials) for run in runs),
        sentences=len(set(table["sentence"])),
        method=" and ".join(sorted({one.method for one in plans})),
        unit="% signal change" if estimation.percent else "scanner units",
        mean_response=float(_mean(np.array(regions["mean_response"]))),
        localizer_effect=float(_mean(np.array(regions["localizer_effect"]))),
        simulated=bool(simulated),
        cautions=_cautions(plans, found, reading, estimation),
        left_out=dict(+left_out),
    )
    group = group_mean([one.parcels for one in plans], [own["chosen"].astype(float) for own in found])
    with atomic_folder(beside) as draft:
        for one, own in people:
            numbers = np.where(own["chosen"], one.parcels.region_of + 1, 0)
            one.parcels.write(draft / f"sub-{one.person.name}_regions", numbers, outside=0)
            if one.person.localizer:
                one.parcels.write(draft / f"sub-{one.person.name}_localizer_t", own["t"])
        if group and len(plans) > 1:
            group[0].write(draft / "group_overlap", group[1])
        write_table(draft / "regions.csv", regions)
        shown = group or (plans[0].parcels, found[0]["chosen"].astype(float))
        write_responses_report(
            draft, result.summary(), regions, shown, plans[0], reading, estimation, of_group=group is not None
        )
        write_json(draft / MANIFEST, stamp("responses", 1) | record | {"left_out": result.left_out})
        write_table(out, table)
        # An earlier run's maps of other people would pass for this one's.
        for pattern in ("sub-*_regions[._]*", "sub-*_localizer_t[._]*", "group_overlap[._]*"):
            for stale in list(beside.glob(pattern)):
                stale.unlink()
    return result
