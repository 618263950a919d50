"""What a finite sample of stimuli does to a spectrum, by the law of Marchenko and Pastur."""

import numpy as np

from stimdrive.base.arrays import Floats

# Ranks up to the first count singly, and the rest in about so many bins.
SINGLE_RANKS, BINS = 120, 120


def binned_ranks(n_units: int) -> tuple[Floats, Floats]:
    """The middle of each bin of ranks, and how many it holds."""
    single = min(n_units, SINGLE_RANKS)
    ends = np.union1d(np.arange(single + 1), np.geomspace(single, n_units, BINS).round())
    return (ends[:-1] + 1 + ends[1:]) / 2, np.diff(ends)


def sampled(variances: Floats, counts: Floats, freedom: int, n_ranks: int) -> Floats:
    """The first variances to expect of a sample, where `counts` dimensions truly have each of `variances`.

    With u = -1 / (the Stieltjes transform), the sample's variances z lie along the curve on which
    z = u (1 + sum(variances / (u - variances)) / freedom) is real. The transform's integral counts those above z.
    """
    weights = counts * variances / freedom
    radius = np.sqrt(weights @ variances)
    x = np.union1d(variances, radius * np.cos(np.linspace(0, np.pi, 60)))
    across = np.square(x[:, None] - variances)
    # Newton's method for the squared height, on a reciprocal that is concave, so it rises to the root.
    height = np.maximum((weights * variances - across).max(1), 1e-200)
    for _ in range(12):
        terms = 1 / (across + height[:, None])
        total = terms @ (weights * variances)
        height += np.maximum(total * (total - 1) / (np.square(terms) @ (weights * variances)), 0)
    u = (x + 1j * np.sqrt(height))[height > 1e-200]
    z = (u * (1 + 1 / (u[:, None] - variances) @ weights)).real
    above = (np.angle(1 - variances / u[:, None]) @ counts + freedom * (np.angle(u) + (z / u).imag)) / np.pi
    ranks, logs = np.log(above[::-1] + 0.5), np.log(z[::-1].clip(1e-300))
    return np.asarray(np.exp(np.interp(np.log(np.arange(n_ranks) + 1), ranks, logs)))
