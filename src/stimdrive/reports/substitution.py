"""The report of a word-substitution test."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from stimdrive.analysis.substitution import ALL_PROBES, BLOCK_S, MISSED
from stimdrive.analysis.substitution_probes import RANDOM, TRUE
from stimdrive.analysis.substitution_study import Tested
from stimdrive.base.summary import counted
from stimdrive.reports.maps import map_figure
from stimdrive.reports.page import BLUE, GREY, Draw, write_report

TITLES = {ALL_PROBES: "All probes", MISSED: "Probes that every source missed"}
MOST_MAPS = 8


def write_substitution_report(
    folder: Path, summary: Mapping[str, Any], people: Sequence[Tested], n_random: int, level: float
) -> None:
    sets = {row["probes"]: row["count"] for row in summary["sources"]}
    figures: dict[str, Draw] = {"sources": partial(_sources, summary["contrasts"], sets, people)}
    maps: dict[str, str] = {}
    found = [(one, own) for one in people for own in one.contrasts if (own.q <= level).any()]
    # Guess against guess is the question, and the references only the check.
    for one, own in sorted(found, key=lambda pair: (pair[1].first == TRUE) + (pair[1].second == RANDOM)):
        shown = np.where(own.q <= level, own.each.value, np.nan)
        if len(maps) < MOST_MAPS and (draw := map_figure(one.space, shown, "Difference in MSE (SD²)")):
            name = f"map_{len(maps) + 1}"
            figures[name] = draw
            maps[name] = (
                f"{TITLES[own.probes]}{f', in {one.participant}' * (len(people) > 1)}: {own.first} minus {own.second}, "
                "where it is significant."
            )
    write_report(
        folder,
        "substitution.html",
        figures,
        **{key: summary[key] for key in ("sources", "contrasts", "cautions", "window", "targets")},
        simulated=summary["simulated"],
        sets=sets,
        titles=TITLES,
        maps=maps,
        left_out=counted(summary["left_out"]),
        n_random=n_random,
        level=level,
        block_s=BLOCK_S,
    )


def _sources(
    contrasts: Sequence[Mapping[str, Any]], sets: Mapping[str, int], people: Sequence[Tested], figure: Figure
) -> None:
    panels = figure.subplots(1, len(sets), sharey=True, squeeze=False)[0]
    for axes, (name, count) in zip(panels, sets.items(), strict=True):
        rows = [row for row in contrasts if row["probes"] == name and row["first"] == TRUE]
        places, sources = np.arange(len(rows)), [row["second"] for row in rows]
        colours = [GREY if source == RANDOM else BLUE for source in sources]
        axes.bar(sources, [-row["difference"] for row in rows], color=colours, alpha=0.55)
        axes.vlines(places, [-row["high"] for row in rows], [-row["low"] for row in rows], color="black")
        for one in people if len(people) > 1 else ():
            own = [-c.overall.value[0] for c in one.contrasts if c.probes == name and c.first == TRUE]
            axes.plot(places[: len(own)] + 0.2, own, "o", color="black", ms=2.5)
        axes.axhline(0, color="black", lw=0.8)
        axes.set_title(f"{TITLES[name]} ({count:,})", fontsize=10)
        axes.set_xlabel("Source of the word")
    panels[0].set(ylabel="MSE above the true words' (SD²)")
