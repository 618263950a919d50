"""The report of `responses`: are the regions language regions, and how were the trials estimated?"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from stimdrive.base.arrays import Floats
from stimdrive.recordings.spaces import Space
from stimdrive.recordings.task_runs import Reading
from stimdrive.recordings.trial_responses import Estimation, Plan
from stimdrive.reports.maps import map_figure
from stimdrive.reports.page import BLUE, GREY, Draw, write_report

MOST_REGIONS_DRAWN = 40


def write_responses_report(
    folder: Path,
    result: Mapping[str, Any],
    regions: Mapping[str, list[Any]],
    overlap: tuple[Space, Floats],
    example: Plan,
    reading: Reading,
    estimation: Estimation,
    *,
    of_group: bool,
) -> None:
    """`regions` has the columns of regions.csv. `overlap` is the share of people who have each location."""
    measures = {"mean_response": "Sentences of the study, against rest"}
    if not np.isnan(result["localizer_effect"]):
        measures = {"localizer_effect": "Localiser: {} − {}, held out".format(*reading.contrast)} | measures
    figures: dict[str, Draw] = {"effects": partial(_effects, regions, measures, result["unit"])}
    space, share = overlap
    if draw := map_figure(space, np.where(share > 0, share, np.nan), "Share of people", example.brain):
        figures["regions"] = draw
    write_report(
        folder,
        "responses.html",
        figures,
        result=result,
        simulated=result["simulated"],
        reading=reading,
        estimation=estimation,
        unit=space.unit,
        whose="the participants" if of_group else example.person.name,
        localized=bool(example.person.localizer),
        has_confounds=any(run.confounds is not None for run in example.person.runs),
        n_regions=len(set(regions["region"])),
        most=MOST_REGIONS_DRAWN,
    )


def _effects(
    regions: Mapping[str, list[Any]], measures: Mapping[str, str], unit: str, figure: Figure
) -> None:
    names = list(dict.fromkeys(regions["region"]))[:MOST_REGIONS_DRAWN]
    figure.set_size_inches(7.5, 1.2 + 0.28 * len(names))
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for axes, (column, title) in zip(panels, measures.items(), strict=True):
        for row, name in enumerate(names):
            values = np.array(regions[column])[np.array(regions["region"]) == name]
            if len(values := values[~np.isnan(values)]):
                axes.barh(row, values.mean(), 0.7, color=BLUE, alpha=0.35)
                axes.plot(values, np.full(len(values), row), "o", color=BLUE, markersize=3.5)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set_title(title, fontsize=10)
        axes.set(xlabel=unit, yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.4, -0.6))
