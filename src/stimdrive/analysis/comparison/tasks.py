"""Scores that need no people: perplexity, and linear probes."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from stimdrive.analysis.comparison.benchmarks import Benchmark
from stimdrive.analysis.comparison.sample_features import word_surprisal
from stimdrive.analysis.comparison.sample_tables import declared_table
from stimdrive.analysis.comparison.scores import Method, Notes, Score
from stimdrive.analysis.probes import FEWEST_SAMPLES, probe
from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.errors import StimdriveError, listed, located, quoted
from stimdrive.base.progress import progress
from stimdrive.base.tables import Table, is_table
from stimdrive.base.text import check_file, text_lines
from stimdrive.encoders.features.representations import Representation
from stimdrive.recordings.sentence_tables import label_codes
from stimdrive.stats.correlation import Estimate, held_out_estimate

FEWEST_WORDS, BLOCKS = 100, 40
MOST_CLASSES, MOST_ROWS = 1000, 50_000


@dataclass(frozen=True, eq=False)
class PerplexityScorer:
    """The score is the mean surprisal of a word in nats, whose exponential is the perplexity."""

    name: str
    words: list[str]

    @classmethod
    def of(cls, benchmark: Benchmark, method: Method, notes: Notes) -> Self:
        declared = benchmark.declared
        notes.files.append(path := benchmark.find(declared.data or "", notes.cautions))
        if is_table(path):
            table = declared_table(path, declared)
            lines = table.text(table.sentence_column(next(iter(declared.text), None)))
        else:
            check_file(path)
            lines = list(text_lines(path, declared.encoding))
        words = " ".join(lines).split()
        if len(words) < FEWEST_WORDS:
            raise StimdriveError(f"{path} has {len(words)} words, and a perplexity needs {FEWEST_WORDS}.")
        notes.left_out["words past the limit"] = len(words) - len(words[: declared.limit])
        return cls(benchmark.name, words[: declared.limit])

    @property
    def description(self) -> str:
        return f"{len(self.words):,} words"

    @property
    def content(self) -> list[Any]:
        return ["perplexity", self.words]

    def ceiling(self) -> None:
        return None

    def baselines(self) -> dict[str, Score]:
        return {}

    def score(self, model: Representation, device: str) -> Score | None:
        if model.predictor is None:
            return None
        label = f"{model.label} on {self.name}"
        nats = word_surprisal(model.predictor, [self.words], device, label, start_token=True, corrected=False)
        return Score(_mean(nats, np.arange(len(nats)) * BLOCKS // len(nats)))


@dataclass(frozen=True, eq=False)
class ProbeScorer:
    name: str
    metric: str
    texts: list[str]
    """Each once."""
    rows: Ints
    """Each example's one or two texts. Those of the test come last."""
    labels: Floats
    """A column for each class, or the one number to predict."""
    n_test: int
    method: Method

    @classmethod
    def of(cls, benchmark: Benchmark, method: Method, notes: Notes) -> Self:
        declared, rng = benchmark.declared, np.random.default_rng(method.seed)
        notes.files += [
            benchmark.find(name, notes.cautions) for name in (declared.data or "", *declared.test)
        ]
        whole = [declared_table(path, declared) for path in notes.files]
        tables = [one.take(np.sort(rng.permutation(len(one))[: declared.limit])) for one in whole]
        notes.left_out["rows past the limit"] = sum(map(len, whole)) - sum(map(len, tables))
        for table in tables:
            if not FEWEST_SAMPLES <= len(table) <= MOST_ROWS:
                raise StimdriveError(
                    f"{table.path} has {len(table):,} rows, and a probe takes {FEWEST_SAMPLES} to {MOST_ROWS:,}."
                    + " Set a `limit`." * (len(table) > MOST_ROWS)
                )
        texts: dict[str, int] = {}
        rows = [
            [
                texts.setdefault(text, len(texts))
                for table in tables
                for text in _filled(table, table.sentence_column(name))
            ]
            for name in declared.text or [None]
        ]
        labels = _labels(tables, next(iter(declared.response), "label"), declared.metric)
        n_test = len(tables[1]) if declared.test else 0
        return cls(benchmark.name, declared.metric, list(texts), np.array(rows).T, labels, n_test, method)

    @property
    def description(self) -> str:
        held_out = f"{self.n_test:,} held out" if self.n_test else "each held out in turn"
        return f"{len(self.rows):,} examples, {held_out}"

    @property
    def content(self) -> list[Any]:
        return [self.metric, self.texts, self.rows, self.labels, self.n_test]

    def ceiling(self) -> None:
        return None

    def baselines(self) -> dict[str, Score]:
        lengths = np.array([[[len(text.split()), len(text)] for text in self.texts]], np.float32)
        return {"word rate": Score(self._probe(lengths, "cpu").estimate)}

    def score(self, model: Representation, device: str) -> Score:
        with (
            progress(f"{model.label} on {self.name}", len(self.texts)) as advance,
            located(lambda _: "A text"),
        ):
            return self._probe(model.sentences(self.texts, self.method.pooling, advance=advance), device)

    def _probe(self, layers: Floats, device: str) -> Score:
        def features(layer: Floats) -> Floats:
            u, *second = (layer[own] for own in self.rows.T)
            return np.hstack([u, *(part for v in second for part in (v, np.abs(u - v), u * v))])

        def judge(predicted: Floats, tested: Ints) -> tuple[float, float]:
            return (own := self._judge(predicted, tested)).value, own.error

        each = [partial(features, layer) for layer in layers]
        chosen, tested = probe(
            each, self.labels, judge, self.n_test, self.rows[:, 0], self.method.seed, device
        )
        return Score(self._judge(chosen.predicted, tested), chosen.curve, chosen.layers)

    def _judge(self, predicted: Floats, tested: Ints) -> Estimate:
        truth = self.labels[tested]
        if self.metric == "accuracy":
            return _mean((predicted.argmax(1) == truth.argmax(1)).astype(float), tested)
        if self.metric == "matthews":
            # Cut at a half, a weak probe would never name the rarer class. So each is named as often as in training.
            share = self.labels[: len(self.labels) - self.n_test, 1].mean()
            verdicts = predicted[:, 1:] > np.quantile(predicted[:, 1], 1 - share)
            predicted, truth = verdicts.astype(float), truth[:, 1:]
        return held_out_estimate(predicted, truth, np.zeros(len(tested), int), tested)


