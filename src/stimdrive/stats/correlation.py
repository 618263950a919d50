"""Held-out correlations and their intervals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtr, stdtrit

from stimdrive.base.arrays import Floats, Ints, chunks


@dataclass(frozen=True)
class Interval:
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}}  [{self.low:{spec}}, {self.high:{spec}}]"


@dataclass(frozen=True)
class Estimate:
    """A value that can be set against another from the same independent units."""

    value: float
    parts: Floats
    """How far each unit moves it, scaled so that their squares sum to its variance. Empty if that is unknown."""
    freedom: float
    other_variance: float = 0.0
    """From a source that no other estimate shares, such as random seeds."""

    @classmethod
    def of(cls, value: float, influence: Floats, groups: Ints) -> Self:
        """From how far each sample moves the value, to first order."""
        by_group = np.bincount(np.unique(groups, return_inverse=True)[1], influence)
        n = len(by_group)
        return cls(value, (by_group - by_group.mean()) * np.sqrt(n / max(n - 1, 1)), n - 1)

    @property
    def error(self) -> float:
        return float(np.sqrt(self.parts @ self.parts + self.other_variance)) if len(self.parts) else np.nan

    def interval(self, least: float = -np.inf, most: float = np.inf) -> Interval:
        margin = stdtrit(self.freedom, 0.975) * self.error
        return Interval(
            self.value, *np.clip([self.value - margin, self.value + margin], least, most).tolist()
        )

    @property
    def p(self) -> float:
        """Two-sided, against 0."""
        return float(2 * stdtr(self.freedom, -abs(self.value) / max(self.error, 1e-300)))

    def __sub__(self, other: Estimate) -> Estimate:
        variance = self.other_variance + other.other_variance
        return Estimate(self.value - other.value, self.parts - other.parts, self.freedom, variance)


def held_out_r(predicted: Floats, measured: Floats, folds: Ints) -> Floats:
    """Each column's correlation within folds, averaged over the folds. NaN marks a missing measurement.

    Pooling the folds instead would push r below 0 on noise, since a fold's mean and its training mean move apart.
    """
    x, y, present = _standardised(predicted, measured, folds)
    return np.asarray((x * y).sum(0) / present.sum(0))


def held_out_interval(
    predicted: Floats, measured: Floats, folds: Ints, groups: Ints, spread: float = 1
) -> Interval:
    return held_out_estimate(predicted, measured, folds, groups, spread).interval(-1, 1)


def held_out_estimate(
    predicted: Floats, measured: Floats, folds: Ints, groups: Ints, spread: float = 1
) -> Estimate:
    """The mean over columns of `held_out_r`, with groups as the independent units.

    It takes the predictions as fixed. `spread` widens it for those that were fitted on the other folds.
    """
    r, influence = np.empty(measured.shape[1]), np.zeros(len(measured))
    for part in chunks(len(r), len(measured)):
        x, y, present = _standardised(predicted[:, part], measured[:, part], folds)
        counts = np.maximum(present.sum(0), 1)
        r[part] = (x * y).sum(0) / counts
        influence += ((x * y - r[part] * (x * x + y * y) / 2) / counts).sum(1) / len(r)
    return Estimate.of(float(r.mean()), spread * influence, groups)


def z_scores(values: Floats, folds: Ints, present: Floats) -> Floats:
    """Columns standardised within each fold. 0 where a value is not `present`, or is constant in its fold."""
    member = csr_array((np.ones(len(folds)), (folds, np.arange(len(folds)))))
    counts = np.maximum(member @ present, 1)
    values = np.where(present, values, 0)
    centred = (values - (member @ values / counts)[folds]) * present
    spread = np.sqrt(member @ np.square(centred) / counts)[folds]
    varies = spread > 1e-12 * np.abs(values).max(0)
    return np.asarray(np.divide(centred, spread, out=np.zeros_like(centred), where=varies))


def _standardised(predicted: Floats, measured: Floats, folds: Ints) -> tuple[Floats, Floats, Floats]:
    present = (~np.isnan(measured)).astype(float)
    return z_scores(predicted, folds, present), z_scores(measured, folds, present), present
