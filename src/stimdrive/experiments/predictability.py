"""How well a language model predicts some of a story's words. Indices count the words from 0."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.progress import progress
from stimdrive.stimuli.spoken import bare

if TYPE_CHECKING:
    from stimdrive.models.words import WordModel

TOP_WORDS = 5


@dataclass(frozen=True)
class Predictability:
    """Arrays have shape (n_words,)."""

    accuracy: Floats  # The mean cosine between the true word and each of `likeliest`.
    entropy: Floats  # Bits, of the word's first token.
    likeliest: list[list[str]]


def context_starts(indices: Ints, context: int) -> Ints:
    """The first word of each one's context, which holds `context` words, give or take a tenth.

    It moves in steps, so that neighbouring words share nearly all of the computation.
    """
    step = max(context // 5, 1)
    return np.maximum((indices - context + step // 2) // step * step, 0)


def predictability(
    words: Sequence[str], indices: Ints, model: WordModel, context: int, embeddings: str, device: str
) -> Predictability:
    """Score the words at `indices`, each after about `context` words."""
    from stimdrive.models.meaning import embed

    starts = context_starts(indices, context)
    contexts = [" ".join(words[start:index]) for start, index in zip(starts, indices, strict=True)]
    with progress("Predicting", len(indices), "words") as advance:
        likeliest, entropy = model.guesses(contexts, TOP_WORDS, advance)

    true = [bare(words[index]).lower() for index in indices]
    vocabulary = sorted({*true, *(word.lower() for best in likeliest for word in best)})
    vectors = dict(zip(vocabulary, embed(vocabulary, embeddings, device=device), strict=True))
    accuracy = [
        np.mean([vectors[word] @ vectors[guess.lower()] for guess in best])
        for word, best in zip(true, likeliest, strict=True)
    ]
    return Predictability(np.array(accuracy, float), entropy, likeliest)
