"""A chosen set: its sentences, its forecast and its balance."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stimdrive.base.errors import listed
from stimdrive.base.summary import aligned, counted
from stimdrive.drive.forecast import Forecast
from stimdrive.drive.matching import standardised_differences
from stimdrive.drive.objective import CONDITIONS
from stimdrive.drive.record import DesignRecord
from stimdrive.recordings.simulated import ENCODER_CAUTION
from stimdrive.stimuli.properties import measure

DEFAULT_MATCH = ("words", "characters", "punctuation")


@dataclass(frozen=True)
class StimulusSet:
    out: Path
    stimuli: pd.DataFrame
    """The rows of stimuli.csv."""
    forecast: Forecast
    record: DesignRecord

    @property
    def balance(self) -> dict[str, float]:
        """Each property's largest standardised difference between two conditions."""
        names = list(dict.fromkeys([*DEFAULT_MATCH, *self.record.settings.match]))
        groups = [self.stimuli.loc[self.stimuli["condition"] == c, names].to_numpy(float) for c in CONDITIONS]
        return dict(zip(names, np.abs(standardised_differences(groups)).max(0).tolist(), strict=True))

    @property
    def contrast_kept(self) -> float | None:
        """The predicted contrast, as a share of that of the screened candidates' plain extremes."""
        plain = self.record.search.plain_contrast
        return self.forecast.contrasts[0].predicted / plain if plain else None

    @property
    def cautions(self) -> list[str]:
        record = self.record
        found = [ENCODER_CAUTION] * record.simulated
        for encoder, from_stories in zip(record.encoders, record.from_stories, strict=True):
            if encoder["heldout_r"]["low"] <= 0:
                found.append(f"{encoder['name']} did not predict its own held-out data.")
            if from_stories:
                found.append(
                    f"{encoder['name']} was fitted on stories, and never tested on single sentences. The forecast "
                    "is in the stories' units, and the guard compares sentences with the starter pool."
                )
        if self.forecast.contrasts[0].forecast.low <= 0:
            found.append("The forecast's interval includes no effect.")
        if record.settings.raw:
            found.append("These are raw extremes: not screened, matched or varied.")
        elif (
            record.corpus.candidates < 5000
            and record.corpus.rejected.get("length", 0) > record.corpus.sentences / 2
        ):
            admitted = " to ".join(map(str, dict.fromkeys(record.settings.words)))
            found.append(
                f"Most sentences do not have {admitted} words. A wider --words, such as 4-20, admits more."
            )
        return found + [f"Rule [{rule}]: {why}." for rule, why in record.corpus.rules_not_applied.items()]

    def summary(self) -> dict[str, Any]:
        record = self.record
        return {
            "out": self.out,
            "per_condition": record.settings.per_condition,
            "starter_pool": record.corpus.starter_pool,
            "sentences": record.corpus.sentences,
            "candidates": record.corpus.candidates,
            "left_out": record.corpus.left_out,
            "rejected": record.corpus.rejected,
            **record.search.model_dump(),
            "contrast": self.forecast.contrasts[0].predicted,
            "contrast_kept": self.contrast_kept,
            "forecast": asdict(self.forecast),
            "standardised_differences": self.balance,
            "replaced": len(record.reviews[-1].added) if record.reviews else 0,
            "cautions": self.cautions,
        }

    def __str__(self) -> str:
        record, main = self.record, self.forecast.contrasts[0]
        corpus, search, matched = record.corpus, record.search, record.settings.match
        source = "the model-written starter pool" if corpus.starter_pool else "the corpus"
        scored = f"all {search.scored:,} candidates"
        if search.scored < corpus.candidates:
            scored = (
                f"{search.scored:,} ({search.scored / corpus.candidates:.1%}); estimated recall "
                f"{min(search.recall):.0%}, at least {int(100 * min(search.recall_bound))}%"
            )
        differences = ", ".join(
            f"{name} {d:.3f}" for name, d in self.balance.items() if name in matched or not matched
        )
        reviewed = record.reviews[-1] if record.reviews else None
        rows = {
            "review": f"{len(reviewed.rejected):,} rejected; new items: {listed(reviewed.added) or 'none'}"
            if reviewed
            else None,
            "encoder": "\n".join(encoder["name"] for encoder in record.encoders),
            "forecast": f"drive minus suppress {main.forecast:+.2f}; the raw prediction is {main.predicted:+.2f}",
            "participants": "give --noise-sd to estimate"
            if self.forecast.noise_sd is None
            else f"{main.participants or 'over 1,000'} for 80% power",
            "candidates": f"{corpus.candidates:,} of {corpus.sentences:,} sentences in {source}",
            "left out": counted(corpus.left_out),
            "rejected": counted(corpus.rejected),
            "scored": None if record.settings.edits else f"{scored}, in {search.precision}",
            "matched" if matched else "unmatched": f"{differences} (largest standardised differences)",
            "contrast kept": None
            if self.contrast_kept is None
            else f"{self.contrast_kept:.0%} of the plain extremes'",
            **{
                c: "\n".join(self.stimuli.loc[self.stimuli["condition"] == c, "sentence"][:3])
                for c in CONDITIONS[:2]
            },
            "caution": "\n".join(self.cautions),
            "written": f"{self.out / 'stimuli.csv'}; open {self.out / 'report.html'}",
        }
        return aligned(f"Stimuli  {record.settings.per_condition:,} each of {', '.join(CONDITIONS)}", rows)


def stimuli_table(
    chosen: pd.DataFrame, predictions: list[str], match: list[str], language: str
) -> pd.DataFrame:
    """The columns of stimuli.csv, from a shortlist's chosen rows."""
    sentences = pa.array(chosen["sentence"].tolist(), pa.large_string())
    counts = {name: measure(name, sentences, language).astype(int) for name in DEFAULT_MATCH}
    edited = ["pair", "changes"] if "changes" in chosen else []
    names = dict.fromkeys(
        ["item", "condition", "sentence", *predictions, *edited, *DEFAULT_MATCH, *match, "file", "line"]
    )
    table = chosen.assign(**counts)[list(names)].reset_index(drop=True)
    return table.astype(dict.fromkeys(predictions, np.float32))
