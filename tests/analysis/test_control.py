from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from simulated_control import study

from stimdrive.analysis.control import ALL, WITHIN, control
from stimdrive.base.errors import StimdriveError
from stimdrive.stats.holm import holm


def run(data, rows=slice(None), changes=None, **settings):
    target = data.targets[0]
    arrays = {name: value[rows] for name, value in vars(target).items() if name != "target"}
    return control(data, replace(target, **arrays | (changes or {})), baseline="baseline", **settings)


def test_the_false_positive_rate_holds_where_a_test_over_items_fails(rng):
    contrasts = [run(study(rng, 6, 20, slope_sd=0.5)).contrasts[0] for _ in range(200)]
    # A true rate of 5% gives 2 to 17 of 200 about 99% of the time.
    assert 2 <= sum(one.effect.p < 0.05 for one in contrasts) <= 17
    assert sum(one.by_items.p < 0.05 for one in contrasts) > 40


def test_a_planted_effect_is_found_with_its_percent_change(rng):
    result = run(study(rng, 20, 60, means=(3, 2, 1.5)), unnormalised=True)
    assert [(one.first, one.second) for one in result.contrasts] == [
        ("drive", "suppress"),
        ("drive", "baseline"),
        ("suppress", "baseline"),
    ]
    for contrast, true, percent in zip(result.contrasts, (1.5, 1, -0.5), (None, 50, -25), strict=True):
        assert contrast.effect.low < true < contrast.effect.high
        assert contrast.effect.p < 0.05
        assert (
            contrast.percent is None
            if percent is None
            else contrast.percent.low < percent < contrast.percent.high
        )


def test_the_interval_of_a_percent_change_covers_the_truth(rng):
    covered = 0
    for _ in range(600):
        data = study(rng, 1, 40)
        values = np.repeat([3, 1.5, 1], 40) + rng.normal(size=120)
        percent = run(data, changes={"values": values}, unnormalised=True).contrasts[1].percent
        covered += percent.low < 100 < percent.high
    assert 0.93 < covered / 600 < 0.975


def test_there_is_no_percent_change_of_normalised_responses(rng):
    data = study(rng, 1, 300, means=(0.5, 1, -1.5), slope_sd=0)
    values = data.targets[0].values
    assert not any(one.percent for one in run(data, changes={"values": values + 5}).contrasts)
    for shifted, reason in [(stats.zscore(values), "average 0"), (values - 5, "not surely above 0")]:
        result = run(data, changes={"values": shifted}, unnormalised=True)
        assert reason in result.no_percent
        assert not any(one.percent for one in result.contrasts)


def test_without_participants_the_test_is_welchs(rng):
    data = study(rng, 1, means=(1, 0, 0))
    result, values = run(data, slice(5, None)), data.targets[0].values
    expected, effect = stats.ttest_ind(values[5:20], values[40:], equal_var=False), result.contrasts[0].effect
    assert result.formula is None
    assert [effect.t, effect.df, effect.p] == pytest.approx(
        [expected.statistic, expected.df, expected.pvalue]
    )
    assert [effect.low, effect.high] == pytest.approx(list(expected.confidence_interval()))


def test_agreement_is_the_correlation_and_regression_over_items(rng):
    data = study(rng, 1, means=(2, 0, -2))
    x, y = data.targets[0].predicted, data.targets[0].values
    found = {one.scope: one for one in run(data).agreement}
    for scope, rows in [(ALL, slice(None)), ("drive", slice(20))]:
        r, line = stats.pearsonr(x[rows], y[rows]), stats.linregress(x[rows], y[rows])
        assert list(vars(found[scope].r).values()) == pytest.approx([r.statistic, *r.confidence_interval()])
        margin = line.stderr * stats.t.ppf(0.975, len(x[rows]) - 2)
        assert [found[scope].slope.value, found[scope].slope.high] == pytest.approx(
            [line.slope, line.slope + margin]
        )
    design = np.column_stack([x, np.eye(3)[data.condition_of]])
    assert found[WITHIN].slope.value == pytest.approx(np.linalg.lstsq(design, y)[0][0])


def test_predictions_that_know_only_the_condition_agree_only_across_conditions(rng):
    data = study(rng, 1, 200, means=(2, 0, -2), slope_sd=0)
    guesses = np.repeat([2.0, 0, -2], 200) + rng.normal(0, 0.3, 600)
    found = {one.scope: one.r for one in run(data, changes={"predicted": guesses}).agreement}
    assert found[ALL].low > 0.7
    assert found[WITHIN].low < 0 < found[WITHIN].high
    assert not run(data, changes={"predicted": guesses * np.nan}).agreement


def test_repeating_every_response_adds_no_evidence(rng):
    data = study(rng, means=(0.3, 0, 0))
    once, twice = run(data), run(data, np.tile(np.arange(480), 2))
    assert twice.repeats == 480
    assert twice.contrasts[0].effect.p == pytest.approx(once.contrasts[0].effect.p)


def test_a_covariate_removes_a_confound(rng):
    data = study(rng, 12, 40, slope_sd=0.1)
    target = data.targets[0]
    trial = rng.normal(size=len(target.values)) + (data.condition_of[target.items] == 0)
    changes = {"values": target.values + trial}
    assert run(data, changes=changes).contrasts[0].effect.low > 0.5
    effect = (
        run(data, changes=changes | {"covariates": trial[:, None]}, covariates=["trial"]).contrasts[0].effect
    )
    assert effect.low < 0 < effect.high


def test_the_random_effects_follow_the_design(rng):
    data = study(rng, 12, 24)
    people, items = data.targets[0].participants, data.targets[0].items
    condition = data.condition_of[items]
    for rows, terms in [
        (people % 3 == condition, "(1 | participant) + (1 | item)"),
        (people % 2 * 2 != condition, "(1 | participant) + (1 | participant:condition) + (1 | item)"),
        (items % 6 == people, "(condition | participant)"),
    ]:
        assert run(data, rows).formula == f"response ~ condition + {terms}"
    with pytest.raises(StimdriveError, match="single participant"):
        run(data, (condition > 0) | (people == 0))


def test_holm_steps_down():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])
