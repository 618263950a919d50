import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from stories import RATE, noise_for, save_story, timed_story, write_whisper

import stimdrive
from stimdrive.experiments.prediction import MARGIN_S
from stimdrive.experiments.probes import english_stop_words
from stimdrive.experiments.session import Prediction
from stimdrive.experiments.study import read_study
from stimdrive.stimuli.audio import Audio, write_audio
from stimdrive.stimuli.spoken import bare
from stimdrive.stimuli.transcript import read_transcript

STORY = timed_story(400)
SHORT = int(np.argmin(np.diff(STORY.onsets))) + 2  # The position of a word after a very short one.


@pytest.fixture
def make(cli, tiny_model, tmp_path, monkeypatch):
    """Call with arguments, and perhaps a table of probes. Runs beside story.csv and story.wav."""
    monkeypatch.chdir(tmp_path)
    save_story(tmp_path, STORY)

    def call(arguments="story.csv", probes=None, out="study"):
        flags = ["--model", tiny_model(), "--embeddings", tiny_model("bert"), "--context", 20]
        if probes is not None:
            Path("probes.csv").write_text(probes, encoding="utf-8")
            flags = ["--probes", "probes.csv"]
        return cli("make", "prediction", *flags, *arguments.split(), "--out", out)

    return call


def stretches(session):
    return [trial for trial in session.trials if isinstance(trial, Prediction)]


def lists_of(folder):
    """Each list's positions, which must be the same in every session of that list."""
    lists = {}
    for session in read_study(Path(folder)).sessions():
        own = [trial.probe.position for trial in stretches(session)[:-1]]
        assert lists.setdefault(session.list_name, own) == own
    return lists


def test_both_versions_have_the_same_probes_and_groups_are_balanced(make):
    summary = json.loads(make("story.csv --participants 12 --json").out)
    assert (summary["lists"], summary["warnings"]) == ({"1": 16, "2": 16, "3": 16}, [])
    table = pd.read_csv("study/probes.csv", dtype={"list": str}, keep_default_na=False)
    assert 0 < table.heard.min() < summary["heard"] == table.heard.median() < 1
    assert lists_of("study") == table.groupby("list").position.agg(list).to_dict()
    assert table.word.tolist() == [bare(STORY.words[position - 1]) for position in table.position]
    study = read_study(Path("study"))
    groups = [(session.list_name, session.modality) for session in study.sessions()]
    assert all(len(set(groups[first : first + 6])) == 6 for first in range(7))
    assert read_transcript(Path("study/transcript.csv")).words == STORY.words
    assert [entry["file"] for entry in study.manifest["inputs"]] == ["story.wav", "story.csv"]


def test_no_sample_of_a_probe_is_played_before_its_guess(make):
    # Each word is one steady level, so a sample says which word it belongs to.
    levels = np.zeros(round(STORY.duration * RATE), np.int16)
    for position, (onset, offset) in enumerate(zip(STORY.onsets, STORY.offsets, strict=True), start=1):
        levels[int(onset * RATE) : int(offset * RATE)] = 10_000 + position
    soundfile.write("story.wav", levels, RATE)
    assert make("story.wav --participants 3 --modality spoken").status == 0
    for session in read_study(Path("study")).sessions():
        for trial in stretches(session)[:-1]:
            samples = soundfile.read(f"study/{trial.audio}", dtype="int16")[0]
            assert (
                samples[: round((trial.stop + MARGIN_S - 0.001) * RATE)].max()
                == 10_000 + trial.probe.position - 1
            )


def test_the_seed_decides_the_lists_and_their_table_gives_them_again(make):
    for out, seed in [("a", 1), ("b", 1), ("c", 2)]:
        make(f"story.csv --participants 6 --seed {seed}", out=out)
    make("story.csv --participants 6", Path("a/probes.csv").read_text(encoding="utf-8"), out="d")
    assert lists_of("a") == lists_of("b") == lists_of("d") != lists_of("c")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("position\n60\n20\n40\n", {"1": [20, 40, 60]}),
        ("Position\n20\n24\n40\n", {"1": [20, 40], "2": [24]}),
        (f"list;position;word\nb;20;{bare(STORY.words[19]).upper()}\na;24;\n", {"b": [20], "a": [24]}),
    ],
)
def test_a_users_probes_are_kept(make, table, expected):
    assert make("story.csv --participants 4", table).status == 0
    assert lists_of("study") == expected


def test_questions_follow_the_story(make):
    Path("questions.csv").write_text("question,answer,wrong\nWas it warm?,no,\nWho left?,Ann,Bo|Cy\n")
    assert make("story.csv --participants 2 --questions questions.csv --dark", "position\n20\n").status == 0
    for session in read_study(Path("study")).sessions():
        last_stretch, first, second, end = session.trials[-4:]
        assert (last_stretch.probe, end.text, session.display.background) == (None, "end", "#000000")
        assert (first.options, first.answer) == (["Yes", "No"], "No")
        assert (sorted(second.options), second.keys, second.answer) == (
            ["Ann", "Bo", "Cy"],
            list("123"),
            "Ann",
        )


