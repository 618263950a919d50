"""Forced alignment: the times at which a known text is spoken."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from stimdrive.base.arrays import Floats, Ints, Mask
from stimdrive.base.errors import StimdriveError
from stimdrive.models.acoustic import RATE, AcousticModel
from stimdrive.stimuli.audio import STEP_S, Audio
from stimdrive.stimuli.spoken import said
from stimdrive.stimuli.transcript import Transcript

# The cost, in nats a frame, of passing over speech that the text lacks, such as a host's introduction.
EXTRA_SPEECH = 3.0
# A word counts as heard if its letters have this mean probability.
HEARD = 0.3
# The furthest that a word begins before its first letter is emitted, and ends after its last.
LEAD_S, TAIL_S = 0.15, 0.3
SHORTEST_PAUSE_S = 0.06
LONGEST_S = 7200
_BLOCK = 512


def check_length(seconds: float, sources: str) -> None:
    if seconds > LONGEST_S:
        raise StimdriveError(
            f"{sources}: the limit is {LONGEST_S // 60} minutes of audio. Align it in parts."
        )


def align_words(audio: Audio, words: Sequence[str], model: AcousticModel, sources: str) -> Transcript:
    """Time each of `words`. One that the model does not hear there is marked as estimated."""
    check_length(audio.duration, sources)
    spellings = [_spelling(word, model) for word in words]
    if sum(map(bool, spellings)) < len(words) / 2:
        raise StimdriveError(
            f"{sources}: the model does not know this text's letters. Pass a --model for its language."
        )
    if sum(map(len, spellings)) + 2 * len(words) > audio.duration / model.frame_s * 0.9:
        raise StimdriveError(
            f"{sources} do not fit: nobody says {len(words):,} words in {audio.duration:.1f} s."
        )
    heard = model.log_probabilities(audio.resampled(RATE).samples)

    # Two more labels: what lies between words, and any letter, for a word that cannot be spelt.
    silent = [model.blank] if model.space is None else [model.blank, model.space]
    any_letter = np.delete(heard, silent, axis=1).max(axis=1)
    between = np.maximum(np.logaddexp.reduce(heard[:, silent], axis=1), any_letter - EXTRA_SPEECH)
    scores = np.column_stack([heard, between, any_letter])
    gap, wildcard = heard.shape[1], heard.shape[1] + 1

    labels, firsts, lasts = [gap], [], []
    for spelling in spellings:
        firsts.append(len(labels))
        for letter in spelling or [wildcard]:
            labels += [letter, model.blank]
        labels[-1] = gap
        lasts.append(len(labels) - 2)
    states = np.array(labels)
    skippable = np.zeros(len(states), bool)
    skippable[2:] = (states[1:-1] == model.blank) & (states[2:] != states[:-2])
    path = best_path(scores, states, skippable)
    if path is None:
        raise StimdriveError(f"{sources} do not fit: the text is too long for the audio.")

    peaks = np.zeros(len(states))
    np.maximum.at(peaks, path, np.exp(scores[np.arange(len(path)), states[path]]))
    certainty = np.array(
        [peaks[first : last + 1 : 2].mean() for first, last in zip(firsts, lasts, strict=True)]
    )
    measured = (certainty >= HEARD) & np.array([bool(spelling) for spelling in spellings])
    if measured.mean() < 0.5:
        raise StimdriveError(
            f"{sources} do not fit: only {measured.sum():,} of the {len(words):,} words are heard.\n"
            "Check that they belong together, and that --model is for their language."
        )
    starts = np.searchsorted(path, firsts) * model.frame_s
    ends = np.searchsorted(path, lasts, side="right") * model.frame_s
    onsets, offsets = _boundaries(starts, ends, audio)
    return Transcript(list(words), onsets, offsets, measured, duration=audio.duration)


def best_path(scores: Floats, states: Ints, skippable: Mask) -> Ints | None:
    """The likeliest state for each frame (Viterbi), or None if there are too few frames.

    `scores` has shape (n_frames, n_labels), and `states` gives each state's label. The path stays, moves on by one,
    or by two into a `skippable` state. It starts in one of the first two states, and ends in one of the last two.
    The table for 20 minutes would take gigabytes, so only every `_BLOCK`th row is kept, and the way back recomputes
    the few states that can lead to where it is. The result is exact.
    """
    skip_cost = np.where(skippable, 0, -np.inf).astype(np.float32)

    def advance(row: Floats, frame: int, span: slice) -> Floats:
        best = row.copy()
        np.maximum(best[1:], row[:-1], out=best[1:])
        np.maximum(best[2:], row[:-2] + skip_cost[span][2:], out=best[2:])
        best += scores[frame].take(states[span])
        return best

    row: Floats = np.full(len(states), -np.inf, np.float32)
    row[0] = 0
    kept = []
    for frame in range(len(scores)):
        if frame % _BLOCK == 0:
            kept.append(row)
        row = advance(row, frame, slice(None))
    state = len(states) - 2 + int(row[-2:].argmax())
    if np.isinf(row[state]):
        return None

    path = np.empty(len(scores), np.int64)
    for first in reversed(range(0, len(scores), _BLOCK)):
        frames = range(first, min(first + _BLOCK, len(scores)))
        span = slice(max(state - 2 * _BLOCK, 0), state + 1)
        rows = [kept.pop()[span]]
        for frame in frames[:-1]:
            rows.append(advance(rows[-1], frame, span))
        for frame in reversed(frames):
            path[frame], here = state, state - span.start
            ways = rows.pop()[max(here - 1 - int(skippable[state]), 0) : here + 1]
            state -= int(ways[::-1].argmax())
    return path


def _spelling(word: str, model: AcousticModel) -> list[int]:
    """A word's labels. An accent that the model lacks is left off."""
    labels = []
    for character in said(word):
        if character == " " and model.space is not None:
            labels.append(model.space)
        known = character if character in model.letters else unicodedata.normalize("NFKD", character)
        labels += [model.letters[letter] for letter in known if letter in model.letters]
    return labels


def _boundaries(starts: Floats, ends: Floats, audio: Audio) -> tuple[Floats, Floats]:
    """Onsets and offsets, from the times of each word's first and last letters.

    The model emits letters inside a word, not at its edges. So two words meet halfway between their letters,
    unless there is a silence there, which then belongs to neither.
    """
    loudness = audio.loudness()
    floor, speech = np.percentile(loudness, [2, 95])
    quiet = (np.flatnonzero(loudness < max(speech - 35, floor + 6)) + 0.5) * STEP_S
    gap_starts, gap_ends = np.append(0, ends), np.append(starts, audio.duration)
    closes = (gap_starts + gap_ends) / 2
    opens = closes.copy()
    first, after = np.searchsorted(quiet, gap_starts), np.searchsorted(quiet, gap_ends)
    paused = (after - first) * STEP_S >= SHORTEST_PAUSE_S
    closes[paused], opens[paused] = quiet[first[paused]], quiet[after[paused] - 1]
    return np.maximum(opens[:-1], starts - LEAD_S), np.minimum(closes[1:], ends + TAIL_S)
