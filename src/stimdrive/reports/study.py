"""The report of encoders fitted to stories or films."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stimdrive.analysis.study_scores import ParticipantScores, StudyScores
from stimdrive.base.summary import counted
from stimdrive.encoders.study import ALL, BASELINE
from stimdrive.recordings.finding import ONLY_PARTICIPANT
from stimdrive.reports.maps import map_figure
from stimdrive.reports.page import BLUE, GREEN, GREY, MARKERS, RED, Draw, write_report

MOST_BARS, MOST_MAPPED, MOST_REGIONS = 16, 4, 40


def write_study_report(
    folder: Path,
    scores: StudyScores,
    cautions: Sequence[str],
    notes: Sequence[str],
    left_out: Mapping[str, int],
) -> None:
    plan, people = scores.plan, scores.people
    typical = sorted(people, key=lambda one: one.models[ALL].mean_r.value)[len(people) // 2]
    figures: dict[str, Draw] = {"bands": partial(_bands, scores), "time_courses": partial(_traces, typical)}
    if curves := _layer_curves(scores):
        figures["layers"] = partial(_layers, scores, curves)
    maps = _maps(scores)
    figures |= {name: draw for name, (draw, _) in maps.items()}
    names, tests = scores.regions
    whole = tests[f"r of {ALL}"]
    best = np.argsort(-whole.median, kind="stable")[:MOST_REGIONS]
    recording = typical.participant.recording
    write_report(
        folder,
        "study.html",
        figures,
        plan=plan,
        scores=scores,
        typical=_whose(typical.participant.name),
        step=recording.step,
        n_folds=len(plan.folds(recording).outer),
        high_pass=recording.high_pass,
        confounds=bool(recording.confounds),
        repeats=any(max(one.participant.recording.n_repeats.values()) > 1 for one in people),
        ceilings={
            one.name: np.nanmean(one.ceiling)
            for one in (own.participant for own in people)
            if one.ceiling is not None
        },
        ceilings_from={one.participant.ceiling_from for one in people},
        shares={name: np.mean([one.shares[name].mean() for one in people]) for name in plan.bands},
        partition={
            name: np.mean([one.partition[name].mean() for one in people]) for name in typical.partition
        },
        levels=_levels(scores),
        maps={name: caption for name, (_, caption) in maps.items()},
        regions=[(names[at], whole.n[at], whole.median[at], whole.p[at], whole.q[at]) for at in best],
        n_regions=len(names),
        cautions=cautions,
        notes=notes,
        left_out=counted(left_out),
    )


def _whose(name: str) -> str:
    """For a caption. A study of one person need not name them."""
    return "" if name == ONLY_PARTICIPANT else f" in participant {name}"


def _levels(scores: StudyScores) -> list[tuple[str, str, float, int, int]]:
    """Each level's own bands, its mean gain, the targets that gain from it, and those for which it is the highest."""
    found, below, rows = [one.hierarchy for one in scores.people if one.hierarchy], set[str](), []
    for at, (level, model) in enumerate(scores.plan.ladder.items()):
        gain = float(np.mean([own.gain[at].mean() for own in found]))
        gaining = sum(int((own.q[at] <= scores.plan.settings.fdr).sum()) for own in found)
        highest = sum(int((own.highest == at + 1).sum()) for own in found)
        rows.append(
            (str(level), ", ".join(name for name in model if name not in below), gain, gaining, highest)
        )
        below = set(model)
    return rows


def _maps(scores: StudyScores) -> dict[str, tuple[Draw, str]]:
    wanted = []
    if scores.group:
        space, values = scores.group
        wanted.append(("map_group", space, values["r"], "Held-out r", "The mean r over participants."))
        for level in scores.plan.ladder:
            caption = f"What the {level} level adds, on average over participants."
            wanted.append((f"map_group_{level}", space, values[f"gain_{level}"], "Gain in R²", caption))
    for number, one in enumerate(scores.people[:MOST_MAPPED], 1):
        name, space, whole = one.participant.name, one.participant.space, one.models[ALL]
        if whole.significant.any():
            shown = np.where(whole.significant, whole.r, np.nan)
            wanted.append(
                (
                    f"map_{number}",
                    space,
                    shown,
                    "Held-out r",
                    f"Held-out r{_whose(name)}, where it is significant.",
                )
            )
        if one.hierarchy and one.hierarchy.highest.any():
            key = ", ".join(f"{at} {level}" for at, level in enumerate(one.hierarchy.levels, 1))
            shown = np.where(one.hierarchy.highest, one.hierarchy.highest, np.nan)
            caption = f"The highest level that adds significantly{_whose(name)} ({key})."
            wanted.append((f"map_{number}_level", space, shown, "Level", caption))
    return {
        name: (draw, caption)
        for name, space, values, label, caption in wanted
        if (draw := map_figure(space, values, label))
    }


