"""`speech`: a text read aloud by a synthetic voice."""

from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from stimdrive.base.errors import StimdriveError, check_range
from stimdrive.base.outputs import atomic_file, claim
from stimdrive.base.summary import aligned, counted
from stimdrive.stimuli.audio import write_audio
from stimdrive.stimuli.speech import DEFAULT_VOICE, synthesise
from stimdrive.stimuli.spoken import read_words


@dataclass(frozen=True)
class Speech:
    out: Path
    words: int
    audio_seconds: float
    voice: str
    left_out: dict[str, int]

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        rate = self.words / self.audio_seconds * 60
        return aligned(
            f"Synthetic speech  {self.out}",
            {
                "words": f"{self.words:,} in {self.audio_seconds:.1f} s, {rate:.0f} a minute",
                "left out": counted(self.left_out),
                "voice": self.voice,
            },
        )


def speech(
    text: str | Path,
    out: str | Path,
    *,
    voice: str = DEFAULT_VOICE,
    speed: float = 1.0,
    seed: int = 0,
    encoding: str = "utf-8",
    overwrite: bool = False,
) -> Speech:
    """Read a text file aloud into a WAV or FLAC file. `align` then times its words."""
    text, out = Path(text), Path(out)
    if out.suffix.lower() not in (".wav", ".flac"):
        raise StimdriveError(f"{out} needs the suffix .wav or .flac.")
    check_range("speed", speed, 0.5, 2)
    with claim(out, folder=False, overwrite=overwrite, inputs=[text]):
        left_out: Counter[str] = Counter()
        words = read_words(text, encoding, left_out)
        audio = synthesise(words, voice, speed, seed)
        with atomic_file(out) as draft:
            write_audio(draft, audio)
    return Speech(out, len(words), audio.duration, voice, dict(+left_out))
