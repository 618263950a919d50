"""What the figures of the `geometry` reports share."""

from collections.abc import Sequence
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stimdrive.reports.page import BLUE

# Without its palest end, which is lost on white.
DEPTH = ListedColormap(colormaps["viridis"](range(225)))
MOST_PANELS = 12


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


def depth_colour(layer: int | None, last: int | None) -> Any:
    return DEPTH((layer or 0) / last) if last else BLUE


def depth_bar(figure: Figure) -> None:
    bar = figure.colorbar(ScalarMappable(Normalize(0, 1), DEPTH), ax=figure.axes, aspect=30, label="Layer")
    bar.set_ticks([0, 1], labels=["0", "last"])
