"""Test whose guesses, put in place of a story's words, best explain the brain's response."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from stimdrive.analysis.study_scores import group_maps
from stimdrive.analysis.substitution import BLOCK_S, FEWEST_BLOCKS, MISSED, Contrast, probe_sets, substitutes
from stimdrive.analysis.substitution_probes import RANDOM, TRUE, Probe, read_probes
from stimdrive.analysis.substitution_study import Substitution, Tested, pooled, usual_window
from stimdrive.base.arrays import Ints
from stimdrive.base.devices import find_devices
from stimdrive.base.errors import StimdriveError, listed
from stimdrive.base.outputs import MANIFEST, claim
from stimdrive.base.provenance import describe_inputs, read_json, versions
from stimdrive.base.summary import aligned, counted
from stimdrive.base.tables import ReadOptions, read_table
from stimdrive.base.tables.options import DEFAULTS
from stimdrive.base.text import Paths, as_paths
from stimdrive.encoders.storage import load_encoder, participant_folder
from stimdrive.encoders.study_files import open_study
from stimdrive.stats.holm import holm
from stimdrive.stats.regions import wilcoxon_by_region
from stimdrive.workflows.analyze_prediction import KIND, VERSION
from stimdrive.workflows.study_folder import replacing, study_of, write_rows, write_targets

MOST_RANDOM = 100
Row = dict[str, Any]


@dataclass(frozen=True)
class SubstitutionResult:
    probes: list[Probe]
    people: list[Tested]
    window: tuple[float, float]
    n_random: int
    level: float
    out: Path
    left_out: dict[str, int]
    simulated: bool
    """Whether any of the guesses are."""

    @cached_property
    def together(self) -> Tested:
        return pooled(self.people, self.probes)

    @cached_property
    def sources(self) -> list[Row]:
        """Each source's accuracy and error, over all participants."""
        probes = [self.probes[at] for at in self.together.probes]
        return [
            {"probes": name, "source": source, "count": int(kept.sum())}
            | {"accuracy": float(np.mean([_right(probe, source) for probe in probes], where=kept))}
            | {"mse": float(errors.squared[kept].mean())}
            for name, kept in probe_sets(probes).items()
            for source, errors in self.together.errors.items()
        ]

    @cached_property
    def contrasts(self) -> list[Row]:
        """Over all participants."""
        rows = _contrast_rows(self.together)
        for row, contrast in zip(rows, self.together.contrasts, strict=True):
            each = [own for one in self.people for own in one.contrasts if own.name == contrast.name]
            values = np.array([own.overall.value for own in each], float).reshape(-1, 1)
            row["p_participants"] = float(wilcoxon_by_region(values, "two-sided").p[0])
            row |= _counts(each, self.level)
        return rows

    @property
    def cautions(self) -> list[str]:
        found = ["These guesses are from simulated participants."] * self.simulated
        check = next(row for row in self.contrasts if (row["first"], row["second"]) == (TRUE, RANDOM))
        if check["difference"] >= 0 or check["p"] > self.level:
            found.append(
                "The true words do not reliably beat random ones, so these data cannot tell sources apart."
            )
        if self.probes[0].guesses and not any(row["probes"] == MISSED for row in self.contrasts):
            found.append(
                "Too few probes were missed by every source to test on their own, so a source may win only "
                "because it is right more often."
            )
        if few := wilcoxon_by_region(np.ones((len(self.people), 1)), "two-sided", self.level).caution:
            found.append(f"The tests are over probes, and speak of these participants only. {few}")
        return found

    def summary(self) -> dict[str, Any]:
        return {
            "out": self.out,
            "window": self.window,
            "targets": {one.participant: len(one.space) for one in self.people},
            "sources": self.sources,
            "contrasts": self.contrasts,
            "simulated": self.simulated,
            "cautions": self.cautions,
            "left_out": self.left_out,
        }

    def __str__(self) -> str:
        rows = {}
        width = max(len(row["first"] + row["second"]) for row in self.contrasts) + 3
        for name, count in {row["probes"]: row["count"] for row in self.sources}.items():
            rows[f"{count:,} missed by all" if name == MISSED else f"all {count:,} probes"] = "\n".join(
                f"{row['first'] + ' - ' + row['second']:<{width}}   {row['difference']:+z.5f}  "
                f"[{row['low']:+z.5f}, {row['high']:+z.5f}]   corrected p "
                + ("< 0.001" if row["p_corrected"] < 0.001 else f"= {row['p_corrected']:.3f}")
                + f"   {row['targets_first']:,} to {row['targets_second']:,} targets"
                for row in self.contrasts
                if row["probes"] == name
            )
        return aligned(
            "Substitution  differences in MSE: below 0, the first source explains the responses better",
            rows
            | {
                "targets": ", ".join(f"{len(one.space):,} of {one.participant}" for one in self.people),
                "window": f"{self.window[0]:g} to {self.window[1]:g} s from each probe's onset",
                "caution": "\n".join(self.cautions),
                "left out": counted(self.left_out),
                "written": f"{self.out}; open {self.out / 'report.html'}",
            },
        )


