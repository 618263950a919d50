"""The report of a fitted encoder."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stimdrive.encoders.fitting import Fitted
from stimdrive.encoders.recipe import POOLINGS
from stimdrive.recordings.sentence_responses import SentenceResponses
from stimdrive.recordings.simulated import CAUTION
from stimdrive.reports.page import BLUE, GREEN, GREY, RED, Draw, write_report
from stimdrive.stats.calibration import Calibration

MOST_TARGETS_LISTED = 50


def write_fit_report(
    folder: Path, fitted: Fitted, data: SentenceResponses, chosen: Sequence[str], *, grouped: bool
) -> None:
    encoder = fitted.encoder
    best = np.argsort(-encoder.support.heldout_r, kind="stable")[:MOST_TARGETS_LISTED]
    shown = int(best[len(best) // 2])
    figures: dict[str, Draw] = {"heldout": partial(_held_out, fitted, data, shown)}
    if len({recipe.layers for recipe in fitted.curve}) > 1:
        figures["layers"] = partial(_layers, fitted)
    write_report(
        folder,
        "fit.html",
        figures,
        encoder=encoder,
        recipe=encoder.bands[0].recipe.published(),
        validation=encoder.validation,
        shown=encoder.targets[shown],
        targets=[(encoder.targets[at], encoder.support.heldout_r[at], data.ceilings[at]) for at in best],
        chosen=chosen,
        grouped=grouped,
        simulated=encoder.validation.simulated,
        caution=CAUTION,
    )


def _held_out(fitted: Fitted, data: SentenceResponses, target: int, figure: Figure) -> None:
    axes, predicted = figure.subplots(), fitted.predicted[:, target]
    axes.scatter(
        predicted, data.values[:, target], s=6, color=GREY, alpha=0.45, lw=0, rasterized=len(predicted) > 5000
    )
    calibration = Calibration.from_row(fitted.encoder.support.calibration[target])
    axes.plot(calibration.knots, calibration.levels, color=RED, lw=2, label="mean measured response")
    axes.axline((0, 0), slope=1, color="black", lw=0.8, ls="--", label="perfect prediction")
    margin = 0.05 * np.ptp(predicted) or 1
    axes.set_xlim(float(predicted.min() - margin), float(predicted.max() + margin))
    axes.set(xlabel="Held-out prediction (response units)", ylabel="Measured (response units)")
    figure.legend(loc="outside upper center", ncols=2)


def _layers(fitted: Fitted, figure: Figure) -> None:
    axes, validation = figure.subplots(), fitted.encoder.validation
    for (pooling, name), colour, marker in zip(POOLINGS.items(), (BLUE, GREEN, RED), "os^", strict=True):
        if points := [
            (recipe.layers[0], r) for recipe, r in fitted.curve.items() if recipe.pooling == pooling
        ]:
            axes.plot(*zip(*points, strict=True), color=colour, marker=marker, ms=4, label=name)
    axes.axhline(validation.baseline_r.value, color=GREY, ls=":", label="length and frequency")
    if validation.ceiling is not None:
        axes.axhline(validation.ceiling, color="black", ls="--", label="noise ceiling")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Layer (0 is the embeddings)", ylabel="Held-out r")
    figure.legend(loc="outside right upper")
