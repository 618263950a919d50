"""How much a layer's geometry of words changes with their context (Abnar et al. 2019)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stimdrive.analysis.geometry.contexts import Contexts
from stimdrive.analysis.geometry.distances import ROWWISE, Method, geometry_of
from stimdrive.analysis.geometry.models import ModelOptions, Record, load_text_model
from stimdrive.analysis.geometry.pairs import Pairs
from stimdrive.analysis.geometry.similarity import Reference, similarities
from stimdrive.analysis.geometry.sources import Failures, label_of
from stimdrive.base.arrays import Floats, Mask, chunks
from stimdrive.base.errors import StimdriveError, located
from stimdrive.base.progress import progress
from stimdrive.encoders.features.model_specs import ModelSpec
from stimdrive.stats.correlation import Interval, z_scores
from stimdrive.stats.splits import assign_folds, splits_of

FOLDS = 5
# Of the layers that are read in one pass through the texts.
MOST_VALUES = 5 * 10**8


@dataclass(frozen=True)
class Step:
    """A layer's words in context `context`, against the same words in the next."""

    source: str
    layer: int
    context: int
    stability: float
    low: float
    high: float
    change: float
    """From the step before."""


@dataclass(frozen=True)
class Senses:
    """The cosine between a word's vectors in its two sentences."""

    source: str
    layer: int
    cosine_same: float
    cosine_different: float
    accuracy: float
    """Of a threshold on that cosine, chosen on other pairs."""
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Stability:
    method: Method
    paired: bool
    """Two given sentences for each word, and not a growing context."""
    n_words: int
    n_steps: int
    steps: list[Step]
    senses: list[Senses]
    majority: float
    """The share of pairs with the commoner label."""

    @property
    def curves(self) -> dict[str, dict[int, list[Step]]]:
        """By source and layer."""
        curves: dict[str, dict[int, list[Step]]] = {}
        for one in self.steps:
            curves.setdefault(one.source, {}).setdefault(one.layer, []).append(one)
        return curves

    @property
    def last_layers(self) -> dict[str, list[Step]]:
        return {source: layers[max(layers)] for source, layers in self.curves.items()}

    @property
    def best_senses(self) -> dict[str, Senses]:
        return {one.source: one for one in sorted(self.senses, key=lambda one: one.accuracy)}


def stability_of(
    specs: Sequence[ModelSpec],
    options: ModelOptions,
    records: Mapping[str, Record],
    contexts: Contexts,
    method: Method,
    failed: Failures,
) -> Stability:
    steps: list[Step] = []
    senses, same = [], contexts.same_sense
    for spec in specs:
        with failed.of(name := spec.label):
            for layer, values in _read(spec, options, records[name], contexts):
                with failed.of(label_of(name, layer)):
                    steps += list(stability_steps(name, layer, values, contexts, method))
                if same is not None:
                    senses.append(senses_of(name, layer, values, same, method.standardise, options.seed))
    if not steps:
        raise StimdriveError(str(failed))
    majority = np.nan if same is None else float(max(same.mean(), 1 - same.mean()))
    n_words = int(contexts.compared.sum())
    return Stability(method, contexts.paired, n_words, len(contexts.rows) - 1, steps, senses, majority)


def _read(
    spec: ModelSpec, options: ModelOptions, record: Record, contexts: Contexts
) -> Iterator[tuple[int, Floats]]:
    model, layers = load_text_model(spec, options, record)
    width = model.in_place(contexts.texts[:1], contexts.places[:1], layers).shape[2]
    for some in chunks(len(layers), contexts.rows.size * width, MOST_VALUES):
        with (
            progress(spec.label, contexts.rows.size, "words") as advance,
            located(contexts.origins.__getitem__),
        ):
            values = model.in_place(contexts.texts, contexts.places, layers[some], advance)
        yield from zip(layers[some], values, strict=True)


def stability_steps(
    source: str, layer: int, values: Floats, contexts: Contexts, method: Method
) -> Iterator[Step]:
    """From a vector for each word that was read."""
    rows, units = (
        contexts.rows[:, contexts.compared],
        np.unique(contexts.units[contexts.compared], return_inverse=True)[1],
    )
    pairs = Pairs.independent(rows.shape[1], diagonal=method.measure == "cka-biased")
    shapes = (_shape(values[own], pairs, method) for own in rows)
    earlier, before = next(shapes), np.nan
    for context, later in enumerate(shapes):
        if method.measure == ROWWISE:
            found = Interval(_rowwise(earlier, later), np.nan, np.nan)
        else:
            found = Reference([earlier], pairs, units).interval(later, similarities([earlier, later])[0, 1:])
        yield Step(source, layer, context, found.value, found.low, found.high, found.value - before)
        earlier, before = later, found.value


def _shape(values: Floats, pairs: Pairs, method: Method) -> Floats:
    if method.measure != ROWWISE:
        return geometry_of(values, pairs, method)
    scaled = geometry_of(values, pairs, replace(method, measure="cosine"))
    square = pairs.square(scaled, pairs.stories[0]).astype(float)
    return np.asarray(square - square.mean(1, keepdims=True))


def _rowwise(one: Floats, other: Floats) -> float:
    """Abnar et al.'s mean correlation of the matrices' centred rows, whose zero diagonals agree and inflate it."""
    between, first, second = (
        np.einsum("ij,ij->i", a, b) for a, b in [(one, other), (one, one), (other, other)]
    )
    return float(np.mean(between / np.sqrt(first * second)))


def senses_of(source: str, layer: int, values: Floats, same: Mask, standardise: bool, seed: int) -> Senses:
    """From the vectors of all first sentences, and then of all second ones."""
    values = np.asarray(values, float)
    if standardise:
        values = z_scores(values, np.zeros(len(values), int), np.ones((len(values), 1)))
    lengths = np.linalg.norm(values, axis=1, keepdims=True)
    first, second = np.split(values / np.where(lengths, lengths, 1), 2)
    # Rounded, so that identical vectors tie.
    cosines, right = (first * second).sum(1).round(9), np.empty(len(same), bool)
    for train, test in splits_of(assign_folds(np.arange(len(same)), FOLDS, np.random.default_rng(seed))):
        right[test] = (cosines[test] >= _threshold(cosines[train], same[train])) == same[test]
    # Wilson's interval.
    share, spread = float(right.mean()), 1.96**2 / len(right)
    margin = np.sqrt(spread * (share * (1 - share) + spread / 4))
    low, high = ((share + spread / 2 + np.array([-margin, margin])) / (1 + spread)).tolist()
    return Senses(source, layer, float(cosines[same].mean()), float(cosines[~same].mean()), share, low, high)


def _threshold(cosines: Floats, same: Mask) -> float:
    """The lowest cosine to call the same sense, for the most right answers."""
    levels, codes = np.unique(cosines, return_inverse=True)
    gains = np.concatenate([[0], np.cumsum(np.bincount(codes, np.where(same, -1, 1)))])
    return float(np.concatenate([[-np.inf], (levels[1:] + levels[:-1]) / 2, [np.inf]])[gains.argmax()])
