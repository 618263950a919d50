"""Seeded properties of the project's own parsers: what was written comes back, and damage gives a message."""

import csv
import io
import json
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stimdrive import StimdriveError
from stimdrive.base.checkpoints import Checkpoint, array_text, text_array
from stimdrive.base.tables import ReadOptions, read_table
from stimdrive.drive.rejections import read_rejections
from stimdrive.encoders.features.vector_files import read_vectors
from stimdrive.encoders.study import read_study_file
from stimdrive.experiments.item_files import Layout, read_items
from stimdrive.experiments.player.rows import COLUMNS, DataFile, read_rows
from stimdrive.experiments.responses import read_responses
from stimdrive.experiments.session import Reading, Run, Session, read_session, write_session
from stimdrive.recordings.onsets import logged_onset
from stimdrive.recordings.task_events import read_task_events
from stimdrive.stimuli.screening.rules import read_rules
from stimdrive.stimuli.subtitles import read_subtitles
from stimdrive.stimuli.textgrid import Interval, read_textgrid, write_textgrid
from stimdrive.stimuli.transcript import read_transcript

HERE = Path(__file__).parent

words = st.text("abcé难0", min_size=1, max_size=5)
awkward = st.text("ab1 \"'!=-+,;\t\n\\é", max_size=8)
endings = st.sampled_from(["\n", "\r\n"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


def saved(path, text, ending="\n"):
    path.write_text(text, encoding="utf-8", newline=ending)
    return path


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5),
    st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\u00a0"), (".", "'")]),
    st.sampled_from(",;\t|"),
    endings,
)
def test_numbers_come_back_from_any_locale(folder, hundredths, marks, delimiter, ending):
    values, text = [number / 100 for number in hundredths], io.StringIO()
    cells = [f"{value:,.2f}".translate({ord("."): marks[0], ord(","): marks[1]}) for value in values]
    rows = [["sentence", "beta"], *(["Well, no.", cell] for cell in cells)]
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    assert read_table(saved(folder / "a.csv", text.getvalue(), ending)).numbers("beta").tolist() == values


@given(st.lists(st.tuples(awkward.filter(bool), st.floats(0, 9), st.floats(0, 9)), max_size=5))
def test_a_textgrid_comes_back(folder, labels):
    intervals, now = [], 0.0
    for text, pause, length in labels:
        intervals.append(Interval(text, now + pause, now := now + pause + length))
    write_textgrid(folder / "a.TextGrid", {"words": intervals}, now + 1)
    [(_, found)] = read_textgrid(folder / "a.TextGrid").tiers
    assert [one[:3] for one in found if one.text] == [one[:3] for one in intervals]


@given(
    st.lists(st.lists(words, max_size=2), min_size=1, max_size=4), st.sampled_from(["{}", "cue {}"]), endings
)
def test_subtitles_come_back_with_empty_cues_among_them(folder, cues, name, ending):
    cues = [[f"{word}{number}" for word in lines] for number, lines in enumerate(cues)]
    blocks = [
        "\n".join([name.format(at + 1), f"00:0{at}:01,250 --> 00:0{at}:03,000", *lines, ""])
        for at, lines in enumerate(cues)
    ]
    found = read_subtitles(saved(folder / "a.srt", "\n".join(blocks), ending), "utf-8")
    assert [(cue.text.split(), cue.onset) for cue in found] == [
        (lines, 60 * at + 1.25) for at, lines in enumerate(cues)
    ]


@given(
    st.lists(st.tuples(st.lists(words, min_size=1, max_size=2), st.just("") | words), min_size=1, max_size=4)
)
def test_linger_phrases_and_regions_come_back(folder, phrases):
    text = " ".join("_".join(parts) + f"@{label}" * bool(label) for parts, label in phrases)
    [item] = read_items([saved(folder / "items", f"# rc 1 a\n{text}\n")], Layout(), Counter())
    assert list(zip(item.words, item.regions, strict=True)) == [(" ".join(p), label) for p, label in phrases]


@given(
    st.dictionaries(words, st.lists(st.floats(-9, 9, width=32), min_size=2, max_size=2), min_size=1),
    st.sampled_from(["a.txt", "a.vec", "a.bin"]),
)
def test_word_vectors_come_back(folder, vectors, name):
    def line(word, vector):
        if name == "a.bin":
            return f"{word} ".encode() + np.array(vector, "<f4").tobytes() + b"\n"
        return f"{word} {vector[0]} {vector[1]}\n".encode()

    header = b"" if name == "a.txt" else f"{len(vectors)} 2\n".encode()
    (folder / name).write_bytes(header + b"".join(map(line, vectors, vectors.values(), strict=True)))
    assert {word: own.tolist() for word, own in read_vectors(folder / name, vectors).items()} == vectors


@given(st.lists(awkward, min_size=1, max_size=4))
def test_what_people_type_comes_back_from_a_data_file(folder, typed):
    (path := folder / "p1.csv").unlink(missing_ok=True)
    file = DataFile(path)
    file.append({"participant": "007", "response": text} for text in typed)
    file.close()
    assert [row["response"] for row in read_rows(path)] == typed
    assert read_table(path).text("response") == [text.strip() for text in typed]


