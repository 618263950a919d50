"""The exponent alpha with which an eigenspectrum decays."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from stimdrive.analysis.geometry.spectra import Spectrum
from stimdrive.base.arrays import Floats
from stimdrive.base.errors import StimdriveError

type Ranks = tuple[int, int]
"""The first and the last rank of a fit, counted from 1."""

USUAL_RANKS = (4, 100)
# Later ranks than these shares of the stimuli and of the units are bent by sampling.
STIMULI_A_RANK, UNITS_A_RANK = 10, 2
LEAST_LAST_RANK, FEWEST_RANKS = 10, 3
# As a share of the first variance. Below it lies the rounding of float32 values.
EMPTY = 1e-12
# Noise alone makes half of the cross-validated variances negative.
MOST_NEGATIVE = 0.2


@dataclass(frozen=True)
class PowerLaw:
    alpha: float
    """Corrected for the number of stimuli, which flattens a sample's spectrum."""
    low: float
    high: float
    """A 95% interval over stimuli, widened for bias. NaN for a spectrum that came without them."""
    uncorrected: float
    """The slope of the line, as published exponents are."""
    r2: float
    """Of the line, with its weights."""
    intercept: float
    negative: int
    """How many of the fitted variances are below 0, and enter by their size."""


def usual_last_rank(n_stimuli: int | None, n_units: int | None) -> int:
    """The last rank to fit by default. Refuses responses that are too small for any."""
    last = USUAL_RANKS[1]
    for count, share, what in [(n_stimuli, STIMULI_A_RANK, "stimuli"), (n_units, UNITS_A_RANK, "dimensions")]:
        if count is not None and count < share * LEAST_LAST_RANK:
            raise StimdriveError(
                f"{count:,} {what} are too few to fit a power law: it takes {share * LEAST_LAST_RANK}."
            )
        last = last if count is None else min(last, count // share)
    return last


def usual_ranks(spectra: Iterable[Spectrum]) -> Ranks:
    """One range that suits all, since exponents from different ranges do not compare."""
    return USUAL_RANKS[0], min(
        usual_last_rank(one.n_stimuli, one.n_units or len(one.variances)) for one in spectra
    )


def fit_power_law(spectrum: Spectrum, ranks: Ranks) -> PowerLaw:
    """A straight line through log variance against log rank, weighted by 1 / rank."""
    first, last = ranks
    variances = spectrum.variances
    for own in [variances, *([] if spectrum.left_out is None else spectrum.left_out)]:
        filled = np.abs(own) > EMPTY * np.abs(own).max()
        if last > len(own) or not filled[first - 1 : last].all():
            less = "" if own is variances else " once a tenth of the stimuli is left out for the interval"
            raise StimdriveError(
                f"Only {filled.sum():,} of its dimensions vary{less}, too few to fit ranks {first} to {last}. "
                "Choose others with --ranks."
            )
    negative = int((variances[first - 1 : last] < 0).sum())
    if spectrum.cross_validated and negative > MOST_NEGATIVE * (last - first + 1):
        raise StimdriveError(
            f"Its repeats share too little signal: {negative} of the variances at ranks {first} to {last} are negative."
        )
    slope, intercept, r2 = _line(variances, ranks)
    if spectrum.left_out is None or spectrum.n_stimuli is None:
        return PowerLaw(slope, np.nan, np.nan, slope, r2, intercept, negative)
    # In a sample, the later dimensions add an equal share of their variance to each of the leading ones.
    floor = 0 if spectrum.cross_validated else variances[last:].sum() / (spectrum.n_stimuli - last)
    alpha = _line(variances - floor, ranks)[0]
    others = np.array([_line(own, ranks)[0] for own in spectrum.left_out])
    freedom = len(others) - 1
    # The bias that is left can be as large as the correction. Where stimuli are dependent, the jackknife sees more.
    bias = max(abs(alpha - slope), freedom * abs(others.mean() - slope))
    margin = float(stdtrit(freedom, 0.975) * np.sqrt(freedom * others.var()) + bias)
    return PowerLaw(alpha, alpha - margin, alpha + margin, slope, r2, intercept, negative)


def _line(variances: Floats, ranks: Ranks) -> tuple[float, float, float]:
    rank = np.arange(ranks[0], ranks[1] + 1)
    x, y, weights = np.log(rank), np.log(np.abs(variances[rank - 1])), 1 / rank / (1 / rank).sum()
    (xx, xy), (_, yy) = np.cov(x, y, aweights=weights, ddof=0)
    return float(-xy / xx), float(weights @ (y - xy / xx * x)), float(xy**2 / (xx * yy)) if yy else 1.0
