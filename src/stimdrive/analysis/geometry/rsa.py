"""Representational similarity: every layer and participant against every other, and the layers against a reference."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from stimdrive.analysis.geometry.distances import CENTRED, ROWWISE, Method, drift, geometry_of
from stimdrive.analysis.geometry.pairs import Pairs
from stimdrive.analysis.geometry.similarity import Ceiling, Reference, ceiling_of, p_values, similarities
from stimdrive.analysis.geometry.sources import (
    SERIAL_R,
    Failures,
    Layer,
    Source,
    check_finite,
    label_of,
    looks_serial,
    some_of,
)
from stimdrive.base.arrays import Floats
from stimdrive.base.errors import StimdriveError
from stimdrive.base.progress import progress, rescaled

FEWEST_STIMULI, MOST_PAIRS, MOST_BYTES = 6, 200_000_000, 8e9
# The autocorrelation beyond the gap at which an interval's blocks are far from independent.
LINGERING_R = 0.5
# Two series that both have more `drift` look alike by chance, whatever the gap, and no rotation shows it.
MOST_DRIFT = 2


@dataclass(frozen=True)
class Score:
    """One layer against the reference. The last three are NaN without permutations.

    Where both drift, so is the interval.
    """

    source: str
    layer: Layer
    similarity: float
    low: float
    high: float
    normalised: float
    """As a share of the ceiling's estimate, where there is one."""
    chance: float
    p: float
    p_corrected: float
    """For all layers of all sources."""


@dataclass(frozen=True, eq=False)
class Rsa:
    method: Method
    pairs: Pairs
    labels: list[tuple[str, Layer]]
    """The sources' layers, and then the participants."""
    matrix: Floats
    n_people: int
    reference: str | None
    scores: list[Score]
    by_member: Floats
    """Each score's similarity to each participant, shape (n_scores, n_people)."""
    ceiling: Ceiling | None
    cautions: list[str]

    @property
    def best(self) -> list[Score]:
        """Each source's most similar layer, the highest first."""
        best: dict[str, Score] = {}
        for one in sorted(self.scores, key=lambda one: -one.similarity):
            best.setdefault(one.source, one)
        return list(best.values())

    @property
    def least_alike(self) -> tuple[list[str], float]:
        both = np.unravel_index(self.matrix.argmin(), self.matrix.shape)
        return [label_of(*self.labels[at]) for at in both], float(self.matrix.min())


@dataclass
class _Dependence:
    """What was noticed about the order of the stimuli."""

    serial: set[str] = field(default_factory=set)
    drifts: dict[tuple[str, Layer], float] = field(default_factory=dict)

    def note(self, label: tuple[str, Layer], values: Floats, pairs: Pairs, method: Method) -> None:
        if looks_serial(values, pairs.gap + 1, LINGERING_R if pairs.gap else SERIAL_R):
            self.serial.add(label[0])
        self.drifts[label] = drift(values, pairs, method) if pairs.kind == "series" else 0


def choose_pairs(n: int, groups: Sequence[int] | None, gap: int | None, method: Method) -> Pairs:
    """With a `gap`, the stimuli are a time series and `groups` are its stories. Otherwise they are passages."""
    if method.measure == ROWWISE:
        raise StimdriveError("--measure rowwise is for `geometry stability`. Use pearson.")
    if method.measure == "cka-biased" and (groups or gap is not None):
        raise StimdriveError(
            "cka-biased needs every pair of stimuli, so not groups or a time series. Use cka."
        )
    if gap is not None:
        if (shortest := min(groups or [n])) < 3 * gap + FEWEST_STIMULI:
            raise StimdriveError(
                f"{shortest:,} samples in a row are too few for a --gap of {gap:,}: it takes "
                f"{3 * gap + FEWEST_STIMULI:,}."
            )
        pairs = Pairs.series(groups or [n], gap)
    elif (count := len(groups) if groups else n) < FEWEST_STIMULI:
        raise StimdriveError(
            f"{count} {'groups' if groups else 'stimuli'} are too few: it takes {FEWEST_STIMULI}."
        )
    else:
        pairs = (
            Pairs.grouped(groups) if groups else Pairs.independent(n, diagonal=method.measure == "cka-biased")
        )
    if len(pairs) > MOST_PAIRS:
        raise StimdriveError(
            f"{n:,} stimuli make {len(pairs):,} pairs, and the limit is {MOST_PAIRS:,}, as from 20,000 stimuli."
        )
    return pairs


