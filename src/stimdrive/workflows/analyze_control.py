"""Test whether stimuli drove and suppressed the measured responses."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from stimdrive.analysis.control import ALL, WITHIN, Control, control, decimals
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.outputs import MANIFEST, atomic_folder, claim
from stimdrive.base.progress import progress
from stimdrive.base.provenance import describe_inputs, stamp, versions, write_json
from stimdrive.base.summary import aligned, counted
from stimdrive.base.tables import ReadOptions, read_table, write_table
from stimdrive.base.tables.names import name_key
from stimdrive.base.tables.options import DEFAULTS
from stimdrive.base.text import Paths, as_paths
from stimdrive.experiments.item_files import STIMULI
from stimdrive.recordings.condition_responses import ConditionColumns, ConditionResponses, condition_responses
from stimdrive.recordings.simulated import CAUTION, SIMULATED, has_simulated_rows
from stimdrive.stats.correlation import Interval
from stimdrive.stats.holm import holm
from stimdrive.workflows.selected_rows import selected_rows

MOST_TARGETS_PRINTED = 12
FEW_PARTICIPANTS = 5
# The Tuckute study's column of responses that were not z-scored.
UNNORMALISED_COLUMN = "response_target_non_norm"
AGREEMENT_COLUMNS = ("target", "scope", "items", "r", "r_low", "r_high", "slope", "slope_low", "slope_high")

Record = dict[str, Any]


@dataclass(frozen=True)
class ControlResult:
    targets: list[Control]
    out: Path
    left_out: dict[str, int]
    simulated: bool = False

    @cached_property
    def adjusted(self) -> list[list[float]]:
        """Each target's p values, corrected over all targets and contrasts."""
        p = np.array([[contrast.effect.p for contrast in one.contrasts] for one in self.targets])
        return [row.tolist() for row in np.split(holm(p.ravel()), len(p))]

    @property
    def cautions(self) -> list[str]:
        def among(flags: list[bool]) -> str:
            return f" in {sum(flags):,} of {len(flags):,} targets" if len(flags) > 1 else ""

        found, people = [CAUTION] * self.simulated, min(one.participants for one in self.targets)
        if people < 2:
            found.append("The test is over items, so it does not generalise to new participants.")
        elif people < FEW_PARTICIPANTS:
            found.append(
                f"With {people} participants, a test that generalises to new ones has little power. "
                "contrasts.csv also has the test over items, for these participants only."
            )
        if not people and any(one.repeats for one in self.targets):
            found.append(
                "Items have several rows, which were averaged. If they are people's, pass --participant."
            )
        if any(flags := [one.singular for one in self.targets]):
            found.append(
                f"The fit is singular{among(flags)}: a variance is estimated as 0, or a correlation as ±1. "
                "That is common with few participants; the model was not simplified."
            )
        if any(flags := [not one.converged for one in self.targets]):
            found.append(f"The fit did not converge{among(flags)}, so do not rely on its tests.")
        for reason in dict.fromkeys(one.no_percent for one in self.targets if one.no_percent):
            found.append(
                f"No percent change{among([one.no_percent == reason for one in self.targets])}: {reason}."
            )
        return found

    def tables(self) -> dict[str, list[Record]]:
        """The rows of conditions.csv, contrasts.csv and agreement.csv."""
        conditions = [
            {"target": one.target, "condition": own.name, "items": own.items, "mean": own.mean.value}
            | {"se": own.mean.se, "low": own.mean.low, "high": own.mean.high, "predicted": own.predicted}
            for one in self.targets
            for own in one.conditions
        ]
        agreement = [
            dict(
                zip(
                    AGREEMENT_COLUMNS,
                    (one.target, own.scope, own.items, *_ends(own.r), *_ends(own.slope)),
                    strict=True,
                )
            )
            for one in self.targets
            for own in one.agreement
        ]
        return {"conditions": conditions, "contrasts": list(self._contrasts()), "agreement": agreement}

    def _contrasts(self) -> Iterator[Record]:
        for one, adjusted in zip(self.targets, self.adjusted, strict=True):
            for contrast, p in zip(one.contrasts, adjusted, strict=True):
                effect = asdict(contrast.effect)
                yield {
                    "target": one.target,
                    "first": contrast.first,
                    "second": contrast.second,
                    "effect": effect.pop("value"),
                    **effect,
                    "p_corrected": p,
                    "p_items": contrast.by_items.p,
                    "predicted": contrast.predicted,
                    **dict(
                        zip(("percent", "percent_low", "percent_high"), _ends(contrast.percent), strict=True)
                    ),
                    "participants": one.participants,
                    "model": one.formula or "Welch's test over items",
                    "singular": one.singular,
                    "converged": one.converged,
                }

    def summary(self) -> dict[str, Any]:
        return {
            "out": self.out,
            **self.tables(),
            "simulated": self.simulated,
            "cautions": self.cautions,
            "left_out": self.left_out,
        }

    def __str__(self) -> str:
        first, spec = self.targets[0], f"+z.{decimals(self.targets)}f"

        def effect(target: int, at: int) -> str:
            contrast, p = self.targets[target].contrasts[at], self.adjusted[target][at]
            value = Interval(contrast.effect.value, contrast.effect.low, contrast.effect.high)
            parts = [format(value, spec), "corrected p " + ("< 0.001" if p < 0.001 else f"= {p:.3f}")]
            parts += [f"{contrast.percent.value:+.0f}%"] if contrast.percent else []
            parts += [] if np.isnan(contrast.predicted) else [f"predicted {contrast.predicted:{spec}}"]
            return "   ".join(parts)

        pairs = [f"{contrast.first} - {contrast.second}" for contrast in first.contrasts]
        if len(self.targets) == 1:
            title = f"Control  {quoted(first.target)}"
            rows = {"means": ", ".join(f"{own.name} {own.mean.value:{spec}}" for own in first.conditions)}
            rows |= {pair: effect(0, at) for at, pair in enumerate(pairs)}
            rows |= {
                own.scope: f"r = {own.r:z.2f}, slope {own.slope.value:z.2f}, predicted against measured"
                for own in first.agreement
                if own.scope in (ALL, WITHIN)
            }
        else:
            shown = self.targets[:MOST_TARGETS_PRINTED]
            title = f"Control  {pairs[0]} in {len(self.targets):,} targets"
            title += f", of which these are the first {len(shown)}" * (len(shown) < len(self.targets))
            rows = {quoted(one.target, 200): effect(at, 0) for at, one in enumerate(shown)}
        people = f", {first.participants} participants" * (first.participants > 1)
        items = sum(own.items for own in first.conditions)
        return aligned(
            title,
            rows
            | {
                "test": f"{first.formula or 'Welch, over items'}; {items:,} items{people}",
                "caution": "\n".join(self.cautions),
                "left out": counted(self.left_out),
                "written": f"{self.out}; open {self.out / 'report.html'}",
            },
        )


