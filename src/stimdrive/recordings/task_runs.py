"""The runs of a sentence study and its localiser: each scan with its events, checked before any is read."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from stimdrive.base.arrays import Floats, Ints, Mask
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.tables import Table, read_table
from stimdrive.base.tables.names import SENTENCE_NAMES
from stimdrive.recordings import bids, cleaning
from stimdrive.recordings.haemodynamics import regressor
from stimdrive.recordings.images import open_image
from stimdrive.recordings.scans import Scan, repetition_time
from stimdrive.recordings.task_events import ATTENTION, Events, event_cells, read_task_events
from stimdrive.recordings.trial_model import TrialDesign

SEEN_AFTER_S = 4.0  # A response cannot be estimated from less of the scan than this.
IDLE_S = 45.0  # How much longer a run's last rest may be than its first.
_RESTS = ("fixation", "fix", "rest", "baseline", "null")


@dataclass(frozen=True)
class Reading:
    """How the scans of a BIDS folder are found and modelled. Each field is a flag of `responses`."""

    events: Sequence[Path] = ()
    tasks: Sequence[str] = ()
    localizer: str | None = None
    contrast: tuple[str, str] = ("sentences", "nonwords")
    participants: Sequence[str] = ()
    space: str | None = None
    tr: float | None = None
    slack: float | None = None
    confounds: Sequence[str] | None = None
    high_pass: float = cleaning.HIGH_PASS_S
    hrf: str = "spm"


@dataclass(frozen=True)
class TaskRun:
    visit: str
    number: str
    scan: Scan
    beside: bids.Companions
    events: Events
    times: Floats
    """Of the volumes, in seconds from the first trigger."""
    confounds: Floats | None

    @property
    def scanned(self) -> Mask:
        """The events whose response the scan caught."""
        onsets = self.events.onsets
        return np.asarray(
            (onsets + SEEN_AFTER_S <= self.times[-1]) & (onsets >= self.times[0] - SEEN_AFTER_S)
        )

    @property
    def trials(self) -> Ints:
        """The events that are sentences, and were scanned."""
        return np.flatnonzero(self.events.is_sentence & self.scanned)

    @property
    def files(self) -> list[Path]:
        confounds = None if self.confounds is None else self.beside.confounds
        others = filter(None, [self.events.path, confounds, self.beside.mask])
        return [*self.scan.paths, *self.beside.sidecars, *others]

    def design(self, groups: Sequence[Ints], reading: Reading) -> TrialDesign:
        """A regressor for each group of events, with a peak of 1. Other events are a nuisance, by their type."""
        events, others = self.events, defaultdict(list)
        for event in np.setdiff1d(np.flatnonzero(events.onsets < self.times[-1]), np.concatenate(groups)):
            if events.is_sentence[event]:
                others[event].append(event)
            # Rest is what the responses are measured against.
            elif events.types[event].casefold() not in _RESTS:
                others[events.types[event]].append(event)
        wanted = np.column_stack([self._regressor(group, reading.hrf) for group in groups])
        extra = [self._regressor(np.array(group), reading.hrf) for group in others.values()]
        extra += [] if self.confounds is None else list(self.confounds.T)
        step, n_volumes = self.times[1] - self.times[0], len(self.times)
        nuisance = cleaning.nuisance_basis(
            n_volumes, step, reading.high_pass, np.array(extra).reshape(-1, n_volumes).T
        )
        scales = np.linalg.svd(wanted - nuisance @ (nuisance.T @ wanted), compute_uv=False)
        if len(groups) + nuisance.shape[1] + 5 > n_volumes or scales[-1] < 1e-4:
            raise StimdriveError(
                f"{events.path}: its {len(groups)} responses cannot be told from each other and from "
                f"{nuisance.shape[1]} drifts and confounds in {n_volumes} volumes.\n"
                "Check for events that are listed twice, name fewer with --confound, or lengthen --high-pass."
            )
        return TrialDesign(wanted, nuisance)

    def _regressor(self, group: Ints, hrf: str) -> Floats:
        return regressor(self.events.onsets[group], self.events.durations[group], self.times, hrf)


@dataclass(frozen=True)
class Person:
    name: str
    runs: list[TaskRun] = field(default_factory=list)
    localizer: list[TaskRun] = field(default_factory=list)


def find_people(folder: Path, reading: Reading, left_out: Counter[str]) -> list[Person]:
    """Everyone with a run of sentences. What is passed over is counted in `left_out`."""
    scans = defaultdict(list)
    for paths in bids.bold_runs(folder, reading.space, "--space"):
        own = bids.entities_of(paths[0])
        scans[own["sub"], own["task"]].append(paths)
    wanted = {name.removeprefix("sub-") for name in reading.participants}
    if missing := wanted - {person for person, _ in scans}:
        known = dict.fromkeys(person for person, _ in scans)
        raise StimdriveError(f"{folder} has no scans of {listed(sorted(missing))}. It has {listed(known)}.")
    given = _given_events(reading.events)

    runs, unmatched = defaultdict(list), Counter[str]()
    for (person, task), found in scans.items():
        if not wanted or person in wanted:
            own_events = given.get((person, task), [])
            for paths in found:
                beside = bids.companions(paths[0])
                path = (
                    _matching(paths[0], [one[0] for one in found], own_events)
                    if own_events
                    else beside.events
                )
                runs[task].append((person, paths, beside, path))
    used = {path for found in runs.values() for *_, path in found}
    for (person, task), paths in given.items():
        unmatched[task] += len(set(paths) - used) * (not wanted or person in wanted)
    examples = {task: next((path for *_, path in found if path), None) for task, found in runs.items()}
    tasks, localizer = _choose_tasks(
        folder, {task: read_table(path) if path else None for task, path in examples.items()}, reading
    )

    people: dict[str, Person] = {}
    for task in [*tasks, *filter(None, [localizer])]:
        left_out["runs with events but no scan"] += unmatched[task]
        for name, paths, beside, path in runs[task]:
            if task == localizer and name not in people:
                left_out["localiser runs of people without sentences"] += 1
                continue
            one, run = people.setdefault(name, Person(name)), _task_run(paths, beside, path, reading)
            if task == localizer:
                _require_contrast(run, reading.contrast)
                one.localizer.append(run)
            else:
                if not len(run.trials):
                    raise StimdriveError(f"{path} has no sentence that was shown during {run.scan.name}.")
                left_out["trials outside their scan"] += int(run.events.is_sentence.sum()) - len(run.trials)
                usual = [run.events.is_sentence, *map(run.events.of, (ATTENTION, *_RESTS))]
                left_out["events without a sentence"] += int((~np.any(usual, axis=0)).sum())
                one.runs.append(run)
    return list(people.values())


def _given_events(folders: Sequence[Path]) -> dict[tuple[str, str], list[Path]]:
    found = defaultdict(list)
    for folder in folders:
        roots = [folder / "data" / "bids", folder / "data" / "bids.simulated", folder]
        paths = next(
            filter(None, (sorted(root.glob("sub-*/**/sub-*_task-*_events.tsv")) for root in roots)), None
        )
        if paths is None:
            raise StimdriveError(
                f"{folder} has no events. --events takes a study that was run, or a BIDS folder."
            )
        for path in paths:
            own = bids.entities_of(path)
            found[own["sub"], own["task"]].append(path)
    return found


def _matching(scan: Path, scans: Sequence[Path], events: Sequence[Path]) -> Path | None:
    """A scan's events, among those of its participant and task."""

    def labels(paths: Sequence[Path], key: str) -> list[str]:
        return [bids.label_key(bids.entities_of(path).get(key, "1")) for path in paths]

    # A study counts its own visits, so that a localiser is always in its first, whatever the session is called.
    one_visit = len(set(labels(scans, "ses"))) == 1 and set(labels(events, "ses")) == {"1"}
    keys = ["run"] if one_visit else ["ses", "run"]
    found = [path for path in events if all(labels([path], key) == labels([scan], key) for key in keys)]
    if len(found) > 1:
        raise StimdriveError(f"{scan} fits two files of events: {found[0]} and {found[1]}.")
    twins = [path for path in scans if all(labels([path], key) == labels([scan], key) for key in keys)]
    if found and len(twins) > 1:
        raise StimdriveError(f"{found[0]} fits two scans: {twins[0].name} and {twins[1].name}.")
    return found[0] if found else None


