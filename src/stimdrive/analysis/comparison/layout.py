"""Which samples are held out together, and which count as independent."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from stimdrive.analysis.comparison.samples import Samples
from stimdrive.analysis.layer_choice import nest
from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.errors import StimdriveError
from stimdrive.encoders.ridge.folded import Outer
from stimdrive.stats.correlation import Estimate, held_out_estimate, z_scores
from stimdrive.stats.paired_errors import CROSS_FITTED_SPREAD
from stimdrive.stats.splits import Split, assign_folds, contiguous_splits, splits_of

FEWEST_SAMPLES, FEWEST_TESTED = 30, 10
GAP = 10
# With fewer groups than this, intervals rest on stretches of at least BLOCK samples.
ENOUGH_GROUPS, BLOCK, MOST_BLOCKS = 20, 20, 100
# Passages this long are scored one by one, since each may have its own level.
LONG_PASSAGE = 50


@dataclass(frozen=True, eq=False)
class Layout:
    samples: Samples
    folds: list[Outer]
    description: str

    @classmethod
    def of(cls, samples: Samples, split: str, n_folds: int, seed: int) -> Self:
        everything = np.arange(len(samples))
        train = everything if samples.test is None else everything[~samples.test]
        if len(train) < FEWEST_SAMPLES:
            raise StimdriveError(f"{len(train)} samples are too few for a fit, which needs {FEWEST_SAMPLES}.")
        inner, description = _splits(samples, train, split, n_folds, seed)
        outer = inner if samples.test is None else [(train, everything[samples.test])]
        folds = nest(outer, inner, samples.values.shape[1])
        fewest = min(len(fold.test) for fold in folds)
        if fewest < (3 if samples.test is None else FEWEST_TESTED) or not all(fold.inner for fold in folds):
            raise StimdriveError(f"{len(samples)} samples are too few for a fit with {description}.")
        if samples.test is not None:
            description = f"{len(np.unique(samples.passage[samples.test]))} held-out passages"
        return cls(samples, folds, description)

    @cached_property
    def tested(self) -> Ints:
        return np.concatenate([fold.test for fold in self.folds])

    @cached_property
    def units(self) -> Ints:
        """Of each tested sample."""
        groups = self.samples.groups[self.tested]
        if len(np.unique(groups)) >= ENOUGH_GROUPS:
            return groups
        size = max(BLOCK, len(groups) // MOST_BLOCKS, round(2 * _memory(self.samples)))
        size = min(size, max(len(groups) // 6, 1))
        order = np.lexsort([self.tested, groups])
        return np.asarray(np.argsort(order) // size)

    def r(self, predicted: Floats, fitted: bool = True, targets: Ints | slice = slice(None)) -> Estimate:
        """The mean over targets of their correlation with predictions for the tested samples."""
        samples, fold = self.samples, np.repeat(np.arange(len(self.folds)), [len(f.test) for f in self.folds])
        segments = fold * fitted
        if len(samples) >= LONG_PASSAGE * len(samples.passages) and fitted:
            segments = np.unique(
                fold * len(samples.passages) + samples.passage[self.tested], return_inverse=True
            )[1]
        spread = CROSS_FITTED_SPREAD if fitted and samples.test is None else 1
        return held_out_estimate(
            predicted, samples.values[:, targets][self.tested], segments, self.units, spread
        )


def _memory(samples: Samples) -> float:
    """How many consecutive samples count as one: the responses' autocorrelation, summed while it stands out."""
    values = samples.values[:, :: -(-samples.values.shape[1] // 50)].astype(float)
    z = z_scores(values, samples.passage, (~np.isnan(values)).astype(float))
    sums = np.fft.irfft(np.square(np.abs(np.fft.rfft(z, 2 * len(z), axis=0))).sum(1))[: len(z)]
    return float(2 * sums[: np.argmax(sums < 0.05 * sums[0])].sum() / max(sums[0], 1e-30))


def _splits(samples: Samples, rows: Ints, split: str, n_folds: int, seed: int) -> tuple[list[Split], str]:
    groups, rng = samples.groups[rows], np.random.default_rng(seed)
    count = len(np.unique(groups))
    if split == "shuffled":
        splits, how = splits_of(assign_folds(rows, n_folds, rng)), "shuffled samples"
    elif split == "passages" and count >= 3:
        splits = splits_of(assign_folds(groups, n_folds, rng))
        how = "sentences" if samples.independent and count > len(rows) / 2 else "whole passages"
    elif split == "passages" and samples.independent:
        raise StimdriveError(
            f"{count} groups are too few to hold out, which takes 3. If rows are read in order, declare `passage`."
        )
    else:
        gap = max(GAP, max(samples.delays) - min(0, *samples.delays))
        splits, how = contiguous_splits(samples.passage[rows], n_folds, gap), "consecutive samples"
    return [(rows[train], rows[test]) for train, test in splits], f"{len(splits)} folds of {how}"
