"""The statistics of `compare`, on noise and on planted effects, with functions for models."""

import numpy as np
import pandas as pd
import pytest
from comparisons import (
    SENTENCES,
    buried,
    declare,
    hashed,
    last_word,
    noise,
    planted,
    word_table,
    write_assembly,
)
from scipy.signal import lfilter
from scipy.stats import binom, pearsonr
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import ShuffleSplit

from stimdrive import StimdriveError
from stimdrive.analysis.comparison.benchmarks import find_benchmarks
from stimdrive.analysis.comparison.jobs import Opened
from stimdrive.analysis.comparison.scores import Method
from stimdrive.encoders.features.representations import model_specs


def opened(declared, data=None, **method):
    [benchmark] = find_benchmarks(declared, data)
    return Opened.of(benchmark, Method(**method))


def score(benchmark, function):
    return benchmark.scorer.score(model_specs(function)[0].load(), "cpu")


def test_the_planted_layer_is_chosen_and_the_planted_r_comes_back(tmp_path):
    found = score(opened(declare(word_table(150), tmp_path / "t.csv")), buried)
    assert found.chosen.tolist() == [1] * 5
    assert found.estimate.value == pytest.approx(0.6, abs=0.05)
    assert np.abs(found.curve[[0, 2], 0]).max() < 0.1


def test_on_noise_scores_centre_on_zero_and_tests_hold_their_level(tmp_path):
    table, each, differences = word_table(), [], []
    layers = [np.random.default_rng(seed).standard_normal((3, len(table), 20)) for seed in (0, 1)]
    for seed in range(60):
        table["response"] = np.random.default_rng(seed + 2).standard_normal(len(table))
        scorer = opened(declare(table, tmp_path / "t.csv")).scorer
        first, second = (scorer.regress(own).estimate for own in layers)
        each += [first, second]
        differences.append(first - second)
    assert abs(np.mean([one.value for one in each])) < 0.015
    assert sum(one.p < 0.05 for one in each) <= binom.ppf(0.99, len(each), 0.05)
    assert sum(one.p < 0.05 for one in differences) <= binom.ppf(0.99, len(differences), 0.05)
    assert 0.85 < np.std([one.value for one in each]) / np.mean([one.error for one in each]) < 1.15


def test_knowing_only_the_passage_scores_nothing_unless_folds_are_shuffled(tmp_path, rng):
    table = word_table(120)
    codes = pd.factorize(table["story"])[0]
    table["word"] = table["word"].where(table["place"] > 0, table["story"])
    table["response"] = rng.standard_normal(120)[codes] + rng.standard_normal(len(table))

    def passage(texts):
        return np.array([hashed(text.split()[0], 200) for text in texts])

    whole, shuffled = (opened(declare(table, tmp_path / "t.csv", split=s)) for s in ("passages", "shuffled"))
    found = score(whole, passage).estimate
    assert abs(found.value) < 0.15
    assert found.interval().low < 0 < found.interval().high
    assert score(shuffled, passage).estimate.value > 0.5
    assert "knowing only the passage" in shuffled.notes.cautions[0]


def test_a_table_gives_the_same_score_in_any_order_long_or_wide_and_with_rows_left_to_before(tmp_path, rng):
    table = word_table()
    table.loc[table["place"].isin([0, 3]), "response"] = np.nan
    expected = score(opened(declare(table, tmp_path / "a.csv")), noise).estimate.value
    before = [
        " ".join(SENTENCES[int(p[1:])].split()[:at])
        for p, at in zip(table["story"], table["place"], strict=True)
    ]
    gapped = table.assign(before=before).dropna().sample(frac=1, random_state=0)
    long = pd.concat([table.assign(subject=k, response=table["response"] + k) for k in (1, 2)])
    for declared in (declare(gapped, tmp_path / "b.csv", before="before"), declare(long, tmp_path / "c.csv")):
        assert score(opened(declared), noise).estimate.value == pytest.approx(expected, abs=1e-4)


def assembly(tmp_path, signal, n_people, rng, each=12):
    table = word_table(80)
    values = planted(table["word"], each * n_people, signal, rng)
    people = {"subject": np.repeat([f"0{k}" for k in range(n_people)], each)}
    path = write_assembly(tmp_path / "a.nc", values, table[["word", "story"]], people)
    return {"data": path, "text": "word", "passage": "story"}, table, values


def test_an_extrapolated_ceiling_recovers_the_planted_one(tmp_path, rng):
    ceiling = opened(assembly(tmp_path, 0.5, 6, rng)[0]).scorer.ceiling()
    assert ceiling.divisor == pytest.approx(0.5, abs=0.05)
    assert ceiling.estimate.low < 0.5 < ceiling.estimate.high


@pytest.mark.parametrize(
    ("signal", "n_people", "why"), [(0, 6, "too near zero"), (0.5, 3, "3 participants are too few")]
)
def test_a_ceiling_near_zero_or_from_too_few_is_named_and_not_used(tmp_path, rng, signal, n_people, why):
    ceiling = opened(assembly(tmp_path, signal, n_people, rng)[0]).scorer.ceiling()
    assert np.isnan(ceiling.divisor)
    assert why in str(ceiling)


def test_a_curve_that_has_not_begun_to_level_off_gives_no_ceiling(tmp_path, rng):
    ceiling = opened(assembly(tmp_path, 0.6, 5, rng, each=2)[0]).scorer.ceiling()
    assert np.isnan(ceiling.divisor)
    assert "too far beyond" in str(ceiling)


