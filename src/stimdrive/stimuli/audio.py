"""Reading and writing sound, and checking that a transcript belongs to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, signal

from stimdrive.base.arrays import Floats
from stimdrive.base.errors import StimdriveError, import_extra, quoted
from stimdrive.base.text import check_file
from stimdrive.stimuli.transcript import Transcript

SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus", ".aiff", ".aif", ".mp4")
STEP_S = 0.01
LEAST_SHIFT_S = 0.08  # Aligners differ among themselves by less.


@dataclass(frozen=True, eq=False)
class Audio:
    samples: Floats  # Mono float32 between -1 and 1, shape (n_samples,).
    rate: int  # Samples a second.

    @property
    def duration(self) -> float:
        return len(self.samples) / self.rate

    def resampled(self, rate: int) -> Audio:
        if rate == self.rate:
            return self
        return Audio(signal.resample_poly(self.samples, rate, self.rate).astype(np.float32), rate)

    def loudness(self) -> Floats:
        """Decibels below full scale, for each step of `STEP_S` seconds."""
        starts = (np.arange(max(int(self.duration / STEP_S), 1)) * STEP_S * self.rate).astype(np.int64)
        power = np.add.reduceat(self.samples**2, starts) / (STEP_S * self.rate)
        return np.asarray(10 * np.log10(power + 1e-10))


def read_audio(path: Path) -> Audio:
    """The sound of an audio or video file, with its channels averaged."""
    parts, rate = [], 0
    with _sound_of(path) as stream:
        planar = import_extra("av", "audio").AudioResampler(format="fltp")
        for frame in stream.container.decode(stream):
            parts += [part.to_ndarray().mean(axis=0) for part in planar.resample(frame)]
            rate = frame.sample_rate
    if not parts:
        raise StimdriveError(f"{path} has no sound.")
    return Audio(np.concatenate(parts), rate)


def audio_duration(path: Path) -> float:
    """Seconds, to within a codec's padding, without decoding. An MP3 file's header may hold only a guess."""
    with _sound_of(path) as stream:
        return float(
            sum(packet.duration or 0 for packet in stream.container.demux(stream)) * stream.time_base
        )


@contextmanager
def _sound_of(path: Path) -> Iterator[Any]:
    check_file(path)
    av = import_extra("av", "audio")
    try:
        with path.open("rb") as file, av.open(file) as container:
            if not container.streams.audio:
                raise StimdriveError(f"{path} has no sound.")
            yield container.streams.audio[0]
    except av.FFmpegError, OSError:
        raise StimdriveError(f"{path} is damaged, or is not an audio file.") from None


def write_audio(path: Path, audio: Audio) -> None:
    """Write 16-bit WAV or FLAC, as the suffix says."""
    soundfile = import_extra("soundfile", "audio")
    soundfile.write(path, audio.samples / max(np.abs(audio.samples).max(), 1), audio.rate, subtype="PCM_16")


def check_fit(transcript: Transcript, audio: Audio, sources: str) -> str | None:
    """Refuse a transcript whose times are not those of `audio`. Returns a warning if that is unclear.

    Each minute is checked on its own, since an edit to the recording moves only the words after it.
    """
    problem = f"{sources} do not fit:"
    if transcript.offsets[-1] > audio.duration + 0.1:
        raise StimdriveError(
            f"{problem} the audio lasts {audio.duration:.1f} s, but the last word, "
            f"{quoted(transcript.words[-1])}, ends at {transcript.offsets[-1]:.1f} s."
        )
    if np.abs(audio.samples).max() < 1e-3:
        return "The audio is silent."
    fits = list(_pause_fits(transcript, audio))
    for fit in fits:
        if abs(fit.shift) >= LEAST_SHIFT_S and fit.shifted > max(0.45, fit.as_timed + 0.1):
            raise StimdriveError(
                f"{problem} between {fit.start:.0f} and {fit.stop:.0f} s, the words are heard "
                f"{abs(fit.shift):.2f} s {'later' if fit.shift > 0 else 'earlier'} than the transcript says.\n"
                "Correct its times, or make new ones with: stimdrive align"
            )
    unclear = [fit for fit in fits if fit.as_timed < 0.3]
    if not unclear:
        return None
    # Sound of another length is most often another cut of the story, or has another sample rate.
    expected = transcript.duration or transcript.offsets[-1]
    if len(unclear) > len(fits) / 2 and audio.duration - expected > (2 if transcript.duration else 30):
        raise StimdriveError(
            f"{problem} the audio lasts {audio.duration:.1f} s and the transcript {expected:.1f} s, "
            "and their pauses do not coincide."
        )
    where = (
        "" if len(unclear) == len(fits) else f" between {unclear[0].start:.0f} and {unclear[-1].stop:.0f} s"
    )
    return f"The transcript's pauses are not heard in the audio{where}. Check that the two belong together."


class _Fit(NamedTuple):
    """How loudness correlates with "a word is spoken", from `start` to `stop` seconds."""

    start: float
    stop: float
    as_timed: float
    shift: float  # The best, in seconds.
    shifted: float


def _pause_fits(transcript: Transcript, audio: Audio) -> Iterator[_Fit]:
    # The brief silences of consonants are filled in, and all clear speech counts as equally loud.
    loudness = ndimage.grey_closing(audio.loudness().astype(float), 11)
    floor, speech = np.percentile(loudness, [2, 95])
    floor = max(floor, speech - 40)
    loudness = loudness.clip(floor, floor + 0.6 * (speech - floor))
    times = (np.arange(len(loudness)) + 0.5) * STEP_S
    word = np.searchsorted(transcript.onsets, times, side="right") - 1
    speaking = ((word >= 0) & (times < transcript.offsets[word])).astype(float)
    pauses = transcript.onsets[1:][transcript.onsets[1:] - transcript.offsets[:-1] > 0.1]
    # What comes before the first word and after the last may be an introduction or applause.
    first, last = transcript.onsets[0], min(transcript.offsets[-1], audio.duration)
    edges = np.linspace(first, last, max(round((last - first) / 60), 1) + 1)
    for start, stop in pairwise(edges):
        at, end = np.searchsorted(times, [start, stop])
        timed = speaking[at:end]
        if timed.all() or not timed.any():
            continue
        # Pearson's r at every shift. Steady sound, whose loudness varies by under 2 dB, counts for less.
        ones = np.ones(len(timed))
        mean, square = (signal.correlate(x, ones, "valid") / len(timed) for x in (loudness, loudness**2))
        r = signal.correlate(loudness, (timed - timed.mean()) / timed.std(), "valid") / len(timed)
        r /= np.sqrt(np.maximum(square - mean**2, 4))
        # With only a few pauses, some shift lines them up by chance.
        best = int(r.argmax()) if np.count_nonzero((pauses > start) & (pauses < stop)) >= 10 else at
        yield _Fit(start, stop, r[at], (best - at) * STEP_S, r[best])