def _mean(values: Floats, units: Ints) -> Estimate:
    return Estimate.of(float(values.mean()), (values - values.mean()) / len(values), units)


def _filled(table: Table, column: str) -> list[str]:
    codes, distinct = label_codes(table, column)
    return [distinct[code] for code in codes]


def _labels(tables: list[Table], name: str, metric: str) -> Floats:
    pairs = [(table, table.require(name, flag="`response`")) for table in tables]
    each = [_filled(*pair) for pair in pairs]
    if metric == "correlation":
        values = np.concatenate([table.numbers(column) for table, column in pairs])
        if np.isnan(values).any() or not np.ptp(values):
            raise StimdriveError(
                f"{tables[0].path}: column {quoted(name)} is constant, or has missing values."
            )
        return values[:, None]
    classes, most = sorted(set(each[0])), 2 if metric == "matthews" else min(MOST_CLASSES, len(each[0]) // 5)
    if not 2 <= len(classes) <= most:
        raise StimdriveError(
            f"{tables[0].path}: column {quoted(name)} has {len(classes):,} classes, and {quoted(metric)} takes "
            f'{"2" if most == 2 else f"2 to {most}"} here. For numbers, use the metric "correlation".'
        )
    if unknown := sorted(set(each[-1]) - set(classes)):
        raise StimdriveError(
            f"{tables[-1].path} has the labels {listed(unknown)}, but training has {listed(classes)}."
        )
    return np.eye(len(classes))[np.searchsorted(classes, [label for own in each for label in own])]
