"""Mean responses from repeated measurements, and the noise ceiling that the repeats imply."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri

from stimdrive.base.arrays import Floats, Ints, chunks
from stimdrive.stats.correlation import Estimate, Interval


@dataclass(frozen=True)
class ItemMeans:
    means: Floats
    """Shape (n_items,), NaN where an item was not measured."""
    noise_sd: float
    """Of one measurement around its item's mean. NaN without repeats."""
    ceiling: float
    """The correlation with `means` that the true responses would reach. NaN without repeats."""


def item_means(values: Floats, items: Ints, participants: Ints, n_items: int) -> ItemMeans:
    """Average over each participant's repeats, then over participants.

    Participants' offsets are removed first, or an item seen only by strong responders would look strong.
    Noise is what differs between participants or, if no item has two, between repeats.
    """
    n_people = participants.max() + 1
    cells, cell_of = np.unique(items * n_people + participants, return_inverse=True)
    averaged_out = 0.0
    if len(cells) > len(np.unique(items)):
        single, repeats = values, np.bincount(cell_of)
        values = np.bincount(cell_of, single) / repeats
        within = np.square(single - values[cell_of]).sum() / max(len(single) - len(cells), 1)
        averaged_out = within * (1 - np.mean(1 / repeats))
        items, participants = np.divmod(cells, n_people)

    counts, sizes = np.bincount(items, minlength=n_items), np.bincount(participants)
    offsets = np.zeros(len(sizes))
    for _ in range(200):
        means = np.bincount(items, values - offsets[participants], n_items) / np.maximum(counts, 1)
        residuals = values - offsets[participants] - means[items]
        step = np.bincount(participants, residuals) / np.maximum(sizes, 1)
        offsets += step
        if np.abs(step).max() <= 1e-9 * values.std():
            break

    measured = counts > 0
    linked = len(np.unique(participants[counts[items] > 1]))
    freedom = len(values) - measured.sum() - max(linked - 1, 0)
    means = np.where(measured, means, np.nan)
    # A few chance repeats cannot carry a ceiling.
    if freedom < max(10, measured.sum() / 10) or not means[measured].var():
        return ItemMeans(means, np.nan, np.nan)
    noise = np.square(residuals).sum() / freedom
    reliability = 1 - noise * np.mean(1 / counts[measured]) / means[measured].var(ddof=1)
    return ItemMeans(means, float(np.sqrt(noise + averaged_out)), float(np.sqrt(max(reliability, 0))))


@dataclass(frozen=True)
class Ceilings:
    """The correlation that each target's true time course would reach, shape (n_targets,)."""

    mean: Floats
    """With the mean of the repeats."""
    single: Floats
    """With one repeat, or one participant."""


def repeat_ceilings(repeats: Floats) -> Ceilings:
    """Ceilings from shape (n_repeats, n_samples, n_targets), where a repeat may also be a participant.

    The signal's variance is the mean covariance between two repeats (Sahani and Linden 2003). Where chance makes
    that negative, the ceiling is 0.
    """
    count, n_samples, n_targets = repeats.shape
    if count < 2:
        raise ValueError(f"A ceiling needs at least 2 repeats, got {count}.")
    of_mean, of_one = np.empty((2, n_targets))
    for part in chunks(n_targets, count * n_samples):
        values = repeats[..., part].astype(float)
        values -= values[:, :1]  # So that a constant target's variance is exactly 0.
        of_mean[part], of_one[part] = values.mean(0).var(0), values.var(1).mean(0)
    signal = np.maximum(count * of_mean - of_one, 0) / (count - 1)
    return Ceilings(*(np.sqrt(signal / np.where(total == 0, 1, total)) for total in (of_mean, of_one)))


def repeats_interval(ceiling: float, n_items: int) -> Interval:
    """Feldt's, for two measurements of each item. With more it is a little too wide."""
    ratio = fdtri(n_items - 1, n_items - 1, 0.975)
    low, high = np.sqrt(np.maximum(1 - (1 - ceiling**2) * np.array([ratio, 1 / ratio]), 0)).tolist()
    return Interval(ceiling, low, high)


def extrapolate(
    sizes: Ints, r: Sequence[Sequence[Estimate]], weights: Floats, rng: np.random.Generator, draws: int = 1000
) -> Interval:
    """What an endless pool would reach, from each participant's `r` at each of the pool's `sizes`.

    The curve is Spearman and Brown's, limit * sqrt(n / (n + scale)). Draws resample participants and stimuli.
    """
    counts = (
        np.vstack([np.ones(len(r)), rng.multinomial(len(r), np.full(len(r), 1 / len(r)), draws)]) * weights
    )
    curves = counts @ [[one.value for one in own] for own in r] / counts.sum(1, keepdims=True)
    parts = np.average([[one.parts for one in own] for own in r], 0, weights)
    curves[1:] += rng.standard_normal((draws, parts.shape[1])) @ parts.T
    shapes = np.sqrt(sizes / (sizes + np.geomspace(0.001, 1000, 400)[:, None]))
    limits = np.clip(curves @ shapes.T / np.square(shapes).sum(1), 0, 1)
    errors = np.square(limits) * np.square(shapes).sum(1) - 2 * limits * (curves @ shapes.T)
    best = limits[np.arange(len(curves)), errors.argmin(1)]
    return Interval(float(best[0]), *np.quantile(best[1:], [0.025, 0.975]).tolist())
