"""Scoring each model on every benchmark, here or on a cluster. Each score is cached as soon as it is known."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np

from stimdrive.analysis.comparison.benchmarks import PROBES, Benchmark
from stimdrive.analysis.comparison.responses import ResponseScorer
from stimdrive.analysis.comparison.scores import Method, Notes, Score, Scorer
from stimdrive.analysis.comparison.tasks import PerplexityScorer, ProbeScorer
from stimdrive.base.checkpoints import Arrays, Checkpoint, Interrupted, array_text, text_array
from stimdrive.base.cluster import Cluster
from stimdrive.base.errors import StimdriveError
from stimdrive.base.jobs import Piece, map_shards
from stimdrive.base.progress import Advance, note
from stimdrive.base.provenance import to_json, versions
from stimdrive.encoders.features.cache import Entry
from stimdrive.encoders.features.representations import ModelSpec, Representation

# Raise it whenever the same data and model would now give another score.
SCORING_VERSION = 1
_FLAGS = re.compile(r"--(text|response|participant|target|where|group)(?:-column)?\b")


@dataclass(frozen=True, eq=False)
class Opened:
    """A benchmark, ready to score models."""

    benchmark: Benchmark
    scorer: Scorer
    notes: Notes
    key: str

    @classmethod
    def of(cls, benchmark: Benchmark, method: Method) -> Self:
        metric, notes = benchmark.declared.metric, Notes()
        kind = (
            PerplexityScorer
            if metric == "perplexity"
            else ProbeScorer
            if metric in PROBES
            else ResponseScorer
        )
        try:
            scorer: Scorer = kind.of(benchmark, method, notes)
        except StimdriveError as error:
            # The readers name the flags of `fit`, which are a benchmark's keys.
            cause = _FLAGS.sub(r"`\1` in a benchmark file", str(error))
            raise StimdriveError(f"Benchmark {benchmark.name}: {cause}") from None
        digest = hashlib.sha256(to_json([SCORING_VERSION, method, versions()]).encode())
        for part in scorer.content:
            is_array = isinstance(part, np.ndarray)
            digest.update(to_json(part.shape if is_array else part, indent=None).encode())
            digest.update(part.tobytes() if is_array else b"")
        return cls(benchmark, scorer, notes, digest.hexdigest())

    @property
    def name(self) -> str:
        return self.benchmark.name


@dataclass
class Run:
    """What became of one model. Both dictionaries are by benchmark."""

    spec: ModelSpec
    scores: dict[str, Score] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    provenance: str = "{}"
    """As JSON."""


@dataclass(frozen=True, eq=False)
class ModelJob:
    benchmarks: Sequence[Opened]
    device: str
    precision: str
    context: int | None

    def prepare(self, spec: ModelSpec) -> ModelSpec:
        """Nothing is loaded ahead: two models may not fit in memory."""
        return spec

    def compute(self, spec: ModelSpec, advance: Advance) -> Arrays:
        model = _attempt(lambda: spec.load(self.device, self.precision), spec.label)
        found: Arrays = {}
        for at, opened in enumerate(self.benchmarks):
            label = f"{spec.label} on {opened.name}"
            outcome = (
                model if isinstance(model, str) else _attempt(partial(self._score, model, opened), label)
            )
            arrays = {"failure": text_array(outcome)} if isinstance(outcome, str) else outcome
            found |= {f"{at}/{name}": array for name, array in arrays.items()}
        if isinstance(model, Representation):
            found["provenance"] = text_array(
                to_json(model.provenance | {"context": model.context(self.context)})
            )
        advance(1)
        return found

    def _score(self, model: Representation, opened: Opened) -> Arrays:
        entry = Entry("score", opened.key, model.identity)
        if model.identity is not None and entry.exists():
            return entry.arrays()
        model.expect(0)
        if (score := opened.scorer.score(model, self.device)) is None:
            return {}
        if not np.isfinite(score.estimate.value):
            raise StimdriveError("Its score is not finite.")
        if model.identity is not None:
            entry.keep(score.arrays())
        return score.arrays()


def _attempt[T](work: Callable[[], T], label: str) -> T | str:
    """The result, or what went wrong. Models are other people's code, and may fail in any way."""
    try:
        return work()
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, StimdriveError) else f"{type(error).__name__}: {error}"
        note(f"{label} failed: {cause}")
        return cause


def run_models(specs: Sequence[ModelSpec], job: ModelJob, cluster: Cluster | None, beside: Path) -> list[Run]:
    """`beside` is a folder that the cluster's jobs can reach."""
    pieces, lost = [Piece(f"model{at}", 1, spec) for at, spec in enumerate(specs)], dict[str, str]()
    with TemporaryDirectory(prefix=".compare-", dir=beside, ignore_cleanup_errors=True) as folder:
        store = Checkpoint(Path(folder))
        # A model that kills its job blocks those behind it, so any that are left then get a job each.
        for share in [pieces, *([piece] for piece in pieces if len(pieces) > 1)]:
            try:
                map_shards(job, share, store, cluster, lambda done: None)
            except Interrupted as error:
                lost |= {piece.name: str(error).partition("\nTheir logs")[0] for piece in share}
        return [
            _run(piece.payload, store.get(piece.name), job)
            if store.has(piece.name)
            else Run(piece.payload, failures={opened.name: lost[piece.name] for opened in job.benchmarks})
            for piece in pieces
        ]


def _run(spec: ModelSpec, arrays: Arrays, job: ModelJob) -> Run:
    run = Run(spec, provenance=array_text(arrays.get("provenance", text_array("{}"))))
    for at, opened in enumerate(job.benchmarks):
        own = {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{at}/")}
        if "failure" in own:
            run.failures[opened.name] = array_text(own["failure"])
        elif own:
            run.scores[opened.name] = Score.of(own)
    return run
