"""The report of a representational similarity analysis."""

from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from stimdrive.analysis.geometry.rsa import Rsa
from stimdrive.analysis.geometry.sources import label_of
from stimdrive.reports.geometry import layer_curve, legend
from stimdrive.reports.page import GREY, write_report
from stimdrive.reports.series import short, styles_of

MOST_NAMED, MOST_NUMBERED = 32, 10


def write_rsa_report(folder: Path, rsa: Rsa, **values: Any) -> None:
    figures = {"similarity": partial(_heat_map, rsa)}
    if len(rsa.scores) > len(rsa.best):
        figures["layers"] = partial(_layers, rsa)
    write_report(
        folder, "geometry_rsa.html", figures, rsa=rsa, cautions=rsa.cautions, label_of=label_of, **values
    )


def _heat_map(rsa: Rsa, figure: Figure) -> None:
    count, axes = len(rsa.labels), figure.subplots()
    figure.set_figheight(6.2 if count > MOST_NUMBERED else 4.5)
    shown = np.ma.masked_array(rsa.matrix, np.eye(count, dtype=bool))
    image = axes.imshow(
        shown, "viridis", vmin=min(float(shown.min()), 0), interpolation="none", aspect="auto"
    )
    figure.colorbar(image, label="Similarity", shrink=0.7)
    names = [name for name, _ in rsa.labels]
    if count > MOST_NAMED and rsa.n_people > 1:
        names[-rsa.n_people :] = ["participants"] * rsa.n_people
    sizes = {name: len(list(own)) for name, own in groupby(names)}
    ends = np.cumsum(list(sizes.values()))
    for end in ends[:-1] if count > len(sizes) else []:
        axes.axhline(end - 0.5, color="white", lw=1)
        axes.axvline(end - 0.5, color="white", lw=1)
    if count <= MOST_NAMED:
        places, names = np.arange(count), [label_of(*one) for one in rsa.labels]
    else:
        places, names = ends - (np.array(list(sizes.values())) + 1) / 2, list(sizes)
    axes.set_xticks(
        places, map(short, names), rotation=45, ha="right", rotation_mode="anchor", fontsize="small"
    )
    axes.set_yticks(places, map(short, names), fontsize="small")
    axes.spines[:].set_visible(False)
    for row, column in np.argwhere(~shown.mask) if count <= MOST_NUMBERED else []:
        value = rsa.matrix[row, column]
        colour = "black" if float(np.asarray(image.norm(value))) > 0.6 else "white"
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", color=colour, fontsize="x-small")


def _layers(rsa: Rsa, figure: Figure) -> None:
    axes = figure.subplots()
    axes.axhline(0, color="black", lw=0.6)
    for source, style in styles_of(one.source for one in rsa.scores).items():
        own = [(one.layer, one.similarity, one.low, one.high) for one in rsa.scores if one.source == source]
        layer_curve(axes, own, style)
    if rsa.ceiling and rsa.ceiling.agree:
        axes.axhspan(rsa.ceiling.lower, rsa.ceiling.upper, color=GREY, alpha=0.2, lw=0, label="ceiling")
    axes.set_ylabel("Similarity")
    legend(figure, axes)
