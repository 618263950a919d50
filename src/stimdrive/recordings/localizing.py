"""A person's own regions: where in each parcel the localiser's contrast is strongest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from stimdrive.base.arrays import Floats, Ints, Mask
from stimdrive.recordings.trial_model import TrialDesign

THRESHOLD_P = 0.001
_COLUMNS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Contrast:
    """One run's difference between two conditions, in each column."""

    effect: Floats
    variance: Floats
    freedom: float


def run_contrast(design: TrialDesign, series: Floats) -> Contrast:
    """The first regressor less the second, with AR(1) noise as in nilearn. NaN in the columns that hold NaN."""
    matrix = np.hstack([design.trials, design.nuisance])
    freedom = matrix.shape[0] - matrix.shape[1]
    effect, variance = np.full((2, series.shape[1]), np.nan)
    usable = np.flatnonzero(np.isfinite(series[0]))
    for first in range(0, len(usable), _COLUMNS_AT_ONCE):
        columns = usable[first : first + _COLUMNS_AT_ONCE]
        values = series[:, columns].astype(float)
        autocorrelations = _autocorrelations(values - matrix @ (np.linalg.pinv(matrix) @ values))
        for autocorrelation in np.unique(autocorrelations):
            own = autocorrelations == autocorrelation
            x, y = _filtered(matrix, autocorrelation), _filtered(values[:, own], autocorrelation)
            inverse = np.linalg.pinv(x)
            weights = inverse[0] - inverse[1]
            effect[columns[own]] = weights @ y
            variance[columns[own]] = np.square(y - x @ (inverse @ y)).sum(0) / freedom * (weights @ weights)
    return Contrast(effect, variance, freedom)


def _autocorrelations(residuals: Floats) -> Floats:
    """Each column's at lag 1, cut to two decimals so that columns can share a fit."""
    lagged = (residuals[1:] * residuals[:-1]).mean(0)
    return np.asarray(np.trunc(100 * lagged / np.maximum(np.square(residuals).mean(0), 1e-300)) / 100)


def _filtered(series: Floats, autocorrelation: float) -> Floats:
    """Unlike `trial_model.whiten`, this leaves the first volume as it is, as nilearn does."""
    return np.vstack([series[:1], series[1:] - autocorrelation * series[:-1]])


def fixed_effects(runs: Sequence[Contrast]) -> Floats:
    """The t of the mean effect over runs."""
    return np.asarray(sum(run.effect for run in runs) / np.sqrt(sum(run.variance for run in runs) + 1e-30))


def select(runs: Sequence[Contrast], parcel_of: Ints, share: float | None) -> Mask:
    """That share of each parcel's usable columns with the highest t; with no share, those below THRESHOLD_P."""
    strength = fixed_effects(runs)
    if share is None:
        return np.asarray(strength > -stdtrit(sum(run.freedom for run in runs), THRESHOLD_P))
    chosen = np.zeros(len(strength), bool)
    for parcel in np.unique(parcel_of):
        own = np.flatnonzero((parcel_of == parcel) & ~np.isnan(strength))
        chosen[own[np.argsort(-strength[own], kind="stable")[: max(round(share * len(own)), 1)]]] = True
    return chosen


def held_out_effects(
    runs: Sequence[Contrast], parcel_of: Ints, n_parcels: int, share: float | None
) -> Floats:
    """Each region's effect in a run that did not choose it, averaged over runs. NaN with one run."""
    sums, counts = np.zeros((2, n_parcels))
    for at, run in enumerate(runs if len(runs) > 1 else ()):
        chosen = select([*runs[:at], *runs[at + 1 :]], parcel_of, share) & ~np.isnan(run.effect)
        sums += np.bincount(parcel_of[chosen], run.effect[chosen], n_parcels)
        counts += np.bincount(parcel_of[chosen], minlength=n_parcels)
    return np.asarray(sums / np.where(counts > 0, counts, np.nan))
