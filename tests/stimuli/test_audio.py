from dataclasses import replace

import numpy as np
import pytest
import soundfile
from stories import RATE, noise_for, timed_story

from stimdrive import StimdriveError, align
from stimdrive.stimuli.audio import Audio, audio_duration, check_fit, read_audio, write_audio
from stimdrive.stimuli.transcript import read_transcript

STORY = timed_story(900)
SOUND = noise_for(STORY).samples


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg", ".mp3", ".aiff"])
def test_every_format_keeps_its_sounds_in_time(tmp_path, suffix):
    times = np.arange(44_100) / 44_100
    tone = np.sin(2 * np.pi * 440 * times) * (times >= 0.5) * 0.8
    soundfile.write(tmp_path / f"é{suffix}", np.column_stack([tone, 0 * tone]), 44_100)
    audio = read_audio(tmp_path / f"é{suffix}")
    assert np.argmax(np.abs(audio.samples) > 0.1) / audio.rate == pytest.approx(0.5, abs=0.002)
    assert audio.samples.max() == pytest.approx(0.4, abs=0.05)


def test_writing_keeps_every_sample_of_16_bit_sound(tmp_path, rng):
    soundfile.write(tmp_path / "a.wav", rng.integers(-32768, 32768, 1000, np.int16), RATE)
    write_audio(tmp_path / "b.wav", read_audio(tmp_path / "a.wav"))
    assert np.array_equal(soundfile.read(tmp_path / "a.wav")[0], soundfile.read(tmp_path / "b.wav")[0])


@pytest.mark.parametrize("content", [b"", b"RIFF and no more", b"word,onset\n" * 100])
def test_a_file_that_is_not_sound_is_refused(tmp_path, content):
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(StimdriveError, match=r"not an audio file|no sound"):
        read_audio(tmp_path / "a.wav")


def test_a_transcript_fits_its_own_sound_whatever_follows_it(rng):
    applause = rng.normal(0, 0.1, 60 * RATE)
    assert check_fit(STORY, Audio(SOUND, RATE), "") is None
    assert check_fit(STORY, Audio(np.append(SOUND, applause), RATE), "") is None


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (Audio(SOUND[: 100 * RATE], RATE), "the audio lasts 100.0 s, but the last word"),
        (Audio(np.pad(SOUND, (10 * RATE, 0)), RATE), "heard 10.00 s later"),
        (Audio(SOUND[RATE // 10 :], RATE), "heard 0.10 s earlier"),
        (
            Audio(np.delete(SOUND, slice(250 * RATE, 250 * RATE + RATE // 2)), RATE),
            "between 2.*0.50 s earlier",
        ),
        (Audio(SOUND, RATE * 441 // 480), "pauses do not coincide"),
        (noise_for(timed_story(1100, seed=1)), "pauses do not coincide"),
    ],
    ids=["cut short", "introduction", "trimmed", "edited", "wrong rate", "another story"],
)
def test_sound_that_does_not_fit_is_refused(audio, message):
    with pytest.raises(StimdriveError, match=message):
        check_fit(STORY, audio, "a and b")


def test_other_sound_of_the_right_length_gives_a_warning(rng):
    assert "silent" in check_fit(STORY, Audio(0 * SOUND, RATE), "")
    for samples in (SOUND[::-1], rng.normal(0, 0.1, len(SOUND))):
        assert "pauses are not heard" in check_fit(STORY, Audio(samples, RATE), "")


def test_real_speech_fits_its_own_times_and_not_shifted_ones(data):
    clips = sorted((data / "ljspeech").glob("*.flac"))
    sounds, parts = list(map(read_audio, clips)), [read_transcript(c.with_suffix(".TextGrid")) for c in clips]
    assert [check_fit(part, sound, "") for part, sound in zip(parts, sounds, strict=True)] == [None] * 8
    starts = np.repeat(np.cumsum([0, *(sound.duration for sound in sounds[:-1])]), list(map(len, parts)))
    whole = replace(
        parts[0],
        words=[word for part in parts for word in part.words],
        onsets=starts + np.concatenate([part.onsets for part in parts]),
        offsets=starts + np.concatenate([part.offsets for part in parts]),
        duration=None,
    )
    samples = np.concatenate([sound.samples for sound in sounds])
    assert check_fit(whole, Audio(samples, 22_050), "") is None
    for seconds in (0.12, 1, 10):
        with pytest.raises(StimdriveError, match="later than the transcript says"):
            check_fit(whole, Audio(np.pad(samples, (round(seconds * 22_050), 0)), 22_050), "")


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".ogg"])
def test_sound_too_long_to_align_is_refused_without_decoding_it(tmp_path, monkeypatch, rng, suffix):
    soundfile.write(path := tmp_path / f"a{suffix}", rng.uniform(-0.5, 0.5, 3 * 16_000), 16_000)
    assert audio_duration(path) == pytest.approx(3, abs=0.15)
    monkeypatch.setattr("stimdrive.stimuli.alignment.LONGEST_S", 2)
    monkeypatch.setattr("stimdrive.workflows.align.read_audio", None)
    (tmp_path / "a.txt").write_text("It rained.")
    with pytest.raises(StimdriveError, match="minutes of audio"):
        align(path, tmp_path / "a.txt", tmp_path / "words.csv")
