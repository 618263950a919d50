"""The report on eigenspectra."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from stimdrive.analysis.geometry.exponents import Exponents, Labels
from stimdrive.analysis.geometry.power_law import EMPTY
from stimdrive.reports.geometry import MOST_PANELS, depth_bar, depth_colour, layer_curve, legend
from stimdrive.reports.page import BLUE, GREY, RED, write_report
from stimdrive.reports.series import panels, short, styles_of

_POWERS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
POINTS_DRAWN = 300


def write_spectrum_report(folder: Path, exponents: Exponents, labels: Labels | None, **values: Any) -> None:
    figures = {"spectra": partial(_spectra, exponents)}
    if len(exponents.ranking) > 1:
        figures["ranking"] = partial(_ranking, exponents)
    if len(exponents.fits) > len(exponents.ranking):
        figures["layers"] = partial(_layers, exponents)
    if labels:
        figures["accuracy"] = partial(_accuracy, exponents, labels.majority)
    write_report(
        folder,
        "geometry_spectrum.html",
        figures,
        own=exponents,
        labels=labels,
        cautions=exponents.cautions,
        most_panels=MOST_PANELS,
        **values,
    )


def _spectra(exponents: Exponents, figure: Figure) -> None:
    last = {one.source: (one, law) for one, law in exponents.ranking}
    ends, layered = np.array(exponents.ranks), len(exponents.fits) > len(last)
    for source, axes in panels(figure, list(last)[:MOST_PANELS], sharex=True, sharey=True).items():
        (top, law), own = last[source], [one for one, _ in exponents.fits if one.source == source]
        axes.set(xscale="log", yscale="log")
        for one in own:
            variances = one.spectrum.variances
            ranks = np.unique(np.geomspace(1, len(variances), POINTS_DRAWN).round().astype(int))
            shares = variances[ranks - 1] / np.abs(variances).sum()
            shares[shares < 100 * EMPTY] = np.nan
            axes.plot(ranks, shares, lw=1, color=depth_colour(one.layer, top.layer if layered else None))
        line = np.exp(law.intercept) * ends**-law.uncorrected / np.abs(top.spectrum.variances).sum()
        axes.plot(ends, line, color=RED, ls="--", lw=1.4)
        axes.axvspan(*ends, color=GREY, alpha=0.1, lw=0)
        axes.text(0.04, 0.05, f"α = {law.alpha:z.2f}", color=RED, transform=axes.transAxes)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda rank, _: f"{rank:,g}"))
        axes.yaxis.set_major_formatter(
            FuncFormatter(lambda share, _: "10" + f"{np.log10(share):z.0f}".translate(_POWERS))
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_minor_locator(NullLocator())
    figure.supxlabel("Rank", fontsize="medium")
    figure.supylabel("Share of variance", fontsize="medium")
    if layered:
        depth_bar(figure)


def _ranking(exponents: Exponents, figure: Figure) -> None:
    ranking, axes = exponents.ranking, figure.subplots()
    figure.set_figheight(0.9 + 0.24 * len(ranking))
    axes.axvline(1, color="black", lw=0.6, ls="--")
    alpha, low, high = np.array([(law.alpha, law.low, law.high) for _, law in ranking]).T
    axes.errorbar(alpha, range(len(ranking)), xerr=[alpha - low, high - alpha], fmt="o", ms=4, color=BLUE)
    axes.set_yticks(range(len(ranking)), [short(one.source) for one, _ in ranking])
    axes.set(xlabel="α", ylim=(len(ranking) - 0.5, -0.5))


def _layers(exponents: Exponents, figure: Figure) -> None:
    axes = figure.subplots()
    axes.axhline(1, color="black", lw=0.6)
    for source, style in styles_of(one.source for one, _ in exponents.fits).items():
        own = [
            (one.layer, law.alpha, law.low, law.high) for one, law in exponents.fits if one.source == source
        ]
        layer_curve(axes, own, style)
    axes.set_ylabel("α")
    legend(figure, axes)


def _accuracy(exponents: Exponents, majority: float, figure: Figure) -> None:
    axes = figure.subplots()
    axes.axvline(1, color="black", lw=0.6, ls="--")
    axes.axhline(majority, color="black", lw=0.6)
    for source, style in styles_of(one.source for one, _ in exponents.fits).items():
        alpha, accuracy = np.array(
            [(law.alpha, one.accuracy) for one, law in exponents.fits if one.source == source]
        ).T
        axes.plot(alpha, accuracy, lw=0.5, alpha=0.6, **style)
        axes.plot(alpha[-1], accuracy[-1], style["marker"], ms=8, color=style["color"])
    axes.set(xlabel="α", ylabel="Probe accuracy")
    legend(figure, axes)
