"""A made-up brain with two language regions, whose scans follow a run's events. All signals are in percent."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc

from stimdrive.base.arrays import Floats, Ints, Mask

AUTOCORRELATION = 0.4
GAINS = (0.8, 1.2)
"""Each parcel's factor on the response to a sentence."""
VISUAL = 1.5
"""The response to any text outside the regions, so that only the localiser's contrast can find them."""


def unit_responses(onsets: Floats, durations: Floats, times: Floats) -> Floats:
    """Each event's response with a peak of 1, shape (n_times, n_events), from SPM's double gamma in closed form."""

    def response(lags: Floats) -> Floats:
        ends = np.array([lags, lags - durations]).clip(0)
        return np.asarray(-np.diff(gammainc(6, ends) - gammainc(16, ends) / 6, axis=0)[0])

    peaks = response(np.arange(0, 30, 0.1)[:, None] + 0 * durations).max(0)
    return np.asarray(response(times[:, None] - onsets) / peaks)


def noise(rng: np.random.Generator, shape: int | tuple[int, ...], sd: float) -> Floats:
    """AR(1) along the last axis."""
    series = rng.standard_normal(shape, np.float32) * np.float32(sd * np.sqrt(1 - AUTOCORRELATION**2))
    for at in range(1, series.shape[-1]):  # scipy.signal takes longer to import than this takes to run.
        series[..., at] += AUTOCORRELATION * series[..., at - 1]
    return series


@dataclass(frozen=True)
class Phantom:
    parcels: Ints
    """A volume with each parcel's number, and 0 elsewhere."""
    brain: Mask

    @classmethod
    def of(cls, shape: tuple[int, int, int], parcel: tuple[int, int, int]) -> Phantom:
        """An ellipsoid, with the parcels side by side in its middle. Sizes are in voxels."""
        parcels, size = np.zeros(shape, int), np.array(shape)
        corner = (size - [len(GAINS) * parcel[0], *parcel[1:]]) // 2
        for at in range(len(GAINS)):
            low = corner + np.array([at * parcel[0], 0, 0])
            parcels[tuple(map(slice, low, low + parcel, strict=True))] = at + 1
        radius = np.square((np.indices(shape).T - (size - 1) / 2) / (0.44 * size)).sum(-1).T
        return cls(parcels, (radius < 1) | (parcels > 0))

    def regions(self, rng: np.random.Generator) -> Ints:
        """One person's regions: a random tenth of each parcel, with its number."""
        regions = np.zeros_like(self.parcels)
        for number in range(1, len(GAINS) + 1):
            voxels = np.flatnonzero(self.parcels == number)
            regions.flat[rng.choice(voxels, len(voxels) // 10, replace=False)] = number
        return regions

    def scan(
        self,
        rng: np.random.Generator,
        regions: Ints,
        unit: Floats,
        cue: Mask,
        amplitudes: Floats,
        *,
        own: float,
        shared: float,
    ) -> tuple[Floats, Floats]:
        """A run's volumes, shape (x, y, z, n_times), and its head motion, shape (n_times, 6).

        `unit` is from `unit_responses`, and `cue` marks the events that ask for a button press. `amplitudes` has
        shape (n_regions, n_events). `own` is the SD of each voxel's noise, and `shared` that of the whole brain's.
        """
        n_times, inside = len(unit), regions[self.brain]
        motion = rng.normal(size=(n_times, 6)).cumsum(0) / 50
        drift = np.cos(np.pi * (np.arange(n_times) + 0.5) / n_times)
        percent = noise(rng, (len(inside), n_times), own) + noise(rng, n_times, shared)
        percent += unit @ cue + 3 * motion[:, 0] + drift
        percent[inside == 0] += VISUAL * unit @ ~cue
        for number, peaks in enumerate(amplitudes, 1):
            percent[inside == number] += unit @ peaks
        volumes = np.zeros((*self.brain.shape, n_times), np.float32)
        volumes[self.brain] = rng.uniform(400, 1200, (len(percent), 1)) * (1 + percent / 100)
        return volumes, motion
