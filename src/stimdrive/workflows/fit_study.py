"""Fit encoders to recordings of stories or films."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stimdrive.analysis.study_jobs import FeatureJob, StudyJob
from stimdrive.analysis.study_responses import Participant, check_memory, read_participants, stacks
from stimdrive.analysis.study_scores import ParticipantScores, StudyScores
from stimdrive.base.checkpoints import resumable
from stimdrive.base.cluster import Cluster
from stimdrive.base.devices import find_devices
from stimdrive.base.jobs import Piece, map_shards
from stimdrive.base.memory import available_memory
from stimdrive.base.outputs import claim
from stimdrive.base.progress import note, progress
from stimdrive.base.provenance import describe_inputs, versions
from stimdrive.base.summary import aligned, counted
from stimdrive.encoders.study import ALL, BASELINE, Study, parse_study, read_study_file
from stimdrive.encoders.study_files import band_files, open_study
from stimdrive.encoders.study_plan import Plan
from stimdrive.recordings.recording import Recording
from stimdrive.workflows.study_folder import FORMAT, replacing, write_scores

MOST_PRINTED = 12


@dataclass(frozen=True)
class StudyResult:
    scores: StudyScores
    out: Path
    left_out: dict[str, int]
    notes: list[str]

    @property
    def heldout_r(self) -> float:
        """Of all bands together: the mean over targets, and then over participants."""
        return self.scores.mean_r(ALL)

    @property
    def cautions(self) -> list[str]:
        people = self.scores.people
        found = []
        if none := [one.participant.name for one in people if not one.models[ALL].significant.any()]:
            found.append(
                f"No target is predicted above chance in {', '.join(none)}. "
                "Check the onsets and delays, and that each recording goes with its story."
            )
        if self.heldout_r <= self.scores.mean_r(BASELINE) and not none:
            found.append("The encoder does no better than the baseline.")
        regions, tests = self.scores.regions
        if max(len(people), len(regions)) > 1 and (few := tests[f"r of {ALL}"].caution):
            found.append(few)
        return found

    def summary(self) -> dict[str, Any]:
        plan = self.scores.plan
        return {
            "out": self.out,
            "heldout_r": self.heldout_r,
            "baseline_r": self.scores.mean_r(BASELINE),
            "bands": {
                name: {
                    "features": str(band.recipe),
                    "delays": band.delays,
                    "heldout_r": self.scores.mean_r(name if name in plan.shown else ALL),
                }
                for name, band in plan.bands.items()
            },
            "participants": {one.participant.name: _summary(one) for one in self.scores.people},
            "test": plan.settings.test,
            "cautions": self.cautions,
            "notes": self.notes,
            "left_out": self.left_out,
        }

    def __str__(self) -> str:
        plan, people = self.scores.plan, self.scores.people
        stories, folds = len(plan.stimuli), len(plan.folds(people[0].participant.recording).outer)
        scope = (
            f"{folds} nested folds"
            if plan.nested
            else f"{len(plan.settings.test)} of {stories} stories held out"
        )
        width = max(len(one.participant.name) for one in people[:MOST_PRINTED])
        each = [
            f"{one.participant.name:<{width}}   {own.mean_r:z.3f}   "
            f"{own.significant.sum():,} of {len(own.r):,} {one.participant.space.unit} significant"
            for one in people[:MOST_PRINTED]
            for own in [one.models[ALL]]
        ]
        best = sorted(plan.shown.keys() - {ALL, BASELINE}, key=lambda name: -self.scores.mean_r(name))
        alone = [f"{self.scores.mean_r(n):z.3f}   {n}: {plan.bands[n].recipe}" for n in best[:MOST_PRINTED]]
        ceilings = [np.nanmean(p.ceiling) for one in people if (p := one.participant).ceiling is not None]
        sources = sorted({one.participant.ceiling_from or "" for one in people} - {""})
        found = self.scores.at_significant
        among = f"\n{found[1]:.3f}   at the significant targets, whose r is {found[0]:.3f}" if found else ""
        title = (
            str(next(iter(plan.bands.values())).recipe)
            if len(plan.bands) == 1
            else f"{len(plan.bands)} bands"
        )
        return aligned(
            f"Story encoder  {title}",
            {
                "held-out r": f"{self.heldout_r:z.3f}   the mean over targets and participants; {scope}",
                "participants": "\n".join(each + _more(len(people))),
                "bands alone": "\n".join(alone + _more(len(best))),
                "baseline r": f"{self.scores.mean_r(BASELINE):z.3f}   {plan.baseline_name} alone",
                "ceiling": f"{np.mean(ceilings):.3f}   from {' or '.join(sources)}{among}"
                if ceilings
                else "not available: it takes repeats of every held-out story, "
                "or people whose targets and times correspond",
                "caution": "\n".join(self.cautions),
                "note": "\n".join(self.notes),
                "left out": counted(self.left_out),
                "written": f"{self.out}; open {self.out / 'report.html'}",
            },
        )


def fit_study(
    study: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    cluster: Cluster | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> StudyResult:
    """Fit an encoder for each participant of a study, test it, and write scores, maps and a report to `out`.

    `study` is a TOML file, or its tables as dictionaries, whose paths then start at the working folder.
    After an interruption, the same call goes on where it stopped.
    """
    out = Path(out)
    read = parse_study(study, Path()) if isinstance(study, Mapping) else read_study_file(Path(study))
    slurm = cluster is not None and cluster.kind == "slurm"
    if not slurm:
        find_devices(device)
    with claim(out, folder=True, overwrite=overwrite):
        files = open_study(read)
        plan, recordings = Plan.of(read, files), list(files.recordings.values())
        groups = stacks(recordings)
        _check_memory(plan, groups, cluster)
        inputs = describe_inputs([*files.files, *band_files(read, list(files.stimuli))])
        bands = {name: band.recipe.model_dump(mode="json") for name, band in plan.bands.items()}
        settings = read.settings.model_dump(mode="json", exclude_unset=True)

        with resumable(out, [settings, bands, inputs, seed]) as checkpoint:
            people = {one.name: one for one in read_participants(plan, recordings, checkpoint.folder)}
            notes = files.notes + _notes(list(people.values()))
            for one in people.values():
                if one.left_out:
                    note(f"{one.name}: left out {counted(one.left_out)}.")
            job = StudyJob(plan, tuple(people), checkpoint, device, seed)
            _run(job, [[people[one.participant] for one in group] for group in groups], cluster)

            scores = StudyScores(plan, [ParticipantScores.collect(job, one) for one in people.values()])
            left_out = sum((one.left_out for one in people.values()), Counter(files.left_out))
            result = StudyResult(scores, out, dict(left_out), notes)
            record = {"inputs": inputs, "study": settings, "seed": seed, "versions": versions()}
            _write(result, job, read, record)
    return result


def _check_memory(plan: Plan, groups: Sequence[Sequence[Recording]], cluster: Cluster | None) -> None:
    limit, whose = available_memory()
    if cluster and cluster.kind == "slurm":
        if cluster.memory_gb is None:
            return  # The nodes' memory is not known here.
        limit, whose = cluster.memory_gb * 2**30, "--memory gives it"
    elif cluster:
        limit, whose = limit // min(cluster.jobs or 2, len(groups)), "each of the --jobs can have"
    for group in groups:
        check_memory(plan, group, limit, whose)


def _way_to(folder: Path, start: Path) -> str:
    """Relative, so that both can move together, unless they are on two of Windows's drives."""
    return Path(os.path.relpath(folder, start) if folder.drive == start.drive else folder).as_posix()


