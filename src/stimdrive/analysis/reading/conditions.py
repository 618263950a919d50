"""The effect of condition in each region, by mixed models over participants and items."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.progress import progress
from stimdrive.experiments.items import Item
from stimdrive.stats.holm import holm
from stimdrive.stats.links import linked_groups
from stimdrive.stats.mixed import FEWEST_ITEMS, MOST_SLOPES, Estimate, RandomEffect, fit_mixed

WHOLE = "all words"
MOST_CONDITIONS, MOST_REGIONS = 12, 40


@dataclass(frozen=True)
class Contrast:
    name: str
    effect: Estimate
    """On the scale of the model."""
    difference: float
    """The same contrast of the means, in the measure's own units."""
    corrected_p: float = np.nan


@dataclass(frozen=True)
class Region:
    name: str
    trials: int
    items: int
    formula: str
    singular: bool
    converged: bool
    means: dict[str, Estimate]
    """On the scale of the model."""
    contrasts: list[Contrast]


@dataclass(frozen=True)
class Experiment:
    """Conditions that are compared with each other."""

    conditions: list[str]
    labelled: bool
    """Whether the regions have labels, rather than positions."""
    regions: list[Region]


def condition_effects(
    rows: pd.DataFrame, *, log: bool, baseline: str | None
) -> tuple[list[Experiment], list[str]]:
    """The experiments in `rows`, and a sentence for each thing that could not be tested."""
    names = sorted(name for name in rows["condition"].unique() if name and not Item("", name, ()).is_filler)
    if baseline is not None and baseline not in names:
        raise StimdriveError(f"--baseline {quoted(baseline)} is not a condition. They are {listed(names)}.")
    rows = rows[rows["condition"].isin(names)]
    sizes = rows.groupby("condition")["item"].nunique()
    untested = []
    if len(names) > 1 and (few := [name for name in names if sizes[name] < FEWEST_ITEMS]):
        hint = " If the labels hold the item too, pass --condition-pattern." * bool(sizes.median() == 1)
        untested.append(f"Not tested, for having under {FEWEST_ITEMS} items: {listed(few, 4)}.{hint}")
        rows = rows[~rows["condition"].isin(few)]
    if log and (rows["value"] <= 0).any():
        raise StimdriveError("Values of 0 or less have no logarithm. Pass --no-log, or raise --min-time.")
    rows = rows.assign(value=np.log(rows["value"]) if log else rows["value"])

    experiments = []
    for conditions in _families(rows):
        if len(conditions) > MOST_CONDITIONS:
            untested.append(
                f"Not tested, for being over {MOST_CONDITIONS} conditions: {listed(conditions, 4)}."
            )
            continue
        own = rows[rows["condition"].isin(conditions)]
        parts, regions, failed = list(_regions(own, untested)), [], dict[str, list[str]]()
        weights = _contrasts(conditions, baseline)
        with progress("Fitting", len(parts), "regions") as advance:
            for name, part in parts:
                try:
                    regions.append(_test(name, part, conditions, weights, log))
                except StimdriveError as error:
                    failed.setdefault(str(error), []).append(name)
                advance(1)
        untested += [
            f"The conditions {listed(conditions, 4)} were not tested in {listed(at, 6)}: {why}"
            for why, at in failed.items()
        ]
        if regions:
            experiments.append(Experiment(conditions, bool(own["region"].ne("").any()), _corrected(regions)))
    return experiments, untested


def _families(rows: pd.DataFrame) -> list[list[str]]:
    """Conditions that share items make one experiment. Those with items all their own make one more."""
    if rows.empty:
        return []
    seen = pd.crosstab(rows["condition"], rows["item"])
    conditions, items = seen.to_numpy().nonzero()
    labels = linked_groups(conditions, items, len(seen))
    groups = [list(seen.index[labels == label]) for label in np.unique(labels)]
    alone = [group[0] for group in groups if len(group) == 1]
    return [group for group in [*groups, alone] if len(group) > 1]


