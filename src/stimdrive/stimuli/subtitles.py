"""The cues of SubRip and WebVTT files."""

import html
import re
from pathlib import Path

from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.text import open_text
from stimdrive.stimuli.textgrid import Interval

_TIME = r"(?:(\d+):)?(\d\d?):(\d\d?)(?:[.,](\d+))?"
_TIMES = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}(?:\s.*)?")
_MARKUP = re.compile(r"<[^<>]*>|\{\\[^{}]*\}")
_SPEAKER = re.compile(r"^\s*(?:-+|>>+)?\s*(?:[A-Z][A-Z .]+:\s)?")


def read_subtitles(path: Path, encoding: str) -> list[Interval]:
    """Each cue's text without styles and speakers' names, in order of time."""
    with open_text(path, encoding) as stream:
        lines = stream.read().split("\n")
    starts = [index for index, line in enumerate(lines) if "-->" in line]
    cues, before = [], ""
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        times = _TIMES.fullmatch(lines[start])
        if times is None:
            raise StimdriveError(f"{path}, line {start + 1}: {quoted(lines[start])} is not a pair of times.")
        block = _text_lines(lines[start + 1 : end], last=end == len(lines))
        texts = [_SPEAKER.sub("", html.unescape(_MARKUP.sub("", line))).strip() for line in block]
        onset, offset = _seconds(*times.groups()[:4]), _seconds(*times.groups()[4:])
        last = next(filter(None, texts[::-1]), "")
        # YouTube's rolling captions open each cue with the line before, and hold it in a 10 ms cue.
        if texts[0] == before and (len(texts) > 1 or offset - onset < 0.05):
            texts = texts[1:]
        before = last
        cues.append(Interval(" ".join(texts), onset, offset, f"line {start + 1}"))
    return sorted(cues, key=lambda cue: cue.onset)


def _text_lines(lines: list[str], *, last: bool) -> list[str]:
    """A cue's own lines, at least one, among those between its times and the next cue's."""
    block = "\n".join(lines).lstrip("\n").split("\n")
    if blanks := [index for index, line in enumerate(block) if index and not line.strip()]:
        return block[: blanks[0]]
    # No blank line follows the text, so the last line may be the next cue's number or name.
    if not last and (block[-1].strip().isdigit() or not "".join(lines[:1]).strip()):
        return block[:-1] or [""]
    return block


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")
