"""Similarities between geometries, with their intervals, ceilings and permutation tests.

A geometry is a unit vector over pairs of stimuli, from `geometry_of`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from stimdrive.analysis.geometry.distances import CENTRED, normalised, ranked
from stimdrive.analysis.geometry.pairs import Pairs
from stimdrive.base.arrays import Floats, Ints, chunks
from stimdrive.base.progress import Advance
from stimdrive.stats.correlation import Interval

# A lower bound under this, or one whose interval includes 0, is nothing to divide by.
LOWEST_CEILING = 0.01


def similarities(geometries: Sequence[Floats]) -> Floats:
    """Of every geometry with every other, shape (n, n)."""
    products = np.zeros((len(geometries),) * 2)
    for part in chunks(len(geometries[0]), len(geometries), 2**18):
        block = np.array([one[part] for one in geometries], float)
        products += block @ block.T
    own = np.diag(products)
    # Rounded, so that equal geometries give exactly 1 in whatever order their products were summed.
    return np.asarray((products / np.sqrt(np.outer(own, own))).round(12))


class Reference:
    """What other geometries are scored against: one geometry, or one for each participant."""

    def __init__(self, members: Sequence[Floats], pairs: Pairs, units: Ints | None = None) -> None:
        self.members, self.pairs = members, pairs
        self.units = pairs.units if units is None else units
        self.mean: Floats = sum(members[1:], members[0]) / len(members)
        self._squares = np.array([pairs.sums(np.square(one)) for one in members])

    def interval(self, geometry: Floats, each: Floats) -> Interval:
        """The mean of `each`, its similarities to the members, with an interval over both stimuli and members."""
        value, count = float(each.mean()), len(each)
        # How much each stimulus moves the mean similarity, to first order.
        influence = self.pairs.sums(geometry * (self.mean - value / 2 * geometry)) - each @ self._squares / (
            2 * count
        )
        by_unit = np.bincount(self.units, influence)
        parts = [(len(by_unit) * float(by_unit.var(ddof=1)), len(by_unit) - 1)]
        parts += [(float(each.var(ddof=1)) / count, count - 1)] if count > 1 else []
        variance = sum(part for part, _ in parts)
        if not variance or abs(value) > 1 - 1e-9:
            return Interval(value, value, value)
        freedom = 1 / sum((part / variance) ** 2 / own for part, own in parts)
        margin = stdtrit(freedom, 0.975) * np.sqrt(variance) / (1 - value**2)
        return Interval(value, *np.tanh(np.arctanh(value) + np.array([-margin, margin])).tolist())

    def null(
        self,
        geometries: Sequence[Floats],
        draws: int,
        rng: np.random.Generator,
        advance: Advance = lambda n: None,
    ) -> Floats:
        """Each geometry's mean similarity with the members' stimuli reordered, shape (draws, n_geometries)."""
        null = np.zeros((draws, len(geometries)))
        for story in self.pairs.stories:
            square = self.pairs.square(self.mean, story)
            for some in chunks(draws, len(square), 2**23):
                orders = np.ascontiguousarray(self.pairs.reorderings(story, some.stop - some.start, rng))
                for row, partners, at in self.pairs.each(story):
                    others = orders[:, partners.start - story.start : partners.stop - story.start]
                    moved = square.take(others + len(square) * orders[:, row - story.start, None])
                    null[some] += moved @ np.array([one[at] for one in geometries]).T
                    advance(moved.size)
        return null


def p_values(observed: Floats, null: Floats) -> tuple[Floats, Floats]:
    """One-sided p for each column of `null`, alone and corrected for all columns by their largest z score."""
    values = np.vstack([observed, null])
    spread = values.std(0)
    z = (values - values.mean(0)) / np.where(spread > 1e-6, spread, np.inf)
    # A draw that repeats the true order must count, whatever its rounding.
    least = z[0] - 1e-3
    return (z >= least).mean(0), (z.max(1, keepdims=True) >= least).mean(0)


@dataclass(frozen=True)
class Ceiling:
    """Bounds on the mean similarity to the participants that the true geometry would reach (Nili et al. 2014)."""

    lower: float
    """Each participant against the mean of the others."""
    upper: float
    """Each against the mean of all."""
    estimate: float
    """The root of the mean similarity of two participants. NaN where it would be nothing to divide by."""
    agree: bool
    """Whether the participants are clearly alike."""


def ceiling_of(people: Reference, measure: str) -> Ceiling:
    count, pairs = len(people.members), people.pairs

    def summand(one: Floats) -> Floats:
        """Whole ranks, whose sums tie exactly. Any other geometry is a linear function of its distances."""
        return ranked(one.astype(float), pairs) if measure == "spearman" else one.astype(float)

    def pooled(total: Floats) -> Floats:
        return normalised(total, pairs, measure if measure == "spearman" else "cosine")

    total = np.asarray(sum(map(summand, people.members)))
    everyone = pooled(total.copy())
    lower, upper, errors = np.empty((3, count))
    for at, one in enumerate(people.members):
        others = pooled(total - summand(one))
        lower[at], upper[at] = similarities([one, others, everyone])[0, 1:]
        errors[at] = (
            lower[at] - Reference([others], pairs, people.units).interval(one, lower[at : at + 1]).low
        )
    # Each pair of people enters twice, so the mean varies about as much as one of count / 2 independent values.
    margin = np.sqrt(np.square(errors).mean() * 2 / count)
    between = (similarities(people.members).sum() - count) / (count * (count - 1))
    agree = bool(lower.mean() > max(margin, LOWEST_CEILING) and between > 0)
    estimate = np.sqrt(between) if agree and measure in CENTRED else np.nan
    return Ceiling(float(lower.mean()), float(upper.mean()), float(estimate), agree)
