import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space, toeplitz
from simulated_scans import expected

from stimdrive.recordings import localizing
from stimdrive.recordings.cleaning import nuisance_basis
from stimdrive.recordings.phantom import noise
from stimdrive.recordings.trial_model import AUTOCORRELATIONS, PENALTIES, TrialDesign, trial_amplitudes


def design(n_trials=30):
    events = pd.DataFrame({"onset": 12 + 6.0 * np.arange(n_trials), "duration": 2.0})
    times = np.arange(0, 6 * n_trials + 36, 2.0)
    return TrialDesign(expected(events, times), nuisance_basis(len(times), 2, 128))


@pytest.mark.parametrize("n_trials", [1, 30])
def test_without_noise_the_amplitudes_come_back(rng, n_trials):
    run, planted = design(n_trials), rng.normal(1, 0.5, (n_trials, 2))
    series = run.trials @ planted + 50 * run.nuisance[:, -1:]
    np.testing.assert_allclose(trial_amplitudes([run], [series])[0], planted, atol=1e-4)


def test_the_fit_equals_a_mixed_model_written_out_in_full(rng):
    run = design(12)
    trials, n = run.trials, len(run.trials)
    y = trials @ rng.normal(1, 0.8, 12) + noise(rng, n, 0.2)
    fixed = np.column_stack([run.nuisance, trials.sum(1)])
    free = null_space(fixed.T)

    def covariance(rho):
        return toeplitz(rho ** np.arange(n)) / (1 - rho**2)

    def deviance(pair):
        total = free.T @ (covariance(pair[0]) + trials @ trials.T / pair[1]) @ free
        return np.linalg.slogdet(total)[1] + len(total) * np.log(
            y @ free @ np.linalg.solve(total, free.T @ y)
        )

    rho, penalty = min(((rho, one) for rho in AUTOCORRELATIONS for one in PENALTIES), key=deviance)
    total = free.T @ (covariance(rho) + trials @ trials.T / penalty) @ free
    predictor = trials.T @ free @ np.linalg.solve(total, free.T) / penalty
    departures = predictor @ y / (np.trace(predictor @ trials) / 11)
    shrunk, plain = (trial_amplitudes([run], [y[:, None]], shrink=on)[0][:, 0] for on in (True, False))
    assert 1e-3 < penalty < 10
    np.testing.assert_allclose(shrunk - shrunk.mean(), departures, atol=1e-8)
    full, precision = np.hstack([trials, run.nuisance]), np.linalg.inv(covariance(rho))
    np.testing.assert_allclose(plain, np.linalg.solve(full.T @ precision @ full, full.T @ precision @ y)[:12])


def test_shrinkage_beats_least_squares_in_noise_and_keeps_the_scale(rng):
    run, planted = design(), rng.normal(0.6, 0.3, (4, 30, 40))
    series = [run.trials @ own + noise(rng, (40, len(run.trials)), 0.4).T for own in planted]
    shrunk, plain = (np.ravel(trial_amplitudes([run] * 4, series, shrink=on)) for on in (True, False))
    r = np.corrcoef([planted.ravel(), shrunk, plain])[0]
    assert r[1] > r[2] + 0.03
    assert np.polyfit(planted.ravel(), shrunk, 1) == pytest.approx([1, 0], abs=0.06)


def test_regions_chosen_on_noise_show_no_effect_in_a_held_out_run(rng):
    run = design()
    blocks = np.arange(30) // 3 % 2
    two = TrialDesign(run.trials @ np.eye(2)[blocks], run.nuisance)
    runs = [localizing.run_contrast(two, noise(rng, (2000, len(run.trials)), 1).T) for _ in range(2)]
    parcel = np.zeros(2000, int)
    chosen = localizing.select(runs, parcel, 0.1)
    assert chosen.sum() == 200
    assert runs[0].effect[chosen].mean() > 0.2
    assert abs(localizing.held_out_effects(runs, parcel, 1, 0.1)[0]) < 0.05
