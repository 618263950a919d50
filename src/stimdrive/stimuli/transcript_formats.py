"""The timed labels in each kind of transcript file, before they are checked and split into words."""

import csv
import math
import re
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from stimdrive.base.arrays import Floats
from stimdrive.base.documents import load_json
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.tables import ReadOptions, Table, is_table, read_table
from stimdrive.base.tables.reading import SUMMARY_LABELS
from stimdrive.base.text import check_file, suffixes, text_lines
from stimdrive.stimuli.subtitles import read_subtitles
from stimdrive.stimuli.textgrid import Interval, read_textgrid

SUFFIXES = ".TextGrid, .json, .srt, .vtt, .csv, .tsv, .xlsx, .parquet or .jsonl"
ESTIMATED = "estimated"  # A table's cell, or a TextGrid's tier, that marks a word whose time is a guess.

# Gentle's CSV has no header: the word, the word as recognised, its start and its end.
# A spreadsheet may have saved it again with another delimiter.
_GENTLE_ROW = re.compile(r"[^,;\t]+([,;\t])[^,;\t]*(?:\1 *\d[\d.,eE+-]*){2}\1?\s*")
_ONSETS = ("onset", "start", "begin", "tmin", "xmin", "start time", "onset time", "word onset")
_OFFSETS = ("offset", "end", "stop", "tmax", "xmax", "end time", "offset time", "word offset")
_UNITS = {"": 1.0, " s": 1.0, " (s)": 1.0, " sec": 1.0, " ms": 0.001, " (ms)": 0.001}


@dataclass(frozen=True)
class Labels:
    intervals: list[Interval]
    exact: bool | list[bool] = True  # False where a time bounds a phrase, not a word.
    text: str | None = None  # The punctuated text, in files that hold it apart from the words.
    duration: float | None = None  # Of the audio, in files that state it.
    rough: bool = False  # Whether the times come from a recogniser rather than an aligner.


def is_transcript(path: Path) -> bool:
    """Whether the suffix is that of a timed transcript."""
    return is_table(path) or suffixes(path)[0] in (".textgrid", ".json", ".srt", ".vtt")


def read_labels(path: Path, options: ReadOptions, tier: str | None) -> Labels:
    check_file(path)
    suffix = suffixes(path)[0]
    if suffix == ".textgrid":
        return _textgrid(path, options.encoding, tier)
    if suffix == ".json":
        return _json(path, options.encoding)
    if suffix in (".srt", ".vtt"):
        return Labels(read_subtitles(path, options.encoding), exact=False)
    if not is_table(path) and options.delimiter is None:
        raise StimdriveError(
            f"{path} does not have the suffix of a timed transcript: {SUFFIXES}.\n"
            "To time a plain text, run: stimdrive align AUDIO TEXT --out words.csv"
        )
    gentle = _gentle_csv(path, options.encoding) if suffix == ".csv" else None
    return gentle or _table(read_table(path, options))


def _textgrid(path: Path, encoding: str, tier: str | None) -> Labels:
    grid = read_textgrid(path, encoding)
    if tier is not None:
        found = [entries for name, entries in grid.tiers if name.strip().lower() == tier.strip().lower()]
    else:
        usual = [entries for name, entries in grid.tiers if re.search("word|^ort", name, re.IGNORECASE)]
        found = usual or [entries for name, entries in grid.tiers if "phon" not in name.lower()]
    if len(found) != 1:
        names = listed(name for name, _ in grid.tiers)
        raise StimdriveError(
            f"{path}: it is not clear which tier holds the words. Its tiers are {names}.\n"
            "Name one with --tier."
        )
    # An onset that someone has since moved in Praat is no longer a guess.
    guessed = {round(entry.onset, 4) for entry in dict(grid.tiers).get(ESTIMATED, []) if entry.text.strip()}
    exact = [round(entry.onset, 4) not in guessed for entry in found[0]]
    return Labels(found[0], exact, duration=grid.duration)


