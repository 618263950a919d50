"""The report of a reading study."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from stimdrive.analysis.reading.conditions import WHOLE, Experiment
from stimdrive.analysis.reading.exclusions import Rules
from stimdrive.analysis.reading.surprisal import SPLITS, SurprisalEffect
from stimdrive.experiments.responses import Responses
from stimdrive.reports.page import BLUE, GREY, MARKERS, OTHER_COLOURS, RED, Draw, write_report
from stimdrive.stats.correlation import Interval
from stimdrive.stats.mixed import Estimate

FIGURES = ("regions_*.svg", "surprisal.svg", "participants.svg")
COLOURS = (BLUE, RED, *OTHER_COLOURS, GREY)


def write_reading_report(
    folder: Path,
    responses: Responses,
    participants: pd.DataFrame,
    experiments: Sequence[Experiment],
    effect: SurprisalEffect | None,
    rules: Rules,
    *,
    measure: str | None,
    log: bool,
    model: str | None,
    cautions: Sequence[str],
) -> None:
    label = measure or "Reading time (ms)"
    figures: dict[str, Draw] = {
        f"regions_{number}": partial(_regions, experiment, label, log)
        for number, experiment in enumerate(experiments, 1)
    }
    if effect:
        figures["surprisal"] = partial(_surprisal, effect, measure or "ms")
    if len(participants) > 1:
        figures["participants"] = partial(_participants, participants, rules, label)
    tests = [(region, one) for own in experiments for region in own.regions for one in region.contrasts]
    write_report(
        folder,
        "reading.html",
        figures,
        simulated=responses.simulated,
        data=responses.summary(),
        problems=responses.problems,
        excluded=int(participants["excluded"].ne("").sum()),
        asked=bool(participants["questions"].any()),
        experiments=experiments,
        tests=len(tests),
        clear=sorted(
            (pair for pair in tests if pair[1].corrected_p < 0.05), key=lambda pair: pair[1].effect.p
        ),
        formulas=list(dict.fromkeys(region.formula for region, _ in tests)),
        effect=effect,
        rules=rules,
        bounds=[
            f"{side} {bound:g}"
            for side, bound in (("below", rules.min_time), ("above", rules.max_time))
            if np.isfinite(bound)
        ],
        measure=measure,
        log=log,
        model=model,
        splits=SPLITS,
        cautions=cautions,
        amount=lambda value: f"{value:+z.{max(0, 2 - int(np.floor(np.log10(abs(value) or 1))))}f}".replace(
            "-", "−"
        ),
    )


def _regions(experiment: Experiment, label: str, log: bool, figure: Figure) -> None:
    figure.set_figheight(5.4)
    means, effects = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    regions = experiment.regions
    series = [
        {
            name: {at: one.means[name] for at, one in enumerate(regions) if name in one.means}
            for name in experiment.conditions
        },
        dict[str, dict[int, Estimate]](),
    ]
    for at, region in enumerate(regions):
        for one in region.contrasts:
            series[1].setdefault(one.name, {})[at] = one.effect
    series[1] = dict(list(series[1].items())[: len(COLOURS)])
    for axes, lines in zip((means, effects), series, strict=True):
        for code, (name, points) in enumerate(lines.items()):
            ends = np.array([(one.value, one.low, one.high) for one in points.values()]).reshape(-1, 3).T
            if log:
                ends = np.exp(ends) if axes is means else 100 * np.expm1(ends)
            x = np.array(list(points)) + 0.4 * (code - (len(lines) - 1) / 2) / len(lines)
            # Contrasts must not be mistaken for the conditions above them.
            colour = COLOURS[code % len(COLOURS)] if axes is means else str(0.7 * code / len(lines))
            _bars(axes, x, ends, colour, MARKERS[code % len(MARKERS)], name)
            if axes is means:
                along = [regions[at].name != WHOLE for at in points]
                axes.plot(x[along], ends[0][along], color=colour, lw=1)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    effects.axhline(0, color="black", lw=0.6)
    names = [region.name if experiment.labelled else region.name.removeprefix("word ") for region in regions]
    upright = sum(map(len, names)) < 45
    effects.set_xticks(
        range(len(names)), names, rotation=0 if upright else 45, ha="center" if upright else "right"
    )
    effects.set(xlabel="Region" if experiment.labelled else "Word", ylabel="Difference" + " (%)" * log)
    means.set_ylabel(label)


def _surprisal(effect: SurprisalEffect, unit: str, figure: Figure) -> None:
    shape, lags, fit = figure.subplots(1, 3, width_ratios=(3, 2, 2))
    bits = np.array([one.surprisal for one in effect.shape])
    centre = np.average(bits, weights=[one.words for one in effect.shape])
    shape.plot(bits, (bits - centre) * effect.slopes[0].value, color=GREY, lw=1, ls="--")
    _bars(shape, bits, _ends([one.effect for one in effect.shape]), BLUE)
    shape.set(xlabel="Surprisal (bits)", ylabel=f"Against the mean word ({unit})")

    _bars(lags, range(len(effect.slopes)), _ends(effect.slopes), BLUE)
    lags.axhline(0, color="black", lw=0.6)
    lags.set(xticks=range(len(effect.slopes)), xlim=(-0.5, len(effect.slopes) - 0.5))
    lags.set(xlabel="Words later", ylabel=f"Slope ({unit} a bit)")

    fit.bar([0, 1], [effect.baseline_r.value, effect.r.value], 0.6, color=[GREY, BLUE])
    _bars(fit, [0, 1], _ends([effect.baseline_r, effect.r]), "black", "")
    if not np.isnan(effect.ceiling):
        fit.axhline(effect.ceiling, color="black", lw=0.8, ls=":")
        fit.annotate(
            "ceiling",
            (0.5, effect.ceiling),
            (0, 2),
            textcoords="offset points",
            ha="center",
            fontsize="small",
        )
    fit.set_xticks([0, 1], ["baseline", "with\nsurprisal"])
    fit.set_ylabel("Held-out r")


def _participants(people: pd.DataFrame, rules: Rules, label: str, figure: Figure) -> None:
    figure.set_figheight(2.8)
    axes, asked = figure.subplots(), people["accuracy"].notna().all()
    share = 100 * people["accuracy" if asked else "outside"]
    for name, own, colour, marker in (
        ("kept", people["excluded"] == "", BLUE, "o"),
        ("left out", people["excluded"] != "", RED, "x"),
    ):
        axes.scatter(people["median"][own], share[own], 18, colour, marker=marker, alpha=0.7, label=name)
    axes.axhline(100 * (rules.min_accuracy if asked else rules.max_outside), color="black", lw=0.8, ls="--")
    axes.set(xlabel=f"{label}, median", ylabel="Questions right (%)" if asked else "Out of range (%)")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")


def _ends(intervals: Sequence[Interval]) -> np.ndarray:
    return np.array([(one.value, one.low, one.high) for one in intervals]).T


def _bars(
    axes: Axes, x: ArrayLike, ends: np.ndarray, colour: str, marker: str = "o", label: str = ""
) -> None:
    # A label that starts with an underscore would be hidden from the legend.
    axes.errorbar(
        x,
        ends[0],
        np.abs(ends[1:] - ends[0]),
        color=colour,
        marker=marker,
        ms=4,
        ls="",
        lw=1,
        label=f" {label}",
    )
