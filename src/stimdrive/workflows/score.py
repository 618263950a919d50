"""Predict the response to every sentence of a corpus."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from stimdrive.base.checkpoints import resumable
from stimdrive.base.cluster import Cluster
from stimdrive.base.errors import StimdriveError
from stimdrive.base.outputs import claim
from stimdrive.base.provenance import file_hash
from stimdrive.base.summary import aligned, counted
from stimdrive.base.tables import ReadOptions, check_writable, table_writer
from stimdrive.base.tables.options import DEFAULTS
from stimdrive.base.text import Paths, as_list, as_paths
from stimdrive.encoders.sentence_view import for_sentences
from stimdrive.encoders.storage import DEFAULT, encoder_file, load_encoder
from stimdrive.stimuli.corpus import Corpus
from stimdrive.stimuli.store import Store

# Sentences that are sorted together, and whose scores are in memory at once.
WINDOW_VALUES = 2_000_000
MOST_TARGET_COLUMNS = 100


@dataclass(frozen=True)
class ScoreResult:
    out: Path
    encoder: str
    sentences: int
    resumed: int
    """How many of them an earlier run had scored."""
    precision: str
    mean: float
    sd: float
    seconds: float
    left_out: dict[str, int]

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return aligned(
            f"Scores  {self.encoder}",
            {
                "sentences": f"{self.sentences:,} in {self.seconds:,.1f} s, in {self.precision}",
                "resumed": f"{self.resumed:,} were scored by an earlier run" if self.resumed else None,
                "predicted": f"mean {self.mean:z.3f}, standard deviation {self.sd:.3f}",
                "left out": counted(self.left_out),
                "written": str(self.out),
            },
        )


def score(
    corpus: Paths,
    out: str | Path,
    *,
    encoder: str | Path = DEFAULT,
    target: str | Sequence[str] = (),
    model: str | None = None,
    precision: str = "auto",
    text: str | None = None,
    prose: bool | None = None,
    options: ReadOptions = DEFAULTS,
    device: str = "auto",
    cluster: Cluster | None = None,
    overwrite: bool = False,
) -> ScoreResult:
    """Write every sentence of the files `corpus`, in order, with its predicted response, to the table `out`.

    `predicted` is the mean over the `target`s, all by default; several also get a column each. After an
    interruption, the same call goes on where it stopped.
    """
    started, paths, out = perf_counter(), as_paths(corpus), Path(out)
    check_writable(out)
    names = as_list(target) or ["all"]
    loaded = for_sentences(load_encoder(encoder, model=model), names)
    columns = loaded.target_columns(names)
    if len(columns) > MOST_TARGET_COLUMNS:
        raise StimdriveError(
            f"{len(columns):,} targets are too many for one table. Name up to {MOST_TARGET_COLUMNS} with --target."
        )
    source = Corpus(tuple(paths), text, prose, loaded.language, options=options)
    key = [source.identity(), file_hash(encoder_file(encoder)), names, precision]

    with claim(out, folder=False, overwrite=overwrite, inputs=paths), resumable(out, key) as checkpoint:
        store = Store.of(source, checkpoint.folder / "corpus")
        check_writable(out, len(store))

        # Slow to import, so a mistake in the corpus is reported first.
        from stimdrive.encoders.corpus_scoring import CorpusScorer, ScoreTask

        task = ScoreTask(store, [(loaded, np.eye(len(loaded.targets))[:, columns])], device, precision)
        scorer = CorpusScorer(task, checkpoint, cluster)
        everything = np.arange(len(store))
        scorer.check_lengths(everything)
        windows = np.array_split(everything, -(-len(store) * len(columns) // WINDOW_VALUES))
        sums = np.zeros(2)
        with table_writer(out) as writer:
            for window, scores in zip(windows, scorer.windows(windows), strict=True):
                mean = scores.mean(1)
                sums += mean.sum(dtype=float), np.square(mean, dtype=float).sum()
                each = {f"predicted_{loaded.targets[c]}": scores[:, at] for at, c in enumerate(columns)}
                writer.write(
                    {"sentence": store.sentences(window), "predicted": mean} | (each if len(each) > 1 else {})
                )
        mean, square = sums / len(store)
        return ScoreResult(
            out=out,
            encoder=str(loaded) + ", fitted on simulated responses" * loaded.validation.simulated,
            sentences=len(store),
            resumed=scorer.resumed,
            precision=" and ".join(sorted(scorer.precisions)),
            mean=float(mean),
            sd=float(np.sqrt(max(square - mean**2, 0))),
            seconds=perf_counter() - started,
            left_out=dict(store.left_out),
        )