def _json(path: Path, encoding: str) -> Labels:
    """Gentle, and Whisper as its command, its API, WhisperX, whisper.cpp and transformers write it."""
    record = load_json(path, encoding)
    if isinstance(record, list):
        record = {"words": record}
    try:
        key = next(key for key in ("words", "segments", "chunks", "transcription") if record.get(key))
        entries = [entry for part in record[key] for entry in part.get("words") or [part]]
        intervals = [_json_entry(entry, f"word {number}") for number, entry in enumerate(entries, start=1)]
    except StopIteration, AttributeError, KeyError, TypeError, ValueError:
        raise StimdriveError(
            f"{path} is not a transcript from Gentle or Whisper: "
            'it needs "words" or "segments", each with a text, and a start and end in seconds.'
        ) from None
    text = record.get("transcript", record.get("text")) if key == "words" else None
    rough = key != "words" or "text" in record
    return Labels(intervals, text=text if isinstance(text, str) else None, rough=rough)


def _json_entry(entry: dict[str, Any], place: str) -> Interval:
    if "offsets" in entry:
        times = entry["offsets"]["from"] / 1000, entry["offsets"]["to"] / 1000
    else:
        times = entry.get("timestamp") or (entry.get("start"), entry.get("end"))
    onset, offset = (math.nan if time is None else float(time) for time in times)
    return Interval(str(entry["word"] if "word" in entry else entry["text"]), onset, offset, place)


def _gentle_csv(path: Path, encoding: str) -> Labels | None:
    """None if the file has a header, and so is an ordinary table."""
    with closing(text_lines(path, encoding)) as lines:
        # A row of one cell is a word that Gentle did not find, or the title of a table.
        rows = (line.replace('"', "") for line in lines)
        first = _GENTLE_ROW.fullmatch(next((row for row in rows if re.search(r"[,;\t] *\w", row)), ""))
    if first is None:
        return None
    intervals = []
    for number, line in enumerate(text_lines(path, encoding), start=1):
        if not line.strip(',;" \t\r\n'):
            continue
        try:
            word, heard, start, end, *_ = next(csv.reader([line], delimiter=first[1]))
            onset, offset = (float(time.strip().replace(",", ".") or "nan") for time in (start, end))
            # A title has several words, and a row of totals has times for a word that was not heard.
            if " " in word.strip() or (word.lower().rstrip(": ") in SUMMARY_LABELS and start and not heard):
                raise ValueError
        except ValueError, csv.Error:
            raise StimdriveError(
                f"{path}, line {number}: {quoted(line.strip())} is not a row of Gentle's CSV."
            ) from None
        intervals.append(Interval(word, onset, offset, f"line {number}"))
    return Labels(intervals)


def _table(table: Table) -> Labels:
    words = _column(table, "word", "words") or _column(table, "text", "token", "label")
    onsets = _seconds(table, _ONSETS)
    offsets = _seconds(table, _OFFSETS)
    if offsets is None and onsets is not None and (durations := _seconds(table, ("duration",))) is not None:
        offsets = onsets + durations
    if words is None or onsets is None or offsets is None:
        raise StimdriveError(
            f'{table.path} needs the columns "word", "onset", and "offset" or "duration". '
            f"Its columns are {listed(table.columns)}."
        )
    intervals = [
        Interval(word, onset, offset, f"row {row}")
        for word, onset, offset, row in zip(table.text(words), onsets, offsets, table.rows, strict=True)
    ]
    labels = Labels(intervals)
    if timing := _column(table, "timing"):
        return replace(labels, exact=[cell.lower() != ESTIMATED for cell in table.text(timing)])
    return labels


def _seconds(table: Table, names: tuple[str, ...]) -> Floats | None:
    for name in names:
        for unit, scale in _UNITS.items():
            if column := _column(table, name + unit):
                return np.asarray(table.numbers(column) * scale)
    return None


def _column(table: Table, *names: str) -> str | None:
    return table.find(*names, flag="that header, and rename the others")
