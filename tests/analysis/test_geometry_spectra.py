import numpy as np
import pytest

from stimdrive.analysis.geometry.power_law import fit_power_law, usual_ranks
from stimdrive.analysis.geometry.sampling import binned_ranks, sampled
from stimdrive.analysis.geometry.spectra import Moments, blocks_of, halves_of


def planted(rng, n, width, alpha):
    return rng.normal(size=(n, width)) * np.arange(1, width + 1) ** (-alpha / 2)


def spectrum_of(values, blocks, batch=97):
    moments = Moments(blocks, values.shape[-1], halves=values.ndim == 3)
    for start in range(0, len(blocks), batch):
        moments.add(values[..., start : start + batch, :])
    return moments.spectrum()


def by_svd(values):
    """Stringer et al.'s cross-validated PCA, which for one repeat is plain PCA."""
    first, second = np.broadcast_to(values - values.mean(-2, keepdims=True), (2, *values.shape[-2:]))
    axes = [np.linalg.svd(one, full_matrices=False)[2].T for one in (first, second)]
    return np.mean([((first @ own) * (second @ own)).sum(0) for own in axes], axis=0) / (len(first) - 1)


@pytest.mark.parametrize("repeats", [(), (2,)])
@pytest.mark.parametrize("shape", [(60, 150), (200, 30), (1500, 30)], ids=["wide", "kept rows", "streamed"])
def test_each_path_matches_an_svd_with_and_without_a_block(rng, shape, repeats):
    values = 1e4 + planted(rng, *shape, 1) + rng.normal(0, 0.1, (*repeats, *shape))
    blocks = blocks_of(shape[0], rng)
    found = spectrum_of(values, blocks)
    np.testing.assert_allclose(found.variances[:25], by_svd(values)[:25], rtol=1e-4)
    np.testing.assert_allclose(found.left_out[3, :25], by_svd(values[..., blocks != 3, :])[:25], rtol=1e-4)


def test_memory_does_not_grow_with_the_stimuli():
    assert Moments(blocks_of(10**6, None), 64).nbytes == Moments(blocks_of(10**4, None), 64).nbytes


def test_the_correction_undoes_the_flattening_by_few_stimuli(rng):
    found = spectrum_of(planted(rng, 800, 400, 0.5), blocks_of(800, rng))
    law = fit_power_law(found, usual_ranks([found]))
    assert law.uncorrected < 0.45 < law.alpha < 0.55


def law_of(values, rng):
    found = spectrum_of(values, blocks_of(len(values), rng), len(values))
    return fit_power_law(found, usual_ranks([found]))


@pytest.mark.parametrize("alpha", [0.5, 1])
def test_a_planted_exponent_comes_back_with_far_more_units_than_stimuli(rng, alpha):
    law = law_of(planted(rng, 500, 3000, alpha), rng)
    assert law.uncorrected < alpha - 0.07
    assert law.alpha == pytest.approx(alpha, abs=0.05)


@pytest.mark.parametrize("shape", [(600, 300), (200, 600)])
@pytest.mark.parametrize("alpha", [0.5, 1, 2])
def test_an_exact_spectrum_is_not_corrected(rng, shape, alpha):
    left, _, right = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    law = law_of(left * np.arange(1, len(right) + 1) ** (-alpha / 2) @ right, rng)
    assert law.alpha == law.uncorrected == pytest.approx(alpha, abs=0.01)


def test_the_expected_spectrum_is_the_mean_of_samples(rng):
    middles, counts = binned_ranks(400)
    drawn = [np.linalg.svdvals(planted(rng, 100, 400, 0.7))[3:50] ** 2 / 100 for _ in range(30)]
    np.testing.assert_allclose(sampled(middles**-0.7, counts, 100, 50)[3:], np.mean(drawn, 0), rtol=0.03)


def test_intervals_cover_a_planted_exponent(rng):
    laws = [
        fit_power_law(spectrum_of(planted(rng, 1000, 40, 1), blocks_of(1000, rng), 1000), (4, 20))
        for _ in range(100)
    ]
    assert np.mean([law.low < 1 < law.high for law in laws]) >= 0.9
    assert np.mean([law.high - law.low for law in laws]) < 2 * 3.92 * np.std([law.alpha for law in laws])


def test_repeats_remove_the_noise_that_flattens_a_spectrum(rng):
    repeats, blocks = planted(rng, 3000, 80, 1.5) + rng.normal(0, 0.3, (4, 3000, 80)), blocks_of(3000, rng)
    assert fit_power_law(spectrum_of(halves_of(repeats), blocks), (4, 30)).alpha == pytest.approx(
        1.5, abs=0.1
    )
    assert fit_power_law(spectrum_of(repeats.mean(0), blocks), (4, 30)).alpha < 1