def _run(job: StudyJob, groups: Sequence[Sequence[Participant]], cluster: Cluster | None) -> None:
    waiting = [
        Piece(f"fitted{job.names.index(group[0].name)}+{len(group)}", size, group)
        for group in groups
        if (size := len(job.unfinished(group)) * len(group))
    ]
    total = len(job.plan.models) * len(job.names)
    if done := total - sum(piece.size for piece in waiting):
        note(f"Going on from an earlier run, which finished {done:,} of {total:,} fits.")
    if cluster and len(waiting) > 1:
        first = Piece("features", 0, [one for piece in waiting for one in piece.payload])
        map_shards(FeatureJob(job.plan, job.device), [first], job.checkpoint, cluster, lambda done: None)
    with progress("Fitting", total, "fits", done) as advance:
        map_shards(job, waiting, job.checkpoint, cluster, advance)


def _notes(people: Sequence[Participant]) -> list[str]:
    """Each once, with whom it concerns unless that is everyone."""
    notes = dict.fromkeys(text for one in people for text in one.recording.notes)
    whose = {text: [one.name for one in people if text in one.recording.notes] for text in notes}
    return [text if len(own) == len(people) else f"{', '.join(own)}: {text}" for text, own in whose.items()]


def _summary(one: ParticipantScores) -> dict[str, Any]:
    whole, ceiling = one.models[ALL], one.participant.ceiling
    return {
        "heldout_r": whole.mean_r.value,
        "heldout_r_interval": [whole.mean_r.low, whole.mean_r.high],
        "targets": len(whole.r),
        "significant": int(whole.significant.sum()),
        "ceiling": None if ceiling is None else float(np.nanmean(ceiling)),
        "alone": {name: own.mean_r.value for name, own in one.models.items() if name != ALL},
    }


def _more(count: int) -> list[str]:
    return [f"and {count - MOST_PRINTED} more in scores.csv"] * (count > MOST_PRINTED)


def _write(result: StudyResult, job: StudyJob, study: Study, record: dict[str, Any]) -> None:
    from stimdrive.reports.study import write_study_report

    with replacing(result.out, FORMAT) as (draft, manifest):
        write_scores(draft, result.scores, job)
        write_study_report(draft, result.scores, result.cautions, result.notes, result.left_out)
        manifest |= record | {
            # Relative, so that the project can move, and no more is published than need be.
            "study_folder": _way_to(study.folder.resolve(), result.out.resolve()),
            "result": result.summary() | {"out": result.out.name},
        }
