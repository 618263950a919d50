import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

from stimdrive.analysis.geometry.distances import MANY_PAIRS, Method, distances, geometry_of
from stimdrive.analysis.geometry.pairs import Pairs
from stimdrive.analysis.geometry.similarity import Reference, ceiling_of, p_values, similarities

PEARSON = Method("correlation", "pearson")
THEIRS = {"pearson": "corr", "spearman": "spearman", "cosine": "cosine", "cka-biased": "cosine_cov"}


def related(rng, n, count=3, signal=1.0, width=20):
    """Noisy views of one structure."""
    shared = rng.normal(size=(n, 4))
    return [
        signal * shared @ np.linalg.qr(rng.normal(size=(width, 4)))[0].T + rng.normal(size=(n, width))
        for _ in range(count)
    ]


def geometries(arrays, method=PEARSON, pairs=None):
    pairs = pairs or Pairs.independent(arrays[0].shape[-2], diagonal=method.measure == "cka-biased")
    return [geometry_of(one, pairs, method) for one in arrays]


@pytest.fixture(scope="module")
def toolbox():
    import rsatoolbox

    return rsatoolbox


def their_rdms(toolbox, arrays, distance):
    return toolbox.rdm.concat(
        [toolbox.rdm.calc_rdm(toolbox.data.Dataset(one.astype(float)), distance) for one in arrays]
    )


@pytest.mark.parametrize("n", [12, pytest.param(460, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("distance", "measure"),
    [
        *((d, m) for d in ("correlation", "euclidean") for m in ("pearson", "spearman", "cosine")),
        ("euclidean", "cka-biased"),
    ],
)
def test_similarities_match_rsatoolbox(toolbox, rng, n, distance, measure):
    # A large shared mean, as in a language model, and enough stimuli for the float32 path.
    arrays = [(one + 100 * rng.normal(size=20)).astype(np.float32) for one in related(rng, n, signal=2)]
    assert (n * (n - 1) / 2 > MANY_PAIRS) == (n > 12)
    rdms = their_rdms(toolbox, arrays, distance)
    ours = similarities(geometries(arrays, Method(distance, measure)))
    np.testing.assert_allclose(ours, toolbox.rdm.compare(rdms, rdms, THEIRS[measure]), rtol=0, atol=1e-6)


def test_crossnobis_matches_rsatoolbox(toolbox, rng):
    repeats = np.array(related(rng, 9, count=4))
    labels = {"item": np.tile(np.arange(9), 4), "run": np.repeat(np.arange(4), 9)}
    data = toolbox.data.Dataset(np.vstack(repeats), obs_descriptors=labels)
    theirs = toolbox.rdm.calc_rdm(data, "crossnobis", "item", cv_descriptor="run").dissimilarities[0]
    ours = distances(repeats, Pairs.independent(9), Method("crossnobis", "pearson"))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6)


@pytest.mark.parametrize("measure", ["pearson", "spearman", "cosine"])
def test_ceilings_match_rsatoolbox(toolbox, rng, measure):
    people = related(rng, 30, count=5, signal=2)
    ours = ceiling_of(
        Reference(geometries(people, Method("correlation", measure)), Pairs.independent(30)), measure
    )
    theirs = toolbox.inference.boot_noise_ceiling(their_rdms(toolbox, people, "correlation"), THEIRS[measure])
    np.testing.assert_allclose([ours.lower, ours.upper], theirs, rtol=0, atol=1e-6)


def test_cosine_distances_of_standardised_units_match_scipy(rng):
    values = rng.normal(3, 1, (300, 7)) * np.arange(7)
    ours = distances(values, Pairs.independent(300), Method("cosine", "pearson", standardise=True))
    varying = values[:, 1:]
    np.testing.assert_allclose(
        ours, pdist((varying - varying.mean(0)) / varying.std(0), "cosine"), atol=1e-12
    )


def test_debiased_cka_matches_unbiased_hsic(rng):
    def hsic(x, y):
        """Song et al. (2012), equation 5."""
        k, m, n = x @ x.T, y @ y.T, len(x)
        k, m = k - np.diag(np.diag(k)), m - np.diag(np.diag(m))
        return np.trace(k @ m) + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)

    x, y = related(rng, 40, count=2)
    ours = similarities(geometries([x, y], Method("euclidean", "cka")))[0, 1]
    assert ours == pytest.approx(hsic(x, y) / np.sqrt(hsic(x, x) * hsic(y, y)), abs=1e-6)


def test_a_categorical_model_keeps_its_ties(rng):
    categories, brain = np.eye(4)[rng.integers(4, size=40)], rng.normal(size=(40, 9))
    ours = similarities(geometries([categories, brain], Method("correlation", "spearman")))[0, 1]
    assert ours == pytest.approx(
        spearmanr(pdist(categories) > 0, pdist(brain, "correlation")).statistic, abs=1e-6
    )