def _regions(rows: pd.DataFrame, untested: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    labelled = rows[rows["region"] != ""]
    by = "position" if labelled.empty else "region"
    parts = [part for _, part in (rows if labelled.empty else labelled).groupby(by)]
    if len(parts) > MOST_REGIONS:
        untested.append(f"With over {MOST_REGIONS} {by}s, conditions were compared only over {WHOLE}.")
    elif len(parts) > 1 or not labelled.empty:
        for part in sorted(parts, key=lambda part: part["position"].mean()):
            yield f"{'word ' * labelled.empty}{part[by].iloc[0]}", part
    yield WHOLE, rows


def _contrasts(conditions: list[str], baseline: str | None) -> dict[str, Floats]:
    """Against a baseline; else the terms of a crossing of two-level factors; else every pair."""
    unit = dict(zip(conditions, np.eye(len(conditions)), strict=True))
    if baseline in conditions:
        return {
            f"{name} - {baseline}": unit[name] - unit[baseline] for name in conditions if name != baseline
        }
    parts = [name.split("_") for name in conditions]
    factors = [own for own in zip(*parts, strict=False) if len(set(own)) > 1]
    crossed = len(set(map(len, parts))) == 1 and all(len(set(own)) == 2 for own in factors)
    if not crossed or len(factors) < 2 or len(conditions) != 2 ** len(factors):
        return {
            f"{first} - {second}": unit[first] - unit[second] for first, second in combinations(conditions, 2)
        }
    labels = [f"{min(own)} - {max(own)}" for own in factors]
    if len(set(labels)) < len(labels):
        labels = [f"{label} in factor {at}" for at, label in enumerate(labels, 1)]
    signs = {
        label: np.where(np.array(own) == min(own), 1.0, -1.0)
        for label, own in zip(labels, factors, strict=True)
    }
    return {
        term[0] if size == 1 else " × ".join(f"({name})" for name in term): (
            np.prod([signs[name] for name in term], axis=0) * 2**size / len(conditions)
        )
        for size in range(1, len(signs) + 1)
        for term in combinations(signs, size)
    }


def _test(
    name: str, rows: pd.DataFrame, conditions: list[str], weights: dict[str, Floats], log: bool
) -> Region:
    # A trial's words are not independent, so each trial gives one value.
    trials = rows.groupby(["participant", "item", "condition"], as_index=False)["value"].mean()
    sizes = trials.groupby("condition")["item"].nunique()
    present = [one for one in conditions if sizes.get(one, 0) >= FEWEST_ITEMS]
    kept = np.isin(conditions, present)
    weights = {label: own[kept] for label, own in weights.items() if not own[~kept].any()}
    if not weights:
        raise StimdriveError(f"a condition has under {FEWEST_ITEMS} items there.")
    trials = trials[trials["condition"].isin(present)]
    x = np.eye(len(present))[pd.Index(present).get_indexer(pd.Index(trials["condition"]))]
    effects = {
        term: effect
        for factor in ("participant", "item")
        for term, effect in _random_effects(factor, pd.factorize(trials[factor])[0], x).items()
    }
    if not effects:
        raise StimdriveError("a mixed model needs several participants, or items in several conditions.")
    fit = fit_mixed(trials["value"], x, list(effects.values()), names=present)
    natural = np.exp(fit.coefficients) if log else fit.coefficients
    return Region(
        name=name,
        trials=len(trials),
        items=trials["item"].nunique(),
        formula=" + ".join([f"{'log(value)' if log else 'value'} ~ condition", *effects]),
        singular=fit.singular,
        converged=fit.converged,
        means=dict(zip(present, map(fit.contrast, np.eye(len(present))), strict=True)),
        contrasts=[
            Contrast(label, fit.contrast(own), float(own @ natural)) for label, own in weights.items()
        ],
    )


def _random_effects(name: str, levels: Ints, x: Floats) -> dict[str, RandomEffect]:
    """One factor's fullest terms, by their names in lme4."""
    n_levels, width = levels.max() + 1, x.shape[1]
    if n_levels in (1, len(levels)):
        return {}
    cells = levels * width + x.argmax(1)
    seen = np.bincount(cells, minlength=n_levels * width).reshape(-1, width) > 0
    intercept = {f"(1 | {name})": RandomEffect(name, levels)}
    # With one condition to a level there is no slope, and with one trial to a cell it is part of the residual.
    if seen.sum() in (n_levels, len(levels)):
        return intercept
    if width <= MOST_SLOPES and (seen.T.astype(int) @ seen).min() >= 2 and seen.size < len(levels):
        return {f"(condition | {name})": RandomEffect(name, levels, x)}
    return intercept | {f"(1 | {name}:condition)": RandomEffect(f"{name}:condition", cells)}


def _corrected(regions: list[Region]) -> list[Region]:
    adjusted = iter(holm(np.array([one.effect.p for region in regions for one in region.contrasts])).tolist())
    return [
        replace(region, contrasts=[replace(one, corrected_p=next(adjusted)) for one in region.contrasts])
        for region in regions
    ]
