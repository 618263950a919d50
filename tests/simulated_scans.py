"""Scans of made-up people, who did the studies that `make` wrote and `run --simulate` played."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scans import AFFINE, fmriprep_run, nifti, tsv

import stimdrive
from stimdrive.experiments.fmri import FmriDesign
from stimdrive.recordings.phantom import Phantom, unit_responses
from stimdrive.stimuli.corpus import STARTER

MEANS = {"drive": 0.9, "baseline": 0.6, "suppress": 0.3}
GAINS = {"IFG": 0.8, "PostTemp": 1.2}
LOCALIZER = {"sentences": 1.2, "nonwords": 0.3, "attention": 0.2}
TR, START = 2.0, 0.96


@dataclass
class Simulated:
    bids: Path
    studies: list[Path]
    parcels: Path
    regions: dict[str, np.ndarray]
    """For each participant, a volume with the number of each planted region."""
    truth: pd.DataFrame
    """The planted peak of each trial in each region, in percent."""


def played_studies(folder, participants, sentences, **design):
    """A sentence study and a localiser. A sentence's own amplitude is in the study's stimuli.csv."""
    rng, conditions = np.random.default_rng(0), [list(MEANS)[n % 3] for n in range(sentences)]
    texts = ['=1+1, he said, "twice".', *STARTER.read_text(encoding="utf-8").splitlines()[: sentences - 1]]
    amplitudes = [MEANS[name] + 0.2 * rng.normal() for name in conditions]
    items = pd.DataFrame({"sentence": texts, "condition": conditions, "amplitude": amplitudes})
    items.to_csv(folder / "items.csv", index=False)
    studies = [folder / "fmri", folder / "localizer"]
    stimdrive.make_fmri(
        folder / "items.csv", studies[0], participants=participants, design=FmriDesign(**design)
    )
    stimdrive.make_localizer(None, studies[1], participants=participants)
    for study in studies:
        stimdrive.run(study, simulate=True)
    return studies


def read_events(path):
    events = pd.read_csv(path, sep="\t", keep_default_na=False, dtype={"item": str})
    return events.assign(sentence=events["sentence"].str.replace("^'=", "=", regex=True))


def expected(events, times):
    return unit_responses(events["onset"].to_numpy(), events["duration"].to_numpy(), times)


def simulate(folder, studies, *, shape=(12, 10, 5), parcel=(5, 8, 5), own=1.0, shared=0.15, affine=AFFINE):
    """Noise is in percent: each voxel's `own`, and one that is `shared` by the brain, besides drift and motion."""
    rng, phantom = np.random.default_rng(1), Phantom.of(shape, parcel)
    tsv(folder / "parcels.tsv", index=[1, 2], name=GAINS)
    items = pd.read_csv(studies[0].parent / "items.csv").set_index("sentence")["amplitude"]

    regions, truth = {}, []
    for path in sorted(path for study in studies for path in study.rglob("sub-*_events.tsv")):
        name, events = path.name.removesuffix("_events.tsv"), read_events(path)
        person = name.split("_")[0].removeprefix("sub-")
        if person not in regions:
            regions[person] = phantom.regions(rng)
        times = START + TR * np.arange(np.ceil((events["onset"] + events["duration"]).max() / TR) + 8)
        unit, cue = expected(events, times), (events["trial_type"] == "attention").to_numpy()
        if "langloc" in name:
            amplitudes = [events["trial_type"].map(LOCALIZER).to_numpy()] * len(GAINS)
        else:
            amplitudes = [
                gain * events["sentence"].map(items).fillna(0).to_numpy() for gain in GAINS.values()
            ]
            for region, planted in zip(GAINS, amplitudes, strict=True):
                truth.append(events.assign(participant=person, target=region, planted=planted)[~cue])
        values, motion = phantom.scan(rng, regions[person], unit, cue, amplitudes, own=own, shared=shared)
        fmriprep_run(
            folder / "bids", name, values, motion, affine=affine, SliceTimingCorrected=True, StartTime=START
        )
    columns = ["participant", "target", "sentence", "planted"]
    parcels = nifti(folder / "parcels.nii.gz", phantom.parcels, affine, dtype=np.uint8)
    return Simulated(folder / "bids", studies, parcels, regions, pd.concat(truth)[columns])


def beside_truth(table, simulated):
    found = pd.read_csv(table, keep_default_na=False, dtype={"item": str})
    found["sentence"] = found["sentence"].str.replace("^'=", "=", regex=True)
    return found.merge(simulated.truth, validate="1:1")