def _bands(scores: StudyScores, figure: Figure) -> None:
    alone = [name for name in scores.plan.shown if name not in (ALL, BASELINE)]
    best = sorted(alone, key=scores.mean_r)[-MOST_BARS:]
    names = [BASELINE, *(name for name in alone if name in best), ALL]
    figure.set_figheight(1.2 + 0.32 * len(names))
    axes, people = figure.subplots(), scores.people
    colours = [GREY, *[BLUE] * (len(names) - 2), RED]
    axes.barh(range(len(names)), list(map(scores.mean_r, names)), color=colours, alpha=0.55)
    for shift, one in zip(np.linspace(-0.3, 0.3, len(people) + 2)[1:], people, strict=False):
        means, rows = [one.models[name].mean_r for name in names], np.arange(len(names)) + shift
        axes.hlines(rows, [own.low for own in means], [own.high for own in means], color="black", lw=0.6)
        axes.plot([own.value for own in means], rows, "o", color="black", ms=3)
    labels = [
        scores.plan.baseline_name,
        *names[1:-1],
        "all bands" if alone else next(iter(scores.plan.bands)),
    ]
    axes.set_yticks(range(len(names)), labels)
    axes.axvline(0, color="black", lw=0.8)
    axes.set(xlabel="Held-out r, mean over targets")
    axes.invert_yaxis()


def _layer_curves(scores: StudyScores) -> dict[str, dict[int, str]]:
    """Bands that differ only in their layer."""
    curves: dict[str, dict[int, str]] = defaultdict(dict)
    for name, band in scores.plan.bands.items():
        layers: Sequence[int] = getattr(band.recipe, "layers", None) or ()
        if len(layers) == 1:
            curves[str(band.recipe.pinned(layers=None))].setdefault(layers[0], name)
    return {label: dict(sorted(own.items())) for label, own in curves.items() if len(own) > 1}


def _layers(scores: StudyScores, curves: dict[str, dict[int, str]], figure: Figure) -> None:
    axes = figure.subplots()
    for (label, bands), marker, colour in zip(curves.items(), cycle(MARKERS), cycle((BLUE, RED, GREEN))):
        means = list(map(scores.mean_r, bands.values()))
        axes.plot(list(bands), means, color=colour, marker=marker, ms=4, label=label)
        for one in scores.people:
            own = [one.models[name].mean_r.value for name in bands.values()]
            axes.plot(list(bands), own, color=colour, lw=0.5, alpha=0.5)
    axes.axhline(scores.mean_r(BASELINE), color=GREY, ls=":", label=scores.plan.baseline_name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Layer (0 is the embeddings)", ylabel="Held-out r")
    figure.legend(loc="outside upper center", ncols=2)


def _traces(one: ParticipantScores, figure: Figure) -> None:
    person, (predicted, measured) = one.participant, one.traces
    seconds = np.arange(len(measured)) * person.recording.step
    figure.set_figheight(0.8 + 1.5 * len(one.trace_targets))
    panels = figure.subplots(len(one.trace_targets), sharex=True, squeeze=False)[:, 0]
    for at, (axes, target) in enumerate(zip(panels, one.trace_targets, strict=True)):
        axes.plot(seconds, measured[:, at], color=GREY, lw=0.6, alpha=0.7, label=None if at else "measured")
        axes.plot(seconds, predicted[:, at], color=RED, lw=1.8, label=None if at else "predicted")
        title = f"Target {person.space.names[target]}: r = {one.models[ALL].r[target]:z.2f}"
        axes.set_title(title, loc="left", fontsize=10)
        axes.set(ylabel="Response (SD)")
    panels[-1].set(xlabel="Time from the first held-out sample (s)")
    figure.legend(loc="outside upper right", ncols=2)
