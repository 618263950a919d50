"""The report of a test of stimuli in people."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stimdrive.analysis.control import Control, decimals
from stimdrive.base.arrays import Floats, Ints
from stimdrive.reports.page import CONDITION_COLOURS, MARKERS, OTHER_COLOURS, write_report

MOST_TARGETS_DRAWN, MOST_TARGETS_LISTED = 4, 50


def write_control_report(
    folder: Path,
    targets: Sequence[Control],
    condition_of: Ints,
    adjusted: Sequence[Sequence[float]],
    cautions: Sequence[str],
    left_out: Mapping[str, int],
    *,
    simulated: bool,
) -> None:
    """`adjusted` holds each target's corrected p values, in the order of its contrasts."""
    clear = [one.contrasts[0].effect.value for one, p in zip(targets, adjusted, strict=True) if p[0] < 0.05]
    write_report(
        folder,
        "control.html",
        {"control": partial(_draw, targets[:MOST_TARGETS_DRAWN], condition_of)},
        targets=list(zip(targets, adjusted, strict=True)),
        drawn=MOST_TARGETS_DRAWN,
        listed=MOST_TARGETS_LISTED,
        places=decimals(targets),
        formulas=list(dict.fromkeys(one.formula for one in targets)),
        raised=sum(effect > 0 for effect in clear),
        lowered=sum(effect < 0 for effect in clear),
        has_percent=any(contrast.percent for one in targets for contrast in one.contrasts),
        has_predictions=any(one.agreement for one in targets),
        cautions=cautions,
        left_out=left_out,
        simulated=simulated,
    )


def _draw(targets: Sequence[Control], condition_of: Ints, figure: Figure) -> None:
    figure.set_figheight(3.2 * len(targets))
    columns = 1 + any(one.agreement for one in targets)
    others = cycle(OTHER_COLOURS)
    colours = [CONDITION_COLOURS.get(one.name) or next(others) for one in targets[0].conditions]
    for target, row in zip(
        targets, figure.subplots(len(targets), columns, squeeze=False, sharey="row"), strict=True
    ):
        _conditions(row[0], target, condition_of, colours)
        if len(targets) > 1:
            row[0].set_title(target.target, loc="left", fontsize="medium")
        if target.agreement:
            _predictions(row[1], target, condition_of, colours)
        elif columns > 1:
            row[1].set_axis_off()


def _conditions(axes: Axes, target: Control, condition_of: Ints, colours: list[str]) -> None:
    rng = np.random.default_rng(0)
    for code, (condition, colour) in enumerate(zip(target.conditions, colours, strict=True)):
        values, mean = target.measured[condition_of == code], condition.mean
        _dots(axes, code + rng.uniform(-0.25, 0.25, len(values)), values, colour, code)
        axes.errorbar(code, mean.value, mean.high - mean.value, color="black", marker="_", ms=22, capsize=4)
    names = [condition.name for condition in target.conditions]
    axes.set_xticks(range(len(names)), names)
    if sum(map(len, names)) > 30:
        axes.tick_params("x", labelrotation=90)
    axes.set_ylabel("Measured (response units)")


def _predictions(axes: Axes, target: Control, condition_of: Ints, colours: list[str]) -> None:
    for code, (condition, colour) in enumerate(zip(target.conditions, colours, strict=True)):
        _dots(
            axes, target.predicted[condition_of == code], target.measured[condition_of == code], colour, code
        )
        axes.plot(
            condition.predicted,
            condition.mean.value,
            MARKERS[code % len(MARKERS)],
            color=colour,
            mec="black",
            ms=8,
            zorder=3,
        )
    limits = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
    axes.axline((0, 0), slope=1, color="black", lw=0.8, ls="--")
    axes.set(xlabel="Predicted (the encoder's units)", **limits)


def _dots(axes: Axes, x: Floats, y: Floats, colour: str, code: int) -> None:
    axes.scatter(
        x,
        y,
        s=10,
        color=colour,
        marker=MARKERS[code % len(MARKERS)],
        alpha=0.5,
        lw=0,
        rasterized=len(x) > 2000,
    )
