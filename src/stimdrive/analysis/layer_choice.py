"""Predicting held-out samples from each layer of a model, with the layer chosen inside the folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.devices import ridge_device
from stimdrive.base.progress import Advance
from stimdrive.encoders.features.timing import delayed
from stimdrive.encoders.ridge.folded import Criterion, FoldFit, Moments, Outer, fit_folds, mean_r
from stimdrive.encoders.validation import side_by_side, standardisation
from stimdrive.stats.splits import Split

# A fold chooses on its neighbours until they hold this many samples, and this many responses.
ENOUGH_SAMPLES, ENOUGH_RESPONSES = 1500, 8000


@dataclass(frozen=True)
class Chosen:
    predicted: Floats
    """For the folds' test samples in turn, each by the layer that its own training samples chose."""
    layers: Ints
    """The position of each fold's layer."""
    curve: Floats
    """What `judge` made of each layer's own predictions."""


def nest(outer: Sequence[Split], inner: Sequence[Split], n_targets: int) -> list[Outer]:
    """Give each of `outer` the parts of `inner` that lie within its training samples. The two may be the same."""
    folds = []
    for at, (train, test) in enumerate(outer):
        own, count = [], 0
        for others in [*inner[at + 1 :], *inner[: at + 1]]:
            split = np.intersect1d(train, others[0]), np.intersect1d(train, others[1])
            if min(map(len, split)) > 2 and (count < ENOUGH_SAMPLES or count * n_targets < ENOUGH_RESPONSES):
                own.append(split)
                count += len(split[1])
        folds.append(Outer(train, test, own))
    return folds


def standardised(X: Floats) -> Floats:
    """Over all samples. No response plays a part, so nothing leaks from the held-out ones."""
    mean, scale = (part.astype(np.float32) for part in standardisation(X))
    return (X - mean) / scale


def centred(Y: Floats) -> Floats:
    """Each target in standard deviations from its mean, which a missing value is fitted as."""
    return np.nan_to_num((Y - np.nanmean(Y, 0)) / np.nanstd(Y, 0)).astype(np.float32)


def lagged(X: Floats, passages: Ints, delays: Sequence[int]) -> Floats:
    """At each delay, within each run of samples of one passage."""
    if tuple(delays) == (0,):
        return X
    return np.vstack([delayed(own, delays) for own in np.split(X, np.flatnonzero(np.diff(passages)) + 1)])


def choose_layer(
    layers: Sequence[Callable[[], Floats]],
    Y: Floats,
    folds: Sequence[Outer],
    judge: Callable[[Floats], float | Sequence[float]],
    criterion: Criterion = mean_r,
    device: str = "cpu",
    advance: Advance = lambda layers: None,
) -> Chosen:
    """Each of `layers` gives standardised features. `Y` has no missing value."""
    place = ridge_device(device)
    responses = torch.from_numpy(np.ascontiguousarray(Y, np.float32)).to(place)
    n_train = min(len(train) for fold in folds for train, _ in fold.inner)

    def evaluate(features: Callable[[], Floats]) -> tuple[list[FoldFit], float | Sequence[float]]:
        X = torch.from_numpy(np.ascontiguousarray(features(), np.float32)).to(place)
        fits = fit_folds(Moments.of(X, n_train), responses, folds, criterion)
        advance(1)
        return fits, judge(np.vstack([fit.predicted for fit in fits]))

    best: dict[int, tuple[int, FoldFit]] = {}
    curve = []
    for layer, (fits, score) in enumerate(side_by_side(evaluate, layers)):
        curve.append(score)
        for at, fit in enumerate(fits):
            if at not in best or fit.inner_score > best[at][1].inner_score:
                best[at] = layer, fit
    chosen, fits = map(list, zip(*best.values(), strict=True))
    return Chosen(np.vstack([fit.predicted for fit in fits]), np.array(chosen), np.array(curve))