def analyze_substitution(
    fitted: str | Path,
    guesses: Paths,
    out: str | Path,
    *,
    window: tuple[float, float] | None = None,
    random: int = 5,
    options: ReadOptions = DEFAULTS,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> SubstitutionResult:
    """Put each source's guess in place of each probe of the held-out stories, and contrast the encoder's errors.

    `fitted` is the folder from `fit_study`, and `guesses` the commonest.csv from `analyze_prediction`. `window`
    is in seconds from a probe's onset, by default the encoder's delays. `random` words are tried at each probe.
    """
    fitted, paths, out = Path(fitted), as_paths(guesses), Path(out)
    if window is not None and not -np.inf < window[0] < window[1] < np.inf:
        raise StimdriveError(f"--window takes a start and a later end, not {window[0]:g} and {window[1]:g}.")
    if not 1 <= random <= MOST_RANDOM:
        raise StimdriveError(f"--random takes 1 to {MOST_RANDOM}, not {random}.")
    find_devices(device)
    with claim(out, folder=True, overwrite=overwrite, inputs=[fitted, *paths]):
        study, record = study_of(fitted)
        test, level = study.settings.test, study.settings.fdr
        if not test:
            raise StimdriveError(
                f"The encoders in {fitted} were fitted on every story, so they would favour the true words.\n"
                "Put the probes' story under `test` in the study, and fit again."
            )
        tables, files = [read_table(path, options) for path in paths], open_study(study)
        held_out, left_out = {story: files.stimuli[story].words() for story in test}, Counter[str]()
        probes = read_probes(
            tables, held_out, [story for story in files.stimuli if story not in test], left_out
        )
        if not probe_sets(probes):
            raise StimdriveError(
                f"{len(probes)} probes are too few: a test needs some in each of {FEWEST_BLOCKS} stretches of "
                f"{BLOCK_S} s." + (f" Left out: {counted(left_out)}." if left_out else "")
            )
        words = substitutes(probes, random, np.random.default_rng(seed))

        people, substitution = [], None
        for name in record["result"]["participants"]:
            if name not in files.recordings:
                raise StimdriveError(f"{name}'s recordings are gone. There are {listed(files.recordings)}.")
            folder, recording = participant_folder(fitted, name), files.recordings[name]
            encoder, targets = load_encoder(folder), _predicted(folder, level)
            usual = usual_window(encoder)
            substitution = substitution or Substitution(files.stimuli, probes, words, window or usual, device)
            tested = replace(recording, runs={s: runs for s, runs in recording.runs.items() if s in test})
            if not len(targets):
                left_out["participants without a predicted target"] += 1
            elif own := substitution.test(tested, encoder, targets):
                people.append(own)
            else:
                left_out["participants whose recording covers too few probes"] += 1
        if not people or substitution is None:
            raise StimdriveError(f"Nobody can be tested: there are {counted(left_out)}.")
        left_out["probes outside the recordings"] = len(probes) - len(
            {at for one in people for at in one.probes}
        )
        result = SubstitutionResult(
            probes,
            people,
            substitution.window,
            random,
            level,
            out,
            dict(+left_out),
            any(map(_simulated, paths)),
        )
        inputs = describe_inputs([fitted / MANIFEST, *paths])
        _write(result, words, {"inputs": inputs, "random": random, "seed": seed, "versions": versions()})
    return result


def _simulated(guesses: Path) -> bool:
    """Known only while the table lies in the folder that `analyze prediction` wrote."""
    try:
        return bool(read_json(guesses.with_name(MANIFEST), KIND, VERSION)["simulated"])
    except StimdriveError:
        return False


def _predicted(folder: Path, level: float) -> Ints:
    """The targets that the encoder predicts above chance, after correction."""
    table = read_table(folder / "targets.csv")
    return np.flatnonzero(table.numbers(table.require("q", flag="that header")) <= level)


def _right(probe: Probe, source: str) -> bool:
    return source == TRUE or (source != RANDOM and probe.right(source))


def _contrast_rows(tested: Tested) -> list[Row]:
    """p is corrected over the pairs of sources, within each set of probes."""
    rows = [
        {"probes": own.probes, "first": own.first, "second": own.second}
        | {"difference": float(own.overall.value[0]), "low": float(own.overall.low[0])}
        | {"high": float(own.overall.high[0]), "p": float(own.overall.p[0])}
        for own in tested.contrasts
    ]
    for name in {row["probes"] for row in rows}:
        family = [row for row in rows if row["probes"] == name]
        for row, p in zip(family, holm(np.array([row["p"] for row in family])).tolist(), strict=True):
            row["p_corrected"] = p
    return rows


def _counts(contrasts: Sequence[Contrast], level: float) -> Row:
    """The targets at which the first source is significantly better, and the second."""
    return {
        column: sum(int(((own.q <= level) & (sign * own.each.value > 0)).sum()) for own in contrasts)
        for column, sign in [("targets_first", -1), ("targets_second", 1)]
    }


def _write(result: SubstitutionResult, words: dict[str, list[list[str]]], record: Row) -> None:
    from stimdrive.reports.substitution import write_substitution_report

    with replacing(result.out, "substitution") as (draft, manifest):
        mark = {"simulated": True} if result.simulated else {}
        write_rows(draft / "sources.csv", [row | mark for row in result.sources])
        write_rows(draft / "contrasts.csv", [row | mark for row in result.contrasts])
        each = [
            {"participant": one.participant} | row | _counts([own], result.level) | mark
            for one in result.people
            for row, own in zip(_contrast_rows(one), one.contrasts, strict=True)
        ]
        write_rows(draft / "participants.csv", each)
        probes = [
            {
                "story": probe.story,
                "position": probe.index + 1,
                "onset": round(probe.onset, 3),
                "word": probe.word,
            }
            | {"missed": probe.missed, "source": source, "substitute": " ".join(words[source][at])}
            | {"mse": errors.squared[row, 0]}
            for row, at in enumerate(result.together.probes)
            for probe in [result.probes[at]]
            for source, errors in result.together.errors.items()
        ]
        write_rows(draft / "probes.csv", probes)
        maps = []
        for one in result.people:
            maps.append({own.name: own.each.value for own in one.contrasts})
            corrected = {f"q_{own.name}": own.q for own in one.contrasts}
            write_targets(participant_folder(draft, one.participant), one.space, maps[-1] | corrected)
        shared = {name: [own[name] for own in maps] for name in maps[0] if all(name in own for own in maps)}
        if group := group_maps([one.space for one in result.people], shared):
            write_targets(draft / "group", *group)
        summary = result.summary() | {"out": result.out.name}
        write_substitution_report(draft, summary, result.people, result.n_random, result.level)
        manifest |= record | {"result": summary}