def test_a_written_study_needs_no_audio_and_takes_subtitles(make):
    Path("film.srt").write_text("1\n00:00:01,000 --> 00:00:03,000\nShe opened the door.\n")
    assert make("film.srt --modality written --participants 1", "word\ndoor\n").status == 0
    first, last = stretches(read_study(Path("study")).sessions()[0])
    assert (first.audio, first.words, first.probe.word) == (None, ["She", "opened", "the"], "door")
    assert first.stop == last.onsets[0]
    assert not Path("study/media").exists()


def test_doubts_are_reported(make):
    write_audio(Path("story.wav"), Audio(np.zeros(round(STORY.duration * RATE), np.float32), RATE))
    ran = make("story.csv --participants 3", "position\n20\n")
    assert ran.status == 0
    for warning in ["audio is silent", "With 4 they would be balanced"]:
        assert warning in ran.out


def test_sound_is_never_cut_at_whispers_times(make):
    write_whisper(Path("story.json"), STORY)
    flags = "story.json --audio story.wav --language de --participants 2"
    assert "Whisper's word times" in make(flags, "position\n20\n").err
    assert not Path("study").exists()
    assert make(f"{flags} --modality written", "position\n20\n").status == 0


@pytest.mark.parametrize(
    ("arguments", "probes", "message"),
    [
        ("story.csv --audio gone.wav", None, "gone.wav does not exist"),
        ("alone.csv", None, "no audio file of the same name"),
        ("short.wav", None, "no transcript of the same name"),
        ("short.wav --transcript story.csv", None, "the audio lasts 9.0 s, but the last word"),
        ("story.csv --audio late.wav", None, "heard 2.00 s later"),
        ("story.csv --audio story.wav --transcript story.csv", None, "only one of"),
        ("alone.csv --modality written", None, "too few content words"),
        ("story.csv --per-list 100", None, "not --per-list 100"),
        ("story.csv --modality sung", None, "both, spoken or written"),
        ("story.csv --participants 0", None, "--participants must be between 1 and 10,000"),
        ("story.csv --margin nan", None, "--margin must be between"),
        ("story.csv --language de", None, "--stop-words"),
        ("story.csv", "word\nthe\n", 'Give one "position"'),
        ("story.csv", "word\nxylophone\n", '"xylophone" nowhere'),
        ("story.csv", "position,word\n20,the\n", "row 2: word 20 is"),
        ("story.csv", "position\n1\n", "from 2 to 400"),
        ("story.csv", "position\n20\n20\n", "position 20 twice"),
        ("story.csv", f"position\n{SHORT}\n", "lower --margin"),
        ("story.csv --lists 1", "position\n20\n24\n", "less than 10 words apart"),
        ("story.csv", "time\n20\n", "needs a row for each probe"),
    ],
)
def test_a_fault_is_reported_and_leaves_no_study(make, arguments, probes, message):
    sound = noise_for(STORY).samples
    write_audio(Path("short.wav"), Audio(sound[: 9 * RATE], RATE))
    write_audio(Path("late.wav"), Audio(np.pad(sound, (2 * RATE, 0)), RATE))
    Path("alone.csv").write_text("word,onset,offset\nHello,1,2\nthere,2,3\n")
    ran = make(arguments, probes)
    assert ran.status == 2
    assert message in ran.err
    assert not Path("study").exists()


@pytest.mark.slow
def test_a_real_story_gives_three_valid_lists(data, tmp_path):
    path = data / "transcripts" / "wheretheressmoke.TextGrid"
    write_audio(tmp_path / "a.wav", noise_for(read_transcript(path)))
    made = stimdrive.make_prediction(path, tmp_path / "study", audio=tmp_path / "a.wav", participants=6)
    table = pd.read_csv(tmp_path / "study" / "probes.csv", keep_default_na=False)
    assert (made.lists, made.warnings) == ({"1": 73, "2": 73, "3": 73}, [])
    assert table.position.is_unique
    assert all(np.diff(own).min() >= 10 for own in lists_of(tmp_path / "study").values())
    assert not set(table.word) & {*english_stop_words(), "florida", "nasa", "carl's", "ukgh"}
    assert min(Counter(zip(table.list, table.quadrant, strict=True)).values()) >= 15
    for measure in ("accuracy", "entropy"):
        high = table.quadrant.str.contains(f"high {measure}")
        assert table[measure][high].min() > table[measure][~high].max()
    guessed = np.array([row.word in row.likeliest.split() for row in table.itertuples()])
    assert table.accuracy[guessed].mean() > table.accuracy[~guessed].mean() + 0.1


def test_without_audio_listeners_can_be_simulated_but_no_person_can_listen(make, cli, tiny_model):
    probes = f"position\n{np.argmax(np.diff(STORY.onsets)[20:]) + 22}\n"
    assert make("story.csv --participants 2", probes, out="heard").status == 0
    assert "transcript alone" in make("story.wav --no-audio", probes).err
    Path("story.wav").unlink()
    assert "--no-audio" in make("story.csv", probes).err
    assert "can only be simulated" in make("story.csv --participants 2 --no-audio", probes).out
    assert read_study(Path("study")).sessions() == read_study(Path("heard")).sessions()
    assert cli("run", "study", "--simulate", "--model", tiny_model()).status == 0
    for command in ("run study --participant p01", "export study --to web --out site"):
        assert "can only be simulated" in cli(*command.split()).err
