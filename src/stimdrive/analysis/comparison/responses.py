"""Scoring a model on people's responses: by regression from its layers, or by its surprisal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from stimdrive.analysis.comparison import brain_score
from stimdrive.analysis.comparison.benchmarks import Benchmark, Declaration
from stimdrive.analysis.comparison.ceilings import Ceiling, measured_ceiling, stated
from stimdrive.analysis.comparison.layout import Layout
from stimdrive.analysis.comparison.sample_features import baseline_features, layer_features, word_surprisal
from stimdrive.analysis.comparison.samples import Samples
from stimdrive.analysis.comparison.scores import Method, Notes, Score
from stimdrive.analysis.layer_choice import centred, choose_layer, lagged, standardised
from stimdrive.base.arrays import Floats
from stimdrive.base.errors import StimdriveError
from stimdrive.base.progress import progress
from stimdrive.base.summary import plural
from stimdrive.encoders.features.representations import Representation

# A target is left out if it lacks more than this share of the samples.
MOST_MISSING = 0.9


@dataclass(frozen=True, eq=False)
class ResponseScorer:
    name: str
    declared: Declaration
    layout: Layout
    method: Method

    @classmethod
    def of(cls, benchmark: Benchmark, method: Method, notes: Notes) -> Self:
        declared, samples = benchmark.declared, _usable(_read(benchmark, notes), notes)
        if method.protocol == "brain-score":
            if declared.metric == "surprisal":
                samples = brain_score.without_openers(samples, notes.left_out)
            else:
                notes.cautions.append(
                    "this protocol shuffles passages and picks the layer on the test, so it flatters"
                )
        elif declared.split == "shuffled" and not samples.independent:
            notes.cautions.append("shuffled folds share passages, so knowing only the passage can score well")
        return cls(
            benchmark.name, declared, Layout.of(samples, declared.split, declared.folds, method.seed), method
        )

    @property
    def published(self) -> bool:
        return self.method.protocol == "brain-score"

    @property
    def description(self) -> str:
        count, targets = self.layout.samples.values.shape
        how = brain_score.DESCRIPTION if self.published else self.layout.description
        how = "surprisal, without a fit" if self.declared.metric == "surprisal" else how
        return f"{count:,} samples of {plural(targets, 'target')}; {how}"

    @property
    def content(self) -> list[Any]:
        own, weights, declared = self.layout.samples, self.layout.samples.weights("sum"), self.declared
        arrays = [own.passage, own.values, own.groups, own.test, own.rows, own.participants, own.times]
        settings = [declared.metric, declared.sign, declared.split, declared.folds, own.delays]
        return [own.passages, *arrays, weights.data, weights.indices, weights.indptr, settings]

    def ceiling(self) -> Ceiling:
        declared = self.declared
        if declared.ceiling == "none":
            return Ceiling(None, "as declared")
        if self.published:
            value = declared.brain_score_ceiling
            return stated(value, "Brain-Score's") if value else Ceiling(None, "Brain-Score publishes none")
        if declared.ceiling != "auto":
            return stated(declared.ceiling, "as declared")
        return measured_ceiling(self.layout, self.method.seed)

    def baselines(self) -> dict[str, Score]:
        found = {name: self.regress([X]) for name, X in baseline_features(self.layout.samples).items()}
        return {name: Score(score.estimate) for name, score in found.items()}

    def score(self, model: Representation, device: str) -> Score | None:
        samples, label = self.layout.samples, f"{model.label} on {self.name}"
        if self.declared.metric == "encoding":
            if self.published:
                layers = brain_score.layer_features(model, samples, self.method.context, label)
            else:
                layers = layer_features(model, samples, self.method.pooling, self.method.context, label)
            if not any(np.ptp(layer, axis=0).any() for layer in layers):
                raise StimdriveError("It gives the same vector for every sample.")
            with progress(label, len(layers), "layers") as advance:
                return self.regress(layers, device, advance)
        if model.predictor is None:
            return None
        if self.published:
            surprisal = brain_score.stream_surprisal(model.predictor, samples, device, label)
        else:
            surprisal = word_surprisal(
                model.predictor, samples.passages, device, label, start_token=True, corrected=True
            )
        summed = self.declared.sign * (samples.weights("sum") @ surprisal)[self.layout.tested, None]
        predicted = np.broadcast_to(summed, (len(summed), samples.values.shape[1]))
        return Score(self.layout.r(predicted, fitted=False))

    def regress(
        self,
        layers: Sequence[Floats] | Floats,
        device: str = "cpu",
        advance: Callable[[int], None] = lambda n: None,
    ) -> Score:
        layout, samples = self.layout, self.layout.samples
        if self.published:
            return brain_score.regress(
                [partial(lagged, X, samples.passage, samples.delays) for X in layers], samples
            )

        def design(X: Floats) -> Floats:
            return lagged(standardised(X), samples.passage, samples.delays)

        def judge(predicted: Floats) -> tuple[float, float]:
            return (own := layout.r(predicted)).value, own.error

        designs, Y = [partial(design, X) for X in layers], centred(samples.values)
        chosen = choose_layer(designs, Y, layout.folds, judge, device=device, advance=advance)
        return Score(layout.r(chosen.predicted), chosen.curve, chosen.layers)


def _read(benchmark: Benchmark, notes: Notes) -> Samples:
    declared = benchmark.declared
    data = benchmark.find(declared.data, notes.cautions) if declared.data else None
    if declared.study is None:
        from stimdrive.analysis.comparison.sample_tables import table_samples

        assert data
        notes.files.append(data)
        return table_samples(data, declared, notes.cautions)

    from stimdrive.analysis.comparison.sample_studies import study_samples
    from stimdrive.encoders.study import parse_study, read_study_file

    if isinstance(declared.study, str):
        study = read_study_file(benchmark.find(declared.study, notes.cautions))
    else:
        study = parse_study(declared.study, benchmark.folders[0])
    samples, files = study_samples(replace(study, folder=data.absolute()) if data else study, notes.cautions)
    notes.files += files
    return samples


def _usable(samples: Samples, notes: Notes) -> Samples:
    values = samples.values
    absent = np.isnan(values).mean(0) > MOST_MISSING
    constant = ~absent & (np.fmax.reduce(values, initial=-np.inf) == np.fmin.reduce(values, initial=np.inf))
    if np.isinf(values).any():
        raise StimdriveError("Some responses are infinite.")
    if not (kept := ~absent & ~constant).any():
        raise StimdriveError("Every target is constant, or lacks nearly all its responses.")
    notes.left_out |= samples.left_out | {
        "targets without responses": int(absent.sum()),
        "constant targets": int(constant.sum()),
        "missing responses, fitted as their target's mean and not scored": int(
            np.isnan(values[:, kept]).sum()
        ),
    }
    people = None if samples.participants is None else samples.participants[kept]
    return replace(samples, values=values[:, kept], participants=people)
