"""What the figures of the `geometry` reports share."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stimdrive.reports.page import BLUE, LINES, MARKERS, PALETTE

# Without its palest end, which is lost on white.
DEPTH = ListedColormap(colormaps["viridis"](range(225)))
MOST_PANELS, LONGEST_NAME = 12, 40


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


def layer_curve(
    axes: Axes, points: Sequence[tuple[int | None, float, float, float]], style: dict[str, Any]
) -> None:
    """From each layer's number, value and interval. A source with one layer is a level line."""
    layers, values, low, high = zip(*points, strict=True)
    if len(points) == 1:
        axes.axhline(values[0], color=style["color"], label=style["label"], ls=style["ls"], lw=1.2)
        axes.axhspan(low[0], high[0], color=style["color"], alpha=0.1, lw=0)
    else:
        axes.fill_between(layers, low, high, color=style["color"], alpha=0.15, lw=0)
        axes.plot(layers, values, **style)[0].set_linestyle("-")
    axes.set_xlabel("Layer")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def legend(figure: Figure, axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    figure.set_figheight(max(figure.get_figheight(), 0.2 * len(labels) + 0.3))
    figure.legend(handles, labels, loc="outside right upper", fontsize="small")


def panels(figure: Figure, names: Sequence[str], **sharing: bool) -> dict[str, Axes]:
    """One for each of the first names, three to a row."""
    names = names[:MOST_PANELS]
    columns = min(len(names), 2 if len(names) == 4 else 3)
    rows = -(-len(names) // columns)
    figure.set_figheight(0.8 + 2.3 * rows)
    grid = figure.subplots(rows, columns, squeeze=False, **sharing).ravel()  # type: ignore[call-overload]
    for spare in grid[len(names) :]:
        spare.set_visible(False)
    for axes, name in zip(grid, names, strict=False):
        axes.set_title(short(name), loc="left", fontsize="small")
    return dict(zip(names, grid, strict=False))


def depth_colour(layer: int | None, last: int | None) -> Any:
    return DEPTH((layer or 0) / last) if last else BLUE


def depth_bar(figure: Figure) -> None:
    bar = figure.colorbar(ScalarMappable(Normalize(0, 1), DEPTH), ax=figure.axes, aspect=30, label="Layer")
    bar.set_ticks([0, 1], labels=["0", "last"])
