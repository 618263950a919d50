"""`geometry rsa`: how alike the geometries of models, layers and brains are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stimdrive.analysis.geometry.distances import Method
from stimdrive.analysis.geometry.inputs import Given, Inputs, Request, gather
from stimdrive.analysis.geometry.models import ModelOptions
from stimdrive.analysis.geometry.rsa import Rsa, Score, choose_pairs, rsa
from stimdrive.analysis.geometry.sources import Failures, label_of
from stimdrive.analysis.geometry.stimuli import FRAME_EVERY_S, Reading
from stimdrive.base.errors import StimdriveError, check_range
from stimdrive.base.outputs import claim
from stimdrive.base.summary import aligned
from stimdrive.base.tables import ReadOptions
from stimdrive.base.text import as_list
from stimdrive.recordings.simulated import CAUTION
from stimdrive.workflows.geometry_folder import closing_rows, columns_of, write_folder

FILM_GAP_S = 5


@dataclass(frozen=True)
class RsaResult:
    rsa: Rsa
    failed: Failures
    left_out: dict[str, int]
    out: Path
    simulated: bool

    def summary(self) -> dict[str, Any]:
        own = self.rsa
        return {
            "distance": own.method.distance,
            "measure": own.method.measure,
            "stimuli": own.pairs.n_stimuli,
            "labels": [label_of(*one) for one in own.labels],
            "similarity": own.matrix,
            "reference": own.reference,
            "best": own.best,
            "ceiling": own.ceiling,
            "failed": self.failed,
            "cautions": [CAUTION] * self.simulated + own.cautions,
            "left_out": self.left_out,
            "out": self.out,
        }

    def __str__(self) -> str:
        own = self.rsa
        rows: dict[str, str | None] = {"against": own.reference}
        for one in own.best:
            text = f"{one.similarity:z.3f}" + f"  [{one.low:z.3f}, {one.high:z.3f}]" * bool(
                np.isfinite(one.low)
            )
            text += f", {one.normalised:z.0%} of the ceiling" * bool(np.isfinite(one.normalised))
            text += f"; chance {one.chance:z.3f}, corrected p = {one.p_corrected:.2g}" * bool(
                np.isfinite(one.p)
            )
            rows[label_of(one.source, one.layer)] = text
        if not own.scores:
            (first, second), value = own.least_alike
            rows["least alike"] = f"{value:z.3f}: {first} and {second}"
        if own.ceiling:
            estimate = f"{own.ceiling.estimate:.3f}, " * bool(np.isfinite(own.ceiling.estimate))
            rows["ceiling"] = f"{estimate}between {own.ceiling.lower:z.3f} and {own.ceiling.upper:z.3f}"
        elif own.n_people:
            rows["ceiling"] = "not available: it takes two participants"
        return aligned(
            f"RSA  {own.method}, {own.pairs.n_stimuli:,} stimuli",
            rows
            | closing_rows([CAUTION] * self.simulated + own.cautions, self.failed, self.left_out, self.out),
        )


def geometry_rsa(
    inputs: Given,
    out: str | Path,
    *,
    stimuli: str | Path | Sequence[str] | None = None,
    brain: Given = (),
    band: str | Sequence[str] = (),
    distance: str | None = None,
    measure: str = "pearson",
    standardise: bool = False,
    gap: int | None = None,
    group: str | None = None,
    permutations: int = 1000,
    layer: int | Sequence[int] = (),
    pooling: str = "mean",
    untrained: int = 0,
    text: str | None = None,
    where: str | Sequence[str] = (),
    response: str | Sequence[str] = (),
    participant: str | None = None,
    target_column: str | None = None,
    prose: bool | None = None,
    options: ReadOptions | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> RsaResult:
    """Compare the distances between stimuli in each layer and each brain, and write to `out`.

    `inputs` are models, arrays of shape (stimuli, units) or (layers, stimuli, units), tables of responses, or a
    study file; a mapping gives them names. In `brain`, an array's first of three axes is the participant.
    With a `gap`, the stimuli are a time series, and only samples further apart than that are compared.
    """
    method = Method.of(distance, measure, standardise)
    check_range("permutations", permutations, 0, 100_000)
    check_range("gap", gap, 1, 10**6)
    models = ModelOptions(np.ravel(layer).tolist(), pooling, untrained, device, seed)
    reading = Reading(text, as_list(where), None, group, prose, options or ReadOptions())
    request = Request(
        inputs, brain, stimuli, reading, models, as_list(band), as_list(response), participant, target_column
    )
    with claim(out := Path(out), folder=True, overwrite=overwrite):
        found, failed = gather(request, repeats=method.distance == "crossnobis"), Failures()
        if found.timeline and any(
            one.n_repeats > 1 and one.n_stimuli != found.timeline.stimuli.count for one in found.people
        ):
            raise StimdriveError(
                "crossnobis needs repeats of every story. List the repeated ones as `train`."
            )
        gap = gap or _usual_gap(found)
        pairs = choose_pairs(found.count(), found.stimuli.group_sizes if found.stimuli else None, gap, method)
        own = rsa(
            found.sources, found.people, pairs, method, permutations, np.random.default_rng(seed), failed
        )
        result = RsaResult(own, failed, dict(+found.left_out), out, found.simulated)
        _write(result, found, {"gap": gap, "permutations": permutations, "pooling": pooling, "seed": seed})
    return result


def _usual_gap(found: Inputs) -> int | None:
    if found.timeline:
        return found.timeline.gap
    return round(FILM_GAP_S / FRAME_EVERY_S) if found.stimuli and found.stimuli.kind == "frames" else None


def _write(result: RsaResult, found: Inputs, settings: dict[str, Any]) -> None:
    from stimdrive.reports.geometry_rsa import write_rsa_report

    own = result.rsa
    first, second = np.triu_indices(len(own.labels), 1)
    people = [name for name, _ in own.labels[len(own.labels) - own.n_people :]]
    tables: dict[str, dict[str, Any]] = {
        "similarity.csv": {
            f"{column}_{side}": [own.labels[at][part] for at in rows]
            for side, rows in [("a", first), ("b", second)]
            for part, column in enumerate(["source", "layer"])
        }
        | {"similarity": own.matrix[first, second]},
        "scores.csv": columns_of(Score, own.scores),
        "participants.csv": {
            "source": [one.source for one in own.scores for _ in people],
            "layer": [one.layer for one in own.scores for _ in people],
            "participant": people * len(own.scores),
            "similarity": own.by_member.ravel(),
        },
    }

    def report(folder: Path) -> None:
        write_rsa_report(
            folder, own, failed=result.failed, left_out=result.left_out, **found.described, **settings
        )

    write_folder(
        result.out,
        "rsa",
        tables,
        report,
        found.files,
        result.failed,
        models=found.models,
        method=own.method,
        settings=settings,
        left_out=result.left_out,
    )