def _choose_tasks(
    folder: Path, examples: dict[str, Table | None], reading: Reading
) -> tuple[list[str], str | None]:
    for flag, task in [*(("--task", task) for task in reading.tasks), ("--localizer", reading.localizer)]:
        if task and task not in examples:
            raise StimdriveError(f"{folder} has no task {quoted(task)} ({flag}). It has {listed(examples)}.")
    tables = {task: table for task, table in examples.items() if table is not None}
    contrast = {name.casefold() for name in reading.contrast}
    localizers = [
        task
        for task, table in tables.items()
        if task not in reading.tasks
        and contrast <= set(map(str.casefold, event_cells(table, "trial_type", "condition")))
    ]
    localizers = [reading.localizer] if reading.localizer else localizers
    tasks = list(dict.fromkeys(reading.tasks)) or [
        task
        for task, table in tables.items()
        if task not in localizers and any(event_cells(table, *SENTENCE_NAMES))
    ]
    if not tasks:
        raise StimdriveError(
            f'{folder}: none of its tasks ({listed(examples)}) has events with a column "sentence", '
            "apart from any localiser.\nName the study folders, or the BIDS folder with the events, with --events. "
            "Their participants and tasks must be named as the scans' are."
        )
    for found, flag in [(localizers, "--localizer"), ([] if reading.tasks else tasks, "--task")]:
        if len(found) > 1:
            raise StimdriveError(
                f"{folder} has several tasks that fit: {listed(found)}.\nChoose with {flag}."
            )
    if set(tasks) & set(localizers):
        raise StimdriveError("--localizer cannot also be a --task: regions would be chosen on the responses.")
    return tasks, localizers[0] if localizers else None


