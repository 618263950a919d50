"""`align`: word timings from a recording and its text."""

from collections import Counter
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

from stimdrive.base.errors import listed
from stimdrive.base.outputs import claim
from stimdrive.base.summary import aligned, counted
from stimdrive.base.tables import ReadOptions
from stimdrive.models.acoustic import DEFAULT_MODEL, AcousticModel
from stimdrive.stimuli.alignment import align_words, check_length
from stimdrive.stimuli.audio import audio_duration, read_audio
from stimdrive.stimuli.spoken import read_words
from stimdrive.stimuli.transcript import (
    Transcript,
    check_transcript_suffix,
    read_transcript,
    write_transcript,
)
from stimdrive.stimuli.transcript_formats import is_transcript


@dataclass(frozen=True)
class Alignment:
    out: Path
    transcript: Transcript
    model: str
    left_out: Counter[str]

    @property
    def unheard(self) -> list[str]:
        """The words whose times are estimates."""
        return list(compress(self.transcript.words, ~self.transcript.measured))

    def summary(self) -> dict[str, Any]:
        return {
            "out": self.out,
            "words": len(self.transcript),
            "estimated": len(self.unheard),
            "audio_seconds": self.transcript.duration,
            "model": self.model,
            "left_out": self.left_out,
        }

    def __str__(self) -> str:
        timed, unheard = self.transcript, self.unheard
        span = f"from {timed.onsets[0]:.1f} to {timed.offsets[-1]:.1f} s of {timed.duration:.1f} s"
        return aligned(
            f"Aligned  {self.out}",
            {
                "words": f"{len(timed):,}, {span}",
                "not heard": f"{len(unheard):,}, with estimated times: {listed(unheard)}"
                if unheard
                else None,
                "left out": counted(self.left_out),
                "model": self.model,
            },
        )


def align(
    audio: str | Path,
    text: str | Path,
    out: str | Path,
    *,
    model: str = DEFAULT_MODEL,
    tier: str | None = None,
    encoding: str = "utf-8",
    device: str = "auto",
    overwrite: bool = False,
) -> Alignment:
    """Find when each word of `text` is spoken in `audio`, and write a table or a TextGrid.

    `text` is plain text, or a transcript such as subtitles, whose own times are ignored.
    """
    audio, text, out = Path(audio), Path(text), Path(out)
    check_transcript_suffix(out)
    with claim(out, folder=False, overwrite=overwrite, inputs=[audio, text]):
        left_out: Counter[str] = Counter()
        if is_transcript(text):
            given = read_transcript(text, ReadOptions(encoding), tier=tier)
            words, left_out = given.words, given.left_out
        else:
            words = read_words(text, encoding, left_out)
        check_length(audio_duration(audio), str(audio))
        sound = read_audio(audio)
        transcript = align_words(sound, words, AcousticModel(model, device), f"{audio} and {text}")
        write_transcript(out, transcript)
    return Alignment(out, transcript, model, +left_out)
