"""`analyze prediction`: people's guesses at the next word, against each other and against models."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stimdrive.analysis.prediction.answers import PLACE, cleaned_answers, screened
from stimdrive.analysis.prediction.cleaning import YOURS
from stimdrive.analysis.prediction.contrasts import ACCURACY, COMMONEST, ENTROPY, KL, NOISE, OWN, Key
from stimdrive.analysis.prediction.findings import Findings, Settings, findings
from stimdrive.base.errors import StimdriveError, check_range
from stimdrive.base.outputs import MANIFEST, atomic_folder, claim
from stimdrive.base.provenance import describe_inputs, file_hash, read_json, stamp, versions, write_json
from stimdrive.base.summary import aligned, counted
from stimdrive.base.tables import ReadOptions, read_table, write_table
from stimdrive.base.text import Paths, as_list, as_paths
from stimdrive.experiments.responses import ResponseOptions, read_responses
from stimdrive.models.hub import model_folder
from stimdrive.models.meaning import meaning_model
from stimdrive.models.words import DEFAULT_MODEL
from stimdrive.stats.correlation import Interval
from stimdrive.stats.mixed import Estimate
from stimdrive.stimuli.properties import base_language

KIND, VERSION = "prediction-analysis", 1
CHANGES = "changes.csv"
FEW_PEOPLE, FEW_GUESSES = 5, 10
UNEQUAL_BLANKS = 0.05


@dataclass(frozen=True)
class PredictionResult:
    out: Path
    findings: Findings
    changes: pd.DataFrame
    participants: pd.DataFrame
    settings: dict[str, Any]

    @cached_property
    def cleaning(self) -> dict[str, int]:
        """How many answers had each kind of change, among all that were read."""
        counts = Counter[str]()
        for changes, count in zip(self.changes["change"], self.changes["count"].tolist(), strict=True):
            counts.update(dict.fromkeys(changes.split("; "), count))
        return dict(counts.most_common())

    @cached_property
    def blanks(self) -> dict[str, float]:
        """Each modality's share of blank answers."""
        rows = self.findings.responses.rows
        shares = (rows["count"] * (rows["guess"] == "")).groupby(rows["modality"]).sum()
        return {
            str(name): share for name, share in (shares / rows.groupby("modality")["count"].sum()).items()
        }

    @property
    def cautions(self) -> list[str]:
        found, notes = self.findings, []
        if found.responses.simulated:
            notes.append("These participants are simulated.")
        if len(found.compared) < 2:
            notes.append("One probe gives no interval, and no test that generalises to other probes.")
        elif not found.comparison.over_people:
            cause = (
                "No two people share a list and modality"
                if found.smallest_group
                else "The guesses have no names"
            )
            notes.append(
                f"{cause}, so the intervals allow for probes, but not for differences between people."
            )
        elif found.smallest_group < FEW_PEOPLE:
            notes.append(
                f"A list has only {found.smallest_group} in one modality, so the intervals may be too narrow."
            )
        if found.compared["guesses"].median() < FEW_GUESSES:
            notes.append(
                f"A typical probe has under {FEW_GUESSES} guesses, so KL and entropy are mostly sampling noise."
            )
        if np.ptp(list(self.blanks.values())) > UNEQUAL_BLANKS:
            shares = " and ".join(f"{share:.0%} of {name}" for name, share in self.blanks.items())
            notes.append(
                f"{shares} answers are blank. Blanks do not count as wrong, which favours the larger share."
            )
        if self.settings["language"] != "en":
            notes.append("Typos are corrected, and lemmas matched, only in English.")
        return notes

    def tables(self) -> dict[str, pd.DataFrame]:
        """Each CSV file, by its name."""
        found = self.findings
        means = [
            key._asdict() | {"mean": mean.value, "se": mean.se, "low": mean.low, "high": mean.high}
            for key, mean in found.comparison.means.items()
        ]
        contrasts = [
            {"measure": one.first.measure, "first": one.first.source, "second": one.second.source}
            | {"effect": one.effect.value}
            | {name: getattr(one.effect, name) for name in ("se", "low", "high", "t", "df")}
            | {
                "p_t": one.effect.p,
                "p_permutation": one.p_permutation,
                "p": one.p,
                "p_corrected": one.p_corrected,
            }
            for one in found.comparison.contrasts
        ]
        guesses = found.responses.rows[
            ["participant", "list", "modality", *PLACE, "word", "response", "guess", "count", "value"]
        ].assign(simulated=found.responses.simulated)
        mark = {"simulated": True} if found.responses.simulated else {}
        return {
            "means": pd.DataFrame(means).sort_values("measure", kind="stable").assign(**mark),
            "contrasts": pd.DataFrame(contrasts).assign(**mark),
            **found.tables,
            "guesses": guesses.rename(columns={"response": "typed", "value": "rt"}),
            "changes": self.changes,
            "participants": self.participants,
            "problems": found.responses.problem_table(),
        }

    def summary(self) -> dict[str, Any]:
        found, tables = self.findings, self.tables()
        return {
            "out": self.out,
            **found.responses.summary(),
            "probes": len(found.compared),
            "modalities": found.modalities,
            "models": list(found.models),
            "cleaning": self.cleaning,
            "blanks": self.blanks,
            **{name: tables[name].to_dict("records") for name in ("means", "contrasts")},
            "cautions": self.cautions,
        }

    def __str__(self) -> str:
        found = self.findings
        means, first = found.comparison.means, next(iter(found.models))

        def row(measure: str, model: str, spec: str) -> str:
            keys = [Key(measure, name, model) for name in found.modalities]
            lines = [", ".join(f"{key.people} {means[key].value:{spec}}" for key in keys if key in means)]
            for one in found.comparison.contrasts:
                if [one.first, one.second] == keys:
                    lines.append(f"difference {_shown(one.effect, f'+z{spec}')}{_p(one.p_corrected)}")
            return "\n".join(lines)

        right = [key for key in means if key.measure == ACCURACY and key.model]
        rows = {
            "right, each person": row(ACCURACY, "", ".1%"),
            "right, commonest": row(COMMONEST + ACCURACY, "", ".1%"),
            "right, model": "\n".join(f"{key.model} {_shown(means[key], 'z.1%')}" for key in right),
            "entropy, bits": row(ENTROPY, "", ".2f"),
        }
        for model in found.models:
            noise, own = (means[Key(KL, name, model)].value for name in (NOISE, OWN))
            rows[f"KL to {model}, nats"] = (
                f"{row(KL, model, '.3f')}\nsampling noise {noise:.3f}, the model's own guesses {own:.3f}"
            )
        read = found.responses.lines()
        return aligned(
            f"Prediction  {len(found.compared):,} probes, against {first if len(found.models) == 1 else 'models'}",
            {"data": read.pop("data"), **rows, "cleaned": counted(self.cleaning), **read}
            | {
                "caution": "\n".join(self.cautions),
                "written": f"{self.out}; open {self.out / 'report.html'}",
            },
        )


