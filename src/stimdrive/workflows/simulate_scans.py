"""Scans of a made-up brain for simulated participants, to try an analysis before anyone is scanned."""

import shutil
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stimdrive.base.arrays import Floats
from stimdrive.base.errors import StimdriveError, import_extra, listed, quoted
from stimdrive.base.outputs import MANIFEST, atomic_folder, claim
from stimdrive.base.progress import progress
from stimdrive.base.provenance import describe_inputs, read_json, stamp, versions, write_json
from stimdrive.base.summary import aligned, plural
from stimdrive.base.tables import write_table
from stimdrive.base.text import Paths
from stimdrive.experiments.session import read_session
from stimdrive.experiments.study import read_study
from stimdrive.recordings.bids import entities_of
from stimdrive.recordings.grids import EXTRA
from stimdrive.recordings.phantom import GAINS, Phantom, unit_responses
from stimdrive.recordings.simulated import SIMULATED
from stimdrive.recordings.task_events import ATTENTION, Events, read_task_events

KIND, VERSION = "simulated-scans", 1
PARCELS = "parcels.nii.gz"
SHAPE, PARCEL, VOXEL_MM = (16, 14, 9), (5, 8, 5), 3.0
MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")

# Peaks and standard deviations, in percent signal change.
PEAKS, USUAL_PEAK = {"drive": 0.75, "suppress": 0.45}, 0.6
LOCALIZER_PEAKS = {"sentences": 1.2, "nonwords": 0.3}
SENTENCE_SD, PERSON_SD = 0.15, 0.05
NOISE, SHARED_NOISE = 1.0, 0.3  # The second is a share of the first.


@dataclass(frozen=True)
class Run:
    events: Events
    tr: float
    volumes: int
    is_localizer: bool


@dataclass(frozen=True)
class ScansResult:
    out: Path
    studies: list[Path]
    participants: list[str]
    runs: int
    peaks: dict[str, float]
    """Each condition's planted mean, in percent signal change."""
    noise: float

    def summary(self) -> dict[str, Any]:
        return asdict(self) | {"simulated": True}

    def __str__(self) -> str:
        events = " ".join(f"--events {study}" for study in self.studies)
        peaks = ", ".join(f"{name} {peak:g}" for name, peak in self.peaks.items())
        return aligned(
            f"Simulated scans  {plural(len(self.participants), 'participant')}, {plural(self.runs, 'run')}",
            {
                "planted": f"{peaks} (% signal change)",
                "noise": f"{self.noise:g}% in each voxel",
                "written": str(self.out),
                "next": f"stimdrive responses {self.out} {events} --parcels {self.out / PARCELS} --out TABLE",
            },
        )


