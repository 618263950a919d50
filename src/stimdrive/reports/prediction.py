"""The report of people's guesses at the next word."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from stimdrive.analysis.prediction.cleaning import TYPO
from stimdrive.analysis.prediction.contrasts import ACCURACY, COMMONEST, KL, NOISE, OWN, SIMILARITY, Key
from stimdrive.analysis.prediction.findings import Findings
from stimdrive.base.arrays import Floats
from stimdrive.reports.page import BLUE, GREEN, GREY, HATCHES, MARKERS, RED, Draw, write_report
from stimdrive.stats.mixed import Estimate

MOST_MODELS_DRAWN, MOST_TYPOS_LISTED = 4, 20


def write_prediction_report(
    folder: Path,
    found: Findings,
    changes: pd.DataFrame,
    cleaning: Mapping[str, int],
    cautions: Sequence[str],
    settings: Mapping[str, Any],
) -> None:
    means, figures = found.comparison.means, dict[str, Draw](kl=partial(_kl, found))
    if Key(ACCURACY, found.modalities[0]) in means:
        figures |= {"accuracy": partial(_accuracy, found), "cloze": partial(_cloze, found)}
    typos = changes[changes["change"].str.contains(TYPO)]
    commonest = (
        typos.groupby([typos["typed"].str.lower(), "guess"])["count"].sum().nlargest(MOST_TYPOS_LISTED)
    )
    rows = found.responses.rows
    write_report(
        folder,
        "prediction.html",
        figures,
        simulated=found.responses.simulated,
        key=Key,
        found=found,
        means=means,
        measures=list(dict.fromkeys(key.measure for key in means)),
        contrasts={(one.first, one.second): one for one in found.comparison.contrasts},
        people=rows[rows["participant"] != ""].groupby("modality")["participant"].nunique().to_dict(),
        guesses=int(rows["count"][rows["guess"] != ""].sum()),
        drawn=MOST_MODELS_DRAWN,
        typos=list(commonest.index),
        cleaning=cleaning,
        cautions=cautions,
        settings=settings,
        problems=found.responses.problems,
    )


def _colours(found: Findings) -> dict[str, str]:
    return dict(zip(found.modalities, (RED, BLUE)[-len(found.modalities) :], strict=True))


def _accuracy(found: Findings, figure: Figure) -> None:
    means, colours, models = found.comparison.means, _colours(found), list(found.models)[:MOST_MODELS_DRAWN]
    exact, similar = figure.subplots(1, 2)
    for axes, measure in ((exact, ACCURACY), (similar, SIMILARITY)):
        groups = {
            "each\nperson": [Key(measure, name) for name in colours],
            "commonest\nguess": [Key(COMMONEST + measure, name) for name in colours],
            **{model[:20]: [Key(measure, model=model)] for model in models},
        }
        start, centres = 0.0, []
        for keys in groups.values():
            for at, key in enumerate(keys):
                label = key.people if key.measure == ACCURACY else None
                axes.bar(
                    start + at,
                    means[key].value,
                    0.9,
                    color=colours.get(key.people, GREY),
                    hatch=HATCHES[at],
                    label=label,
                )
                _interval(axes, start + at, means[key])
            centres.append(start + (len(keys) - 1) / 2)
            start += max(len(keys) + 0.7, 2)
        axes.set_xticks(centres, list(groups), rotation=90 * (len(models) > 1))
    exact.set_ylabel("Exactly right")
    exact.yaxis.set_major_formatter(PercentFormatter(1))
    similar.set_ylabel("Cosine with the true word")
    if len(colours) > 1:
        figure.legend(loc="outside upper center", ncols=2)


def _kl(found: Findings, figure: Figure) -> None:
    values, colours, models = found.comparison.values, _colours(found), list(found.models)[:MOST_MODELS_DRAWN]
    figure.set_figheight(3.2 * len(models))
    rng, sources = np.random.default_rng(0), colours | {OWN: GREEN, NOISE: GREY}
    for model, row in zip(models, figure.subplots(len(models), len(colours), squeeze=False), strict=True):
        for at, (name, colour) in enumerate(sources.items()):
            own = values[Key(KL, name, model)]
            _dots(row[0], at + rng.uniform(-0.28, 0.28, len(own)), own, colour)
            _interval(row[0], at, found.comparison.means[Key(KL, name, model)], marker="_")
        row[0].set_xticks(range(len(sources)), [*colours, "own\nguesses", "sampling\nnoise"])
        row[0].set_ylabel(f"KL to {model[:20]} (nats)")
        if len(colours) > 1:
            first, second = (values[Key(KL, name, model)] for name in colours)
            _dots(row[1], second, first, "black")
            row[1].axline((0, 0), slope=1, color=GREY, lw=0.8, ls="--")
            row[1].set(xlabel=f"KL, {found.modalities[1]} (nats)", ylabel=f"KL, {found.modalities[0]} (nats)")


def _cloze(found: Findings, figure: Figure) -> None:
    probes, model, colours = found.tables["probes"], next(iter(found.models)), _colours(found)
    table = found.tables["models"]
    surprisal = table["surprisal"][table["model"] == model].to_numpy()
    quadrants = found.compared.get("quadrant")
    axes = figure.subplots(1, 1 + (quadrants is not None), squeeze=False)[0]
    for (name, colour), marker in zip(colours.items(), MARKERS[::3], strict=False):
        own = (probes["modality"] == name).to_numpy()
        _dots(axes[0], surprisal[own], probes["cloze"].to_numpy()[own], colour, name, marker)
    axes[0].set(xlabel=f"Surprisal under {model[:20]} (bits)", ylabel="Cloze probability")
    if len(colours) > 1:
        axes[0].legend(loc="upper right", markerscale=2, handletextpad=0)
    if quadrants is not None:
        sources = {Key(ACCURACY, name): colour for name, colour in colours.items()} | {
            Key(ACCURACY, model=model): GREY
        }
        for at, (key, colour) in enumerate(sources.items()):
            shares = pd.Series(found.comparison.values[key]).groupby(quadrants.to_numpy()).mean()
            axes[1].barh(
                np.arange(len(shares)) + at / 4,
                shares,
                0.23,
                color=colour,
                hatch=HATCHES[at],
                label=key.source,
            )
        labels = [str(name).replace(", ", ",\n") for name in shares.index]
        axes[1].set_yticks(np.arange(len(labels)) + (len(sources) - 1) / 8, labels)
        axes[1].invert_yaxis()
        axes[1].set_xlabel("Exactly right")
        axes[1].xaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(*axes[1].get_legend_handles_labels(), loc="outside upper right", ncols=3)


def _interval(axes: Axes, x: float, mean: Estimate, marker: str = "") -> None:
    arms = np.fmax([[mean.value - mean.low], [mean.high - mean.value]], 0)
    axes.errorbar(x, mean.value, arms, color="black", marker=marker, ms=22, capsize=4)


def _dots(axes: Axes, x: Floats, y: Floats, colour: str, label: str = "", marker: str = "o") -> None:
    size, alpha = (16, 0.6) if len(x) <= 300 else (7, 0.4)
    axes.scatter(
        x, y, s=size, color=colour, marker=marker, alpha=alpha, lw=0, label=label, rasterized=len(x) > 2000
    )
