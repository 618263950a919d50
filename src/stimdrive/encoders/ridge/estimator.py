"""The scikit-learn estimator."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, clone
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data
from torch import Tensor

from stimdrive.base.arrays import Floats, Ints, offsets_of
from stimdrive.base.checkpoints import Arrays, Checkpoint
from stimdrive.base.devices import ridge_device
from stimdrive.base.progress import Advance, progress
from stimdrive.encoders.ridge.held_out import CHUNK_VALUES, Fold, HeldOut, Targets
from stimdrive.encoders.ridge.search import find_candidates, n_trials
from stimdrive.encoders.ridge.solutions import Covariance, Solution, banded, is_primal, path
from stimdrive.stats.splits import Split, splits_of

ALPHAS = tuple(np.logspace(-2, 8, 21).tolist())
N_CANDIDATES = 12
# Where one sample is left out at a time, the search for candidates uses this many interleaved folds.
SEARCH_FOLDS = 20

Once = Callable[[str, Callable[[], Arrays]], Arrays]


class BandedRidgeCV(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Ridge regression with a cross-validated penalty for each band of columns and each target.

    `bands` lists each band's number of columns. Every penalty is one of `alphas`, on scikit-learn's scale. `cv` is
    what scikit-learn accepts, and None leaves one sample out. With several bands, a search finds `n_candidates`
    settings of their penalties, and each target takes its best. Float32 features are fitted in float32.

    Fitted attributes: `coef_` (n_targets, n_features), `intercept_`, `alphas_` (n_bands, n_targets), and
    `cv_mse_`, each target's held-out squared error at its chosen penalties. For a 1-d y, the target axis is dropped.
    """

    def __init__(
        self,
        bands: Sequence[int] | None = None,
        alphas: Sequence[float] = ALPHAS,
        cv: Any = None,
        n_candidates: int = N_CANDIDATES,
        device: str = "cpu",
        random_state: int = 0,
        verbose: bool = False,
    ) -> None:
        self.bands, self.alphas, self.cv, self.n_candidates = bands, alphas, cv, n_candidates
        self.device, self.random_state, self.verbose = device, random_state, verbose

    def fit(self, X: Any, y: Any, groups: Any = None, checkpoint: Checkpoint | None = None) -> Self:
        """A `checkpoint`, which must belong to these data and settings alone, lets an interrupted fit go on."""
        X, y = validate_data(
            self,
            X,
            y,
            validate_separately=(
                {"dtype": [np.float64, np.float32], "ensure_min_samples": 2},
                {"dtype": [np.float64, np.float32, np.float16], "ensure_2d": False},
            ),
        )
        check_consistent_length(X, y)
        widths, alphas = self._settings(X.shape[1])
        device, x_mean = ridge_device(self.device), X.mean(0, dtype=float)
        edges = offsets_of(np.array(widths))
        bands = [
            torch.from_numpy(np.subtract(X[:, a:b], x_mean[a:b].astype(X.dtype), order="C")).to(device)
            for a, b in pairwise(edges)
        ]
        targets = Targets(y.reshape(len(y), -1), bands[0])
        folds = None
        if self.cv is not None:
            folds = [Fold.of(split, len(X), device) for split in check_cv(self.cv).split(X, y, groups)]
            if not folds:
                raise ValueError("cv gives no folds.")

        once: Once = checkpoint.once if checkpoint else lambda name, compute: compute()
        # Each solution's penalties, shape (n_solutions, n_settings, n_bands).
        penalties = alphas[None, :, None]
        if len(bands) > 1:
            found = once("candidates", lambda: {"penalties": self._search(bands, targets, folds, alphas)})
            penalties = found["penalties"][:, None]
        parts = targets.parts()
        names = [[f"ridge-{at}-{part.start}" for part in parts] for at in range(len(penalties))]
        due = np.array([not (checkpoint and all(map(checkpoint.has, own))) for own in names])
        solutions = _solutions(bands, penalties[due])

        coef, chosen = np.zeros((len(targets), X.shape[1]), X.dtype), np.zeros((len(bands), len(targets)))
        lowest = np.full(len(targets), np.inf)

        def adopt(at: int, advance: Advance) -> None:
            held_out = cache(lambda: HeldOut(next(solutions), folds))

            def improve(part: slice) -> Arrays:
                return held_out().improve(targets, part, lowest)

            for name, part in zip(names[at], parts, strict=True):
                gain = once(name, partial(improve, part))
                better = gain["targets"]
                coef[better], lowest[better] = gain["weights"], gain["errors"]
                chosen[:, better] = penalties[at, gain["settings"]].T
                advance(part.stop - part.start)

        with self._progress("Ridge", len(penalties) * len(targets), "fits") as advance:
            for at in range(len(penalties)):
                adopt(at, advance)
        if np.isinf(lowest).any():
            raise ValueError(f"alphas up to {alphas.max():g} are too small for these features in {X.dtype}.")

        target = 0 if y.ndim == 1 else slice(None)
        intercept = (targets.mean - coef @ x_mean.astype(X.dtype)).astype(X.dtype)
        self.coef_, self.intercept_ = coef[target], intercept[target]
        self.alphas_, self.cv_mse_ = chosen[:, target], lowest[target]
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        predicted = np.asarray(validate_data(self, X, reset=False) @ self.coef_.T)
        predicted += self.intercept_
        return predicted

    def _settings(self, n_features: int) -> tuple[list[int], Floats]:
        widths = [n_features] if self.bands is None else list(self.bands)
        alphas = np.atleast_1d(np.asarray(self.alphas, dtype=float))
        if sum(widths) != n_features or min(widths) < 1:
            raise ValueError(
                f"bands must be positive and add up to the {n_features} columns of X, got {widths}."
            )
        if not len(alphas) or not ((alphas > 0) & np.isfinite(alphas)).all():
            raise ValueError(f"alphas must be positive and finite, got {self.alphas}.")
        if self.n_candidates < 1:
            raise ValueError(f"n_candidates must be at least 1, got {self.n_candidates}.")
        return widths, alphas

    def _search(
        self, bands: list[Tensor], targets: Targets, folds: list[Fold] | None, alphas: Floats
    ) -> Floats:
        n, rng = len(bands[0]), np.random.default_rng(self.random_state)
        if folds is None:
            folds = [Fold.of(split, n, bands[0].device) for split in splits_of(np.arange(n) % SEARCH_FOLDS)]
        with self._progress("Penalties", n_trials(self.n_candidates), "trials") as advance:
            return find_candidates(bands, targets, folds, alphas, self.n_candidates, rng, advance)

    def _progress(self, label: str, total: int, unit: str) -> AbstractContextManager[Advance]:
        return progress(label, total, unit) if self.verbose else nullcontext(lambda done: None)