def simulate_scans(
    studies: Paths,
    out: str | Path,
    *,
    peaks: Mapping[str, float] | None = None,
    noise: float = NOISE,
    seed: int = 0,
    overwrite: bool = False,
) -> ScansResult:
    """Write a folder like fMRIPrep's, with a scan for each run that `run(..., simulate=True)` played.

    `studies` are an fMRI study and its localiser. `peaks` sets conditions' mean responses, and `noise` each voxel's
    standard deviation, both in percent signal change.
    """
    folders = [Path(studies)] if isinstance(studies, str | Path) else list(dict.fromkeys(map(Path, studies)))
    out, people = Path(out), _people(folders)
    if not 0 <= noise <= 20:
        raise StimdriveError(f"--noise must be from 0 to 20 percent, not {noise:g}.")
    runs = [run for own in people.values() for run in own]
    planted = _peaks(runs, peaks or {})
    with claim(out, folder=True, overwrite=overwrite, inputs=folders):
        if out.exists() and any(out.iterdir()):
            _require_simulated(out)
        with atomic_folder(out) as draft:
            _write_scans(draft, people, planted, noise, seed)
            description = {"Name": "Simulated scans", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
            write_json(
                draft / "dataset_description.json", description | {"GeneratedBy": [{"Name": "stimdrive"}]}
            )
            record = {
                "inputs": describe_inputs(run.events.path for run in runs),
                "settings": {"peaks": planted, "noise": noise, "seed": seed},
                "versions": versions(),
            }
            write_json(draft / MANIFEST, stamp(KIND, VERSION) | record)
            for earlier in out.glob("sub-*/"):
                shutil.rmtree(earlier)
    return ScansResult(out, folders, list(people), len(runs), planted, noise)


def _require_simulated(out: Path) -> None:
    """Made-up scans must never lie among real ones, or replace them."""
    refusal = StimdriveError(f"{out} holds other files than simulated scans. Choose another --out.")
    try:
        read_json(out / MANIFEST, KIND, VERSION)
    except StimdriveError:
        raise refusal from None
    if any(path.is_file() and entities_of(path).get("acq") != SIMULATED for path in out.glob("sub-*/**")):
        raise refusal


def _people(folders: Sequence[Path]) -> dict[str, list[Run]]:
    people: dict[str, list[Run]] = defaultdict(list)
    tasks: dict[str, Path] = {}
    for folder in folders:
        study = read_study(folder)
        if study.paradigm not in ("fmri", "localizer"):
            raise StimdriveError(f"{folder} is a {study.paradigm} study, which has no scans.")
        if not (paths := sorted(folder.glob("data/bids.simulated/sub-*/**/*_events.tsv"))):
            raise StimdriveError(
                f"{folder} has no simulated participants.\nFirst run: stimdrive run {folder} --simulate"
            )
        session = read_session(
            folder / study.manifest["sessions"][0]["file"]
        )  # All runs of a study have one length.
        assert session.scanner is not None
        tr, seconds = session.scanner.tr, max(run.duration or 0 for run in session.runs)
        if (other := tasks.setdefault(session.scanner.task, folder)) != folder:
            raise StimdriveError(
                f"{other} and {folder} both have the task {quoted(session.scanner.task)}. Simulate one at a time."
            )
        for path in paths:
            run = Run(read_task_events(path), tr, round(seconds / tr), study.paradigm == "localizer")
            people[entities_of(path)["sub"]].append(run)
    return people


def _peaks(runs: Sequence[Run], given: Mapping[str, float]) -> dict[str, float]:
    """The mean response to each condition of the sentences."""
    studied = [run.events for run in runs if not run.is_localizer]
    if not studied:
        raise StimdriveError("A localiser alone has no sentences to measure. Give the `make fmri` study too.")
    names = sorted({one.conditions[at] for one in studied for at in np.flatnonzero(one.is_sentence)})
    for name, peak in given.items():
        if name not in names:
            raise StimdriveError(f"--peak: {quoted(name)} is not a condition. They are {listed(names)}.")
        if not abs(peak) <= 20:
            raise StimdriveError(f"--peak must be from -20 to 20 percent, not {peak:g}.")
    return {name: given.get(name, PEAKS.get(name, USUAL_PEAK)) for name in names}


def _write_scans(
    draft: Path, people: Mapping[str, Sequence[Run]], peaks: Mapping[str, float], noise: float, seed: int
) -> None:
    def generator(*names: str) -> np.random.Generator:
        """By name, so that a sentence is the same for everyone, and more participants change no earlier one."""
        return np.random.default_rng([seed, *(zlib.crc32(name.encode()) for name in names)])

    phantom, truth = Phantom.of(SHAPE, PARCEL), []
    _write_image(draft / PARCELS, phantom.parcels.astype(np.uint8))
    numbers = range(1, len(GAINS) + 1)
    write_table(draft / "parcels.tsv", {"index": list(numbers), "name": [f"simulated_{n}" for n in numbers]})
    with progress("Simulating", sum(map(len, people.values())), "scans") as advance:
        for person, runs in people.items():
            rng = generator(person)
            regions = phantom.regions(rng)
            own = {name: peak + rng.normal(0, PERSON_SD) for name, peak in peaks.items()}
            for run in runs:
                events, amplitudes = run.events, np.zeros(len(run.events.onsets))
                for at in np.flatnonzero(events.is_sentence):
                    condition, sentence = events.conditions[at], events.sentences[at]
                    if run.is_localizer:
                        amplitudes[at] = LOCALIZER_PEAKS.get(condition, USUAL_PEAK)
                    else:
                        amplitudes[at] = own[condition] + generator(sentence).normal(0, SENTENCE_SD)
                        truth.append((person, events.items[at], condition, sentence, amplitudes[at]))
                scan = phantom.scan(
                    generator(events.path.name),
                    regions,
                    unit_responses(events.onsets, events.durations, run.tr * np.arange(run.volumes)),
                    events.of(ATTENTION),
                    np.outer(GAINS, amplitudes),
                    own=noise,
                    shared=noise * SHARED_NOISE,
                )
                _write_run(draft, run, *scan)
                advance(1)
    headers = ("participant", "item", "condition", "sentence", "planted")
    columns = dict(zip(headers, map(list, zip(*truth, strict=True)), strict=True))
    write_table(draft / "planted.csv", columns | {SIMULATED: [True] * len(truth)})


def _write_run(draft: Path, run: Run, volumes: Floats, motion: Floats) -> None:
    own = entities_of(run.events.path)
    folder = draft / f"sub-{own['sub']}" / f"ses-{own['ses']}" / "func"
    name = f"sub-{own['sub']}_ses-{own['ses']}_task-{own['task']}_acq-{SIMULATED}_run-{own['run']}"
    folder.mkdir(parents=True, exist_ok=True)
    _write_image(folder / f"{name}_desc-preproc_bold.nii.gz", volumes, run.tr)
    write_json(folder / f"{name}_desc-preproc_bold.json", {"RepetitionTime": run.tr})
    write_table(folder / f"{name}_desc-confounds_timeseries.tsv", dict(zip(MOTION, motion.T, strict=True)))


def _write_image(path: Path, values: np.ndarray[Any, Any], tr: float = 0) -> None:
    affine = np.diag([VOXEL_MM] * 3 + [1.0])
    affine[:3, 3] = -VOXEL_MM * (np.array(SHAPE) - 1) / 2
    image = import_extra("nibabel", EXTRA).Nifti1Image(values, affine)
    image.header.set_zooms((*[VOXEL_MM] * 3, tr)[: values.ndim])
    image.header.set_xyzt_units("mm", "sec")
    image.header["descrip"] = "Simulated by stimdrive"
    image.to_filename(path)