def test_a_time_series_pairs_only_distant_samples_of_one_story(rng):
    x, y = related(rng, 330, count=2)

    def story(rows):
        n = rows.stop - rows.start
        apart = np.abs(np.subtract.outer(np.arange(n), np.arange(n)))
        far = np.minimum(apart, n - apart) > 5
        both = [pd.Series(squareform(pdist(one[rows], "correlation"))[far]) for one in (x, y)]
        return n * np.corrcoef([one - one.groupby(apart[far]).transform("mean") for one in both])[0, 1]

    ours = similarities(geometries([x, y], pairs=Pairs.series([30, 300], 5)))[0, 1]
    assert ours == pytest.approx((story(slice(0, 30)) + story(slice(30, 330))) / 330, abs=1e-6)


@pytest.mark.parametrize("measure", ["pearson", "spearman", "cka"])
@pytest.mark.parametrize("pairs", [Pairs.independent(40), Pairs.grouped([3, 4] * 4 + [6, 6])])
def test_the_null_matches_reordering_the_responses(rng, pairs, measure):
    x, y = related(rng, 40, count=2)
    method = Method("euclidean", measure)
    model, brain = geometries([x, y], method, pairs)
    null = Reference([brain], pairs).null([model], 5, np.random.default_rng(1))
    orders = pairs.reorderings(slice(0, 40), 5, np.random.default_rng(1))
    slow = [similarities(geometries([x, y[order]], method, pairs))[0, 1] for order in orders]
    np.testing.assert_allclose(null[:, 0], slow, atol=1e-6)
    assert len({tuple(order) for order in orders}) > 1


def test_the_null_of_a_time_series_rotates_each_story(rng):
    pairs, own = Pairs.series([30, 45], 4), np.random.default_rng(1)
    model, brain = geometries(related(rng, 75, count=2), pairs=pairs)
    slow = np.zeros(5)
    for story in pairs.stories:
        x, y = pairs.square(model, story), pairs.square(brain, story)
        slow += [(x * np.roll(y, -shift, (0, 1))).sum() / 2 for shift in own.integers(len(x), size=5)]
    null = Reference([brain], pairs).null([model], 5, np.random.default_rng(1))
    np.testing.assert_allclose(null[:, 0], slow, atol=1e-6)


def p_of(x, y, pairs, rng):
    model, brain = geometries([x, y], pairs=pairs)
    return p_values(similarities([model, brain])[0, 1:], Reference([brain], pairs).null([model], 59, rng))[0][
        0
    ]


def test_rotations_hold_their_level_on_autocorrelated_noise_where_shuffles_do_not(rng):
    noise = lfilter([1], [1, -0.9], rng.normal(size=(100, 2, 120, 10)), axis=2)
    series, shuffled = Pairs.series([60, 60], 8), Pairs.independent(120)
    assert np.mean([p_of(x, y, series, rng) <= 0.05 for x, y in noise]) <= 0.1
    assert np.mean([p_of(x, y, shuffled, rng) <= 0.05 for x, y in noise[:10]]) > 0.8
    assert p_of(noise[0, 0], noise[0, 0] + noise[0, 1], series, rng) <= 0.05


def test_the_corrected_p_holds_its_level_over_layers(rng):
    p, corrected = np.transpose(
        [p_values(one[0], one[1:]) for one in rng.normal(size=(400, 100, 13)) * np.arange(1, 14)], (1, 0, 2)
    )
    assert (p.min(1) <= 0.05).mean() > 0.4
    assert 0.02 < (corrected.min(1) <= 0.05).mean() < 0.08


def test_intervals_cover_the_similarity_of_endless_stimuli(rng):
    x, y = related(rng, 6000, count=2, signal=2.5)
    truth = similarities(geometries([x[:2000], y[:2000]]))[0, 1]
    found = []
    for rows in np.arange(6000).reshape(-1, 50):
        both = geometries([x[rows], y[rows]])
        found.append(Reference(both[:1], Pairs.independent(50)).interval(both[1], similarities(both)[0, 1:]))
    assert np.mean([one.low < truth < one.high for one in found]) > 0.9
    assert np.mean([one.high - one.low for one in found]) < 1.4 * 3.92 * np.std([one.value for one in found])


def test_the_true_geometry_reaches_the_ceiling_and_noise_has_none(rng):
    truth, pairs = rng.normal(size=(150, 30)) * np.geomspace(3, 0.3, 30), Pairs.independent(150)
    method = Method("euclidean", "cka")
    true, *people = geometries([truth, *(truth + rng.normal(0, 2.5, (3, 150, 30)))], method)
    ceiling = ceiling_of(Reference(people, pairs), "cka")
    assert ceiling.lower < ceiling.estimate < ceiling.upper
    assert similarities([true, *people])[0, 1:].mean() / ceiling.estimate == pytest.approx(1, abs=0.05)
    for noise in rng.normal(size=(20, 4, 30, 10)):
        assert np.isnan(ceiling_of(Reference(geometries(noise), Pairs.independent(30)), "pearson").estimate)
