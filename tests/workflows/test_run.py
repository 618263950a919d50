"""Simulated participants, and what the player decides before it opens a window."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from lab import recorded

from stimdrive.base.tables import read_table, write_table
from stimdrive.experiments.player.plan import Request, make_plan
from stimdrive.experiments.player.rows import COLUMNS, DataFile, PlayerError, read_rows
from stimdrive.experiments.session import Prediction, Probe, Run, Session
from stimdrive.experiments.simulation import ModelParticipant
from stimdrive.experiments.study import new_study, write_study
from stimdrive.models.words import WordModel

STUDY = Path("study")


@pytest.fixture
def make(cli, tmp_path, monkeypatch, sentences):
    monkeypatch.chdir(tmp_path)

    def build(paradigm, count, *flags):
        write_table(Path("items.csv"), {"sentence": sentences[:count]})
        assert cli("make", paradigm, "items.csv", "--out", STUDY, *flags).status == 0

    return build


@pytest.fixture
def simulate(cli, tiny_model):
    return lambda *flags: cli("run", STUDY, "--simulate", "--model", tiny_model(), "--json", *flags)


def test_simulated_reading_times_hold_the_planted_effects(make, simulate, tiny_model, sentences):
    make("reading", 100, "--participants", "12", "--line-width", "20")
    summary = json.loads(simulate().out)
    assert summary["participants"] == [f"sim{slot:03d}" for slot in range(1, 13)]
    texts = [sentence.split() for sentence in sentences[:100]]
    values = WordModel(tiny_model()).surprisal(texts)
    slopes = []
    for file in summary["files"]:
        assert file.endswith(".simulated.csv")
        table = read_table(Path(file))
        assert table.columns == list(COLUMNS)
        assert (set(table.text("simulated")), set(table.text("player"))) == ({"true"}, {"model"})
        rows = table.where(["kind=reading"])
        position = rows.numbers("position").astype(int)
        at = values.offsets[rows.numbers("item").astype(int) - 1] + position - 1
        letters = list(map(len, rows.text("word")))
        design = np.c_[
            np.ones(len(at)), values.surprisal[at], values.surprisal[at - 1] * (position > 1), letters
        ]
        slopes.append(np.linalg.lstsq(design, rows.numbers("rt"))[0])
    assert np.mean(slopes, 0)[:3] == pytest.approx([250, 4, 2], rel=0.2)
    assert "simulated already" in simulate().err


def test_simulated_guesses_come_from_the_model_and_never_see_the_probe(
    tmp_path, monkeypatch, simulate, tiny_model
):
    monkeypatch.chdir(tmp_path)
    stretches = [
        Prediction(
            item="tale", start=0, stop=2, words=words, onsets=[0, 1], probe=Probe(position=at, word=word)
        )
        for words, at, word in [(["The", "old"], 3, "man"), (["man", "went"], 5, "home")]
    ]
    sessions = [
        Session(paradigm="prediction", slot=slot, runs=[Run(trials=stretches)]) for slot in range(1, 9)
    ]
    with new_study(STUDY, overwrite=False) as draft:
        write_study(draft, sessions, texts={}, inputs=[], settings={})
    assert simulate().status == 0
    likely = WordModel(tiny_model()).likeliest(["The old", "The old man went"], 20, bare=True)
    guesses = [
        [row["response"] for row in recorded(STUDY, f"sim00{n}.simulated", "prediction")] for n in range(1, 9)
    ]
    for given, options in zip(zip(*guesses, strict=True), likely, strict=True):
        assert set(given) <= {word for word, _ in options}
        assert len(set(given)) > 1


def test_a_file_cut_anywhere_resumes_with_nothing_lost_or_skipped(make, simulate):
    make("reading", 3, "--participants", "1")
    simulate("--participant", "a")
    file = STUDY / "data" / "a.simulated.csv"
    whole = file.read_bytes()
    words = {(row["trial"], row["position"]) for row in recorded(STUDY, "a.simulated", "reading")}
    for end in range(0, whole.rindex(b",reading,"), 131):
        file.write_bytes(whole[:end])
        assert simulate("--participant", "a").status == 0
        assert file.read_bytes().startswith(whole[: whole.rfind(b"\n", 0, end) + 1])
        assert {(row["trial"], row["position"]) for row in recorded(STUDY, "a.simulated", "reading")} == words


def note(code, **cells):
    (STUDY / "data").mkdir(exist_ok=True)
    file = DataFile(STUDY / "data" / f"{code}.csv")
    file.append([{"slot": 1, "visit": 1, "run": 1, "attempt": 1} | cells])
    file.close()


def test_a_new_participant_gets_the_least_used_slot(make, simulate):
    make("reading", 3, "--participants", "3")
    simulate("--slot", "2")
    note("a", kind="start")
    note("b", slot=2, trial=1, kind="consent", response="no")
    assert make_plan(Request(STUDY, "c")).session["slot"] == 2
    assert make_plan(Request(STUDY, "a")).session["slot"] == 1
    assert make_plan(Request(STUDY, "b")).runs[0]["trials"][0]["kind"] == "consent"
    with pytest.raises(PlayerError, match="too like"):
        make_plan(Request(STUDY, "A"))


def test_scanner_runs_go_on_in_order_and_can_be_repeated(make):
    make("fmri", 8, "--trials-per-run", "2", "--visits", "2")

    def left(**choices):
        plan = make_plan(Request(STUDY, "a", **choices))
        return plan.session["visit"], {
            run["number"]: plan.attempts[run["number"]] for run in plan.runs if run["number"]
        }

    note("a", kind="end")
    note("a", run=2, kind="trigger")
    assert left() == (1, {2: 2})
    assert left(run=1) == (1, {1: 2, 2: 2})
    note("a", run=2, attempt=2, kind="end")
    assert left() == (2, {1: 1, 2: 1})


def test_events_that_a_killed_player_did_not_write_are_made_from_the_data(make, simulate):
    make("fmri", 4, "--participants", "1")
    simulate()
    (file,) = STUDY.glob("data/bids.simulated/*/*/func/*.tsv")
    written = file.read_bytes()
    file.unlink()
    assert "simulated already" in simulate().err
    assert file.read_bytes() == written


def test_faults_are_found_before_a_window_opens(make, cli, monkeypatch):
    make("reading", 3)
    monkeypatch.delenv("DISPLAY", raising=False)

    def error(*flags):
        ran = cli("run", STUDY, *flags)
        assert ran.status == 2
        return ran.err

    here = ["--python", sys.executable, "--participant"]
    assert "--participant CODE" in error()
    monkeypatch.delenv("STIMDRIVE_PSYCHOPY", raising=False)
    assert "a Python of its own" in error("--participant", "p1")
    monkeypatch.setenv("STIMDRIVE_PSYCHOPY", "nowhere")
    assert "no Python at nowhere" in error("--participant", "p1")
    assert "cannot be a participant code" in error(*here, "../p1")
    assert "no slot 99" in error(*here, "p1", "--slot", "99")
    assert "no display" in error(*here, "p1")
    (STUDY / "data" / "p2.csv").write_text("participant;slot\np2;1\n")
    assert "saved from a spreadsheet" in error(*here, "p2")
    (STUDY / "texts" / "consent.txt").unlink()
    assert "consent.txt is missing" in error(*here, "p1")
    assert not (STUDY / "data" / "p1.csv").exists()


EIGHT_VISITS = ("--participants", "2", "--trials-per-run", "5", "--visits", "8", "--duration", "8")


def test_simulating_many_visits_reads_the_rows_once(make, simulate, monkeypatch):
    make("fmri", 40, *EIGHT_VISITS)
    read = []

    def counted(path):
        read.extend(rows := read_rows(path))
        return rows

    for module in ("plan", "bids"):
        monkeypatch.setattr(f"stimdrive.experiments.player.{module}.read_rows", counted)
    assert simulate("--participant", "a").status == 0
    assert read == read_rows(STUDY / "data" / "a.simulated.csv")
    assert len(list(STUDY.glob("data/bids.simulated/sub-a/ses-*/func/*_events.tsv"))) == 8


def test_an_interrupted_simulation_stops_and_then_goes_on(make, simulate, monkeypatch):
    make("fmri", 40, *EIGHT_VISITS)
    scan, calls = ModelParticipant.scan, []

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return scan(*arguments)

    monkeypatch.setattr(ModelParticipant, "scan", interrupted)
    summary = json.loads(simulate().out)
    assert (summary["status"], summary["participants"], summary["visit"]) == ("stopped", ["sim001"], 3)
    assert json.loads(simulate().out)["status"] == "finished"
    assert len(list(STUDY.glob("data/bids.simulated/sub-*/ses-*/func/*_events.tsv"))) == 16
