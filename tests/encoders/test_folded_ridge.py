import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from stimdrive.analysis.layer_choice import choose_layer, nest
from stimdrive.encoders.ridge.folded import HIGHEST, LOWEST, STEP, Moments, fit_folds, mean_r
from stimdrive.stats.splits import contiguous_splits, splits_of


def problem(rng, n, width, n_targets=3):
    X = rng.standard_normal((n, width)) * np.geomspace(3, 0.3, width)
    Y = X @ rng.standard_normal((width, n_targets)) / width**0.5 + rng.standard_normal((n, n_targets)) + 5
    return (X - X.mean(0)).astype(np.float32), Y.astype(np.float32)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("width", [10, 200], ids=["primal", "dual"])
def test_folds_match_scikit_learn_at_the_best_penalty_of_the_whole_grid(rng, width, device):
    X, Y = problem(rng, 150, width)
    splits = contiguous_splits(np.zeros(150, int), 5, 4)
    folds, moments = nest(splits, splits, 3), Moments.of(torch.from_numpy(X).to(device), 80)
    for fold, fit in zip(folds, fit_folds(moments, torch.from_numpy(Y).to(device), folds), strict=True):

        def inner(alpha, fold=fold):
            each = [
                mean_r(*map(torch.from_numpy, (Ridge(alpha).fit(X[a], Y[a]).predict(X[b]), Y[b])))
                for a, b in fold.inner
            ]
            return np.average(each, weights=[len(b) for _, b in fold.inner])

        slow = Ridge(fit.alpha).fit(X[fold.train], Y[fold.train]).predict(X[fold.test])
        np.testing.assert_allclose(fit.predicted, slow, atol=2e-3)
        assert fit.inner_score == pytest.approx(inner(fit.alpha), abs=1e-4)
        grid = moments.unit * STEP ** np.arange(LOWEST, HIGHEST + 1)
        assert fit.inner_score > max(map(inner, grid)) - 1e-3


def test_inner_splits_never_touch_a_folds_test_samples_or_its_gap():
    splits = contiguous_splits(np.zeros(200, int), 5, 7)
    for fold in nest(splits, splits, 1):
        assert len(fold.inner) == 4
        for train, test in fold.inner:
            assert set(train) | set(test) <= set(fold.train)
            assert np.abs(train[:, None] - test).min() > 7


def test_a_folds_own_responses_change_neither_its_layer_nor_its_predictions(rng):
    layers = [problem(rng, 100, 12)[0] for _ in range(6)]
    Y, splits = rng.standard_normal((100, 1)), splits_of(np.arange(100) // 20)
    changed = Y.copy()
    changed[:20] = 50 * layers[3][:20, :1]
    first, second = (
        choose_layer([lambda X=X: X for X in layers], own, nest(splits, splits, 1), lambda p: 0.0)
        for own in (Y, changed)
    )
    assert first.layers[0] == second.layers[0]
    np.testing.assert_array_equal(first.predicted[:20], second.predicted[:20])
    assert not np.allclose(first.predicted[20:], second.predicted[20:])