def _task_run(paths: list[Path], beside: bids.Companions, events: Path | None, reading: Reading) -> TaskRun:
    if events is None:
        raise StimdriveError(
            f"{paths[0]} has no events.\nName their study folder with --events. If this scan was aborted, take it "
            "out, and number the scans that follow as their events are numbered."
        )
    scan, own, confounds = open_image(paths), bids.entities_of(paths[0]), None
    tr = repetition_time(scan, beside.tr, reading.tr, "--tr")
    if reading.confounds and not beside.confounds:
        raise StimdriveError(f"{scan.name} has no table of confounds, which --confound needs.")
    if beside.confounds and (reading.confounds is None or reading.confounds):
        confounds = cleaning.read_confounds(beside.confounds, reading.confounds, scan.n_samples, "--confound")
    visit, number = (bids.label_key(own.get(key, "1")) for key in ("ses", "run"))
    times = beside.start + tr * np.arange(scan.n_samples)
    run = TaskRun(visit, number, scan, beside, read_task_events(events), times, confounds)

    shown = np.array([name.casefold() not in _RESTS for name in run.events.types]) | run.events.is_sentence
    first, last = run.events.onsets[shown.argmax()], (run.events.onsets + run.events.durations * shown).max()
    late = (run.events.onsets[shown] + SEEN_AFTER_S).max(initial=0) - times[-1]
    idle = scan.n_samples * tr - last - first
    if late > (reading.slack or 0) or idle > max(IDLE_S, reading.slack or 0):
        raise StimdriveError(
            f"{scan.name}: the length does not fit. Its {scan.n_samples:,} volumes of {tr:g} s last "
            f"{scan.n_samples * tr:g} s, but the events of {events} run from {first:.0f} to {last:.0f} s.\n"
            "Check the TR, and that the two belong together. If the scanner was stopped early or late, pass --slack "
            f"{np.ceil(max(late, idle)):.0f}."
        )
    return run


def _require_contrast(run: TaskRun, contrast: tuple[str, str]) -> None:
    for name in contrast:
        if not (run.events.of(name) & run.scanned).any():
            raise StimdriveError(
                f"{run.events.path} has no {quoted(name)}, only {listed(dict.fromkeys(run.events.types))}.\n"
                "Name the localiser's two conditions with --contrast."
            )
