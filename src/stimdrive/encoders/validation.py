"""Nested cross-validation: every choice is made without the sentences that judge it."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.progress import Advance
from stimdrive.encoders.ridge import BandedRidgeCV
from stimdrive.stats.splits import assign_folds, splits_of

INNER_FOLDS = 20


@dataclass(frozen=True)
class Fit:
    """Ridge on standardised features. `error` is the inner held-out error, as a share of the responses' variance."""

    mean: Floats
    scale: Floats
    weights: Floats
    intercept: Floats
    alphas: Floats
    error: float

    def predict(self, X: Floats) -> Floats:
        return (X - self.mean) / self.scale @ self.weights + self.intercept


def standardisation(X: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and scale. One that varies only by rounding is not blown up: its scale is infinite."""
    mean, scale = X.mean(0, dtype=float), X.std(0, dtype=float)
    return mean, np.where(scale > 1e-5 * np.abs(mean), scale, np.inf)


def fit_ridge(X: Floats, Y: Floats, groups: Ints, alphas: Sequence[float]) -> Fit:
    """Choose each target's penalty by leaving out sentences, or whole groups. NaN in Y is left out."""
    mean, scale = standardisation(X)
    Z = (X - mean) / scale
    weights, (intercept, chosen, errors) = np.zeros((X.shape[1], Y.shape[1])), np.zeros((3, Y.shape[1]))
    for rows, targets in missing_patterns(Y):
        cv = None
        if len(np.unique(groups[rows])) < len(rows):
            cv = splits_of(assign_folds(groups[rows], INNER_FOLDS, np.random.default_rng(0)))
        y = Y[np.ix_(rows, targets)]
        ridge = BandedRidgeCV(alphas=alphas, cv=cv).fit(Z[rows], y)
        weights[:, targets], intercept[targets], chosen[targets] = (
            ridge.coef_.T,
            ridge.intercept_,
            ridge.alphas_[0],
        )
        errors[targets] = ridge.cv_mse_ / np.maximum(y.var(0), 1e-300)
    return Fit(mean, scale, weights, intercept, chosen, float(errors.mean()))


def missing_patterns(Y: Floats) -> list[tuple[Ints, Ints]]:
    """Rows and the targets that were measured on just those rows."""
    patterns: dict[bytes, list[int]] = {}
    for target, present in enumerate(~np.isnan(Y.T)):
        patterns.setdefault(present.tobytes(), []).append(target)
    return [
        (np.flatnonzero(np.frombuffer(key, bool)), np.array(targets)) for key, targets in patterns.items()
    ]


@dataclass(frozen=True)
class Nested:
    predicted: Floats
    """Held-out predictions, each fold's by the feature set that its own training data chose."""
    chosen: int
    """The feature set that all the data choose."""
    fit: Fit


def nested(
    feature_sets: Sequence[Callable[[], Floats]],
    Y: Floats,
    groups: Ints,
    folds: Ints,
    alphas: Sequence[float],
    watch: Callable[[int, Floats], None] = lambda index, predicted: None,
    advance: Advance = lambda done: None,
) -> Nested:
    """Choose among feature sets inside each fold. `watch` sees each set's own held-out predictions."""
    splits = splits_of(folds)

    def evaluate(index: int) -> tuple[Floats, list[float], Fit]:
        X, predicted, errors = feature_sets[index](), np.empty(Y.shape), []
        for train, test in splits:
            fit = fit_ridge(X[train], Y[train], groups[train], alphas)
            predicted[test] = fit.predict(X[test])
            errors.append(fit.error)
        watch(index, predicted)
        advance(1)
        return predicted, errors, fit_ridge(X, Y, groups, alphas)

    held_out, lowest, best = np.empty(Y.shape), np.full(len(splits), np.inf), None
    for index, (predicted, errors, fit) in enumerate(side_by_side(evaluate, range(len(feature_sets)))):
        for fold in np.flatnonzero(errors < lowest):
            lowest[fold], held_out[splits[fold][1]] = errors[fold], predicted[splits[fold][1]]
        if best is None or fit.error < best[1].error:
            best = index, fit
    assert best is not None
    return Nested(held_out, *best)


def side_by_side[A, B](work: Callable[[A], B], items: Sequence[A]) -> Iterator[B]:
    """`work` on each item, in order. Decompositions gain little from threads, so each core takes an item of its own."""
    cores = min([pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"] or [1])
    workers = min(cores, len(items), 8)
    each = max(cores // workers, 1)
    with threadpool_limits(each, "blas"), ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        pool = stack.enter_context(
            ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(each,))
        )
        yield from pool.map(work, items)
