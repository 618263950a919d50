"""A fitted encoder: bands of weights over named targets, and the record of their validation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.encoders.features.recipes import BandRecipe
from stimdrive.encoders.recipe import Recipe, Record
from stimdrive.stats.correlation import Interval

QUANTILES = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class Band[R = Recipe]:
    recipe: R
    delays: tuple[int, ...]
    """In samples of the recording. A sentence encoder has only 0."""
    mean: Floats
    scale: Floats
    weights: Floats
    """On standardised features, shape (n_delays, n_features, n_targets)."""
    resampled: Floats
    """The weights of fits to resampled training data, summed over delays, shape (n_fits, n_features, n_targets)."""
    name: str = ""

    def standardise(self, features: Floats) -> Floats:
        return (features - self.mean) / self.scale


class Validation(Record):
    """How well the encoder did on sentences, or samples of stories, that no part of its fitting saw."""

    heldout_r: Interval
    baseline_r: Interval
    ceiling: float | None
    n_sentences: int
    n_participants: int
    n_folds: int
    simulated: bool = False
    """Whether any of the responses were made up."""


@dataclass(frozen=True)
class Support:
    """What the training data covered, without the data themselves."""

    keys: NDArray[np.uint64]
    """Hashes of the training sentences."""
    words: Floats
    """The `QUANTILES` of their length."""
    distance: Floats
    """The same of `distance_from_training`."""
    surprisal: Floats
    """The same of their surprisal `beyond_frequency`, in bits a word. Empty if the model gives no probabilities."""
    calibration: Floats
    """Each target's `Calibration`, one a row."""
    heldout_r: Floats
    noise_sd: Floats
    """Of one participant's response to one sentence, for each target. NaN if unknown."""


@dataclass(frozen=True)
class Encoder[R = Recipe]:
    bands: tuple[Band[R], ...]
    targets: tuple[str, ...]
    intercept: Floats
    validation: Validation
    support: Support
    language: str = "en"
    credit: str = ""
    step: float | None = None
    """Seconds from one sample of the recording to the next. None for a sentence encoder."""
    stories: tuple[str, ...] = ()
    """Those that it was fitted on."""
    regions: dict[str, Ints] = field(default_factory=dict)
    """The targets of each region of an atlas."""

    def __str__(self) -> str:
        return " + ".join(str(band.recipe) for band in self.bands)

    def target_columns(self, names: Sequence[str]) -> Ints:
        """Where these targets stand. "all" is every one."""
        if list(names) == ["all"] and "all" not in self.targets:
            return np.arange(len(self.targets))
        for name in names:
            if name not in self.targets:
                raise StimdriveError(
                    f"The encoder has no target {quoted(name)}. It has {listed(self.targets)}."
                )
        return np.array([self.targets.index(name) for name in dict.fromkeys(names)])

    def predict(self: Encoder[Any], sentences: Sequence[str], *, device: str = "auto") -> Floats:
        """Predicted responses in float32, shape (n_sentences, n_targets). For a corpus, `score` is faster."""
        from scipy.sparse import eye_array

        from stimdrive.encoders.scoring import Scorer
        from stimdrive.encoders.sentence_view import for_sentences

        # Sparse, since a story encoder may have a whole brain of targets.
        return Scorer(for_sentences(self), eye_array(len(self.targets)), device).score(sentences)


StoryEncoder = Encoder[BandRecipe]


def distance_from_training(standardised: Floats) -> Floats:
    """Each sentence's root mean square over standardised features: about 1 for the training sentences."""
    return np.asarray(np.sqrt(np.square(standardised).mean(1)))
