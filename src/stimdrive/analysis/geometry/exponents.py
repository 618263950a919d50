"""Each source's spectra, the power laws fitted to them, and the accuracy of probes on the same layers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from stimdrive.analysis.geometry.power_law import PowerLaw, Ranks, fit_power_law, usual_last_rank, usual_ranks
from stimdrive.analysis.geometry.sources import (
    Failures,
    Layer,
    Source,
    check_finite,
    label_of,
    looks_serial,
    some_of,
)
from stimdrive.analysis.geometry.spectra import Moments, Spectrum, blocks_of, halves_of
from stimdrive.base.arrays import Floats, Ints, chunks
from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.progress import progress
from stimdrive.base.tables import Table

# Once a source's layers fill this, the rest wait for another pass through the stimuli.
MOST_BYTES = 3e9
MOST_PROBED, FEWEST_A_LABEL, FEWEST_GROUPS, FEWEST_POINTS = 5000, 5, 5, 5
# Beyond these, a power law describes the spectrum poorly, and alpha rests on the correction's assumptions.
POOR_R2, LARGE_CORRECTION = 0.9, 0.06
# Sampling alone gives white noise an exponent of up to about this.
FLAT = 0.3
# An interval that reaches this low allows no decay at all.
NONE = 0.01
VARIANCE_NAMES = ("variance", "eigenvalue")


@dataclass(frozen=True, eq=False)
class Measured:
    source: str
    layer: Layer
    spectrum: Spectrum
    accuracy: float = np.nan
    serial: bool = False
    """Whether it looks like a time series, and was not said to be one."""

    @property
    def label(self) -> str:
        return label_of(self.source, self.layer)


@dataclass(frozen=True, eq=False)
class Exponents:
    ranks: Ranks
    fits: list[tuple[Measured, PowerLaw]]

    @property
    def ranking(self) -> list[tuple[Measured, PowerLaw]]:
        """Each source's last layer, the nearest to 1 first."""
        last = {one.source: (one, law) for one, law in self.fits}
        return sorted(last.values(), key=lambda pair: abs(pair[1].alpha - 1))

    @property
    def accuracy_correlation(self) -> float:
        """Spearman's, over all layers, between the distance of alpha from 1 and the probe's accuracy."""
        points = np.array(
            [(abs(law.alpha - 1), one.accuracy) for one, law in self.fits if np.isfinite(one.accuracy)]
        )
        if len(points) < FEWEST_POINTS or not np.ptp(points, axis=0).all():
            return np.nan
        from scipy.stats import spearmanr

        return float(spearmanr(*points.T).statistic)

    @property
    def cautions(self) -> list[str]:
        found: dict[str, list[str]] = defaultdict(list)
        for one, law in self.fits:
            for applies, text in [
                (
                    law.r2 < POOR_R2,
                    f"A power law fits poorly (R² under {POOR_R2}), so alpha depends on --ranks",
                ),
                (
                    abs(law.alpha - law.uncorrected) > LARGE_CORRECTION,
                    "The stimuli are few for the dimensions, so alpha rests on a large correction",
                ),
                (
                    law.alpha < FLAT or law.low < NONE,
                    "The spectrum is about as flat as that of noise, so alpha means little",
                ),
                (law.negative > 0, "Some of the fitted variances are negative, and enter by their size"),
                (
                    one.serial,
                    "Consecutive stimuli are alike, so if they are a time series, pass --time-series",
                ),
            ]:
                found[text] += [one.label] * applies
        return [f"{text}: {some_of(names)}." for text, names in found.items() if names]


@dataclass(frozen=True, eq=False)
class Labels:
    """The stimuli that probes are fitted on."""

    rows: Ints
    codes: Ints
    n_classes: int
    majority: float
    """The accuracy of always guessing the commonest label."""
    seed: int
    groups: Ints | None
    """Stimuli of one group share a fold."""

    @classmethod
    def of(cls, labels: Sequence[str], group_sizes: Sequence[int] | None, seed: int) -> Labels:
        rows = np.sort(np.random.default_rng(seed).permutation(len(labels))[:MOST_PROBED])
        groups = np.repeat(np.arange(len(group_sizes)), group_sizes)[rows] if group_sizes else None
        names, codes, counts = np.unique(
            [labels[row] for row in rows], return_inverse=True, return_counts=True
        )
        if len(names) < 2 or np.median(counts) < FEWEST_A_LABEL:
            raise StimdriveError(
                f"A probe needs two or more labels, most of them with {FEWEST_A_LABEL} or more stimuli. There are "
                f"{len(names):,} among {len(rows):,} stimuli, such as {quoted(str(names[0]))}."
            )
        if groups is not None and (count := len(np.unique(groups))) < FEWEST_GROUPS:
            raise StimdriveError(
                f"A probe holds out whole groups, and {count} are too few: it takes {FEWEST_GROUPS}."
            )
        return cls(rows, codes, len(names), float(counts.max() / len(rows)), seed, groups)

    def accuracy(self, features: Floats) -> float:
        from stimdrive.analysis.probes import probe_accuracy

        return float(probe_accuracy([features], self.codes, self.groups, self.seed)[0])


