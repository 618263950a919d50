"""From each run's scores to the tables of a comparison."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from stimdrive.analysis.comparison.across import correlations, model_means
from stimdrive.analysis.comparison.ceilings import Ceiling
from stimdrive.analysis.comparison.jobs import Opened, Run
from stimdrive.analysis.comparison.outcome import Comparison, Described
from stimdrive.analysis.comparison.scores import Score
from stimdrive.base.errors import StimdriveError
from stimdrive.stats.correlation import Estimate, Interval
from stimdrive.stats.fdr import fdr

Entrant = tuple[str, str]
"""A model's name, and its role: trained, untrained or baseline."""
SCORE_COLUMNS = [
    *("benchmark", "kind", "metric", "model", "role", "score", "low", "high", "layer", "ceiling"),
    *("normalised", "normalised_low", "normalised_high", "perplexity", "seeds", "seed_sd", "series", "step"),
]


@dataclass(frozen=True)
class Column:
    """Everyone's scores on one benchmark, or their means over several."""

    name: str
    kind: str
    metric: str
    scores: dict[Entrant, list[Score]]
    """One for each seed."""
    ceiling: Ceiling | None = None

    @classmethod
    def of(cls, opened: Opened, runs: Sequence[Run]) -> Self:
        scores = defaultdict(list)
        for run in runs:
            if opened.name in run.scores:
                role = "trained" if run.spec.seed is None else "untrained"
                scores[run.spec.model, role].append(run.scores[opened.name])
        scores |= {(name, "baseline"): [score] for name, score in opened.scorer.baselines().items()}
        benchmark = opened.benchmark
        metric = benchmark.declared.metric.replace("perplexity", "log perplexity")
        return cls(opened.name, benchmark.kind, metric, dict(scores), opened.scorer.ceiling())

    @property
    def sign(self) -> int:
        """1 where more is better."""
        return -1 if self.kind == "next-word" else 1

    def estimate(self, entrant: Entrant) -> Estimate:
        """The mean over seeds, whose scatter adds to its variance."""
        each = [score.estimate for score in self.scores[entrant]]
        if len(each) == 1:
            return each[0]
        values = np.array([one.value for one in each])
        parts = np.mean([one.parts for one in each], 0)
        return Estimate(float(values.mean()), parts, each[0].freedom, float(values.var(ddof=1)) / len(each))

    def ranked(self) -> list[Entrant]:
        return sorted(self.scores, key=lambda entrant: -self.sign * self.estimate(entrant).value)

    def normalised(self, entrant: Entrant) -> Interval:
        """Over the ceiling, whose own uncertainty widens the interval. NaN without a usable ceiling."""
        if self.ceiling is None or self.ceiling.estimate is None or self.ceiling.fault:
            return Interval(np.nan, np.nan, np.nan)
        raw, top = self.estimate(entrant).interval(), self.ceiling.estimate
        ratio, margin = raw.value / top.value, (raw.high - raw.value) / top.value
        below, above = np.sort([raw.value / top.high, raw.value / top.low]) - ratio
        return Interval(ratio, ratio - float(np.hypot(margin, below)), ratio + float(np.hypot(margin, above)))


def mean_column(columns: Sequence[Column], kind: str) -> Column | None:
    """The raw mean over the benchmarks of one kind, for those who have a score on each."""
    own = [column for column in columns if column.kind == kind]
    # Surprisal would leave out every masked model, so it counts only where there is nothing else.
    own = [column for column in own if column.metric != "surprisal"] or own
    if len(own) < 2:
        return None
    scores = {}
    for entrant in (one for one in own[0].scores if all(one in column.scores for column in own)):
        each = [column.estimate(entrant) for column in own]
        mean = Estimate(
            float(np.mean([one.value for one in each])),
            np.concatenate([one.parts for one in each]) / len(each),
            min(one.freedom for one in each),
            sum(one.other_variance for one in each) / len(each) ** 2,
        )
        scores[entrant] = [Score(mean)]
    return replace(own[0], name=f"{kind} mean", metric="mean", scores=scores, ceiling=None)


