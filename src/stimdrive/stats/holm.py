"""Holm's correction for many tests."""

import numpy as np

from stimdrive.base.arrays import Floats


def holm(p: Floats) -> Floats:
    """P values adjusted so that the chance of any false positive among them is at most the level."""
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return adjusted