def test_brain_scores_protocol_matches_scikit_learn_on_its_splits(tmp_path, rng):
    declared, table, Y = assembly(tmp_path, 0.4, 2, rng)
    X, medians = last_word(table["word"]), []
    for train, test in ShuffleSplit(10, train_size=0.9, random_state=1).split(X):
        predicted = LinearRegression().fit(X[train], Y[train]).predict(X[test])
        medians.append(np.median(pearsonr(predicted, Y[test]).statistic))
    found = score(opened(declared, protocol="brain-score"), buried)
    assert found.estimate.value == pytest.approx(np.mean(medians), abs=1e-5)
    assert found.chosen.tolist() == [1]


def test_a_story_study_is_delayed_and_holds_out_its_test_story(tmp_path, rng):
    words = " ".join(SENTENCES).split()[:600]
    stories = np.repeat(list("abcd"), 150)
    pd.DataFrame({"story": stories, "tr": np.tile(np.arange(150), 4), "text": words}).to_csv(
        tmp_path / "t.csv"
    )
    late = np.roll(planted(words, 5, 0.7, rng), 2, 0)
    np.savez(tmp_path / "s1.npz", **{story: late[stories == story] for story in "abcd"})
    study = {
        "test": "b",
        "recordings": {"files": "{participant}.npz", "tr": 2},
        "stimuli": {"table": "t.csv"},
    }
    timely, early = (opened({"data": tmp_path, "study": study | {"delays": d}}) for d in ([1, 2, 3], [6]))
    assert len(timely.scorer.layout.tested) == 150
    assert score(timely, buried).estimate.value == pytest.approx(0.7, abs=0.1)
    assert abs(score(early, buried).estimate.value) < 0.1


@pytest.mark.parametrize(("metric", "chance"), [("accuracy", 0.75), ("matthews", 0), ("correlation", 0)])
def test_probes_read_a_planted_label_and_nothing_from_noise(tmp_path, metric, chance):
    value = last_word(SENTENCES[:900])[:, 0]
    label = value if metric == "correlation" else np.where(value > np.quantile(value, 0.75), "yes", "no")
    table = pd.DataFrame({"sentence": SENTENCES[:900], "label": label})
    table[:600].to_csv(tmp_path / "train.csv")
    table[600:].to_csv(tmp_path / "test.csv")
    task = opened({"data": tmp_path / "train.csv", "test": tmp_path / "test.csv", "metric": metric})
    assert (
        score(task, buried).estimate.value > {"accuracy": 0.9, "matthews": 0.85, "correlation": 0.99}[metric]
    )
    assert score(task, noise).estimate.value == pytest.approx(chance, abs=0.12)


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (lambda t: t[:20], {}, "20 samples are too few for a fit"),
        (lambda t: t.assign(response=3), {}, "Every target is constant"),
        (
            lambda t: pd.concat(
                [t.assign(subject=1), t.assign(subject=2, word=t["word"].shift(1, fill_value="x"))]
            ),
            {},
            "the stimuli do not match. Rows 2 and",
        ),
        (lambda t: t.assign(left="A"), {"before": "left"}, "row 3: the stimuli do not match"),
        (lambda t: t, {"pasage": "story"}, "Did you mean `passage`"),
        (lambda t: t, {"limit": 500}, '`limit` means nothing for the metric "encoding"'),
        (lambda t: t, {"ceiling": 1.5}, "`ceiling` should be"),
        (lambda t: t, {"test": "p999"}, '`test` names "p999"'),
    ],
)
def test_bad_benchmarks_are_named(tmp_path, change, keys, message):
    with pytest.raises(StimdriveError, match=message):
        opened(declare(change(word_table()), tmp_path / "t.csv", **keys))


def test_repeats_of_noise_give_no_ceiling(tmp_path):
    for seed in range(12):
        long = pd.concat([word_table(20, 0, 5 * seed + k).assign(subject=k) for k in range(5)])
        assert np.isnan(opened(declare(long, tmp_path / "t.csv")).scorer.ceiling().divisor)


def test_a_bare_tables_passages_stay_whole(tmp_path, rng):
    table = pd.DataFrame(
        {"sentence": SENTENCES[:80], "Story ID": np.arange(80) // 4, "response": rng.random(80)}
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    benchmark = opened(tmp_path / "t.csv")
    assert not any(set(fold.train // 4) & set(fold.test // 4) for fold in benchmark.scorer.layout.folds)
    assert '"Story ID" share a fold' in benchmark.notes.cautions[0]


@pytest.mark.parametrize("keys", [{}, {"group": "story"}])
def test_one_text_under_two_names_is_never_in_both_training_and_test(tmp_path, keys):
    twice = pd.concat([word_table(), word_table().assign(story=lambda t: "q" + t["story"])])
    for fold in opened(declare(twice, tmp_path / "t.csv", **keys)).scorer.layout.folds:
        assert not set(fold.train % 240) & set(fold.test % 240)
    with pytest.raises(StimdriveError, match='"qp001" is trained on'):
        opened(declare(twice, tmp_path / "t.csv", test=["p001", "p002"], **keys))


def test_slow_responses_get_longer_units(tmp_path, rng):
    table = word_table(400).assign(story="one", place=lambda t: np.arange(len(t)))
    slow = table.assign(response=lfilter([1], [1, -0.97], rng.standard_normal(len(table))))
    counts = [len(set(opened(declare(own, tmp_path / "t.csv")).scorer.layout.units)) for own in (table, slow)]
    assert counts[0] == 100
    assert 6 <= counts[1] <= 30
