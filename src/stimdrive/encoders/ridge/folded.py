"""Held-out predictions at one penalty for all targets, which is all that ranking feature sets needs.

With no weights to keep and a single penalty to find, a few Cholesky factors of each training set's Gram matrix cost
less than the eigendecomposition that `BandedRidgeCV` makes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from stimdrive.base.arrays import Floats, Ints
from stimdrive.encoders.ridge.algebra import gram, product
from stimdrive.stats.splits import Split

# Penalties are the mean squared length of a sample times STEP ** n, and the search begins at n = START.
STEP, START, LOWEST, HIGHEST = 10**0.5, 2, -6, 8
# A step that gains less than this is not taken.
LEAST_GAIN = 1e-4
# Targets that a penalty is chosen on.
MOST_TARGETS = 1000

Criterion = Callable[[Tensor, Tensor], float]
"""From predicted and measured values to a score, of which more is better."""


def mean_r(predicted: Tensor, measured: Tensor) -> float:
    x, y = predicted - predicted.mean(0), measured - measured.mean(0)
    lengths = (x.square().sum(0) * y.square().sum(0)).sqrt()
    return float(((x * y).sum(0) / lengths).nan_to_num(0, 0, 0).mean())


def minus_error(predicted: Tensor, measured: Tensor) -> float:
    """As a share of the variance."""
    return -float((predicted - measured).square().mean() / measured.var(0).mean().clamp(min=1e-30))


@dataclass(frozen=True)
class Outer:
    """A fold, with the splits of its training samples that choose for it. All indices count over all samples."""

    train: Ints
    test: Ints
    inner: Sequence[Split]


@dataclass(frozen=True)
class FoldFit:
    predicted: Floats
    """For the fold's test samples."""
    inner_score: float
    alpha: float


class Moments:
    """The products of all samples, from which those of any training set follow.

    They are between samples where that is the smaller matrix to factorise, and otherwise between features.
    """

    def __init__(self, X: Tensor | None, matrix: Tensor) -> None:
        self.X, self.matrix = X, matrix
        self.unit = float(matrix.diagonal().sum()) / len(matrix if X is None else X) or 1.0

    @classmethod
    def of(cls, X: Tensor, n_train: int) -> Moments:
        """`X` is centred, and `n_train` is about the size of the training sets."""
        return cls(None, gram(X)) if n_train <= X.shape[1] else cls(X, gram(X.T))

    def trained(self, train: Ints, Y: Tensor) -> Callable[[float, Ints], Tensor]:
        """A function from a penalty and some samples to their predictions. It fits an intercept too."""
        rows = torch.from_numpy(train).to(Y.device)
        level = Y[rows].mean(0)
        if self.X is None:
            across, right = self.matrix[rows], Y[rows] - level
            left = across.index_select(1, rows)
            means = left.mean(0)
            left = left.sub_(means).sub_((means - means.mean())[:, None])

            def design(test: Ints) -> Tensor:
                between = across[:, test].T - means
                return between - between.mean(1, keepdim=True)
        else:
            X, kept = self.X, self.X[rows]
            out, means = X[np.setdiff1d(np.arange(len(X)), train)], kept.mean(0)
            left = self.matrix - gram(out.T) if len(out) < len(kept) else gram(kept.T)
            left, right = left.addr_(means, means, alpha=-len(rows)), product(kept.T, Y[rows] - level)

            def design(test: Ints) -> Tensor:
                return X[test] - means

        @cache
        def solved(alpha: float) -> Tensor:
            shifted = left.clone()
            shifted.diagonal().add_(alpha)
            # Symmetric, so its transpose is the same matrix in the order that LAPACK wants.
            factor, failed = torch.linalg.cholesky_ex(shifted.T)
            if failed:
                return torch.full_like(right, torch.nan)
            half = torch.linalg.solve_triangular(factor, right, upper=False)
            return torch.linalg.solve_triangular(factor.T, half, upper=True)  # type: ignore[no-any-return]

        return lambda alpha, test: product(design(test), solved(alpha)).add_(level)


def fit_folds(
    moments: Moments, Y: Tensor, folds: Sequence[Outer], criterion: Criterion = mean_r
) -> list[FoldFit]:
    """Each fold climbs to the penalty that its inner splits favour, and then predicts its test samples."""
    sample = Y[:, :: -(-Y.shape[1] // MOST_TARGETS)]
    # Two folds that validate on each other train on the same samples. A fit is dropped after its last use.
    last_use = {train.tobytes(): at for at, fold in enumerate(folds) for train, _ in fold.inner}
    fits: dict[bytes, Callable[[float, Ints], Tensor]] = {}

    def inner_score(fold: Outer, step: int) -> float:
        scores = []
        for train, test in fold.inner:
            if (key := train.tobytes()) not in fits:
                fits[key] = moments.trained(train, sample)
            predicted = fits[key](moments.unit * STEP**step, test)
            scores.append(-np.inf if predicted.isnan().any() else criterion(predicted, sample[test]))
        return float(np.average(scores, weights=[len(test) for _, test in fold.inner]))

    found = []
    for at, fold in enumerate(folds):
        step, score = _climb(partial(inner_score, fold))
        fits = {key: fit for key, fit in fits.items() if last_use[key] > at}
        alpha = moments.unit * STEP**step
        found.append(FoldFit(moments.trained(fold.train, Y)(alpha, fold.test).cpu().numpy(), score, alpha))
    return found


def _climb(score: Callable[[int], float]) -> tuple[int, float]:
    step, best = START, score(START)
    for direction in (-1, 1):
        while LOWEST <= step + direction <= HIGHEST:
            if not (after := score(step + direction)) > best + LEAST_GAIN:
                break
            step, best = step + direction, after
        if step != START:
            break
    return step, best
