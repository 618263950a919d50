"""All that a comparison found."""

from dataclasses import dataclass

import pandas as pd

LEVEL = 0.05


def label_of(model: object, role: object) -> str:
    return f"{model}" if role == "trained" else f"{model} ({role})"


@dataclass(frozen=True)
class Described:
    """A benchmark, as a reader needs to know it."""

    name: str
    kind: str
    description: str
    ceiling: str | None
    cautions: list[str]
    left_out: dict[str, int]
    credit: str


@dataclass(frozen=True)
class Comparison:
    scores: pd.DataFrame
    layers: pd.DataFrame
    pairs: pd.DataFrame
    means: pd.DataFrame
    """A row for each trained model, and a column for each kind of score."""
    correlations: pd.DataFrame
    benchmarks: list[Described]
    """Empty for scores that were read from a table."""
    failures: dict[str, str]
    left_out: dict[str, int]

    @property
    def ranked_by(self) -> str | None:
        """The brain scores if there are any, and their mean if there are several."""
        trained = self.scores[self.scores["role"] == "trained"]
        for kind in ("brain", "behaviour", "task", "next-word") if self.benchmarks else ():
            if len(own := trained[trained["kind"] == kind]):
                ranks = own["metric"].map({"mean": 0, "surprisal": 2}).fillna(1)
                return str(own["benchmark"].iloc[ranks.argmin()])
        return None

    @property
    def leaders(self) -> pd.DataFrame:
        """The trained models' rows of `ranked_by`, best first."""
        return self.scores[(self.scores["benchmark"] == self.ranked_by) & (self.scores["role"] == "trained")]

    @property
    def best(self) -> str | None:
        return next(iter(self.leaders["model"]), None)

    @property
    def verdict(self) -> str | None:
        """The best model, and whom it has not been shown to beat."""
        if self.best is None:
            return None
        opening = f"{self.best}, by {self.ranked_by}"
        own = self.pairs[self.pairs["benchmark"] == self.ranked_by]
        rivals = []
        for pair in own.itertuples():
            better, worse = (pair.better, pair.better_role), (pair.worse, pair.worse_role)
            if worse == (self.best, "trained"):
                rivals.append(better)
            elif better == (self.best, "trained") and float(str(pair.q)) >= LEVEL:
                rivals.append(worse)
        names = [label_of(*rival) for rival in rivals]
        if names:
            return f"{opening}, but not clearly ahead of {', '.join(names)}"
        return f"{opening}, clearly ahead of the rest" if len(own) else opening