def _solutions(bands: list[Tensor], penalties: Floats) -> Iterator[Solution]:
    if len(bands) == 1:
        yield path(bands[0], bands[0].new_tensor(penalties[0, :, 0]))
    else:
        yield from banded(bands, bands[0].new_tensor(penalties[:, 0]))


def ridge_weights(X: Floats, Y: Floats, alphas: Floats) -> Floats:
    """One band's weights, shape (n_features, n_targets), at a given penalty for each target."""
    features = torch.from_numpy(X - X.mean(0))
    distinct, settings = np.unique(alphas, return_inverse=True)
    solution = path(features, features.new_tensor(distinct))
    projected = solution.project(Targets(Y, features).take(slice(None)))
    return solution.weights(projected, torch.from_numpy(settings)).numpy()


def weight_map(X: Floats, alpha: float) -> Floats:
    """The matrix that turns any responses into their weights at one penalty, shape (n_features, n_samples)."""
    features = torch.from_numpy(X - X.mean(0))
    return Covariance([features]).solve(features.new_tensor([alpha])).weight_map().numpy()


def nested_predictions(
    ridge: BandedRidgeCV, X: Floats, Y: Floats, outer: Sequence[Split], inner: Callable[[Ints], list[Split]]
) -> Floats:
    """Predict each outer fold by a fit whose penalties never saw it. Samples that no fold tests are NaN.

    `inner` takes the indices of an outer fold's training samples, and splits those samples, counted from 0.
    """
    predicted = np.full(Y.shape, np.nan, np.result_type(X, np.float32))
    for train, test in outer:
        predicted[test] = clone(ridge).set_params(cv=inner(train)).fit(X[train], Y[train]).predict(X[test])
    return predicted


def memory_needed(n_samples: int, bands: Sequence[int], n_targets: int, itemsize: int = 4) -> int:
    """About the bytes that a fit with the default settings and 10 or more folds holds at its peak, with X and Y."""
    n, width = n_samples, sum(bands)
    rank = min(n, width)
    if len(bands) == 1:
        working = 4 * rank**2 + 2 * n * rank + len(ALPHAS) * min(n * n // 10, 10 * rank**2)
    elif is_primal(n, width):
        working = 4 * width**2 + 5 * n * width
    else:
        working = (min(len(bands), N_CANDIDATES) // 2 + 5) * n**2
    chunk = (6 + len(ALPHAS) * (len(bands) == 1)) * min(CHUNK_VALUES, n * n_targets)
    return itemsize * (2 * n * width + n * n_targets + width * n_targets + working + chunk)