@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1, max_size=4))
def test_any_text_comes_back_from_a_session_and_a_checkpoint(folder, texts):
    page = Reading(item=texts[0], words=texts, masks=texts, lines=[0] * len(texts), regions=texts)
    session = Session(paradigm="reading", runs=[Run(trials=[page])])
    write_session(folder / "session.json", session)
    assert read_session(folder / "session.json") == session
    Checkpoint(folder).put("a", {"text": text_array(texts[0])})
    assert array_text(Checkpoint(folder).get("a")["text"]) == texts[0]


def items(path):
    return read_items([path], Layout(), Counter())


def reading(path):
    return read_responses(path, "reading")


def guesses(path):
    return read_responses(path, "prediction")


def rejections(path):
    return read_rejections(path, {"drive-001": "It ran.", "drive-002": "No."}, [], ReadOptions())


IBEX = ["Time", "MD5 hash of participant's IP address", "Controller", "Item", "Element", "Type", "Group"]
IBEX += ["Word number", "Word", "Reading time"]
SPR = {"trial_type": "spr", "trial_index": 1, "item": 1, "spr_words": [None, "It"], "spr_rts": [9, 310]}
PLAYED = {"participant": "p", "kind": "reading", "item": "a", "word": "It", "practice": "false", "note": "x"}
SAMPLES = {
    "a.TextGrid": (
        read_transcript,
        '"ooTextFile"\n"TextGrid"\n0\n3\n1\n"IntervalTier"\n"word"\n0\n3\n2\n0\n1\n"It"\n1\n3\n"ran"\n',
    ),
    "a.srt": (
        read_transcript,
        "1\n00:00:01,000 --> 00:00:02,000\nIt\n\n2\n00:00:03,000 --> 00:00:04,000\nran\n",
    ),
    "a.json": (read_transcript, json.dumps({"text": "It", "words": [{"word": "It", "start": 1, "end": 2}]})),
    "gentle.csv": (read_transcript, "It,it,0.5,1\nran,ran,1,2\n"),
    "words.csv": (read_transcript, "word,onset,offset\nIt,0.5,1\nran,1,2\n"),
    "linger": (items, "# rc 1 a\nIt@n ran_off.\n? Did it? Y\n! Who? {it she} it\n"),
    "items.csv": (items, "item,condition,sentence,question,answer\n1,a,It ran.,Yes?,y\n1,b,It sat.,,\n"),
    "1.dat": (reading, "1 rc 2 a 0 It n 412\n1 rc 2 a ? Y 0 900\n"),
    "ibex.txt": (
        reading,
        "".join(f"# {at}. {name}.\n" for at, name in enumerate(IBEX, 1)) + "9,a,Dashed,4,0,b,7,1,It,300\n",
    ),
    "spr.json": (reading, json.dumps([SPR])),
    "played.csv": (reading, f"{','.join(COLUMNS)}\n{','.join(PLAYED.get(name, '1') for name in COLUMNS)}\n"),
    "survey.csv": (guesses, "Finished,ResponseId,Q1\nFinished,Response ID,The __\nTrue,R_1,dog\n"),
    "reject.csv": (rejections, "item,sentence,reject\ndrive-001,It ran.,x\ndrive-002,No.,\n"),
    "events.tsv": (read_task_events, "onset\tduration\tsentence\n1.5\t2\tIt ran.\n6\tn/a\tn/a\n"),
    "scanner.log": (lambda path: logged_onset(path, 2, 2), "1 trigger\n2 sound-start\n3 trigger\n"),
    "vectors.vec": (lambda path: read_vectors(path, ["it"]), "2 2\nit 0.5 1\nran 2 3\n"),
    "study.toml": (
        read_study_file,
        (HERE.parent / "examples" / "lebel2023.toml").read_text(encoding="utf-8"),
    ),
    "rules.toml": (read_rules, '[length]\nshortest = 3\n[offensive]\ndeny = ["darn"]\n'),
    "session.json": (read_session, (HERE / "experiments" / "session-v1.json").read_text(encoding="utf-8")),
}


@st.composite
def damaged(draw, text):
    """With a stretch cut out, typed over or pasted in."""
    start = draw(st.integers(0, len(text)))
    end = start + draw(st.sampled_from([0, 1, 3, 12, len(text)]))
    stray = st.sampled_from(
        ["", "\n", "\n\n", '"', ",", "\t", " ", "-", "0", "x", "[]", "null", "1e999", "#"]
    )
    return text[:start] + draw(stray | st.sampled_from(text.splitlines(keepends=True))) + text[end:]


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=25)
@given(st.data())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(folder, name, draws):
    read, text = SAMPLES[name]
    with suppress(StimdriveError):
        read(saved(folder / name, draws.draw(damaged(text))))


@pytest.mark.parametrize("name", SAMPLES)
def test_the_samples_are_sound_before_their_damage(folder, name):
    read, text = SAMPLES[name]
    assert read(saved(folder / name, text))
