"""The regressors and the localiser's model give nilearn's numbers."""

import numpy as np
import pytest
from nilearn.glm import compute_contrast, first_level

from stimdrive.recordings.haemodynamics import HRFS, regressor
from stimdrive.recordings.localizing import run_contrast
from stimdrive.recordings.trial_model import TrialDesign


@pytest.mark.parametrize("hrf", HRFS)
@pytest.mark.parametrize("step", [0.72, 0.8, 1.0, 1.5, 2.0, 2.0045])
@pytest.mark.parametrize("duration", [0.0, 2.0, 18.0])
def test_a_regressor_is_nilearns_with_a_peak_of_one(hrf, step, duration):
    times = np.arange(160) * step
    onsets = np.array([-10, 0, 12, 13.37, 60, 60, times[-1] - 1])
    durations = np.full(len(onsets), duration)
    expected = first_level.compute_regressor((onsets, durations, np.ones(len(onsets))), hrf, times)[0][:, 0]
    kernel = getattr(first_level, f"{hrf}_hrf")(step)
    peak = np.convolve(np.ones(max(round(duration * 50 / step), 1)), kernel).max()
    assert regressor(onsets, durations, times, hrf) == pytest.approx(expected / peak, abs=1e-9)
    # Slice timing moves the first volume, and nilearn's grid assumes that it is at 0.
    assert regressor(onsets + 1, durations, times + 1, hrf) == pytest.approx(expected / peak, abs=1e-9)


def test_the_localisers_contrast_is_nilearns():
    rng = np.random.default_rng(0)
    nuisance = np.column_stack([np.ones(120), rng.standard_normal((120, 3))])
    design = TrialDesign(rng.standard_normal((120, 2)), nuisance)
    series, autocorrelations = rng.standard_normal((120, 300)), np.linspace(-0.5, 0.9, 300)
    for at in range(1, len(series)):
        series[at] += autocorrelations * series[at - 1]
    series += 100 + design.trials @ rng.standard_normal((2, 300))
    labels, fits = first_level.run_glm(series, np.hstack([design.trials, nuisance]), noise_model="ar1")
    expected = compute_contrast(labels, fits, np.array([1.0, -1, 0, 0, 0, 0]), stat_type="t")

    found = run_contrast(design, np.column_stack([series, np.full(120, np.nan)]))
    assert found.effect[:-1] == pytest.approx(expected.effect_size(), abs=1e-9)
    assert found.variance[:-1] == pytest.approx(expected.effect_variance(), rel=1e-9)
    assert np.isnan(found.effect[-1])
