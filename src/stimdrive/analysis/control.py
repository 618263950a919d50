"""Whether chosen stimuli moved the response, and whether by as much as predicted."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.recordings.condition_responses import ConditionResponses, TargetResponses
from stimdrive.stats.ceilings import item_means
from stimdrive.stats.correlation import Interval
from stimdrive.stats.mixed import FEWEST_ITEMS, MOST_SLOPES, Estimate, RandomEffect, fit_mixed

# Responses whose mean is within this many standard deviations of 0 are taken to have been centred.
CENTRED = 0.05
ALL, WITHIN = "across conditions", "within conditions"


@dataclass(frozen=True)
class Condition:
    name: str
    items: int
    mean: Estimate
    predicted: float
    """The mean over the items that have a prediction, or NaN."""


@dataclass(frozen=True)
class Contrast:
    """The first condition minus the second."""

    first: str
    second: str
    effect: Estimate
    by_items: Estimate
    """Welch's test on the items' means, which takes the participants as fixed."""
    predicted: float
    percent: Interval | None
    """The change from the second condition, where that is the baseline and the responses are unnormalised."""


@dataclass(frozen=True)
class Agreement:
    """Predicted against measured, over items."""

    scope: str
    items: int
    r: Interval
    slope: Interval
    """Of measured on predicted: 1 if the predictions are calibrated."""


@dataclass(frozen=True)
class Control:
    """One target's results. The arrays have an entry for each item, NaN where it has no value."""

    target: str
    formula: str | None
    """In lme4's notation. None for the test over items."""
    singular: bool
    converged: bool
    participants: int
    repeats: int
    """How many responses were averaged into another of the same participant and item."""
    conditions: list[Condition]
    contrasts: list[Contrast]
    agreement: list[Agreement]
    no_percent: str | None
    """Why a percent change that was asked for is not given."""
    measured: Floats
    predicted: Floats


def control(
    data: ConditionResponses,
    responses: TargetResponses,
    *,
    baseline: str | None = None,
    unnormalised: bool = False,
    covariates: Sequence[str] = (),
) -> Control:
    """Test every pair of conditions in one target. Percent changes are from `baseline`."""
    names, n_items = data.conditions, len(data.condition_of)
    # Repeats share whatever is peculiar to that person's response to that sentence, so they are not independent.
    cells, cell_of = np.unique(responses.participants * n_items + responses.items, return_inverse=True)
    people, items = np.divmod(cells, n_items)
    people = np.unique(people, return_inverse=True)[1]
    values = _averaged(responses.values, cell_of, len(cells))
    counts = np.bincount(data.condition_of[np.unique(items)], minlength=len(names))
    if counts.min() < FEWEST_ITEMS:
        raise StimdriveError(
            f"The condition {quoted(names[counts.argmin()])} has responses to {counts.min()} items, "
            f"and a test needs at least {FEWEST_ITEMS}."
        )
    measured = item_means(values, items, people, n_items).means
    predicted = _averaged(responses.predicted, responses.items, n_items)
    groups = [measured[(data.condition_of == code) & ~np.isnan(measured)] for code in range(len(names))]
    if not (spreads := np.array(list(map(np.ptp, groups))) > 1e-12 * np.abs(values).max()).all():
        raise StimdriveError(
            f"Every item of {quoted(names[spreads.argmin()])} has the same response, so there is no noise."
        )

    fit = formula = None
    if people.max() > 0:
        x = np.eye(len(names))[data.condition_of[items]]
        effects = _random_effects(x, people, items)
        extra = [_averaged(column, cell_of, len(cells)) for column in responses.covariates.T]
        fixed = np.column_stack([x, *(column - column.mean() for column in extra)])
        fit = fit_mixed(values, fixed, list(effects.values()), names=[*names, *covariates])
        formula = " + ".join(["response ~ condition", *covariates, *effects])
    elif covariates:
        raise StimdriveError("--covariate needs the responses of at least two participants.")

    def estimate(weights: Floats) -> Estimate:
        return _welch(groups, weights) if fit is None else fit.contrast([*weights, *[0] * len(covariates)])

    unit = np.eye(len(names))
    expected = _averaged(predicted, data.condition_of, len(names))
    conditions = [
        Condition(name, int(counts[code]), estimate(unit[code]), float(expected[code]))
        for code, name in enumerate(names)
    ]
    reference = None if baseline is None else names.index(baseline)
    no_percent = _why_no_percent(values, conditions, reference) if unnormalised else None
    contrasts = []
    for first, second in _pairs(names, reference):
        weights, percent = unit[first] - unit[second], None
        effect = estimate(weights)
        if unnormalised and not no_percent and second == reference:
            percent = _percent_change(effect, conditions[first].mean, conditions[second].mean)
        gap = float(expected[first] - expected[second])
        contrasts.append(Contrast(names[first], names[second], effect, _welch(groups, weights), gap, percent))
    return Control(
        target=responses.target,
        formula=formula,
        singular=fit is not None and fit.singular,
        converged=fit is None or fit.converged,
        participants=int(people.max()) + 1 if data.has_participants else 0,
        repeats=len(responses.values) - len(cells),
        conditions=conditions,
        contrasts=contrasts,
        agreement=_agreements(predicted, measured, data.condition_of, names),
        no_percent=no_percent,
        measured=measured,
        predicted=predicted,
    )