def score_table(columns: Sequence[Column], runs: Sequence[Run]) -> pd.DataFrame:
    specs, rows = {run.spec.model: run.spec for run in runs}, []
    for column in columns:
        for entrant in column.ranked():
            (model, role), seeds = entrant, column.scores[entrant]
            raw, share = column.estimate(entrant).interval(), column.normalised(entrant)
            chosen, spec = np.concatenate([score.chosen for score in seeds]), specs.get(model)
            rows.append(
                [
                    *(column.name, column.kind, column.metric, model, role, raw.value, raw.low, raw.high),
                    np.bincount(chosen).argmax() if len(chosen) else None,
                    column.ceiling.divisor if column.ceiling else np.nan,
                    *(share.value, share.low, share.high),
                    np.exp(raw.value) if column.kind == "next-word" else np.nan,
                    len(seeds) if role == "untrained" and column.metric != "mean" else None,
                    np.std([score.estimate.value for score in seeds], ddof=1) if len(seeds) > 1 else np.nan,
                    *((spec.series, spec.step) if spec and role == "trained" else (None, None)),
                ]
            )
    return _frame(rows, SCORE_COLUMNS, {"layer": "Int64", "seeds": "Int64", "step": "Int64"})


def layer_table(columns: Sequence[Column]) -> pd.DataFrame:
    rows = []
    for column in columns:
        for entrant, seeds in column.scores.items():
            curve, reach = (
                np.mean([score.curve for score in seeds], 0),
                stdtrit(seeds[0].estimate.freedom, 0.975),
            )
            for layer, (value, error) in enumerate(curve):
                rows.append(
                    [column.name, *entrant, layer, value, value - reach * error, value + reach * error]
                )
    return _frame(rows, ["benchmark", "model", "role", "layer", "score", "low", "high"], {})


def pair_table(columns: Sequence[Column]) -> pd.DataFrame:
    """Every two trained models, and each against its twin and the baselines. q is within a benchmark."""
    rows = []
    for column in columns:
        estimates = {entrant: column.estimate(entrant) for entrant in column.ranked()}
        pairs = [
            (a, b)
            for a, b in combinations(estimates, 2)
            if "trained" in (a[1], b[1]) and ("untrained" not in (a[1], b[1]) or a[0] == b[0])
            if len(estimates[a].parts) and len(estimates[b].parts)
        ]
        differences = [estimates[a] - estimates[b] for a, b in pairs]
        for (a, b), one, q in zip(
            pairs, differences, fdr(np.array([one.p for one in differences])), strict=True
        ):
            rows.append([column.name, *a, *b, one.value, one.interval().low, one.interval().high, one.p, q])
    names = [
        "benchmark",
        "better",
        "better_role",
        "worse",
        "worse_role",
        "difference",
        "low",
        "high",
        "p",
        "q",
    ]
    return _frame(rows, names, {})


def _frame(rows: list[Any], names: list[str], types: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=pd.Index(names)).astype(types)


def comparison_of(benchmarks: Sequence[Opened], runs: Sequence[Run], protocol: str) -> Comparison:
    failures: dict[str, str] = {}
    for run in runs:
        everywhere = len(run.failures) == len(benchmarks) and len(set(run.failures.values())) == 1
        failures |= {
            run.spec.label + f" on {name}" * (not everywhere): why for name, why in run.failures.items()
        }
    if not any(run.scores for run in runs):
        causes = [f"{what}: {why}" for what, why in failures.items()]
        raise StimdriveError(
            "\n".join(
                ["No model got a score.", *(causes or ["Surprisal and perplexity need a causal model."])]
            )
        )
    columns = [Column.of(opened, runs) for opened in benchmarks]
    described = [_described(opened, column, runs) for opened, column in zip(benchmarks, columns, strict=True)]
    columns += filter(None, (mean_column(columns, kind) for kind in ("task", "behaviour", "brain")))
    scores, published = score_table(columns, runs), protocol == "brain-score"
    means = model_means(scores, published)
    tables = scores, layer_table(columns), pair_table(columns), means, correlations(means, published)
    return Comparison(*tables, described, failures, {})


def _described(opened: Opened, column: Column, runs: Sequence[Run]) -> Described:
    cautions = list(opened.notes.cautions)
    if unable := dict.fromkeys(
        run.spec.model for run in runs if opened.name not in run.scores | run.failures
    ):
        cautions.append(f"not scored, for lack of next-word probabilities: {', '.join(unable)}")
    left_out = {why: count for why, count in opened.notes.left_out.items() if count}
    ceiling, credit = str(column.ceiling) if column.ceiling else None, opened.benchmark.declared.credit
    return Described(opened.name, column.kind, opened.scorer.description, ceiling, cautions, left_out, credit)
