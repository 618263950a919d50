"""Score models on brain, behaviour and task benchmarks, and relate the scores."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from stimdrive.analysis.comparison.across import FEWEST_MODELS, KINDS, correlations, model_means, read_scores
from stimdrive.analysis.comparison.benchmarks import BenchmarkName, find_benchmarks
from stimdrive.analysis.comparison.outcome import Comparison, Described, label_of
from stimdrive.base.cluster import Cluster
from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.outputs import MANIFEST, atomic_folder, claim
from stimdrive.base.provenance import describe_inputs, stamp, versions, write_json
from stimdrive.base.summary import aligned, counted
from stimdrive.base.tables import ReadOptions, write_table
from stimdrive.base.tables.options import DEFAULTS
from stimdrive.encoders.features.model_specs import ModelName, model_specs

CHOICES = {
    "protocol": ("default", "brain-score"),
    "pooling": ("mean", "last"),
    "precision": ("auto", "float32"),
}


@dataclass(frozen=True)
class CompareResult(Comparison):
    """`scores`, `layers`, `pairs` and `correlations` are the tables of those names."""

    out: Path

    def summary(self) -> dict[str, Any]:
        return {
            "out": self.out,
            "best": self.best,
            "ranked_by": self.ranked_by,
            "scores": _records(self.scores),
            "correlations": _records(self.correlations),
            "benchmarks": {one.name: one for one in self.benchmarks},
            "failed": self.failures,
        }

    def __str__(self) -> str:
        blocks, about = [], {one.name: one for one in self.benchmarks}
        for name, rows in self.scores.groupby("benchmark", sort=False) if self.benchmarks else ():
            one = about.get(str(name))
            lines: dict[str, str | None] = {
                label_of(row["model"], row["role"]): _score(row) for row in _records(rows)
            }
            if one:
                lines |= {
                    "ceiling": one.ceiling,
                    "left out": counted(one.left_out),
                    "caution": "\n".join(one.cautions),
                }
            blocks.append(
                aligned(f"{name}  {rows['metric'].iloc[0]}: {one.description}" if one else str(name), lines)
            )
        related = {
            f"{row['first']} with {row['second']}": f"r {row['r']:z.2f}  [{row['low']:z.2f}, {row['high']:z.2f}]   "
            f"{row['models']} models"
            for row in _records(self.correlations)
        }
        blocks += [aligned("Across trained models", related)] if related else []
        closing = {
            "best": self.verdict,
            "failed": "\n".join(f"{what}: {why}" for what, why in self.failures.items()),
            "left out": counted(self.left_out),
            "written": f"{self.out}; open {self.out / 'report.html'}",
        }
        return "\n".join([*blocks, aligned("Comparison", closing)])


def compare(
    models: ModelName | Sequence[ModelName],
    out: str | Path,
    *,
    benchmarks: BenchmarkName | Sequence[BenchmarkName] = (),
    data: str | Path | None = None,
    untrained: int = 0,
    protocol: str = "default",
    pooling: str = "mean",
    context: int | None = None,
    precision: str = "auto",
    scores: str | Path | None = None,
    options: ReadOptions = DEFAULTS,
    device: str = "auto",
    cluster: Cluster | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> CompareResult:
    """Score `models`, and `untrained` twins of each, on `benchmarks`: by default the built-in ones of people.

    A model is a hub name, a folder, NAME@REVISION, NAME:static, a file of word vectors, FILE.py:FUNCTION, or a
    function from texts to an array. With no models, `scores` is a table of scores to relate.
    """
    out, specs = Path(out), model_specs(models, untrained, seed)
    settings = {"protocol": protocol, "pooling": pooling, "precision": precision}
    for flag, value in settings.items():
        if value not in CHOICES[flag]:
            raise StimdriveError(f"--{flag} takes {' or '.join(CHOICES[flag])}, not {quoted(value)}.")
    if context is not None and context < 2:
        raise StimdriveError(f"--context is at least 2 tokens, not {context}.")
    if bool(specs) == (scores is not None):
        raise StimdriveError("Give models to score, or a table of their scores with --scores, but not both.")
    if scores is not None and (benchmarks or untrained or data):
        raise StimdriveError(
            "--scores reads finished scores, so it takes no --benchmark, --data or --untrained."
        )

    with claim(out, folder=True, overwrite=overwrite):
        if scores is not None:
            found, files, record = _of_table(Path(scores), options, protocol), [Path(scores)], {}
        else:
            from stimdrive.analysis.comparison.jobs import ModelJob, Opened, run_models
            from stimdrive.analysis.comparison.scores import Method
            from stimdrive.analysis.comparison.standings import comparison_of
            from stimdrive.base.devices import find_devices

            if cluster is None:
                find_devices(device)
            method = Method(protocol, pooling, context, seed)
            declared = find_benchmarks(benchmarks, None if data is None else Path(data).expanduser())
            opened = [Opened.of(benchmark.read_with(options), method) for benchmark in declared]
            runs = run_models(
                specs, ModelJob(opened, device, precision, context), cluster, out.resolve().parent
            )
            found, files = (
                comparison_of(opened, runs, protocol),
                [f for one in opened for f in one.notes.files],
            )
            record = {"models": {run.spec.label: json.loads(run.provenance) for run in runs}}
        result = CompareResult(**vars(found), out=out)
        _write(result, files, settings | {"context": context, "untrained": untrained, "seed": seed}, record)
    return result


def _of_table(path: Path, options: ReadOptions, protocol: str) -> Comparison:
    left_out: dict[str, int] = {}
    scores = read_scores(path, options, left_out)
    means = model_means(scores, protocol == "brain-score")
    related = correlations(means, protocol == "brain-score")
    if related.empty:
        raise StimdriveError(
            f"{path} has nothing to correlate: that takes {FEWEST_MODELS} trained models with scores of two kinds, "
            f"among {', '.join(KINDS)}. It has {len(means)} with {', '.join(means.columns) or 'none'}.\n"
            'A column "kind" says which a benchmark is.'
        )
    return Comparison(scores, pd.DataFrame(), pd.DataFrame(), means, related, list[Described](), {}, left_out)


def _write(
    result: CompareResult, files: list[Path], settings: dict[str, Any], record: dict[str, Any]
) -> None:
    from stimdrive.reports.compare import write_compare_report

    with atomic_folder(result.out) as draft:
        for name in ("scores", "layers", "pairs", "correlations"):
            write_table(draft / f"{name}.csv", dict(getattr(result, name).items()))
        write_compare_report(draft, result, settings, record.get("models", {}))
        record = record | {"inputs": describe_inputs(dict.fromkeys(files)), "benchmarks": result.benchmarks}
        record |= {"settings": settings, "failed": result.failures, "versions": versions()}
        write_json(draft / MANIFEST, stamp("comparison", 1) | record)


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _score(row: dict[str, Any]) -> str:
    parts = [
        f"{row['score']: z.3f}"
        + ("" if row["low"] is None else f"  [{row['low']: z.3f}, {row['high']: z.3f}]")
    ]
    parts += [] if row["normalised"] is None else [f"{row['normalised']: z.2f} of the ceiling"]
    parts += [] if row["perplexity"] is None else [f"perplexity {row['perplexity']:,.0f}"]
    parts += [] if row["layer"] is None else [f"layer {row['layer']}"]
    return "   ".join(parts)