def analyze_control(
    responses: Paths,
    out: str | Path,
    *,
    design: str | Path | None = None,
    text: str | None = None,
    item: str | None = None,
    condition: str | None = None,
    predicted: str | None = None,
    response: str | Sequence[str] = (),
    participant: str | None = None,
    target_column: str | None = None,
    covariate: str | Sequence[str] = (),
    where: str | Sequence[str] = (),
    baseline: str | None = None,
    unnormalised: bool = False,
    options: ReadOptions = DEFAULTS,
    overwrite: bool = False,
) -> ControlResult:
    """Test the effect of condition in each target, and write tables and a report to `out`.

    `design` is a folder from `design`, or a table like its stimuli.csv; the folder may also stand among the
    `responses`. `unnormalised` says that 0 means no response, which a percent change needs.
    """
    given, out = (
        [Path(responses)] if isinstance(responses, str | Path) else list(map(Path, responses)),
        Path(out),
    )
    if design is None:
        design = next((path for path in given if (path / STIMULI).is_file()), None)
        given = [path for path in given if path != design]
        if not given and design:
            raise StimdriveError(f"{design} is a design. Give the table of measured responses too.")
    paths, designs = as_paths(given), []
    if design is not None:
        design = Path(design)
        designs = as_paths(design / STIMULI if design.is_dir() else design)
    response, covariate, where = (
        [names] if isinstance(names, str) else list(names) for names in (response, covariate, where)
    )
    unnormalised = unnormalised or list(map(name_key, response)) == [name_key(UNNORMALISED_COLUMN)]
    columns = ConditionColumns(
        text, response, participant, target_column, None, item, condition, predicted, covariate
    )

    # A design's folder has a report and a manifest of its own.
    guarded = [*paths, *(path.parent for path in designs if path.name == STIMULI)]
    with claim(out, folder=True, overwrite=overwrite, inputs=guarded):
        inputs = describe_inputs([*paths, *designs])
        if len({one["sha256"] for one in inputs[: len(paths)]}) < len(paths):
            raise StimdriveError("The same table of responses was given twice.")
        tables = [read_table(path, options) for path in paths]
        kept = selected_rows(tables, where)
        data = condition_responses(kept, columns, read_table(designs[0]) if designs else None)
        left_out = data.left_out | {"rows outside --where": sum(map(len, tables)) - sum(map(len, kept))}
        baseline = _baseline(baseline, data.conditions)

        targets = []
        with progress("Testing", len(data.targets), "targets") as advance:
            for one in data.targets:
                try:
                    targets.append(
                        control(data, one, baseline=baseline, unnormalised=unnormalised, covariates=covariate)
                    )
                except StimdriveError as error:
                    raise StimdriveError(f"Target {quoted(one.target)}: {error}") from None
                advance(1)
        result = ControlResult(
            targets, out, {why: n for why, n in left_out.items() if n}, has_simulated_rows(kept)
        )
        settings = {
            "columns": asdict(columns),
            "where": where,
            "baseline": baseline,
            "unnormalised": unnormalised,
        }
        record = {"inputs": inputs, "settings": settings, "versions": versions(), "left_out": result.left_out}
        _write(result, data, stamp("control", 1) | record | {SIMULATED: result.simulated})
        return result


