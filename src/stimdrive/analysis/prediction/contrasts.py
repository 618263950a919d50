"""Listeners against readers against models: means and tests that respect both probes and people."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from stimdrive.analysis.prediction.tally import Tally
from stimdrive.base.arrays import Floats, Ints, Mask
from stimdrive.base.progress import Advance
from stimdrive.stats.crossed import crossed_mean, shuffled_within, subsets
from stimdrive.stats.holm import holm
from stimdrive.stats.mixed import Estimate

ACCURACY, LEMMA, SIMILARITY, ENTROPY, KL = "accuracy", "lemma accuracy", "similarity", "entropy", "kl"
COMMONEST = "commonest "  # Before one of the first three.
NOISE, OWN = "noise", "own guesses"  # The two references for KL, which stand where a modality would.
JACKKNIFES, SUBSAMPLES = 500, 200
_CHUNK = 2_000_000  # Counts that are held at a time.


class Key(NamedTuple):
    """A measure of a modality, of a model, or (for KL) of one against the other."""

    measure: str
    people: str = ""
    model: str = ""

    @property
    def source(self) -> str:
        return " to ".join(filter(None, self[1:]))


@dataclass(frozen=True)
class Sample:
    tally: Tally
    modalities: list[str]  # One or two.
    modality_of: Ints  # (n_people,)
    list_of: Ints  # (n_people,)
    scores: Mapping[str, Floats]  # How near each entry is to the true word, by each measure.
    log_q: Mapping[str, Floats]  # Each model's renormalised log probability of each entry.

    def measures(self, modality_of: Ints, rng: np.random.Generator) -> dict[Key, Floats]:
        """(n_probes, n_columns), given each person's modality in each column, or -1 to leave them out.

        Measures that move with the number of guesses are taken on equally many in each modality. A tie for the
        commonest guess scores the mean of the tied words.
        """
        tally = self.tally
        found: dict[Key, Floats] = {}
        groups = [tally.counts(modality_of == code) for code in range(len(self.modalities))]
        for name, counts, equal in zip(self.modalities, groups, tally.equalised(groups, rng), strict=True):
            for prefix, weights in (("", counts), (COMMONEST, tally.commonest(equal))):
                sizes = tally.sizes(weights)
                for measure, score in self.scores.items():
                    found[Key(prefix + measure, name)] = tally.total(weights, score) / sizes
            found[Key(ENTROPY, name)] = tally.entropy(equal) / np.log(2)
            for model, log_q in self.log_q.items():
                found[Key(KL, name, model)] = tally.kl(equal, log_q)
        return found

    def in_chunks(self, draws: int) -> Iterator[slice]:
        step = max(_CHUNK // max(len(self.tally.words), len(self.list_of)), 1)
        return (slice(start, min(start + step, draws)) for start in range(0, draws, step))


@dataclass(frozen=True)
class Contrast:
    first: Key
    second: Key
    effect: Estimate  # With the t test over probes and people.
    p_permutation: float = np.nan  # Between modalities: exact, but for these probes only.
    p_corrected: float = np.nan

    @property
    def p(self) -> float:
        """Where there are two tests, both must reject."""
        return float(np.fmax(self.effect.p, self.p_permutation))


@dataclass(frozen=True)
class Comparison:
    values: dict[Key, Floats]  # (n_probes,)
    means: dict[Key, Estimate]
    contrasts: list[Contrast]
    over_people: bool  # Whether the intervals allow for people, as well as for probes.


def compare(
    sample: Sample,
    fixed: Mapping[Key, Floats],
    permutations: int,
    rng: np.random.Generator,
    advance: Advance = lambda done: None,
) -> Comparison:
    """Every probe needs a guess in every modality. `fixed` holds what owes nothing to people: a model's measures.

    `advance` is told of each of the `permutations`.
    """
    modality_of, two = sample.modality_of, len(sample.modalities) == 2
    observed = _measured(
        sample, np.repeat(modality_of[:, None], SUBSAMPLES if two else 1, 1), rng, np.float64
    )
    values = {key: own.mean(1) for key, own in observed.items()} | dict(fixed)

    in_subsets: dict[Key, Floats] = {}
    scale, df = 0.0, 0
    if sample.tally.given.sum(0).max() > 1:
        some = subsets(2 * sample.list_of + modality_of, JACKKNIFES, rng)
        in_subsets = _measured(sample, np.where(some.chosen, modality_of[:, None], -1), rng, np.float32)
        scale, df = some.scale, some.df

    def effect(first: Key, second: Key) -> Estimate:
        varies = first in in_subsets or second in in_subsets
        moves = np.asarray(in_subsets.get(first, 0) - in_subsets.get(second, 0)) if varies else None
        found = crossed_mean(values[first] - values[second], moves, scale, df)
        least, most = _range(first.measure)
        return _within(found, least - most, most - least)

    contrasts = [
        Contrast(first, second, effect(first, second))
        for first, second in combinations(values, 2)
        if _comparable(first, second, sample.modalities)
    ]
    if two:
        between = [one for one in contrasts if [one.first.people, one.second.people] == sample.modalities]
        p = dict(zip(between, _permuted(sample, between, permutations, rng, advance), strict=True))
        contrasts = [replace(one, p_permutation=p.get(one, np.nan)) for one in contrasts]
    means = {
        key: _within(crossed_mean(own, in_subsets.get(key), scale, df), *_range(key.measure))
        for key, own in values.items()
    }
    return Comparison(values, means, _corrected(contrasts), over_people=df > 0)


def _range(measure: str) -> tuple[float, float]:
    return (0, np.inf) if measure in (ENTROPY, KL) else (-1, 1) if SIMILARITY in measure else (0, 1)


def _within(estimate: Estimate, least: float, most: float) -> Estimate:
    """An interval covers the truth as often without the values that a measure cannot take."""
    low, high = np.clip([estimate.low, estimate.high], least, most).tolist()
    return replace(estimate, low=low, high=high)


def _measured(sample: Sample, modality_of: Ints, rng: np.random.Generator, kind: type) -> dict[Key, Floats]:
    parts: list[dict[Key, Floats]] = [
        {key: own.astype(kind) for key, own in sample.measures(modality_of[:, part], rng).items()}
        for part in sample.in_chunks(modality_of.shape[1])
    ]
    return {key: np.hstack([part[key] for part in parts]) for key in parts[0]}


def _comparable(first: Key, second: Key, modalities: list[str]) -> bool:
    if first.measure != second.measure:
        return False
    return first.measure != KL or (
        first.people in modalities and (first.people == second.people or first.model == second.model)
    )


def _permuted(
    sample: Sample, contrasts: list[Contrast], permutations: int, rng: np.random.Generator, advance: Advance
) -> list[float]:
    """Two-sided p values from dealing the modalities out again to the people of each list."""
    hits = np.zeros(len(contrasts))
    for part in sample.in_chunks(permutations):
        shuffled = shuffled_within(sample.list_of, part.stop - part.start, rng)
        measures = sample.measures(sample.modality_of[shuffled], rng)
        for at, one in enumerate(contrasts):
            differences = measures[one.first] - measures[one.second]
            present: Mask = ~np.isnan(differences)
            means = np.nansum(differences, 0) / np.maximum(present.sum(0), 1)
            hits[at] += (np.abs(means) >= abs(one.effect.value) - 1e-12).sum()
        advance(part.stop - part.start)
    return list((hits + 1) / (permutations + 1))


def _corrected(contrasts: list[Contrast]) -> list[Contrast]:
    """Grouped by measure, with Holm's correction within each."""
    found = []
    for measure in dict.fromkeys(one.first.measure for one in contrasts):
        own = [one for one in contrasts if one.first.measure == measure]
        p = np.array([one.p for one in own])
        adjusted = np.where(np.isnan(p), np.nan, holm(np.nan_to_num(p, nan=1)))
        found += [replace(one, p_corrected=float(value)) for one, value in zip(own, adjusted, strict=True)]
    return found
