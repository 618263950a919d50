"""How well a benchmark's responses could be predicted at best."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd

from stimdrive.analysis.comparison.layout import Layout
from stimdrive.analysis.layer_choice import centred
from stimdrive.base.arrays import Floats, Ints
from stimdrive.encoders.ridge.folded import Moments, fit_folds
from stimdrive.encoders.validation import side_by_side
from stimdrive.stats.ceilings import extrapolate, repeats_interval
from stimdrive.stats.correlation import Estimate, Interval

FEWEST_PARTICIPANTS, MOST_HELD_OUT, POOL_SIZES = 4, 32, 5
# Of each participant: the components that predict the others, and the targets that are predicted.
COMPONENTS, TARGETS = 64, 200
# To divide by, a ceiling's interval must lie above this, and its ends within this factor of each other.
LOWEST, WIDEST = 0.05, 3
# Further than this factor above the largest pool, extrapolations overshoot planted ceilings by up to a half.
FURTHEST = 1.6


@dataclass(frozen=True)
class Ceiling:
    estimate: Interval | None
    source: str
    """Where it came from, or why there is none."""
    reached: float = np.inf
    """By the largest pool, where it was extrapolated."""

    @property
    def fault(self) -> str | None:
        """Why the estimate must not be divided by."""
        if self.estimate is None:
            return None
        if self.estimate.low < LOWEST:
            return "too near zero"
        if self.estimate.value > FURTHEST * self.reached:
            return f"too far beyond the {self.reached:.2f} that they reach"
        return "too uncertain" if self.estimate.high > WIDEST * self.estimate.low else None

    @property
    def divisor(self) -> float:
        return self.estimate.value if self.estimate and not self.fault else np.nan

    def __str__(self) -> str:
        if self.estimate is None:
            return f"none: {self.source}"
        shown = (
            f"{self.estimate.value:.2f}"
            if self.estimate.low == self.estimate.high
            else f"{self.estimate:.2f}"
        )
        return f"{shown}, {self.source}" + (f"; {self.fault} to divide by" if self.fault else "")


def stated(value: float, source: str) -> Ceiling:
    return Ceiling(Interval(value, value, value), source)


def measured_ceiling(layout: Layout, seed: int) -> Ceiling:
    samples = layout.samples
    if not np.isnan(samples.reliability):
        return Ceiling(repeats_interval(samples.reliability, len(samples)), "from repeated measurements")
    people = 1 if samples.participants is None else len(np.unique(samples.participants))
    if samples.participants is None or people == 1:
        return Ceiling(None, "each sample was measured once")
    if people < FEWEST_PARTICIPANTS:
        return Ceiling(
            None, f"{people} participants are too few to extrapolate, which takes {FEWEST_PARTICIPANTS}"
        )
    rng = np.random.default_rng(seed)
    sizes, r, weights = pool_curves(layout, samples.participants, rng)
    reached = float(np.average([own[-1].value for own in r], weights=weights))
    return Ceiling(extrapolate(sizes, r, weights, rng), f"extrapolated from {people} participants", reached)


def pool_curves(
    layout: Layout, participants: Ints, rng: np.random.Generator
) -> tuple[Ints, list[list[Estimate]], Floats]:
    """Pool sizes; how well a pool of so many others predicts each held-out participant; and their targets' count."""
    values, columns = (
        layout.samples.values,
        [np.flatnonzero(participants == one) for one in np.unique(participants)],
    )
    signals = [_leading(centred(values[:, own])) for own in columns]
    sizes = np.unique(np.geomspace(1, min(len(columns) - 1, MOST_HELD_OUT), POOL_SIZES).round().astype(int))
    n_train = min(len(train) for fold in layout.folds for train, _ in fold.inner)
    held_out = rng.permutation(len(columns))[:MOST_HELD_OUT]
    draws = [
        (rng.permutation(columns[one])[:TARGETS], rng.permutation(np.delete(np.arange(len(columns)), one)))
        for one in held_out
    ]

    def curve(draw: tuple[Ints, Ints]) -> list[Estimate]:
        targets, others = draw
        Y, found = torch.from_numpy(centred(values[:, targets])), []
        for size in sizes:
            pool = torch.hstack([signals[other] for other in others[:size]])
            fits = fit_folds(Moments.of(pool, n_train), Y, layout.folds)
            found.append(layout.r(np.vstack([fit.predicted for fit in fits]), targets=targets))
        return found

    return sizes, list(side_by_side(curve, draws)), np.array([len(columns[one]) for one in held_out], float)


def _leading(values: Floats) -> torch.Tensor:
    if values.shape[1] > COMPONENTS:
        vectors, lengths, _ = randomized_svd(values, COMPONENTS, n_iter=3, random_state=0)
        values = vectors * lengths
    return torch.from_numpy(values)