@dataclass(eq=False)
class _Stream:
    """One layer on its way through the stimuli."""

    moments: Moments
    labels: Labels | None
    serial: bool
    seen: int = 0
    probed: list[Floats] = field(default_factory=list)

    def add(self, batch: Floats) -> None:
        for part in chunks(batch.shape[-2], batch[..., 0, :].size, 2**23):
            values = np.asarray(batch[..., part, :])
            check_finite(values, self.seen)
            repeats = values.reshape(-1, *values.shape[-2:])
            self.moments.add(halves_of(repeats) if self.moments.halves else repeats[0])
            if self.labels:
                rows = self.labels.rows - self.seen
                self.probed.append(
                    repeats[:, rows[(rows >= 0) & (rows < repeats.shape[1])]].mean(0, np.float32)
                )
            self.seen += repeats.shape[1]


@dataclass(frozen=True, eq=False)
class Measuring:
    labels: Labels | None
    time_series: bool
    seed: int
    failed: Failures

    def layers(self, source: Source, n_stimuli: int) -> list[Measured]:
        """The spectrum of each layer. Responses with repeats are cross-validated."""
        usual_last_rank(n_stimuli, None)
        blocks = blocks_of(n_stimuli, None if self.time_series else np.random.default_rng(self.seed))
        found, waiting = self._one_pass(source, blocks, [])
        while waiting:
            more, waiting = self._one_pass(source, blocks, waiting)
            found += more
        return found

    def _one_pass(
        self, source: Source, blocks: Ints, wanted: list[Layer]
    ) -> tuple[list[Measured], list[Layer]]:
        """As many of the layers as fit in memory, and those that are left."""
        streams: dict[Layer, _Stream] = {}
        waiting: list[Layer] = []
        for number, batch in enumerate(source.batches()):
            for layer in wanted or batch:
                if layer in waiting or (name := label_of(source.name, layer)) in self.failed:
                    continue
                if not number and sum(one.moments.nbytes for one in streams.values()) > MOST_BYTES:
                    waiting.append(layer)
                    continue
                with self.failed.of(name):
                    if not number:
                        streams[layer] = self._stream(batch[layer], blocks)
                    streams[layer].add(batch[layer])
        whole = [layer for layer in streams if label_of(source.name, layer) not in self.failed]
        found = []
        with progress(f"Spectra of {source.name}", len(whole), "layers") as advance:
            for layer in whole:
                one = streams.pop(layer)
                accuracy = self.labels.accuracy(np.concatenate(one.probed)) if self.labels else np.nan
                found.append(Measured(source.name, layer, one.moments.spectrum(), accuracy, one.serial))
                advance(1)
        return found, waiting

    def _stream(self, values: Floats, blocks: Ints) -> _Stream:
        usual_last_rank(None, values.shape[-1])
        moments = Moments(blocks, values.shape[-1], halves=values.ndim > 2 and len(values) > 1)
        return _Stream(moments, self.labels, not self.time_series and looks_serial(values))


def has_spectra(table: Table) -> bool:
    return bool(
        table.find("rank", flag="another header") and table.find(*VARIANCE_NAMES, flag="another header")
    )


def table_spectra(table: Table) -> list[Measured]:
    """Spectra that were computed elsewhere. The table's other columns tell them apart."""
    rank, variance = (table.require(*names, flag="its header") for names in (["rank"], VARIANCE_NAMES))
    others = {name: table.text(name) for name in table.columns if name not in (rank, variance)}
    ranks, variances = table.numbers(rank), table.numbers(variance)
    members: dict[str, list[int]] = {}
    for row in range(len(table)):
        name = ", ".join(f"{name} {cells[row]}" for name, cells in others.items() if cells[row])
        members.setdefault(name or table.path.stem, []).append(row)
    found = []
    for name, rows in members.items():
        order = np.array(rows)[np.argsort(ranks[rows])]
        if (
            len(rows) < 2
            or (ranks[order] != np.arange(1, len(rows) + 1)).any()
            or np.isnan(variances[rows]).any()
        ):
            raise StimdriveError(
                f"{table.path}: the spectrum {quoted(name)} needs one variance for each rank from 1 on.\n"
                "Every other column is taken to tell spectra apart, so remove any that does not."
            )
        found.append(Measured(name, None, Spectrum(variances[order])))
    return found


def fit_exponents(measured: Sequence[Measured], ranks: Ranks | None, failed: Failures) -> Exponents:
    fits = []
    for one in () if ranks else measured:
        with failed.of(one.label):
            usual_ranks([one.spectrum])
    if measured := [one for one in measured if one.label not in failed]:
        ranks = ranks or usual_ranks(one.spectrum for one in measured)
        for one in measured:
            with failed.of(one.label):
                fits.append((one, fit_power_law(one.spectrum, ranks)))
    if not (fits and ranks):
        raise StimdriveError(str(failed) or "There is no spectrum to fit.")
    return Exponents(ranks, fits)
