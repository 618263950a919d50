"""Events convolved with a haemodynamic response.

The tests hold this to nilearn's `compute_regressor`, which takes longer to import than a small study takes to model.
"""

import math
from functools import cache

import numpy as np

from stimdrive.base.arrays import Floats

# The delays in seconds of the peak and of the undershoot, their dispersion, and the undershoot's relative size.
HRFS = {"spm": (6, 16, 1.0, 0.167), "glover": (6, 12, 0.9, 0.48)}
OVERSAMPLING = 50
KERNEL_S, LOOK_BACK_S = 32.0, 24.0


def regressor(onsets: Floats, durations: Floats, times: Floats, hrf: str) -> Floats:
    """The response at evenly spaced `times`, scaled so that one event of the median duration peaks at 1."""
    seen = onsets > times[0] - LOOK_BACK_S
    if not seen.any():
        return np.zeros(len(times))
    onsets, durations, times = onsets[seen] - times[0], durations[seen], times - times[0]
    step, stop = float(times[1]), times[-1] * (1 + 1 / (len(times) - 1))
    fine = np.linspace(-LOOK_BACK_S, stop, round((stop + LOOK_BACK_S) / step * OVERSAMPLING + 1))
    starts, ends = np.searchsorted(fine, [onsets, onsets + durations]).clip(max=len(fine) - 1)
    edges = np.bincount(starts, minlength=len(fine) + 1)
    edges -= np.bincount(np.maximum(ends, starts + 1), minlength=len(fine) + 1)
    kernel = _kernel(hrf, step)
    response = np.convolve(edges.cumsum(), kernel)[: len(fine)]
    one_event = np.ones(max(round(float(np.median(durations)) * OVERSAMPLING / step), 1))
    return np.asarray(np.interp(times, fine, response) / np.convolve(one_event, kernel).max())


@cache
def _kernel(hrf: str, step: float) -> Floats:
    peak, undershoot, dispersion, ratio = HRFS[hrf]
    tick = step / OVERSAMPLING
    lags = (np.linspace(0, KERNEL_S, round(KERNEL_S / tick)) - tick).clip(0) / dispersion

    def gamma(delay: float) -> Floats:
        shape = delay / dispersion
        return np.asarray(lags ** (shape - 1) * np.exp(-lags) / math.gamma(shape))

    return gamma(peak) - ratio * gamma(undershoot)
