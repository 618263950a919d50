"""The report of `compare`."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from stimdrive.analysis.comparison.outcome import Comparison
from stimdrive.recordings.simulated import CAUTION
from stimdrive.reports.page import BLUE, GREY, RED, Draw, write_report
from stimdrive.reports.series import panels, short, styles_of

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
    styles = styles_of(order)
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
        figures["untrained"] = partial(_untrained, twins, styles)
    means = found.means
    related = [(x, y) for x, y in _RELATIONS if x in means and y in means and len(means[[x, y]].dropna()) > 1]
    if related:
        figures["across"] = partial(_across, means, related, styles)
    write_report(
        folder,
        "compare.html",
        figures,
        simulated=any(CAUTION in one.cautions for one in found.benchmarks),
        found=found,
        rows={name: part.to_dict("records") for name, part in scores.groupby("benchmark", sort=False)},
        related=found.correlations.to_dict("records"),
        units=UNITS,
        settings=settings,
        contexts=sorted({one["context"] for one in models.values() if one}),
        known=pd.notna,
    )


_RELATIONS = [("next-word", "brain"), ("next-word", "behaviour"), ("task", "brain"), ("behaviour", "brain")]


def _with(style: dict[str, Any], **changes: Any) -> dict[str, Any]:
    return style | changes


def _by_benchmark(figure: Figure, table: pd.DataFrame, **layout: Any) -> Iterator[tuple[Axes, pd.DataFrame]]:
    parts = {str(name): part for name, part in table.groupby("benchmark", sort=False)}
    return zip(panels(figure, list(parts), **layout).values(), parts.values(), strict=True)


def _legend(figure: Figure, styles: Styles, shown: Iterable[str]) -> None:
    shown = set(shown)
    if len(names := [name for name in styles if name in shown]) <= MOST_NAMED:
        figure.set_figheight(figure.get_figheight() + 0.22 * (len(names) // 3))
        handles = [Line2D([], [], **_with(styles[name], ls="")) for name in names]
        figure.legend(handles=handles, loc="outside lower center", ncols=3)


def _leaderboard(scores: pd.DataFrame, order: list[str], figure: Figure) -> None:
    baselines = list(dict.fromkeys(scores["model"][scores["role"] == "baseline"]))
    looks: dict[str, dict[str, Any]] = {
        "trained": {"color": BLUE, "marker": "o"},
        "untrained": {"color": RED, "marker": "o", "markerfacecolor": "white"},
        "baseline": {"color": GREY, "marker": "s"},
    }
    names, twinned = [*order, *baselines], (scores["role"] == "untrained").any()
    figure.set_figwidth(9)
    for axes, part in _by_benchmark(figure, scores, height=0.7 + 0.22 * len(names), across=4, sharey=True):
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
        axes.set_yticks(range(len(names)), list(map(short, names)))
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
    trained = layers[layers["role"] == "trained"].merge(scores[["benchmark", "metric"]].drop_duplicates())
    for axes, part in _by_benchmark(figure, trained):
        for model, own in part.groupby("model"):
            depth = own["layer"] / max(own["layer"].max(), 1)
            axes.plot(depth, own["score"], **_with(styles[str(model)], ls="-", lw=1))
        axes.set(xlabel="Depth (share of the layers)", ylabel=UNITS[part["metric"].iloc[0]])
    _legend(figure, styles, trained["model"])


def _untrained(twins: pd.DataFrame, styles: Styles, figure: Figure) -> None:
    for axes, part in _by_benchmark(figure, twins):
        for model, x, y in zip(part["model"], part["untrained"], part["trained"], strict=True):
            axes.plot(x, y, **_with(styles[model], ms=6))
        both = part[["untrained", "trained"]].to_numpy()
        ends = both.min() - 0.01, both.max() + 0.01
        axes.plot(ends, ends, color=GREY, linewidth=1)
        axes.set(xlabel="Untrained (r)", ylabel="Trained (r)")
    _legend(figure, styles, twins["model"])


def _checkpoints(scores: pd.DataFrame, figure: Figure) -> None:
    styles = styles_of(scores["series"])
    for axes, part in _by_benchmark(figure, scores):
        for series, own in part.sort_values("step").groupby("series"):
            steps, style = own["step"].astype(float), styles[str(series)]
            axes.plot(steps, own["score"], **_with(style, ls="-"))
            axes.fill_between(steps, own["low"], own["high"], color=style["color"], alpha=0.15, linewidth=0)
        steps = part["step"][part["step"] > 0]
        if len(steps) and steps.max() > 30 * steps.min():
            axes.set_xscale("symlog", linthresh=steps.min())
            axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set(xlabel="Training step", ylabel=UNITS[part["metric"].iloc[0]])
    _legend(figure, styles, scores["series"])


def _across(means: pd.DataFrame, related: list[tuple[str, str]], styles: Styles, figure: Figure) -> None:
    alike: dict[str, Any] = {"color": BLUE, "marker": "o"}
    for axes, (x, y) in zip(
        panels(figure, [f"{y} by {x}" for x, y in related]).values(), related, strict=True
    ):
        for model, row in means[[x, y]].dropna().iterrows():
            axes.plot(
                row[x], row[y], **(_with(styles[str(model)], ms=6) if len(means) <= MOST_NAMED else alike)
            )
        axes.set(xlabel=KIND_NAMES[x], ylabel=KIND_NAMES[y])
    _legend(figure, styles, means.index)
