"""One HTML page that opens offline, with its figures also saved as vector files."""

import base64
import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
RED, BLUE, GREY, GREEN = "#D55E00", "#0072B2", "#777777", "#009E73"
PALETTE = (BLUE, RED, GREEN, "#CC79A7", "#E69F00", "#56B4E9", GREY)
CONDITION_COLOURS = {"drive": RED, "suppress": BLUE, "baseline": GREY}
OTHER_COLOURS = (GREEN, "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# Colour never stands alone: series differ in one of these too.
MARKERS, LINES, HATCHES = "osD^vP*X", ("-", "--", ":", "-."), ("", "///", "..")
RASTER_DPI = 300  # Of what is too dense for vectors, such as the cortex.

STYLE: Any = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,
    "hatch.color": "white",
    "svg.fonttype": "none",
    "svg.hashsalt": "stimdrive",
    "figure.figsize": (7.5, 3.2),
}

Draw = Callable[[Figure], None]


def write_report(
    folder: Path, template: str, figures: Mapping[str, Draw], *, simulated: bool = False, **values: Any
) -> None:
    """Write `report.html` from a template, and each figure to `figures/NAME.svg`.

    `simulated` marks the title, and each figure too, since figures travel without their page.
    """
    (folder / "figures").mkdir(exist_ok=True)
    sources = {}
    for name, draw in figures.items():
        svg = _svg(draw, simulated)
        (folder / "figures" / f"{name}.svg").write_bytes(svg)
        sources[name] = "data:image/svg+xml;base64," + base64.b64encode(svg).decode()

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stimdrive.reports"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "count": "{:,}".format,
        "fixed": lambda value, places=2: f"{value:z.{places}f}".replace("-", "−"),
        "signed": lambda value, places=2: f"{value:+z.{places}f}".replace("-", "−"),
        "percent": lambda value, places=0: f"{value:z.{places}%}",
    }
    page = environment.get_template(template).render(figures=sources, simulated=simulated, **values)
    (folder / "report.html").write_text(page, encoding="utf-8")


def _svg(draw: Draw, simulated: bool) -> bytes:
    with matplotlib.rc_context(STYLE):
        layout, svg = ConstrainedLayoutEngine(), io.BytesIO()
        figure = Figure(dpi=72, layout=layout)
        FigureCanvasSVG(figure)
        draw(figure)
        if simulated:
            figure.supxlabel("Simulated data", x=0.995, ha="right", fontsize="small", color=RED)
        # Left to itself, savefig would draw everything twice.
        layout.execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(svg, format="svg", dpi=RASTER_DPI, metadata={"Date": None})
    return svg.getvalue()
