"""How often each phoneme is heard in each sample."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from stimdrive.base.arrays import Floats
from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.encoders.features.recipes import Phonemes
from stimdrive.encoders.features.stimulus import Stimulus
from stimdrive.encoders.features.timing import event_weights
from stimdrive.encoders.features.words import report_unknown
from stimdrive.stimuli.phones import read_dictionary, read_phones
from stimdrive.stimuli.spoken import bare, said

Heard = list[tuple[float, str]]
"""Each phoneme's midpoint in seconds, and its label."""


def pin_phonemes(recipe: Phonemes, stimuli: Sequence[Stimulus]) -> Phonemes:
    """The aligner's phonemes, unless a story has none: the two sources are never mixed."""
    if recipe.source is None:
        timed = not recipe.dictionary and all(map(_timed, stimuli))
        recipe = recipe.pinned(source="transcript" if timed else "dictionary")
    heard, unknown = _heard(recipe, stimuli)
    if unknown:
        source = recipe.dictionary.name if recipe.dictionary else "CMUdict"
        report_unknown(source, unknown, sum(len(one.words()) for one in stimuli), "They get no phonemes.")
    labels = recipe.labels or tuple(sorted({label for own in heard for _, label in own}))
    return recipe.pinned(labels=labels, n_features=len(labels))


def phoneme_features(recipe: Phonemes, stimuli: Sequence[Stimulus], times: Sequence[Floats]) -> list[Floats]:
    columns, result = {label: at for at, label in enumerate(recipe.labels or ())}, []
    for heard, own in zip(_heard(recipe, stimuli)[0], times, strict=True):
        kept = sorted((moment, columns[label]) for moment, label in heard if label in columns)
        moments, which = np.array(kept).reshape(-1, 2).T
        cells = np.arange(len(kept)), which.astype(int)
        labels = csr_array((np.ones(len(kept), np.float32), cells), shape=(len(kept), len(columns)))
        result.append((event_weights(moments, own, recipe.resample) @ labels).toarray())
    return result


def _timed(stimulus: Stimulus) -> Heard:
    phones = read_phones(stimulus.transcript_file, stimulus.encoding) if stimulus.transcript_file else []
    return [((phone.onset + phone.offset) / 2, phone.text) for phone in phones]


def _heard(recipe: Phonemes, stimuli: Sequence[Stimulus]) -> tuple[list[Heard], list[str]]:
    """Each story's phonemes, and the words that the dictionary lacks. Its phonemes share a word's time evenly."""
    if recipe.source == "transcript":
        heard = list(map(_timed, stimuli))
        if lacking := [one.name for one, own in zip(stimuli, heard, strict=True) if not own]:
            raise StimdriveError(
                f'The transcript of {quoted(lacking[0])} has no phonemes. Set source = "dictionary".'
            )
        return heard, []
    transcripts = [stimulus.words() for stimulus in stimuli]
    known, heard, unknown = read_dictionary(recipe.dictionary), [], []
    for transcript in transcripts:
        heard.append([])
        for word, onset, offset in zip(transcript.words, transcript.onsets, transcript.offsets, strict=True):
            whole = bare(word).lower().replace("’", "'")
            parts = [whole] if whole in known else said(word).split()
            if not all(part in known for part in parts):
                unknown.append(bare(word))
                continue
            labels = [label for part in parts for label in known[part]]
            shares = (np.arange(len(labels)) + 0.5) / max(len(labels), 1)
            heard[-1] += zip((onset + (offset - onset) * shares).tolist(), labels, strict=True)
    return heard, unknown
