"""A timed transcript: the words of a recording, and when each is spoken."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, groupby, pairwise
from pathlib import Path

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

from stimdrive.base.arrays import Floats, Mask
from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.outputs import atomic_file
from stimdrive.base.scripts import visible
from stimdrive.base.tables import ReadOptions, check_writable, write_table
from stimdrive.base.tables.options import DEFAULTS
from stimdrive.stimuli.spoken import read_words, split_words, word_key
from stimdrive.stimuli.textgrid import Interval, write_textgrid
from stimdrive.stimuli.transcript_formats import ESTIMATED, Labels, read_labels

PAUSES = {"sp", "sil", "spn", "sentence_start", "sentence_end", "#"}
LEAST_SHARED = 0.6  # Of a transcript's words, that its text must hold too.
USUAL_WORD_S = 0.3
# Treebank-style transcripts time these apart from their word.
_CLITIC = re.compile(r"(?:['’](?:s|d|m|ll|re|ve)|n['’]t)[.,;:!?]?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Transcript:
    """Times are seconds from the start of the audio, shape (n_words,). Onsets never decrease."""

    words: list[str]
    onsets: Floats
    offsets: Floats
    measured: Mask  # False where a time is an estimate: within a subtitle, or for a word the aligner missed.
    left_out: Counter[str] = field(default_factory=Counter)
    duration: float | None = None  # Of the audio, if known.
    rough: bool = False  # Whether the times come from a recogniser rather than an aligner.

    def __len__(self) -> int:
        return len(self.words)


def read_transcript(
    path: Path, options: ReadOptions = DEFAULTS, *, text: Path | None = None, tier: str | None = None
) -> Transcript:
    """Read a TextGrid, Gentle or Whisper output, subtitles or a table. `text` restores case and punctuation."""
    labels = read_labels(path, options, tier)
    transcript = from_labels(path, labels)
    if text is not None:
        return punctuated(transcript, read_words(text, options.encoding, Counter()), f"{text} and {path}")
    if labels.text:
        return punctuated(transcript, split_words(labels.text, Counter()), f"The text and words in {path}")
    return transcript


def check_transcript_suffix(path: Path) -> None:
    if path.suffix.lower() != ".textgrid":
        try:
            check_writable(path)
        except StimdriveError:
            raise StimdriveError(
                f"{path} needs the suffix .TextGrid, or a table's: .csv, .tsv, .xlsx, .parquet or .jsonl."
            ) from None


def write_transcript(path: Path, transcript: Transcript) -> None:
    """Write a TextGrid, or a table of `position`, `word`, `onset`, `offset` and `timing`."""
    onsets, offsets = transcript.onsets.round(4), transcript.offsets.round(4)
    if path.suffix.lower() == ".textgrid":
        tiers = {
            "words": list(map(Interval, transcript.words, onsets.tolist(), offsets.tolist(), strict=True))
        }
        if not transcript.measured.all():
            tiers[ESTIMATED] = list(compress(tiers["words"], ~transcript.measured))
        with atomic_file(path) as draft:
            write_textgrid(draft, tiers, max(transcript.duration or 0, float(offsets[-1])))
        return
    write_table(
        path,
        {
            "position": np.arange(1, len(transcript) + 1),
            "word": transcript.words,
            "onset": onsets,
            "offset": offsets,
            "timing": ["measured" if measured else ESTIMATED for measured in transcript.measured],
        },
    )


def punctuated(transcript: Transcript, text: Sequence[str], sources: str) -> Transcript:
    """The spoken words as `text` spells them. Spoken words that the text lacks, such as "um", stay."""
    spelt = dict(_matches(list(map(word_key, transcript.words)), list(map(word_key, text))))
    shared = sum(map(len, spelt))
    if shared < LEAST_SHARED * len(transcript):
        raise StimdriveError(
            f"{sources} do not match: only {shared:,} of the {len(transcript):,} timed words are in the text."
        )
    covered = {index for span in spelt for index in span}
    alone = [range(index, index + 1) for index in range(len(transcript)) if index not in covered]
    spans = sorted([*spelt, *alone], key=lambda span: span.start)
    first, last = [span[0] for span in spans], [span[-1] for span in spans]
    return replace(
        transcript,
        words=[text[spelt[span]] if span in spelt else transcript.words[span.start] for span in spans],
        onsets=transcript.onsets[first],
        offsets=transcript.offsets[last],
        measured=transcript.measured[first],
        left_out=transcript.left_out + Counter({"words of the text without a time": len(text) - len(spelt)}),
    )


def _matches(spoken: list[str], written: list[str]) -> Iterator[tuple[range, int]]:
    """Runs of spoken words, each with the index of the written word that spells it."""
    i = j = 0
    for block in Indel.opcodes(spoken, written).as_matching_blocks():
        # Between exact matches lie variant spellings, and words such as "1984" that are spoken as several.
        for index in range(j, block.b):
            runs = [
                range(start, stop)
                for start in range(i, min(i + 8, block.a))
                for stop in range(start + 1, min(start + 8, block.a) + 1)
            ]
            scores = [fuzz.ratio(written[index], "".join(spoken[run.start : run.stop])) for run in runs]
            if max(scores, default=0) >= 75:
                best = runs[int(np.argmax(scores))]
                yield best, index
                i = best.stop
        yield from ((range(block.a + k, block.a + k + 1), block.b + k) for k in range(block.size))
        i, j = block.a + block.size, block.b + block.size


def from_labels(path: Path, labels: Labels) -> Transcript:
    left_out: Counter[str] = Counter()
    exact = np.broadcast_to(labels.exact, len(labels.intervals))
    words: list[str] = []
    times: list[tuple[float, float]] = []
    measured: list[bool] = []
    latest = 0.0
    for label, is_exact in zip(labels.intervals, exact, strict=True):
        text = visible(label.text)
        if text.strip().lower() in PAUSES:
            continue
        parts = split_words(text, left_out)
        if not parts:
            # Some aligners time punctuation as if it were a word.
            if words and re.fullmatch(r"[.,;:!?…。，！？]+", text.strip()):
                words[-1] += text.strip()
            continue
        _check_times(path, label, latest)
        latest = float(np.fmax(latest, label.onset))
        if words and _CLITIC.fullmatch(text.strip()):
            words[-1] += text.strip()
            times[-1] = (times[-1][0], label.offset)
            continue
        words += parts
        times += _shared_out(parts, label.onset, label.offset)
        measured += [bool(is_exact) and len(parts) == 1 and not np.isnan(label.onset)] * len(parts)
    if not words or np.isnan(np.array(times)[:, 0]).all():
        raise StimdriveError(f"{path} has no timed words.")
    onsets, offsets = _filled(words, *np.array(times).T)
    if np.median(offsets - onsets) > 20:
        raise StimdriveError(
            f"{path}: a typical word lasts {np.median(offsets - onsets):.0f}, so its times are not seconds.\n"
            'If they are milliseconds, call the columns "onset_ms" and "offset_ms".'
        )
    return Transcript(
        _without_capitals(words),
        onsets,
        offsets,
        np.array(measured),
        +left_out,
        labels.duration,
        labels.rough,
    )


def _check_times(path: Path, label: Interval, latest: float) -> None:
    word = f"{path}, {label.place}: {quoted(label.text.strip())}"
    if label.onset < 0 or np.isinf([label.onset, label.offset]).any():
        raise StimdriveError(f"{word} lies outside the audio, from {label.onset:g} to {label.offset:g} s.")
    if label.offset < label.onset:
        raise StimdriveError(f"{word} ends at {label.offset:g} s, before it starts at {label.onset:g} s.")
    if label.onset < latest:
        raise StimdriveError(
            f"{word} starts at {label.onset:g} s, before the word above it at {latest:g} s.\n"
            "A transcript holds one recording, in order of time."
        )


def _shared_out(words: Sequence[str], onset: float, offset: float) -> list[tuple[float, float]]:
    """A stretch of time, divided among words by their lengths."""
    shares = np.cumsum([len(word) + 1 for word in words])
    edges = [onset, *(onset + (offset - onset) * shares[:-1] / shares[-1]), offset]
    return list(pairwise(edges))


def _filled(words: list[str], onsets: Floats, offsets: Floats) -> tuple[Floats, Floats]:
    """Times for every word, in order and without overlap. Untimed words share the gap that they stand in."""
    offsets = np.where(np.isnan(offsets), onsets + USUAL_WORD_S, offsets)
    for untimed, group in groupby(range(len(words)), key=np.isnan(onsets).__getitem__):
        if untimed:
            run = list(group)
            first, after, usual = run[0], run[-1] + 1, USUAL_WORD_S * len(run)
            end = onsets[after] if after < len(words) else offsets[first - 1] + usual
            start = min(offsets[first - 1], end) if first else max(end - usual, 0)
            if first:  # Without a gap, the word before gives up the second half of its time.
                start = min(start, max(end - usual / 3, (onsets[first - 1] + end) / 2))
            onsets[run], offsets[run] = np.array(_shared_out(words[first:after], start, end)).T
    onsets = np.minimum.accumulate(onsets[::-1])[::-1].copy()  # Subtitles of two speakers can overlap.
    return onsets, np.minimum(offsets, np.append(onsets[1:], np.inf))


def _without_capitals(words: list[str]) -> list[str]:
    """Aligners that write in capitals mean nothing by it, but a language model or a reader would notice."""
    if sum(map(str.isupper, words)) <= 0.9 * sum(word.lower() != word.upper() for word in words):
        return words
    return [re.sub(r"^i(?=$|['’])", "I", word.lower()) for word in words]
