"""`geometry spectrum`: how fast the variance falls from one principal component to the next."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stimdrive.analysis.geometry.exponents import (
    Exponents,
    Labels,
    Measured,
    Measuring,
    fit_exponents,
    has_spectra,
    table_spectra,
)
from stimdrive.analysis.geometry.inputs import Given, Inputs, Request, gather, is_table_file, named
from stimdrive.analysis.geometry.models import ModelOptions
from stimdrive.analysis.geometry.power_law import FEWEST_RANKS, PowerLaw
from stimdrive.analysis.geometry.sources import Failures
from stimdrive.analysis.geometry.stimuli import Reading
from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.outputs import claim
from stimdrive.base.summary import aligned
from stimdrive.base.tables import ReadOptions, read_table
from stimdrive.base.text import as_list
from stimdrive.recordings.simulated import CAUTION
from stimdrive.workflows.geometry_folder import closing_rows, write_folder

FIRST_AXES = ("repeats", "layers", "participants")


@dataclass(frozen=True)
class SpectrumResult:
    exponents: Exponents
    failed: Failures
    left_out: dict[str, int]
    out: Path
    simulated: bool

    @property
    def alpha(self) -> float:
        """Of the last layer of the source that is nearest to 1."""
        return self.exponents.ranking[0][1].alpha

    def summary(self) -> dict[str, Any]:
        ranking = [_row(*pair) for pair in self.exponents.ranking]
        return ranking[0] | {
            "ranks": self.exponents.ranks,
            "ranking": ranking,
            "accuracy_correlation": self.exponents.accuracy_correlation,
            "failed": self.failed,
            "cautions": [CAUTION] * self.simulated + self.exponents.cautions,
            "left_out": self.left_out,
            "out": self.out,
        }

    def __str__(self) -> str:
        own, rows = self.exponents, dict[str, str | None]()
        for one, law in own.ranking:
            text = f"{law.alpha:z.3f}" + f"  [{law.low:z.3f}, {law.high:z.3f}]" * bool(np.isfinite(law.low))
            text += f"   R² {law.r2:.3f}" + ", cross-validated over repeats" * one.spectrum.cross_validated
            rows[one.label] = text + f", probe accuracy {one.accuracy:.1%}" * bool(np.isfinite(one.accuracy))
        return aligned(
            f"Spectrum  alpha over ranks {own.ranks[0]} to {own.ranks[1]}"
            + ", the nearest to 1 first" * (len(rows) > 1),
            rows
            | closing_rows([CAUTION] * self.simulated + own.cautions, self.failed, self.left_out, self.out),
        )


def geometry_spectrum(
    inputs: Given,
    out: str | Path,
    *,
    stimuli: str | Path | Sequence[str] | None = None,
    band: str | Sequence[str] = (),
    ranks: tuple[int, int] | None = None,
    first_axis: str = "repeats",
    time_series: bool = False,
    label: str | None = None,
    group: str | None = None,
    layer: int | Sequence[int] = (),
    pooling: str = "mean",
    untrained: int = 0,
    text: str | None = None,
    where: str | Sequence[str] = (),
    response: str | Sequence[str] = (),
    participant: str | None = None,
    target_column: str | None = None,
    prose: bool | None = None,
    options: ReadOptions | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> SpectrumResult:
    """Fit a power law to the eigenspectrum of each input, over `ranks` counted from 1, and write to `out`.

    `inputs` are models, arrays of shape (stimuli, units) or (`first_axis`, stimuli, units), tables of responses or
    of spectra, or a study file; a mapping gives them names. With `label`, each layer is probed for that column.
    """
    if ranks is not None and not 1 <= ranks[0] <= ranks[1] - FEWEST_RANKS + 1:
        raise StimdriveError(
            f"--ranks needs {FEWEST_RANKS} or more ranks, from 1 on, not {ranks[0]} to {ranks[1]}."
        )
    if first_axis not in FIRST_AXES:
        raise StimdriveError(f"--first-axis takes one of {', '.join(FIRST_AXES)}, not {quoted(first_axis)}.")
    models = ModelOptions(np.ravel(layer).tolist(), pooling, untrained, device, seed)
    reading = Reading(text, as_list(where), label, group, prose, options or ReadOptions())
    with claim(out := Path(out), folder=True, overwrite=overwrite):
        measured, others, files = _given_spectra(inputs, reading)
        found, failed, labels = Inputs([], [], None, None, Counter()), Failures(), None
        if others or not measured:
            request = Request(
                others,
                (),
                stimuli,
                reading,
                models,
                as_list(band),
                as_list(response),
                participant,
                target_column,
                first_axis,
            )
            found = gather(request, repeats=True)
        shown = found.stimuli
        if shown and not found.timeline:
            found.count()
            labels = Labels.of(shown.labels, shown.group_sizes, seed) if shown.labels else None
        time_series = time_series or bool(shown and (shown.group_sizes or shown.kind == "frames"))
        measuring = Measuring(labels, time_series, seed, failed)
        for source in (*found.sources, *found.people):
            with failed.of(source.name):
                measured += measuring.layers(source, source.n_stimuli or (shown.count if shown else 0))
        result = SpectrumResult(
            fit_exponents(measured, ranks, failed), failed, dict(+found.left_out), out, found.simulated
        )
        _write(result, found, files, labels, {"time_series": time_series, "pooling": pooling, "seed": seed})
    return result


def _given_spectra(inputs: Given, reading: Reading) -> tuple[list[Measured], list[Any], list[Path]]:
    """The spectra among the inputs, the other inputs, and the files of the former."""
    spectra, others, files = [], [], []
    for name, one in named(inputs):
        if is_table_file(one) and has_spectra(table := read_table(Path(one), reading.options)):
            spectra += table_spectra(table.where(reading.where))
            files.append(table.path)
        else:
            others.append(one if name is None else {name: one})
    return spectra, others, files


def _row(one: Measured, law: PowerLaw) -> dict[str, Any]:
    fit = {
        name: value
        for name, value in asdict(law).items()
        if name not in ("intercept", "negative", "corrected")
    }
    own = one.spectrum
    sizes = {"stimuli": own.n_stimuli, "units": own.n_units, "cross_validated": own.cross_validated}
    return {"source": one.source, "layer": one.layer} | fit | sizes | {"accuracy": one.accuracy}


def _write(
    result: SpectrumResult, found: Inputs, files: list[Path], labels: Labels | None, settings: dict[str, Any]
) -> None:
    from stimdrive.reports.geometry_spectrum import write_spectrum_report

    def columns(pairs: Sequence[tuple[Measured, PowerLaw]]) -> dict[str, list[Any]]:
        rows = [_row(*pair) for pair in pairs]
        return {name: [row[name] for row in rows] for name in rows[0]}

    own = result.exponents
    spectra = [one for one, _ in own.fits]
    tables: dict[str, dict[str, Any]] = {
        "ranking.csv": columns(own.ranking),
        "exponents.csv": columns(own.fits),
        "spectra.csv": {
            "source": [one.source for one in spectra for _ in one.spectrum.variances],
            "layer": [one.layer for one in spectra for _ in one.spectrum.variances],
            "rank": np.concatenate([np.arange(len(one.spectrum.variances)) + 1 for one in spectra]),
            "variance": np.concatenate([one.spectrum.variances for one in spectra]),
        },
    }

    def report(folder: Path) -> None:
        notes = {"failed": result.failed, "left_out": result.left_out}
        write_spectrum_report(folder, own, labels, **notes, **found.described, **settings)

    write_folder(
        result.out,
        "spectrum",
        tables,
        report,
        [*files, *found.files],
        result.failed,
        models=found.models,
        settings=settings | {"ranks": own.ranks},
        left_out=result.left_out,
    )
