"""Distances between stimuli, scaled so that the similarity of two representations is a dot product."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stimdrive.analysis.geometry.pairs import Pairs
from stimdrive.base.arrays import Floats, chunks
from stimdrive.base.errors import StimdriveError, quoted

DISTANCES = ("correlation", "cosine", "euclidean", "crossnobis")
ROWWISE = "rowwise"
"""A measure of stability alone, since it is no dot product."""
MEASURES = {
    "pearson": "Pearson correlation",
    "spearman": "Spearman correlation",
    "cosine": "cosine similarity",
    "cka": "debiased linear CKA",
    "cka-biased": "linear CKA",
    ROWWISE: "mean row-wise correlation",
}
CENTRED = ("pearson", "spearman", "cka")
"""The measures on which unrelated representations score 0."""
# With more pairs than this, float32's rounding averages out to under 1e-7, and it is twice as fast.
MANY_PAIRS = 100_000
ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Method:
    distance: str
    measure: str
    standardise: bool = False

    @classmethod
    def of(cls, distance: str | None, measure: str, standardise: bool, usual: str = "correlation") -> Method:
        for flag, value, choices in [
            ("distance", distance or usual, DISTANCES),
            ("measure", measure, MEASURES),
        ]:
            if value not in choices:
                raise StimdriveError(f"--{flag} takes one of {', '.join(choices)}, not {quoted(value)}.")
        if measure.startswith("cka") and distance in ("correlation", "cosine"):
            raise StimdriveError(
                f"CKA is defined on Euclidean distances, so it cannot take --distance {distance}."
            )
        return cls(distance or ("euclidean" if measure.startswith("cka") else usual), measure, standardise)

    def __str__(self) -> str:
        name = MEASURES[self.measure]
        if self.measure.startswith("cka") and self.distance == "euclidean":
            return name
        return f"{name} of {self.distance.replace('euclidean', 'squared Euclidean')} distances"


def geometry_of(values: Floats, pairs: Pairs, method: Method) -> Floats:
    """A float32 unit vector over the pairs, from shape (n_stimuli, n_units) or (n_repeats, n_stimuli, n_units)."""
    if is_distance_matrix(values):
        given = np.concatenate([values[row, partners] for row, partners, _ in pairs.each()], dtype=float)
        return normalised(given, pairs, method.measure)
    exact = len(pairs) < MANY_PAIRS or method.measure == "spearman"
    return normalised(
        distances(values, pairs, method, np.float64 if exact else np.float32), pairs, method.measure
    )


def is_distance_matrix(values: Floats) -> bool:
    """Whether an array is square and symmetric, with 0 on its diagonal, as no responses are."""
    if values.shape != (len(values),) * 2:
        return False
    rounding = 1e-6 * float(np.abs(values).max())
    return bool(
        max(np.abs(values.diagonal()).max(), np.abs(np.subtract(values, values.T, dtype=float)).max())
        <= rounding
    )


def distances(values: Floats, pairs: Pairs, method: Method, dtype: Any = np.float64) -> Floats:
    """Each pair's distance. Euclidean and crossnobis ones are squared, and divided by the number of units."""
    result = np.empty(len(pairs), dtype)
    for story in pairs.stories:
        left, right = _factors(values[..., story, :], method, story.start, dtype)
        own = np.einsum("ij,ij->i", left, right)
        for part in chunks(len(left), 1, ROWS_AT_ONCE):
            block = (-2 * left[part]) @ right[part.start :].T
            block += own[part, None]
            block += own[part.start :]
            start = story.start + part.start
            for row, partners, at in pairs.each(slice(start, story.start + part.stop)):
                result[at] = block[row - start, partners.start - start : partners.stop - start]
    return result


def drift(values: Floats, pairs: Pairs, method: Method) -> float:
    """The power of a story's slowest cosine over that of its third to sixth. It is about 1 where memory is short.

    Unlike an autocorrelation, it shows a drift that lies under much fast noise.
    """
    given, shares = is_distance_matrix(values), []
    lengths = [story.stop - story.start for story in pairs.stories]
    for story, n in zip(pairs.stories, lengths, strict=True):
        waves = np.cos(np.outer([1, 3, 4, 5, 6], np.arange(n) + 0.5) * np.pi / n)
        if given:
            power = np.abs((waves @ values[story, story] * waves).sum(1))
        else:
            power = np.square(waves @ _factors(values[..., story, :], method, story.start, float)[0]).sum(1)
        shares.append(power / (power.sum() or 1))
    slowest, *others = np.average(shares, 0, lengths)
    return float(slowest / max(np.mean(others), 1e-12))


def _factors(values: Floats, method: Method, first_row: int, dtype: Any) -> tuple[Floats, Floats]:
    """Two matrices with the distance (left[i] - left[j]) · (right[i] - right[j])."""
    repeats = np.array(values, float, ndmin=3)
    if method.distance != "crossnobis" and len(repeats) > 1:
        repeats = repeats.mean(0, keepdims=True)
    if method.standardise:
        repeats -= repeats[:, :1].mean(0)  # So that a constant unit becomes exactly 0.
        repeats -= repeats.mean((0, 1))
        spread = repeats.std((0, 1))
        repeats /= np.where(spread, spread, 1)
    if method.distance in ("correlation", "cosine"):
        _to_sphere(repeats[0], method.distance, first_row)
    else:
        repeats /= np.sqrt(repeats.shape[2])
    # Distances ignore the mean, which in a language model is large enough to swamp them in rounding.
    repeats -= repeats[:, :1].copy()
    repeats -= repeats.mean(1, keepdims=True)
    if (count := len(repeats)) == 1:
        return (single := repeats[0].astype(dtype, copy=False)), single
    others = (repeats.sum(0) - repeats) / (count * (count - 1))
    return np.hstack(list(repeats), dtype=dtype), np.hstack(list(others), dtype=dtype)


