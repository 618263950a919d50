"""The report of a lag analysis."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stimdrive.analysis.lags import CONTRASTS, CONTROLLED, KINDS, Curve, Lags, ParticipantLags, spans
from stimdrive.encoders.features.recipes import WordRecipe
from stimdrive.reports.page import BLUE, GREY, LINES, MARKERS, RED, write_report

COLOURS = dict(zip(KINDS, (BLUE, RED, GREY), strict=True))
MOST_TARGETS_NAMED = 30
LAG_LABEL = "Lag from word onset (s)"


def write_lags_report(
    folder: Path,
    lags: Lags,
    curves: Mapping[str, Curve],
    people: Sequence[ParticipantLags],
    recipes: Mapping[str, WordRecipe],
    settings: Mapping[str, Any],
    cautions: Sequence[str],
    left_out: Mapping[str, int],
) -> None:
    figures = {"lags": _models, "contrasts": _contrasts}
    write_report(
        folder,
        "lags.html",
        {name: partial(draw, lags, curves) for name, draw in figures.items()}
        | {"targets": partial(_targets, lags, people)},
        lags=lags,
        curves=curves,
        clear={name: spans(lags, curve.clear) for name, curve in curves.items()},
        early={name: spans(lags, curve.clear & lags.before_onset) for name, curve in curves.items()},
        controlled=CONTROLLED,
        people=people,
        recipes=recipes,
        cautions=cautions,
        left_out=left_out,
        **settings,
    )


def _models(lags: Lags, curves: Mapping[str, Curve], figure: Figure) -> None:
    left, right = figure.subplots(1, 2, sharey=True)
    for axes, suffix, title in [(left, "", "Each word's vector"), (right, CONTROLLED, "Neighbours removed")]:
        _draw(axes, lags, {kind: curves[kind + suffix] for kind in KINDS})
        axes.set_title(title, loc="left", fontsize="medium")
    left.set_ylabel("Held-out r")
    figure.legend(*left.get_legend_handles_labels(), loc="outside upper right", ncols=3)


def _contrasts(lags: Lags, curves: Mapping[str, Curve], figure: Figure) -> None:
    figure.set_figheight(2.6)
    panels = figure.subplots(1, len(CONTRASTS), sharey=True)
    for axes, (name, (_, other)) in zip(panels, CONTRASTS.items(), strict=True):
        _draw(axes, lags, {KINDS[other]: curves[name]})
        axes.set_title(f"Contextual minus {KINDS[other]}", loc="left", fontsize="medium")
    panels[0].set_ylabel("Difference in r")


def _draw(axes: Axes, lags: Lags, curves: Mapping[str, Curve]) -> None:
    axes.axhline(0, color="black", lw=0.6)
    axes.axvline(0, color="black", lw=0.6, ls="--")
    for row, (kind, curve) in enumerate(curves.items()):
        code = list(KINDS).index(kind)
        colour, clear = COLOURS[kind], lags.seconds[curve.clear]
        axes.fill_between(lags.seconds, curve.low, curve.high, color=colour, alpha=0.15, lw=0)
        axes.plot(
            lags.seconds,
            curve.value,
            color=colour,
            ls=LINES[code],
            label=kind,
            marker=MARKERS[code],
            ms=3.5,
            markevery=[]
            if len(lags.seconds) > 1
            else None,  # Marks mean significance, and the legend has them.
        )
        heights = np.full(len(clear), 0.98 - 0.03 * row)
        axes.plot(clear, heights, MARKERS[code], ms=2.5, color=colour, transform=axes.get_xaxis_transform())
    axes.margins(y=0.15)
    axes.set_xlabel(LAG_LABEL)


def _targets(lags: Lags, people: Sequence[ParticipantLags], figure: Figure) -> None:
    each = [one.each[KINDS[0]].value.T for one in people]
    if (
        all(one.targets == people[0].targets for one in people)
        and len(people[0].targets) <= MOST_TARGETS_NAMED
    ):
        r, names = np.mean(each, axis=0), np.array(people[0].targets)
    else:
        r, names = np.vstack(each), None
    order, limit, axes = np.argsort(r.max(1)), max(np.abs(r).max(), 1e-6), figure.subplots()
    half = np.diff(lags.seconds).mean() / 2 if len(lags.seconds) > 1 else 0.5
    extent = (lags.seconds[0] - half, lags.seconds[-1] + half, -0.5, len(r) - 0.5)
    image = axes.imshow(
        r[order], "RdBu_r", aspect="auto", vmin=-limit, vmax=limit, origin="lower", extent=extent
    )
    if names is None:
        axes.set(yticks=[], ylabel=f"{len(r):,} targets")
    else:
        figure.set_figheight(max(2.6, 1 + 0.18 * len(r)))
        axes.set_yticks(range(len(r)), names[order])
        axes.set_ylabel("Target")
    axes.set_xlabel(LAG_LABEL)
    figure.colorbar(image, label="Held-out r")
