"""One HTML page that opens offline, with its figures also saved as vector files."""

import base64
import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
RED, BLUE, GREY, GREEN = "#D55E00", "#0072B2", "#777777", "#009E73"
CONDITION_COLOURS = {"drive": RED, "suppress": BLUE, "baseline": GREY}

STYLE: Any = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "stimdrive",
    "figure.figsize": (7.5, 3.2),
    "figure.constrained_layout.use": True,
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
        with matplotlib.rc_context(STYLE):
            figure, svg = Figure(), io.BytesIO()
            draw(figure)
            if simulated:
                figure.supxlabel("Simulated data", x=0.995, ha="right", fontsize="small", color=RED)
            figure.savefig(svg, format="svg", metadata={"Date": None})
        (folder / "figures" / f"{name}.svg").write_bytes(svg.getvalue())
        sources[name] = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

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