def _baseline(name: str | None, conditions: list[str]) -> str | None:
    found = next((one for one in conditions if one.casefold() == (name or "baseline").casefold()), None)
    if name and not found:
        raise StimdriveError(f"--baseline {quoted(name)} is not a condition. They are {listed(conditions)}.")
    return found


def _ends(interval: Interval | None) -> tuple[float, float, float]:
    return (interval.value, interval.low, interval.high) if interval else (np.nan, np.nan, np.nan)


def _write(result: ControlResult, data: ConditionResponses, manifest: Record) -> None:
    from stimdrive.reports.control import write_control_report

    def write(path: Path, columns: Record) -> None:
        marks = {SIMULATED: [True] * len(columns["target"])} if result.simulated else {}
        write_table(path, columns | marks)

    with atomic_folder(result.out) as draft:
        for name, rows in result.tables().items():
            headers = rows[0] if rows else AGREEMENT_COLUMNS
            write(draft / f"{name}.csv", {key: [row[key] for row in rows] for key in headers})
        measured = np.array([one.measured for one in result.targets])
        targets, items = np.nonzero(~np.isnan(measured))
        write(
            draft / "items.csv",
            {
                "target": np.array([one.target for one in result.targets], object)[targets],
                "item": np.array(data.ids, object)[items],
                "condition": np.array(data.conditions, object)[data.condition_of[items]],
                "sentence": np.array(data.sentences, object)[items],
                "measured": measured[targets, items],
                "predicted": np.array([one.predicted for one in result.targets])[targets, items],
            },
        )
        write_control_report(
            draft,
            result.targets,
            data.condition_of,
            result.adjusted,
            result.cautions,
            result.left_out,
            simulated=result.simulated,
        )
        write_json(draft / MANIFEST, manifest)
