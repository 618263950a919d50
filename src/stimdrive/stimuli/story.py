"""A story's recording with its timed words, from whichever files a lab has."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from stimdrive.base.errors import StimdriveError
from stimdrive.base.tables import ReadOptions
from stimdrive.base.text import check_file
from stimdrive.stimuli.audio import SUFFIXES, Audio, check_fit, read_audio
from stimdrive.stimuli.spoken import read_words
from stimdrive.stimuli.transcript import Transcript, read_transcript
from stimdrive.stimuli.transcript_formats import is_transcript

_ROUGH = (
    "{} has Whisper's word times, which can be so late that a probe is heard.\n"
    "Time it with `stimdrive align` and a --model for its language, or pass --modality written."
)


@dataclass(frozen=True)
class Recording:
    transcript: Transcript
    audio: Audio
    aligner: str | None  # The model that timed the words, unless the transcript did.
    warnings: list[str]


def story_files(
    path: Path, audio: Path | None, transcript: Path | None, *, needs_audio: bool
) -> tuple[Path | None, Path]:
    """The audio and the transcript. `path` is either, and the other may lie beside it under the same name."""
    check_file(path)
    if audio and transcript:
        raise StimdriveError(
            f"{path} is the audio or the transcript, so pass only one of --audio and --transcript."
        )
    if transcript or (audio is None and path.suffix.lower() in SUFFIXES):
        found = [file for file in _namesakes(path) if is_transcript(file)]
        found = found or [file for file in _namesakes(path) if file.suffix.lower() == ".txt"]
        return path, transcript or _only(found, path, "transcript", "Name it with --transcript.")
    if audio is None and needs_audio:
        found = [file for file in _namesakes(path) if file.suffix.lower() in SUFFIXES]
        audio = _only(
            found,
            path,
            "audio file",
            "Name it with --audio, or pass --modality written. To simulate listeners without it, pass --no-audio.",
        )
    return audio, path


def read_recording(
    audio: Path,
    transcript: Path,
    options: ReadOptions,
    *,
    text: Path | None,
    tier: str | None,
    language: str,
    spoken: bool,
    device: str,
) -> Recording:
    """Check a timed transcript against its audio. Plain text and subtitles are aligned to it instead.

    So is a recogniser's transcript if the story is `spoken`, since its times are too rough to cut at.
    """
    sources, sound = f"{audio} and {transcript}", read_audio(audio)
    if is_transcript(transcript) or options.delimiter:
        timed = read_transcript(transcript, options, text=text, tier=tier)
        unsafe = timed.rough and spoken
        if unsafe and language != "en":
            raise StimdriveError(_ROUGH.format(transcript))
        if timed.measured.mean() >= 0.5 and not unsafe:
            doubt = check_fit(timed, sound, sources)
            return Recording(replace(timed, duration=sound.duration), sound, None, [doubt] if doubt else [])
        words, left_out = timed.words, timed.left_out
    else:
        left_out = Counter()
        words = read_words(transcript, options.encoding, left_out)

    from stimdrive.models.acoustic import DEFAULT_MODEL, AcousticModel
    from stimdrive.stimuli.alignment import align_words

    timed = align_words(sound, words, AcousticModel(DEFAULT_MODEL, device), sources)
    return Recording(replace(timed, left_out=+left_out), sound, DEFAULT_MODEL, [])


def _namesakes(path: Path) -> list[Path]:
    return sorted(file for file in path.parent.iterdir() if file.stem == path.stem and file != path)


def _only(found: list[Path], path: Path, kind: str, advice: str) -> Path:
    if len(found) != 1:
        amount = "more than one" if found else "no"
        raise StimdriveError(f"{path} has {amount} {kind} of the same name beside it.\n{advice}")
    return found[0]