def decimals(targets: Sequence[Control]) -> int:
    """Enough decimal places for two digits of the smallest contrast's standard error, whatever the units."""
    smallest = min(contrast.effect.se for one in targets for contrast in one.contrasts)
    return max(0, 1 - int(np.floor(np.log10(smallest))))


def _averaged(values: Floats, groups: Ints, n_groups: int) -> Floats:
    """Each group's mean of the values that are not NaN."""
    known = ~np.isnan(values)
    counts = np.bincount(groups[known], minlength=n_groups)
    return np.bincount(groups[known], values[known], n_groups) / np.where(counts, counts, np.nan)


def _pairs(names: list[str], reference: int | None) -> list[tuple[int, int]]:
    """Drive against suppress first, and the baseline always second in its pairs."""
    others = [code for code in range(len(names)) if code != reference]
    return [*combinations(others, 2), *((code, reference) for code in others if reference is not None)]


def _random_effects(x: Floats, people: Ints, items: Ints) -> dict[str, RandomEffect]:
    """The fullest structure that the design can determine, by its terms in lme4's notation."""
    cell = people * x.shape[1] + x.argmax(1)
    seen = np.bincount(cell, minlength=(people.max() + 1) * x.shape[1]).reshape(-1, x.shape[1]) > 0
    together = seen.T.astype(int) @ seen
    if together.diagonal().min() < 2:
        raise StimdriveError(
            "One condition was measured in a single participant, so it cannot be told from that person.\n"
            "Keep the other conditions with --where."
        )
    if together.min() >= 2 and x.shape[1] <= MOST_SLOPES:
        effects = {"(condition | participant)": RandomEffect("participant", people, x)}
    else:
        effects = {"(1 | participant)": RandomEffect("participant", people)}
        if seen.sum(1).max() > 1:
            effects["(1 | participant:condition)"] = RandomEffect("participant:condition", cell)
    # Where each item has one response, its effect is part of the residual.
    if len(np.unique(items)) < len(items):
        effects["(1 | item)"] = RandomEffect("item", items)
    return effects


def _welch(groups: list[Floats], weights: Floats) -> Estimate:
    sizes = np.array(list(map(len, groups)))
    parts = weights**2 * np.array([group.var(ddof=1) for group in groups]) / sizes
    value = float(weights @ [group.mean() for group in groups])
    se, df = float(np.sqrt(parts.sum())), float(parts.sum() ** 2 / (parts**2 / (sizes - 1)).sum())
    p, margin = float(2 * special.stdtr(df, -abs(value / se))), float(se * special.stdtrit(df, 0.975))
    return Estimate(value, se, df, value / se, p, value - margin, value + margin)


def _why_no_percent(values: Floats, conditions: list[Condition], reference: int | None) -> str | None:
    if reference is None:
        return "no condition is the baseline; name one with --baseline"
    if abs(values.mean()) < CENTRED * values.std():
        return "the responses average 0, as normalised ones do"
    if conditions[reference].mean.low <= 0:
        return "the baseline response is not surely above 0, so a ratio to it has no bounds"
    return None


def _percent_change(effect: Estimate, mean: Estimate, base: Estimate) -> Interval:
    """Fieller's interval for `effect / base`, where effect is `mean - base`: it allows for the error of both.

    The bounds are infinite where the baseline's error, at the fewer degrees of freedom, reaches 0.
    """
    covariance = (mean.se**2 - base.se**2 - effect.se**2) / 2
    t2 = special.stdtrit(min(effect.df, base.df), 0.975) ** 2
    a = base.value**2 - t2 * base.se**2
    b = effect.value * base.value - t2 * covariance
    c = effect.value**2 - t2 * effect.se**2
    bounds = (b + np.array([-1, 1]) * np.sqrt(b * b - a * c)) / a if a > 0 else np.array([-np.inf, np.inf])
    return Interval(100 * effect.value / base.value, *(100 * bounds).tolist())


def _agreements(predicted: Floats, measured: Floats, condition_of: Ints, names: list[str]) -> list[Agreement]:
    known = ~np.isnan(predicted + measured)
    x, y, codes = predicted[known], measured[known], condition_of[known]
    found = []
    if len(np.unique(codes)) > 1:
        found += [_agreement(ALL, x, y, np.zeros_like(codes)), _agreement(WITHIN, x, y, codes)]
    for code, name in enumerate(names):
        own = codes == code
        found.append(_agreement(name, x[own], y[own], codes[own]))
    return [one for one in found if one]


def _agreement(scope: str, x: Floats, y: Floats, groups: Ints) -> Agreement | None:
    """After removing each group's means. None where there are too few items, or either side is constant."""
    df = len(x) - len(np.unique(groups)) - 1
    if df < 2:
        return None
    dx, dy = (values - _averaged(values, groups, groups.max() + 1)[groups] for values in (x, y))
    if np.abs(dx).max() <= 1e-12 * np.abs(x).max() or np.abs(dy).max() <= 1e-12 * np.abs(y).max():
        return None
    slope = dx @ dy / (dx @ dx)
    margin = special.stdtrit(df, 0.975) * np.sqrt(np.square(dy - slope * dx).sum() / df / (dx @ dx))
    r = np.clip(slope * np.sqrt(dx @ dx / (dy @ dy)), -1 + 1e-15, 1 - 1e-15)
    sides = np.array([0, -1, 1])
    correlation = np.tanh(np.arctanh(r) + sides * special.ndtri(0.975) / np.sqrt(df - 1))
    return Agreement(
        scope, len(x), Interval(*correlation.tolist()), Interval(*(slope + sides * margin).tolist())
    )
