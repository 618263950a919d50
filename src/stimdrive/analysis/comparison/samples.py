"""A benchmark's responses, and the words that each of its samples answers to."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from stimdrive.base.arrays import Floats, Ints, Mask, offsets_of, ranges

Sparse = Any  # scipy.sparse.csr_array, which has no type stubs.


@dataclass(frozen=True, eq=False)
class Samples:
    """Samples of one passage are consecutive, and in the order of reading."""

    passages: list[list[str]]
    passage: Ints
    """Of each sample."""
    values: Floats
    """Shape (n_samples, n_targets), NaN where not measured."""
    groups: Ints
    """Samples of one group share a fold."""
    spans: Ints | None = None
    """Each sample's first word and the one after its last, counted through all passages, shape (2, n_samples)."""
    timing: Sparse = None
    """In place of `spans` for a recording that runs on its own clock: weights of shape (n_samples, n_words)."""
    times: Floats | None = None
    delays: tuple[int, ...] = (0,)
    test: Mask | None = None
    """The samples that are held out, where not all are in turn."""
    rows: Ints | None = None
    """Each sample's place in its file."""
    participants: Ints | None = None
    """Of each target, where each has their own."""
    reliability: float = np.nan
    """The ceiling that repeated measurements imply."""
    left_out: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def words(self) -> list[str]:
        return [word for passage in self.passages for word in passage]

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(np.array(list(map(len, self.passages))))

    @property
    def independent(self) -> bool:
        """Whether each sample is a whole text of its own."""
        whole = self.spans is not None and np.array_equal(self.spans, [self.offsets[:-1], self.offsets[1:]])
        return bool(whole)

    @cached_property
    def places(self) -> Ints:
        """Each sample's number within its passage, from 0."""
        return np.arange(len(self)) - np.searchsorted(self.passage, self.passage)

    def weights(self, pooling: str) -> Sparse:
        """From words to samples, by their sum, their mean, or the last so far. Shape (n_samples, n_words)."""
        if self.spans is None:
            return self.timing
        first, stop = self.spans
        if pooling == "last":
            first = np.maximum(stop - 1, self.offsets[self.passage])
        counts = stop - first
        values = np.repeat(1 / np.maximum(counts, 1) if pooling == "mean" else np.ones(len(self)), counts)
        parts = values.astype(np.float32), ranges(first, counts), offsets_of(counts)
        return csr_array(parts, shape=(len(self), self.offsets[-1]))
