"""Brain-Score's "linear-shuffle" protocol, for setting a model beside its published numbers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from sklearn.model_selection import ShuffleSplit

from stimdrive.analysis.comparison import sample_features
from stimdrive.analysis.comparison.samples import Samples
from stimdrive.analysis.comparison.scores import Score
from stimdrive.base.arrays import Floats, ranges
from stimdrive.base.progress import progress
from stimdrive.encoders.features.representations import Representation
from stimdrive.encoders.validation import side_by_side
from stimdrive.stats.correlation import Estimate, held_out_r
from stimdrive.stimuli.spoken import ends_sentence

if TYPE_CHECKING:
    from stimdrive.models.language_model import LanguageModel

DESCRIPTION = "Brain-Score's 10 shuffled splits"
# Up to this many words, a passage surely fits in a model's window.
SHORT_PASSAGE = 150


def layer_features(model: Representation, samples: Samples, context: int | None, label: str) -> Floats:
    """The last token of the passage so far."""
    if (
        samples.spans is None
        or context
        or not model.contextual
        or max(map(len, samples.passages)) > SHORT_PASSAGE
    ):
        return sample_features.layer_features(model, samples, "last", context, label)
    starts = samples.offsets[samples.passage]
    texts = [
        " ".join(samples.words[a : max(b, a + 1)]) for a, b in zip(starts, samples.spans[1], strict=True)
    ]
    with progress(label, len(texts), "samples") as advance:
        return model.sentences(texts, "last", advance=advance)


def stream_surprisal(model: LanguageModel, samples: Samples, device: str, label: str) -> Floats:
    """Of each word, with all the passages read as one text, in the order of their file."""
    first = np.full(len(samples.passages), np.inf)
    np.minimum.at(first, samples.passage, np.arange(len(samples)) if samples.rows is None else samples.rows)
    order = np.argsort(first, kind="stable")
    stream = ranges(samples.offsets[order], np.diff(samples.offsets)[order])
    text = [samples.words[at] for at in stream]
    nats = sample_features.word_surprisal(model, [text], device, label, start_token=False, corrected=False)
    return nats[np.argsort(stream)]


def regress(layers: Sequence[Callable[[], Floats]], samples: Samples) -> Score:
    """Least squares; the median over targets; the mean over splits; and the layer that does best on them."""
    as_filed = np.arange(len(samples)) if samples.rows is None else np.argsort(samples.rows)
    splits = list(ShuffleSplit(10, train_size=0.9, random_state=1).split(as_filed))
    Y = samples.values[as_filed].astype(float)
    filled = np.nan_to_num(Y - np.nanmean(Y, 0))

    def score(features: Callable[[], Floats]) -> float:
        X, medians = features()[as_filed].astype(float), []
        for train, test in splits:
            level = X[train].mean(0)
            # Layer norms leave directions that only rounding fills, which least squares would blow up.
            predicted = (X[test] - level) @ np.linalg.pinv(X[train] - level, rtol=1e-6) @ filled[train]
            scored = ~np.isnan(Y[test]).all(0)
            r = held_out_r(predicted[:, scored], Y[test][:, scored], np.zeros(len(test), int))
            medians.append(np.median(r))
        return float(np.mean(medians))

    curve = np.array([(value, np.nan) for value in side_by_side(score, layers)])
    return Score(Estimate(float(curve[:, 0].max()), np.empty(0), 1), curve, curve[:, 0].argmax(keepdims=True))


def without_openers(samples: Samples, left_out: dict[str, int]) -> Samples:
    """Reading times are scored without each sentence's first word."""
    assert samples.spans is not None
    words = samples.words
    opens = np.array(
        [at == 0 or (ends_sentence(words[at - 1]) and not words[at].islower()) for at in range(len(words))]
    )
    kept = (np.diff(samples.spans, axis=0)[0] != 1) | ~opens[np.minimum(samples.spans[0], len(words) - 1)]
    left_out["words that open a sentence"] = int((~kept).sum())
    return replace(
        samples,
        passage=samples.passage[kept],
        values=samples.values[kept],
        groups=samples.groups[kept],
        spans=samples.spans[:, kept],
        test=None if samples.test is None else samples.test[kept],
        rows=None if samples.rows is None else samples.rows[kept],
    )
