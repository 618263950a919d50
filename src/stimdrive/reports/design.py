"""The report of a stimulus set."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stimdrive.drive.forecast import PARTICIPANT_SPREAD
from stimdrive.drive.objective import CONDITIONS
from stimdrive.drive.stimulus_set import StimulusSet
from stimdrive.encoders.encoder import QUANTILES
from stimdrive.reports.page import CONDITION_COLOURS, LINES, write_report

MOST_LISTED = 2000
_UNITS = {
    "words": "Words",
    "characters": "Characters",
    "punctuation": "Punctuation marks",
    "frequency": "Word frequency (Zipf)",
    "surprisal": "Surprisal (bits a word)",
    "predicted_hold": "Held target (response units)",
}
_LINES = dict(zip(CONDITIONS, LINES, strict=False))


def write_design_report(folder: Path, result: StimulusSet, effects: Sequence[Any]) -> None:
    """`effects` has, for each stimulus, its words' effects on the prediction, or no array."""
    sizes = [np.abs(own) for own in effects if isinstance(own, np.ndarray)]
    full = float(np.quantile(np.concatenate(sizes), 0.95)) or 1
    listed: dict[str, list[Any]] = {condition: [] for condition in CONDITIONS}
    for row, own in zip(result.stimuli.itertuples(), effects, strict=True):
        words = str(row.sentence).split()
        pushes = own if isinstance(own, np.ndarray) else np.zeros(len(words))
        shades = np.clip(np.trunc(3 * pushes / full), -3, 3).astype(int)
        listed[str(row.condition)].append(
            (row.item, list(zip(words, pushes, shades, strict=True)), row.predicted)
        )
    figures = {"forecast": _forecast, "scores": _scores, "matching": _matching}
    write_report(
        folder,
        "design.html",
        {name: partial(draw, result) for name, draw in figures.items()},
        result=result,
        simulated=result.record.simulated,
        record=result.record,
        forecast=result.forecast,
        means=result.stimuli.groupby("condition")[list(result.balance)].mean().to_dict(),
        listed={condition: rows[:MOST_LISTED] for condition, rows in listed.items()},
        participant_spread=PARTICIPANT_SPREAD,
    )


def _forecast(result: StimulusSet, figure: Figure) -> None:
    figure.set_figheight(2.4)
    axes, order = figure.subplots(), ["suppress", "baseline", "drive"]
    for place, condition in enumerate(order):
        expected, colour = result.forecast.conditions[condition], CONDITION_COLOURS[condition]
        axes.plot([expected.low, expected.high], [place, place], color=colour, lw=3)
        axes.plot(expected.value, place, "o", color=colour, ms=9)
        axes.plot(result.forecast.predicted[condition], place, "x", color="black")
    axes.plot([], "o-", color="black", label="forecast, with its 95% interval")
    axes.plot([], "x", color="black", label="raw prediction")
    axes.set(
        yticks=range(3),
        yticklabels=order,
        ylim=(-0.5, 2.5),
        xlabel="Mean response (the training data's units)",
    )
    figure.legend(loc="outside upper center", ncols=2)


def _scores(result: StimulusSet, figure: Figure) -> None:
    axes, stimuli, quantiles = figure.subplots(), result.stimuli, result.record.corpus.quantiles
    edges = np.histogram_bin_edges(np.concatenate([stimuli["predicted"], quantiles]), 45)
    shares = 100 * np.diff(np.interp(edges, quantiles, QUANTILES))
    axes.stairs(shares, edges, fill=True, color="#dddddd", label="all candidates")
    for condition in CONDITIONS:
        own = stimuli.loc[stimuli["condition"] == condition, "predicted"]
        shares = 100 * np.histogram(own, edges)[0] / len(own)
        axes.stairs(
            shares, edges, color=CONDITION_COLOURS[condition], ls=_LINES[condition], lw=1.6, label=condition
        )
    axes.set(xlabel="Predicted response (the training data's units)", ylabel="Sentences (%)")
    figure.legend(loc="outside upper center", ncols=4)


def _matching(result: StimulusSet, figure: Figure) -> None:
    names, stimuli = list(result.balance), result.stimuli
    rows = -(-len(names) // 3)
    figure.set_figheight(0.4 + 2.2 * rows)
    for place, name in enumerate(names):
        axes, values = figure.add_subplot(rows, 3, place + 1), stimuli[name].to_numpy(float)
        low, high, whole = values.min(), values.max(), not (values % 1).any()
        step = np.ceil((high - low + 1) / 15)
        edges = np.arange(low - 0.5, high + step, step) if whole else np.histogram_bin_edges(values, 15)
        for condition in CONDITIONS:
            own = values[stimuli["condition"] == condition]
            style: dict[str, Any] = {
                "color": CONDITION_COLOURS[condition],
                "ls": _LINES[condition],
                "lw": 1.6,
            }
            axes.stairs(np.histogram(own, edges)[0], edges, label=None if place else condition, **style)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=whole, min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set(xlabel=_UNITS.get(name, name), ylabel="Sentences")
    figure.legend(loc="outside upper center", ncols=3)
