"""The report on stability under context."""

from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from stimdrive.analysis.geometry.stability import Stability
from stimdrive.reports.geometry import MOST_PANELS, depth_bar, depth_colour, layer_curve, legend
from stimdrive.reports.page import write_report
from stimdrive.reports.series import panels, styles_of


def write_stability_report(folder: Path, stability: Stability, **values: Any) -> None:
    figures = {"layers": partial(_layers, stability)}
    for name, fewest_steps in [("stability", 2), ("change", 3)]:
        if stability.n_steps >= fewest_steps:
            figures[name] = partial(_by_context, stability, name)
    if stability.senses:
        figures["senses"] = partial(_senses, stability)
    write_report(
        folder,
        "geometry_stability.html",
        figures,
        own=stability,
        cautions=[],
        most_panels=MOST_PANELS,
        **values,
    )


def _layers(stability: Stability, figure: Figure) -> None:
    axes, curves = figure.subplots(), stability.curves
    for source, style in styles_of(curves).items():
        first = [steps[0] for steps in curves[source].values()]
        layer_curve(axes, [(one.layer, one.stability, one.low, one.high) for one in first], style)
    axes.set_ylabel("Stability")
    legend(figure, axes)


def _by_context(stability: Stability, field: str, figure: Figure) -> None:
    curves, steps = stability.curves, range(field == "change", stability.n_steps)
    for source, axes in panels(figure, list(curves)[:MOST_PANELS], sharey=True).items():
        for layer, own in curves[source].items():
            values = [getattr(own[at], field) for at in steps]
            axes.plot(steps, values, "o-", ms=3, color=depth_colour(layer, max(curves[source])))
        ticks = steps[:: -(-len(steps) // 5)]
        axes.set_xticks(ticks, [f"{at}→{at + 1}" for at in ticks], fontsize="small")
    figure.supxlabel("Sentences of context", fontsize="medium")
    figure.supylabel("Stability" if field == "stability" else "Change in stability", fontsize="medium")
    depth_bar(figure)


def _senses(stability: Stability, figure: Figure) -> None:
    axes = figure.subplots()
    axes.axhline(stability.majority, color="black", lw=0.6)
    for source, style in styles_of(one.source for one in stability.senses).items():
        own = [
            (one.layer, one.accuracy, one.low, one.high) for one in stability.senses if one.source == source
        ]
        layer_curve(axes, own, style)
    axes.set_ylabel("Accuracy on same or different sense")
    legend(figure, axes)