def rsa(
    sources: Sequence[Source],
    people: Sequence[Source],
    pairs: Pairs,
    method: Method,
    draws: int,
    rng: np.random.Generator,
    failed: Failures,
) -> Rsa:
    """The reference is the participants, or without any, the first source's last layer."""
    if method.distance == "crossnobis" and all(one.n_repeats < 2 for one in (*sources, *people)):
        raise StimdriveError("crossnobis needs repeats: an array of (participants, repeats, stimuli, units).")
    seen = _Dependence()
    brains = _geometries(people, pairs, method, MOST_BYTES, failed, seen)
    if people and not brains:
        raise StimdriveError(f"No participant can be compared.\n{failed}")
    layers = _geometries(sources, pairs, method, MOST_BYTES - 4 * len(pairs) * len(brains), failed, seen)
    labels, geometries = [*layers, *brains], [*layers.values(), *brains.values()]
    if len(labels) < 2 or (sources and not layers):
        raise StimdriveError(
            f"There is too little to compare: it takes two layers, arrays or brains.\n{failed}".strip()
        )
    matrix = similarities(geometries)

    if brains:
        scored, members = list(range(len(layers))), list(range(len(layers), len(labels)))
        name = f"{len(brains)} participants" if len(brains) > 1 else f"participant {labels[-1][0]}"
    else:
        scored = [at for at, (source, _) in enumerate(labels) if source != labels[0][0]]
        members = [len(labels) - len(scored) - 1]
        name = label_of(*labels[members[0]])
    ceiling, scores, each = None, [], matrix[np.ix_(scored, members)]
    drifts = np.array([seen.drifts[label] for label in labels])
    drifting = [at for at in scored if min(drifts[at], drifts[members].mean()) > MOST_DRIFT]
    if scored or brains:
        reference = Reference([geometries[at] for at in members], pairs)
        ceiling = ceiling_of(reference, method.measure) if len(brains) > 1 else None
        tests = _tests(reference, [geometries[at] for at in scored], each.mean(1), draws, rng)
        for at, own, test in zip(scored, each, tests.tolist(), strict=True):
            found = reference.interval(geometries[at], own)
            share = found.value / ceiling.estimate if ceiling else np.nan
            low, high, *test = [np.nan] * 5 if at in drifting else [found.low, found.high, *test]
            scores.append(Score(*labels[at], found.value, low, high, share, *test))
    cautions = _cautions(pairs, method, ceiling, seen.serial, [label_of(*labels[at]) for at in drifting])
    return Rsa(
        method,
        pairs,
        labels,
        matrix,
        len(brains),
        name if scores else None,
        scores,
        each[:, : len(brains)],
        ceiling,
        cautions,
    )


def _geometries(
    sources: Sequence[Source], pairs: Pairs, method: Method, room: float, failed: Failures, seen: _Dependence
) -> dict[tuple[str, Layer], Floats]:
    found: dict[tuple[str, Layer], Floats] = {}
    for source in sources:
        with failed.of(source.name):
            for layer, values in source.whole():
                with failed.of(label_of(source.name, layer)):
                    if 4 * len(pairs) * (len(found) + 1) > room:
                        raise StimdriveError(
                            f"Its distances would pass the limit of {MOST_BYTES / 1e9:g} GB for all. Choose some "
                            "layers with --layer, or fewer stimuli."
                        )
                    check_finite(values)
                    found[source.name, layer] = geometry_of(values, pairs, method)
                    seen.note((source.name, layer), values, pairs, method)
    return found


def _tests(
    reference: Reference, geometries: list[Floats], observed: Floats, draws: int, rng: np.random.Generator
) -> Floats:
    """For each geometry: chance, p, and the corrected p."""
    if not (draws and geometries):
        return np.full((len(geometries), 3), np.nan)
    with progress("Permutations", draws, "draws") as advance:
        null = reference.null(geometries, draws, rng, rescaled(advance, draws * len(reference.pairs), draws))
    return np.column_stack([null.mean(0), *p_values(observed, null)])


def _cautions(
    pairs: Pairs, method: Method, ceiling: Ceiling | None, serial: set[str], drifting: list[str]
) -> list[str]:
    cautions = []
    if drifting:
        cautions.append(
            "The reference drifts over whole stories, and so may look like anything else that does. There is no "
            f"interval or p for {some_of(drifting)}. Remove slow drifts from either side: a longer --gap does not help."
        )
    elif len(serial) > 1 and pairs.kind == "series":
        cautions.append(
            f"Samples more than {pairs.gap} apart are still much alike in {some_of(sorted(serial))}, so intervals "
            "can be too narrow. Lengthen --gap."
        )
    elif len(serial) > 1 and pairs.kind == "independent":
        cautions.append(
            f"Consecutive stimuli are alike in {some_of(sorted(serial))}. If that comes from their order in "
            "time or in passages, the similarities are too high and p is too low: pass --gap or --group."
        )
    if ceiling and not ceiling.agree:
        cautions.append(
            f"The ceiling is near zero: its lower bound, {ceiling.lower:z.3f}, is not clearly above 0. The "
            "participants share too little geometry to judge a model by, so no score is normalised."
        )
    if method.measure not in CENTRED:
        cautions.append(f"On the measure {method.measure}, unrelated representations score far above 0.")
    if pairs.kind == "grouped":
        alike = np.unique(np.bincount(pairs.units), return_counts=True)[1]
        if (orders := math.prod(math.factorial(min(count, 10)) for count in alike.tolist())) < 1000:
            cautions.append(
                f"Only groups of one size can trade places, which allows {orders} orders, so p cannot fall far."
            )
    return cautions