def analyze_prediction(
    inputs: Paths,
    out: str | Path,
    *,
    model: str | Sequence[str] = (),
    context: int = 100,
    embeddings: str | None = None,
    language: str = "en",
    corrections: str | Path | None = None,
    keep_typos: bool = False,
    min_accuracy: float = 0.75,
    max_blank: float = 0.5,
    permutations: int = 2000,
    options: ResponseOptions | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> PredictionResult:
    """Clean the guesses, set them against each `model` (GPT-2), and write tables and a report to `out`.

    `inputs` is a study folder or files of responses. `corrections` is a table like changes.csv, whose guesses
    replace ours.
    """
    out, options = Path(out), options or ResponseOptions()
    check_range("context", context, 1, 100_000)
    check_range("min-accuracy", min_accuracy, 0, 1)
    check_range("max-blank", max_blank, 0, 1)
    check_range("permutations", permutations, 99, 1_000_000)
    models = list(dict.fromkeys(as_list(model))) or [DEFAULT_MODEL]
    language = base_language(language)
    settings = Settings(
        models, embeddings or meaning_model(language), language, context, permutations, seed, device
    )
    own = [] if corrections is None else as_paths(corrections)

    with claim(out, folder=True, overwrite=overwrite):
        _check_replaceable(out, own)
        found = read_responses(inputs, "prediction", options)
        if any(out.resolve() == path.resolve().parent for path in found.files):
            raise StimdriveError(f"{out} holds the responses. Choose another --out.")
        table = read_table(own[0], ReadOptions(options.table.encoding)) if own else None
        answers = cleaned_answers(found, table, typos=language == "en" and not keep_typos)
        answers, people = screened(answers, min_accuracy, max_blank)
        for name in models:
            model_folder(name, None)  # A wrong name should not wait for the models before it.
        measured = findings(answers, settings)
        record = asdict(settings) | {
            "models": measured.models,
            "keep_typos": keep_typos,
            "min_accuracy": min_accuracy,
            "max_blank": max_blank,
            **{name: getattr(options, name) for name in ("columns", "where", "exclude", "keep_unfinished")},
        }
        result = PredictionResult(out, measured, answers.changes, people, record)
        _write(result, describe_inputs([*found.files, *own]))
        return result


def _check_replaceable(out: Path, corrections: list[Path]) -> None:
    """Neither another kind of result nor corrections that someone made by hand may be lost."""
    if not (out / MANIFEST).exists():
        return
    earlier, changes = read_json(out / MANIFEST, KIND, VERSION), out / CHANGES
    if not changes.exists():
        return
    edited = file_hash(changes) not in (earlier.get("changes"), *map(file_hash, corrections))
    if edited or (earlier.get("corrected") and not corrections):
        raise StimdriveError(
            f"{changes} holds your corrections. Pass it with --corrections, or delete it to start again."
        )


def _write(result: PredictionResult, inputs: list[dict[str, str]]) -> None:
    from stimdrive.reports.prediction import write_prediction_report

    found = result.findings
    with atomic_folder(result.out) as draft:
        for name, table in result.tables().items():
            write_table(draft / f"{name}.csv", {column: table[column].to_numpy() for column in table.columns})
        write_prediction_report(
            draft, found, result.changes, result.cleaning, result.cautions, result.settings
        )
        manifest = {
            "inputs": inputs,
            "simulated": found.responses.simulated,
            "settings": result.settings,
            "versions": versions(),
            "changes": file_hash(draft / CHANGES),
            "corrected": YOURS in result.cleaning,
        }
        write_json(draft / MANIFEST, stamp(KIND, VERSION) | manifest)


def _shown(estimate: Estimate, spec: str) -> str:
    value = estimate.value
    return format(value if np.isnan(estimate.low) else Interval(value, estimate.low, estimate.high), spec)


def _p(value: float) -> str:
    return "" if np.isnan(value) else "   corrected p " + ("< 0.001" if value < 0.001 else f"= {value:.3f}")