def _to_sphere(values: Floats, distance: str, first_row: int) -> None:
    """Scale the rows in place, so that their squared distance is one minus their correlation or cosine."""
    if distance == "correlation":
        if values.shape[1] < 3:
            raise StimdriveError(
                f"A correlation needs 3 or more units, and it has {values.shape[1]}. Pass --distance euclidean."
            )
        values -= values[:, :1].copy()
        values -= values.mean(1, keepdims=True)
    lengths = np.sqrt(2 * np.einsum("ij,ij->i", values, values))
    if not lengths.all():
        raise StimdriveError(
            f"Stimulus {first_row + lengths.argmin() + 1:,} has the same value in every unit, so it has no "
            f"{distance} distance. Pass --distance euclidean."
        )
    values /= lengths[:, None]


def normalised(vector: Floats, pairs: Pairs, measure: str) -> Floats:
    """Distances as a unit vector, in which each story weighs as its length. `vector` is used up."""
    size = max(float(vector.max()), -float(vector.min()))
    rounding = 100 * float(np.finfo(vector.dtype).eps) * size
    if measure == "cka":
        # First as well as last, or a trend with lag would leave its mark on the stimuli near a story's ends.
        for story in pairs.stories if pairs.kind == "series" else []:
            _remove_lag_means(vector, pairs, story)
        _remove_stimulus_means(vector, pairs)
    elif measure == "cka-biased":
        _double_centre(vector, pairs)
    elif measure == "spearman":
        # Without that allowance, rounding errors would put a categorical model's equal distances in an order.
        vector, rounding = ranked(vector, pairs, rounding), 0
    for story in pairs.stories:
        own = vector[pairs.within(story)]
        if measure in CENTRED and pairs.kind == "series":
            _remove_lag_means(vector, pairs, story)
        elif measure in ("pearson", "spearman"):
            own -= own.mean(dtype=float)
        length = np.sqrt(sum(np.square(own[part]).sum(dtype=float) for part in chunks(len(own), 1, 2**16)))
        if not length > rounding * np.sqrt(len(own)):
            raise StimdriveError(
                "All of its stimuli are equally far apart, so it has no geometry to compare."
            )
        own *= float(np.sqrt((story.stop - story.start) / pairs.n_stimuli) / length)
    return vector.astype(np.float32, copy=False)


def ranked(vector: Floats, pairs: Pairs, rounding: float = 0) -> Floats:
    """Replace each story's values by their mean ranks. Those within `rounding` tie."""
    for story in pairs.stories:
        own = vector[pairs.within(story)]
        order = np.argsort(own)
        starts = np.flatnonzero(np.diff(own[order], prepend=-np.inf, append=np.inf) > rounding)
        own[order] = np.repeat((starts[:-1] + starts[1:]) / 2, np.diff(starts))
    return vector


def _remove_lag_means(vector: Floats, pairs: Pairs, story: slice) -> None:
    """In any slow signal, distance grows with the time between two samples, which would make all of them alike."""
    sums, counts = np.zeros((2, story.stop - story.start))
    rows = [(slice(partners.start - row, partners.stop - row), at) for row, partners, at in pairs.each(story)]
    for lags, at in rows:
        sums[lags] += vector[at]
        counts[lags] += 1
    means = sums / np.maximum(counts, 1)
    for lags, at in rows:
        vector[at] -= means[lags]


def _remove_stimulus_means(vector: Floats, pairs: Pairs) -> None:
    """Subtract the best fit of a[i] + a[j]. Over all pairs, this is the U-centring of unbiased HSIC."""
    from scipy.sparse.linalg import LinearOperator, cg

    n = pairs.n_stimuli

    def partner_sums(a: Floats) -> Floats:
        totals = np.concatenate([[0], np.cumsum(a)])
        earlier = np.cumsum(np.bincount(pairs.first, a, n + 1) - np.bincount(pairs.stop, a, n + 1))[:n]
        return np.asarray(totals[pairs.stop] - totals[pairs.first] + earlier)

    counts = partner_sums(np.ones(n))
    normal = LinearOperator((n, n), lambda a: counts * a + partner_sums(a), dtype=float)
    _subtract(vector, pairs, cg(normal, pairs.sums(vector), rtol=1e-14)[0])


def _double_centre(vector: Floats, pairs: Pairs) -> None:
    """For pairs that include the diagonal, whose entries stand once in the matrix where the others stand twice."""
    means = pairs.sums(vector) / pairs.n_stimuli
    _subtract(vector, pairs, means - means.mean() / 2)
    vector[pairs.offsets[:-1]] *= np.sqrt(0.5)


def _subtract(vector: Floats, pairs: Pairs, effects: Floats) -> None:
    for row, partners, at in pairs.each():
        vector[at] -= effects[row] + effects[partners]
