"""The eigenspectrum of responses, from any number of stimuli in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stimdrive.base.arrays import Floats, Ints, chunks
from stimdrive.base.errors import StimdriveError

BLOCKS = 10
# The smaller of stimuli and units.
LARGEST_SIDE = 10_000


@dataclass(frozen=True, eq=False)
class Spectrum:
    variances: Floats
    """From rank 1. Cross-validated ones can be negative, and need not decrease."""
    left_out: Floats | None = None
    """The same without each block of stimuli in turn, shape (BLOCKS, n_ranks)."""
    n_stimuli: int | None = None
    n_units: int | None = None
    cross_validated: bool = False


def blocks_of(n_stimuli: int, rng: np.random.Generator | None) -> Ints:
    """Each stimulus's block: at random, or without `rng` in consecutive stretches, as a time series needs."""
    blocks = (np.arange(n_stimuli) * BLOCKS // n_stimuli).astype(np.int8)
    return blocks if rng is None else rng.permutation(blocks)


class Moments:
    """Takes a row for each of `blocks`, in order, and keeps the rows or each block's products, whichever is smaller.

    With `halves`, each row comes as two independent measurements, and the spectrum is cross-validated.
    """

    def __init__(self, blocks: Ints, n_units: int, *, halves: bool = False) -> None:
        n_stimuli = len(blocks)
        if min(n_stimuli, n_units) > LARGEST_SIDE:
            raise StimdriveError(
                f"{n_stimuli:,} stimuli by {n_units:,} units are too many: one of them must be at most "
                f"{LARGEST_SIDE:,}."
            )
        self.n_stimuli, self.n_units, self.halves, self._seen = n_stimuli, n_units, halves, 0
        self._blocks = blocks
        width = n_units * (1 + halves)
        self._keeps_rows = n_stimuli <= max(n_units, min(2 * BLOCKS * width, LARGEST_SIDE**2 // width))
        self._origin: Floats | None = None
        if self._keeps_rows:
            self._store: Floats = np.empty((n_stimuli, width), np.float32)
        else:
            self._store = np.zeros((BLOCKS, width, width))
        self._sums = np.zeros((BLOCKS, width))

    @property
    def nbytes(self) -> int:
        return self._store.nbytes

    def add(self, rows: Floats) -> None:
        """Shape (n, n_units), or with `halves` (2, n, n_units)."""
        rows = np.hstack(list(rows)) if self.halves else rows
        if self._origin is None:
            # Measured from a typical row, products lose nothing to a large mean, and a constant unit is exactly 0.
            self._origin = rows[0].astype(float)
        rows, start = rows - self._origin, self._seen
        self._seen += len(rows)
        if self._keeps_rows:
            self._store[start : self._seen] = rows
            return
        blocks = self._blocks[start : self._seen]
        for block in np.unique(blocks):
            own = rows[blocks == block]
            self._store[block] += own.T @ own
            self._sums[block] += own.sum(0)

    def spectrum(self) -> Spectrum:
        matrices = self._grams() if self.n_stimuli <= self.n_units else self._covariances()
        whole, *others = (_variances(matrix, self.halves) for matrix in matrices)
        whole = whole[: self.n_stimuli - 1]
        ranks = min(len(whole), *map(len, others))
        return Spectrum(
            whole, np.array([one[:ranks] for one in others]), self.n_stimuli, self.n_units, self.halves
        )

    def _block(self, block: int) -> tuple[Floats, Floats]:
        if not self._keeps_rows:
            return self._store[block], self._sums[block]
        rows = self._store[self._blocks == block].astype(float)
        return rows.T @ rows, rows.sum(0)

    def _covariances(self) -> Iterator[Floats]:
        """Between units: of all stimuli, and then without each block."""

        def covariance(products: Floats, sums: Floats, count: int) -> Floats:
            return np.asarray((products - np.outer(sums, sums / count)) / (count - 1))

        products, sums = self._block(0)
        for own, own_sums in map(self._block, range(1, BLOCKS)):
            products, sums = products + own, sums + own_sums
        yield covariance(products, sums, self.n_stimuli)
        for block, size in enumerate(np.bincount(self._blocks).tolist()):
            own, own_sums = self._block(block)
            yield covariance(products - own, sums - own_sums, self.n_stimuli - size)

    def _grams(self) -> Iterator[Floats]:
        """The same between stimuli, which has the same spectrum and is smaller for wide responses."""
        n, count = self.n_stimuli, 1 + self.halves
        by_half, gram = self._store.reshape(n, count, -1).swapaxes(0, 1), np.zeros((count * n,) * 2)
        for part in chunks(self.n_units, count * n, 2**24):
            rows = by_half[..., part].astype(float, order="C").reshape(count * n, -1)
            gram += rows @ rows.T
        for block in (-1, *range(BLOCKS)):
            kept, size = np.tile(self._blocks != block, count), int((self._blocks != block).sum())
            own = gram[np.ix_(kept, kept)].reshape(count, size, count, size)
            own -= own.mean(1, keepdims=True)
            own -= own.mean(3, keepdims=True)
            yield own.reshape(count * size, -1) / (size - 1)


def _variances(matrix: Floats, halves: bool) -> Floats:
    """With halves: their covariance along one half's components (Stringer et al. 2019), averaged over both ways."""
    if not halves:
        return np.linalg.eigvalsh(matrix)[::-1]
    size = len(matrix) // 2
    between = matrix[:size, size:]
    axes = (np.linalg.eigh(own)[1] for own in (matrix[:size, :size], matrix[size:, size:]))
    return np.asarray(np.mean([(own * (between @ own)).sum(0) for own in axes], axis=0)[::-1])


def halves_of(repeats: Floats) -> Floats:
    """The means of the odd and of the even repeats, from shape (n_repeats, n_stimuli, n_units)."""
    return np.array([repeats[0::2].mean(0, dtype=float), repeats[1::2].mean(0, dtype=float)])
