"""`geometry stability`: how much each layer's geometry of words depends on their context."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from stimdrive.analysis.geometry.contexts import (
    FEWEST_WORDS,
    MOST_WORDS,
    Contexts,
    growing_contexts,
    paired_contexts,
)
from stimdrive.analysis.geometry.distances import Method
from stimdrive.analysis.geometry.inputs import Given, is_model, named
from stimdrive.analysis.geometry.models import ModelOptions, files_of, record_of
from stimdrive.analysis.geometry.sources import Failures, label_of
from stimdrive.analysis.geometry.stability import Senses, Stability, Step, stability_of
from stimdrive.analysis.geometry.stimuli import Reading, given_stimuli
from stimdrive.base.errors import StimdriveError, check_range
from stimdrive.base.outputs import claim
from stimdrive.base.summary import aligned
from stimdrive.base.tables import ReadOptions
from stimdrive.base.text import as_list
from stimdrive.encoders.features.model_specs import ModelSpec
from stimdrive.workflows.geometry_folder import closing_rows, columns_of, write_folder

LONGEST_CONTEXT = 50


@dataclass(frozen=True)
class StabilityResult:
    stability: Stability
    failed: Failures
    left_out: dict[str, int]
    out: Path

    def summary(self) -> dict[str, Any]:
        own = self.stability
        return {
            "distance": own.method.distance,
            "measure": own.method.measure,
            "words": own.n_words,
            "stability": own.steps,
            "senses": own.senses,
            "failed": self.failed,
            "left_out": self.left_out,
            "out": self.out,
        }

    def __str__(self) -> str:
        own, rows = self.stability, dict[str, str | None]()
        steps = [f"{at}→{at + 1}" for at in range(own.n_steps)]
        rows["sentences of context"] = (
            None if own.paired else "  ".join(f"{one:<5}" for one in steps).rstrip()
        )
        for source, curve in own.last_layers.items():
            text = "  ".join(f"{one.stability:z.3f}" for one in curve)
            text += f"  [{curve[0].low:z.3f}, {curve[0].high:z.3f}]" * bool(
                own.paired and np.isfinite(curve[0].low)
            )
            if best := own.best_senses.get(source):
                text += (
                    f"; senses {best.accuracy:.1%} [{best.low:.1%}, {best.high:.1%}] in layer {best.layer}"
                )
            rows[label_of(source, curve[0].layer)] = text
        return aligned(
            f"Stability  {own.method}, {own.n_words:,} words" + " in two sentences each" * own.paired,
            rows | closing_rows([], self.failed, self.left_out, self.out),
        )


def geometry_stability(
    models: Given,
    out: str | Path,
    *,
    stimuli: str | Path | Sequence[str] | None = None,
    pairs: str | Path | None = None,
    context: int = 5,
    words: int = 1500,
    distance: str | None = None,
    measure: str = "pearson",
    standardise: bool = False,
    layer: int | Sequence[int] = (),
    untrained: int = 0,
    text: str | None = None,
    where: str | Sequence[str] = (),
    label: str | None = None,
    group: str | None = None,
    prose: bool | None = None,
    options: ReadOptions | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> StabilityResult:
    """Compare each layer's distances between the same words in different contexts, and write to `out`.

    With `stimuli`, the sentences of a story in order, up to `words` words are read after 0 to `context` earlier
    sentences. With `pairs`, as in WiC, each word is read in two given sentences.
    """
    method = Method.of(distance, measure, standardise, usual="cosine")
    if method.distance == "crossnobis":
        raise StimdriveError("crossnobis needs repeats, and a model has none. Use --distance euclidean.")
    check_range("context", context, 1, LONGEST_CONTEXT)
    check_range("words", words, FEWEST_WORDS, MOST_WORDS)
    if (stimuli is None) == (pairs is None):
        raise StimdriveError(
            "Pass either --stimuli, the sentences of a story, or --pairs, words in two sentences each."
        )
    settings = ModelOptions(np.ravel(layer).tolist(), untrained=untrained, device=device, seed=seed)
    specs, reading = (
        _specs(models, settings),
        Reading(text, as_list(where), label, group, prose, options or ReadOptions()),
    )
    with claim(out := Path(out), folder=True, overwrite=overwrite):
        if stimuli is not None:
            contexts = growing_contexts(given_stimuli(stimuli, reading), context, words)
        else:
            contexts = paired_contexts(Path(pairs or ""), reading)
        failed, records = Failures(), {spec.label: record_of(spec) for spec in specs}
        own = stability_of(specs, settings, records, contexts, method, failed)
        result = StabilityResult(own, failed, dict(contexts.left_out), out)
        _write(result, contexts, specs, records, seed)
    return result


def _specs(models: Given, options: ModelOptions) -> list[ModelSpec]:
    if not (given := named(models)):
        raise StimdriveError("No model was given.")
    for _, one in given:
        if not is_model(one):
            raise StimdriveError(
                f"{one if isinstance(one, str | Path) else 'An array'} is not a model, and stability needs models "
                "to run.\nPass a text as --stimuli or --pairs. Compare arrays with `geometry rsa`."
            )
    specs = options.specs([one for name, one in given if name is None])
    return specs + [replace(spec, model=name) for name, one in given if name for spec in options.specs([one])]


def _write(
    result: StabilityResult,
    contexts: Contexts,
    specs: Sequence[ModelSpec],
    records: dict[str, Any],
    seed: int,
) -> None:
    from stimdrive.reports.geometry_stability import write_stability_report

    own = result.stability
    steps = columns_of(Step, own.steps)
    tables = {
        "stability.csv": {
            name: steps[name] for name in steps if not (own.paired and name in ("context", "change"))
        },
        "senses.csv": columns_of(Senses, own.senses),
    }

    def report(folder: Path) -> None:
        write_stability_report(folder, own, failed=result.failed, left_out=result.left_out)

    files = [*contexts.files, *(path for spec in specs for path in files_of(spec))]
    settings = {"context": None if own.paired else own.n_steps, "words": own.n_words, "seed": seed}
    write_folder(
        result.out,
        "stability",
        tables,
        report,
        files,
        result.failed,
        models=records,
        method=own.method,
        settings=settings,
        left_out=result.left_out,
    )
