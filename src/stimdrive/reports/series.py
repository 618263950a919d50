"""Figures of several models: a look for each, and a panel for each part."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stimdrive.reports.page import LINES, MARKERS, PALETTE

LONGEST_NAME = 40


def short(name: str) -> str:
    """A name that fits a figure. matplotlib would leave one that starts with an underscore out of a legend."""
    name = (
        name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME // 2]}…{name[1 - LONGEST_NAME // 2 :]}"
    )
    return " " * name.startswith("_") + name


def styles_of(sources: Iterable[str]) -> dict[str, dict[str, Any]]:
    looks = zip(cycle(MARKERS), cycle(PALETTE), cycle(LINES[1:]))
    return {
        name: {"color": colour, "marker": marker, "ms": 4, "ls": line, "label": short(name)}
        for name, (marker, colour, line) in zip(dict.fromkeys(sources), looks, strict=False)
    }


def panels(
    figure: Figure, names: Sequence[str], height: float = 2.3, across: int = 3, **sharing: Any
) -> dict[str, Axes]:
    """One for each name, in rows of `height` inches."""
    columns = min(len(names), 2 if len(names) == 4 and across == 3 else across)
    rows = -(-len(names) // columns)
    figure.set_figheight(0.8 + height * rows)
    grid = figure.subplots(rows, columns, squeeze=False, **sharing).ravel()
    for spare in grid[len(names) :]:
        spare.set_visible(False)
    for axes, name in zip(grid, names, strict=False):
        axes.set_title(short(name), loc="left", fontsize="small")
    return dict(zip(names, grid, strict=False))
