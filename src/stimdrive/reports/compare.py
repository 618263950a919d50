"""The report of `compare`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from stimdrive.analysis.comparison.outcome import Comparison
from stimdrive.reports.page import BLUE, GREY, MARKERS, PALETTE, RED, Draw, write_report

UNITS = {
    "encoding": "Held-out r",
    "surprisal": "r with surprisal",
    "log perplexity": "Nats per word (less is better)",
    "accuracy": "Accuracy",
    "matthews": "Matthews correlation",
    "correlation": "Pearson r",
    "mean": "Mean score",
}
KIND_NAMES = {
    "next-word": "Log perplexity (nats)",
    "task": "Task score",
    "brain": "Brain score",
    "behaviour": "Behaviour score",
}
MOST_NAMED = 12

Styles = Mapping[str, dict[str, Any]]


def write_compare_report(
    folder: Path, found: Comparison, settings: dict[str, Any], models: dict[str, Any]
) -> None:
    scores = found.scores
    own = scores[scores["role"] != "baseline"]
    order = list(dict.fromkeys([*(found.leaders["model"] if found.benchmarks else []), *own["model"]]))
    styles = _styles(order)
    figures: dict[str, Draw] = {}
    if found.benchmarks:
        figures["leaderboard"] = partial(_leaderboard, scores, order)
        if len(found.layers) and found.layers["layer"].max() > 0:
            figures["layers"] = partial(_layers, found.layers, scores, styles)
        if scores["step"].nunique() > 1:
            figures["checkpoints"] = partial(_checkpoints, scores[scores["step"].notna()])
    twins = own[own["kind"].isin(["brain", "behaviour"])].pivot(
        index=["benchmark", "model"], columns="role", values="score"
    )
    if "untrained" in twins and len(twins := twins.dropna().reset_index()):
        figures["untrained"] = partial(_untrained, twins, scores, styles)
    means = found.means
    related = [(x, y) for x, y in _RELATIONS if x in means and y in means and len(means[[x, y]].dropna()) > 1]
    if related:
        figures["across"] = partial(_across, means, related, styles)
    write_report(
        folder,
        "compare.html",
        figures,
        found=found,
        rows={name: part.to_dict("records") for name, part in scores.groupby("benchmark", sort=False)},
        related=found.correlations.to_dict("records"),
        units=UNITS,
        settings=settings,
        contexts=sorted({one["context"] for one in models.values() if one}),
        known=pd.notna,
    )


_RELATIONS = [("next-word", "brain"), ("next-word", "behaviour"), ("task", "brain"), ("behaviour", "brain")]


def _styles(names: Sequence[str]) -> Styles:
    looks = zip(names, cycle(PALETTE), cycle(MARKERS), strict=False)
    return {name: {"color": colour, "marker": marker} for name, colour, marker in looks}


def _panels(figure: Figure, count: int, height: float, across: int = 3, **shared: Any) -> Iterator[Axes]:
    columns = min(count, 2 if count == 4 and across == 3 else across)
    rows = -(-count // columns)
    figure.set_size_inches(9 if columns > 2 else 7.5, rows * height + 0.5)
    axes = figure.subplots(rows, columns, squeeze=False, **shared).ravel()
    for spare in axes[count:]:
        spare.remove()
    yield from axes[:count]


def _legend(figure: Figure, handles: Sequence[Line2D]) -> None:
    figure.set_figheight(figure.get_figheight() + 0.22 * (len(handles) // 3))
    figure.legend(handles, [str(one.get_label()) for one in handles], loc="outside lower center", ncols=3)


def _model_legend(figure: Figure, styles: Styles, shown: pd.Series[str] | pd.Index[str]) -> None:
    if len(names := [name for name in styles if name in set(shown)]) <= MOST_NAMED:
        _legend(figure, [Line2D([], [], label=name, linestyle="", **styles[name]) for name in names])


def _leaderboard(scores: pd.DataFrame, order: list[str], figure: Figure) -> None:
    baselines = list(dict.fromkeys(scores["model"][scores["role"] == "baseline"]))
    looks: dict[str, dict[str, Any]] = {
        "trained": {"color": BLUE, "marker": "o"},
        "untrained": {"color": RED, "marker": "o", "markerfacecolor": "white"},
        "baseline": {"color": GREY, "marker": "s"},
    }
    groups, twinned = scores.groupby("benchmark", sort=False), (scores["role"] == "untrained").any()
    names = [*order, *baselines]
    for axes, (name, part) in zip(
        _panels(figure, len(groups), 0.9 + 0.24 * len(names), 4, sharey=True), groups, strict=True
    ):
        for role, own in part.groupby("role"):
            places = [
                len(order) + baselines.index(m) if role == "baseline" else order.index(m)
                for m in own["model"]
            ]
            shift = {"trained": -0.15, "untrained": 0.15}.get(str(role), 0) * twinned
            margins = np.nan_to_num([own["score"] - own["low"], own["high"] - own["score"]])
            axes.errorbar(
                own["score"],
                np.add(places, shift),
                xerr=margins,
                linestyle="",
                markersize=4.5,
                **looks[str(role)],
            )
        if pd.notna(ceiling := part["ceiling"].iloc[0]):
            axes.axvline(ceiling, color="black", linestyle="--", linewidth=1)
        axes.set(xlabel=UNITS[part["metric"].iloc[0]].replace(" (", "\n("), ylim=(len(names) - 0.5, -0.5))
        axes.set_title(str(name), fontsize="medium")
        axes.set_yticks(range(len(names)), names)
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.grid(axis="y", color="#eeeeee")
    handles = [
        Line2D([], [], label=role, linestyle="", **looks[role])
        for role in looks
        if role in set(scores["role"])
    ]
    if scores["ceiling"].notna().any():
        handles.append(Line2D([], [], label="ceiling", color="black", linestyle="--", linewidth=1))
    figure.legend(handles=handles, loc="outside lower center", ncols=4)


def _layers(layers: pd.DataFrame, scores: pd.DataFrame, styles: Styles, figure: Figure) -> None:
    trained, metrics = (
        layers[layers["role"] == "trained"],
        dict(zip(scores["benchmark"], scores["metric"], strict=True)),
    )
    groups = trained.groupby("benchmark", sort=False)
    for axes, (name, part) in zip(_panels(figure, len(groups), 2.5), groups, strict=True):
        for model, own in part.groupby("model"):
            axes.plot(
                own["layer"] / max(own["layer"].max(), 1),
                own["score"],
                markersize=3.5,
                linewidth=1,
                **styles[str(model)],
            )
        axes.set(xlabel="Depth (share of the layers)", ylabel=UNITS[metrics[name]])
        axes.set_title(str(name), fontsize="medium")
    _model_legend(figure, styles, trained["model"])


def _untrained(twins: pd.DataFrame, scores: pd.DataFrame, styles: Styles, figure: Figure) -> None:
    names = [name for name in dict.fromkeys(scores["benchmark"]) if name in set(twins["benchmark"])]
    for axes, name in zip(_panels(figure, len(names), 2.6), names, strict=True):
        part = twins[twins["benchmark"] == name]
        for model, x, y in zip(part["model"], part["untrained"], part["trained"], strict=True):
            axes.plot(x, y, **styles[model])
        ends = (
            min(0, *part["untrained"], *part["trained"]),
            1.1 * max(0.01, *part["untrained"], *part["trained"]),
        )
        axes.plot(ends, ends, color=GREY, linewidth=1)
        axes.set(xlabel="Score untrained", ylabel="Score trained")
        axes.set_title(name, fontsize="medium")
    _model_legend(figure, styles, twins["model"])


def _checkpoints(scores: pd.DataFrame, figure: Figure) -> None:
    groups, series = scores.groupby("benchmark", sort=False), list(dict.fromkeys(scores["series"]))
    styles = _styles(series)
    for axes, (name, part) in zip(_panels(figure, len(groups), 2.5), groups, strict=True):
        for one, own in part.sort_values("step").groupby("series"):
            steps = own["step"].astype(float)
            axes.plot(steps, own["score"], **styles[str(one)])
            axes.fill_between(
                steps, own["low"], own["high"], color=styles[str(one)]["color"], alpha=0.15, linewidth=0
            )
        steps = part["step"][part["step"] > 0]
        if len(steps) and steps.max() > 30 * steps.min():
            axes.set_xscale("symlog", linthresh=steps.min())
            axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set(xlabel="Training step", ylabel=UNITS[part["metric"].iloc[0]])
        axes.set_title(str(name), fontsize="medium")
    _model_legend(figure, styles, scores["series"])


def _across(means: pd.DataFrame, related: list[tuple[str, str]], styles: Styles, figure: Figure) -> None:
    for axes, (x, y) in zip(_panels(figure, len(related), 2.7), related, strict=True):
        for model, row in means[[x, y]].dropna().iterrows():
            axes.plot(
                row[x],
                row[y],
                **(styles[str(model)] if len(means) <= MOST_NAMED else {"color": BLUE, "marker": "o"}),
            )
        axes.set(xlabel=KIND_NAMES[x], ylabel=KIND_NAMES[y])
    _model_legend(figure, styles, means.index)
