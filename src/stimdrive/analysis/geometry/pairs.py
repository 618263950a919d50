"""Which pairs of stimuli are compared, and which reorderings of the stimuli leave that set as it is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from stimdrive.base.arrays import Floats, Ints, offsets_of, slices_of


@dataclass(frozen=True, eq=False)
class Pairs:
    """Stimulus i is paired with `first[i]:stop[i]`. A vector over the pairs lists them in that order."""

    kind: Literal["independent", "grouped", "series"]
    first: Ints
    stop: Ints
    stories: list[slice]
    """No pair spans two of these."""
    units: Ints
    """For each stimulus, the run of stimuli that is taken to be independent of the other runs."""
    gap: int = 0

    @classmethod
    def independent(cls, n: int, *, diagonal: bool = False) -> Self:
        rows = np.arange(n)
        return cls("independent", rows + (not diagonal), np.full(n, n), [slice(0, n)], rows)

    @classmethod
    def grouped(cls, sizes: Sequence[int]) -> Self:
        """Only pairs from different groups, such as passages, of these sizes."""
        n, units = sum(sizes), np.repeat(np.arange(len(sizes)), sizes)
        return cls("grouped", np.cumsum(sizes)[units], np.full(n, n), [slice(0, n)], units)

    @classmethod
    def series(cls, lengths: Sequence[int], gap: int) -> Self:
        """Only pairs within a story, and over `gap` samples apart. Its ends count as neighbours, as in a rotation."""
        stories = slices_of(lengths)
        start, end = np.repeat([(one.start, one.stop) for one in stories], lengths, axis=0).T
        rows = np.arange(len(start))
        stop = np.minimum(end, end - gap + rows - start)
        units = np.unique(start + (rows - start) // max(2 * gap, 1), return_inverse=True)[1]
        return cls("series", np.minimum(rows + gap + 1, stop), stop, stories, units, gap)

    @property
    def n_stimuli(self) -> int:
        return len(self.first)

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(self.stop - self.first)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def within(self, rows: slice) -> slice:
        """Where the pairs of these consecutive stimuli stand in a vector."""
        return slice(int(self.offsets[rows.start]), int(self.offsets[rows.stop]))

    def each(self, rows: slice = slice(None)) -> Iterator[tuple[int, slice, slice]]:
        """Each stimulus, its later partners, and where those pairs stand in a vector."""
        columns = np.arange(self.n_stimuli), self.first, self.stop, self.offsets[:-1]
        for row, first, stop, at in zip(*(column[rows].tolist() for column in columns), strict=True):
            yield row, slice(first, stop), slice(at, at + stop - first)

    def sums(self, vector: Floats) -> Floats:
        """For each stimulus, the sum over the pairs that it belongs to."""
        sums = np.zeros(self.n_stimuli)
        for row, partners, at in self.each():
            sums[row] += vector[at].sum(dtype=float)
            sums[partners] += vector[at]
        return sums

    def square(self, vector: Floats, story: slice) -> Floats:
        """One story's symmetric matrix, with 0 for the pairs that are not compared."""
        matrix = np.zeros((story.stop - story.start,) * 2, vector.dtype)
        for row, partners, at in self.each(story):
            others = slice(partners.start - story.start, partners.stop - story.start)
            matrix[row - story.start, others] = matrix[others, row - story.start] = vector[at]
        return matrix

    def reorderings(self, story: slice, draws: int, rng: np.random.Generator) -> Ints:
        """Orders of a story's stimuli, shape (draws, n): rotations, or shuffles among groups of one size."""
        n = story.stop - story.start
        if self.kind == "series":
            return np.asarray((np.arange(n) + rng.integers(n, size=(draws, 1))) % n)
        orders, size_of = np.empty((draws, n), np.int64), np.bincount(self.units)[self.units]
        for size in np.unique(size_of):
            members = np.flatnonzero(size_of == size).reshape(-1, size)
            shuffled = rng.permuted(np.tile(np.arange(len(members)), (draws, 1)), axis=1)
            orders[:, members.ravel()] = members[shuffled].reshape(draws, -1)
        return orders
