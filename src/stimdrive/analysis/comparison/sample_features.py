"""What a model, or a baseline, makes of each sample."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from stimdrive.analysis.comparison.samples import Samples
from stimdrive.base.arrays import Floats
from stimdrive.base.errors import StimdriveError
from stimdrive.base.progress import progress
from stimdrive.encoders.features.events import position_features
from stimdrive.encoders.features.representations import Representation
from stimdrive.stimuli.spoken import bare

if TYPE_CHECKING:
    from stimdrive.models.language_model import LanguageModel

# Words whose states, at every layer, are in memory at a time. A longer passage is taken whole.
WORDS_A_STEP = 4000
OPENING_PLACES = 8
MOST_UNSCORED = 0.05


def layer_features(
    model: Representation, samples: Samples, pooling: str, context: int | None, label: str
) -> Floats:
    """Shape (n_layers, n_samples, width), not yet delayed."""
    if samples.independent:
        with progress(label, len(samples)) as advance:
            return model.sentences([" ".join(words) for words in samples.passages], pooling, advance=advance)
    weights, offsets = samples.weights(pooling if model.contextual else "mean"), samples.offsets
    steps, result = offsets[:-1] // WORDS_A_STEP, None
    model.expect(offsets[-1])
    with progress(label, offsets[-1], "words") as advance:
        for step in np.unique(steps):
            first, stop = np.searchsorted(steps, [step, step + 1])
            states = model.words(samples.passages[first:stop], context, advance=advance)
            if result is None:
                result = np.zeros((len(states), len(samples), states.shape[2]), np.float32)
            rows = slice(*np.searchsorted(samples.passage, [first, stop]))
            own = weights[rows][:, offsets[first] : offsets[stop]]
            for into, layer in zip(result, states, strict=True):
                into[rows] = own @ layer
    assert result is not None
    return result


def baseline_features(samples: Samples) -> dict[str, Floats]:
    """Those that vary from sample to sample."""
    clock = samples.places.astype(float) if samples.times is None else samples.times
    letters = np.array([len(bare(word)) for word in samples.words])
    found = {
        "position": np.hstack(
            [position_features(clock), samples.places[:, None] == np.arange(OPENING_PLACES)]
        ),
        "word rate": samples.weights("sum") @ np.column_stack([np.ones(len(letters)), letters]),
    }
    return {name: X.astype(np.float32) for name, X in found.items() if np.ptp(X, axis=0).any()}


def word_surprisal(
    model: LanguageModel,
    texts: Sequence[Sequence[str]],
    device: str,
    label: str,
    *,
    start_token: bool,
    corrected: bool,
) -> Floats:
    """In nats. The few words that have none, such as the first without a start token, get the mean."""
    from stimdrive.models.words import WordModel

    has_start = {model.tokenizer.bos_token_id, model.tokenizer.eos_token_id} != {None}
    words = WordModel(
        model, device=device, start_token=start_token and has_start, boundary_correction=corrected
    )
    with progress(label, sum(map(len, texts)), "words") as advance:
        nats = words.surprisal(texts, advance=advance).surprisal * np.log(2)
    if (unscored := ~np.isfinite(nats)).mean() > MOST_UNSCORED:
        raise StimdriveError(f"It gives no probability to {unscored.sum():,} of the {len(nats):,} words.")
    nats[unscored] = nats[~unscored].mean()
    return np.asarray(nats)
