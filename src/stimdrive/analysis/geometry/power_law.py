"""The exponent alpha with which an eigenspectrum decays."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from stimdrive.analysis.geometry.sampling import binned_ranks, sampled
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
STEEPEST = 12
# Against the slope's weight of 1: meeting the variance after the last rank, and keeping to one power law.
SHARE_WEIGHT, TAIL_WEIGHT = 0.2, 0.03
# A spectrum is left uncorrected if the line's squared error over its ranks is so many times below a sample's.
STRAIGHTER = 4
# Up to this, the ends of the interval need no correction of their own.
SMALL_CORRECTION = 0.05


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
    corrected: bool = False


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
    others = np.array([_line(own, ranks)[0] for own in spectrum.left_out])
    freedom = len(others) - 1
    error = float(stdtrit(freedom, 0.975) * np.sqrt(freedom * others.var()))
    slopes = [slope, slope - error, slope + error]
    corrected = None if spectrum.cross_validated else _corrected(spectrum, ranks, slopes)
    alpha, low, high = corrected or slopes
    # The bias that is left can be as large as the correction. Where stimuli are dependent, the jackknife sees more.
    margin = error + float(max(abs(alpha - slope), freedom * abs(others.mean() - slope)))
    low, high = min(low, alpha - margin), max(high, alpha + margin)
    return PowerLaw(alpha, low, high, slope, r2, intercept, negative, corrected is not None)


def _corrected(spectrum: Spectrum, ranks: Ranks, slopes: list[float]) -> list[float] | None:
    """The exponents whose samples would have these slopes, of which the first is the spectrum's own.

    It is the variance after the last rank that flattens a sample, so the power law is given as much of it as the
    spectrum has: it ends early, or falls more slowly from there on. None for a spectrum that sampling has not bent.
    """
    from scipy.optimize import least_squares

    assert spectrum.n_stimuli
    assert spectrum.n_units
    (first, last), variances, freedom = ranks, spectrum.variances, spectrum.n_stimuli - 1
    filled = int((variances > EMPTY * variances[0]).sum())
    width = spectrum.n_units if filled == freedom else filled
    middles, counts = binned_ranks(width)

    def expected(alpha: float, tail: float, stop: int) -> tuple[Floats, float]:
        """The sample's variances up to `stop`, and its total. `tail` is -1 for none, and 1 for a level one."""
        true = middles**-alpha * np.maximum(middles / last, 1) ** (alpha * max(tail, 0))
        end = last * (width / last) ** (1 + min(tail, 0))
        kept = np.clip(end - (np.cumsum(counts) - counts), 0, counts)
        return sampled(true[kept > 0], kept[kept > 0], freedom, stop), float(true @ kept)

    def share(own: Floats, total: float) -> float:
        return float(np.log((total - own[: first - 1].sum()) / own[first - 1 : last].sum()))

    def solve(slope: float, start: Floats) -> Floats:
        def misses(tried: Floats) -> list[float]:
            own, total = expected(tried[0], tried[1] - 1, last)
            excess = share(own, total) - share(variances, float(variances.sum()))
            return [_line(own, ranks)[0] - slope, SHARE_WEIGHT * excess, TAIL_WEIGHT * (tried[1] - 1)]

        limits = [0, 0], [STEEPEST, 2]
        return np.asarray(
            least_squares(misses, start, bounds=limits, diff_step=1e-3, xtol=1e-3, max_nfev=15).x
        )

    if not 0 < slopes[0] < STEEPEST:
        return None
    found = solve(slopes[0], np.array([max(slopes[0], 0.5), 1]))
    # Responses that were given their spectrum after sampling stay on the line, where a sample would bend.
    rank = np.arange(first, max(last, filled * 9 // 10) + 1)
    straight, bent = (
        np.cov(np.log(variances[rank - 1] / own), aweights=1 / rank)
        for own in (rank ** -slopes[0], expected(found[0], found[1] - 1, rank[-1])[0][rank - 1])
    )
    if STRAIGHTER * straight < bent:
        return None
    if abs(shift := float(found[0]) - slopes[0]) < SMALL_CORRECTION:
        return [slope + shift for slope in slopes]
    return [float(found[0]), *(float(solve(slope, found)[0]) for slope in slopes[1:])]


def _line(variances: Floats, ranks: Ranks) -> tuple[float, float, float]:
    rank = np.arange(ranks[0], ranks[1] + 1)
    x, y, weights = np.log(rank), np.log(np.abs(variances[rank - 1])), 1 / rank / (1 / rank).sum()
    (xx, xy), (_, yy) = np.cov(x, y, aweights=weights, ddof=0)
    return float(-xy / xx), float(weights @ (y - xy / xx * x)), float(xy**2 / (xx * yy)) if yy else 1.0
