import csv
import gzip
import json
import shutil

import pandas as pd
import pytest

from stimdrive import StimdriveError, make_reading, run
from stimdrive.experiments.responses import ResponseOptions, read_responses

ITEMS, WORDS, PEOPLE = 12, 5, 4
EACH = ITEMS * WORDS


def read(paths, task="reading", **options):
    return read_responses(paths, task, ResponseOptions(**options))


def kinds(found, left_out=True):
    table = found.problem_table()
    return table[table["left_out"] == left_out].groupby("kind")["rows"].sum().to_dict()


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def load(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def simulated(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("reading")
    items = [
        {
            "item": item,
            "condition": verb,
            "sentence": f"Dog {item} {verb} the cat.",
            "question": "Yes?",
            "answer": "y",
        }
        for item in range(ITEMS)
        for verb in ("saw", "bit")
    ]
    make_reading(write(folder / "items.csv", items), folder / "study", participants=PEOPLE)
    run(folder / "study", simulate=True, model=tiny_model(), device="cpu")
    return folder / "study"


@pytest.fixture
def study(simulated, tmp_path):
    """The simulated study, with its files made to look like those of p1 to p4."""
    folder = shutil.copytree(simulated, tmp_path / "study")
    for number, path in enumerate(sorted(folder.glob("data/*.simulated.csv")), 1):
        own = {"participant": f"p{number}", "simulated": "false", "player": "psychopy"}
        write(folder / "data" / f"p{number}.csv", [row | own for row in load(path)])
        path.unlink()
    return folder


def test_a_study_folder_gives_every_word_and_question_as_recorded(study):
    found = read(study)
    recorded = [
        row for path in sorted(study.glob("data/*.csv")) for row in load(path) if row["kind"] == "reading"
    ]
    assert found.rows["value"].tolist() == [float(row["rt"]) for row in recorded]
    assert found.rows["word"].tolist() == [row["word"] for row in recorded]
    assert (len(found.rows), len(found.questions)) == (PEOPLE * EACH, PEOPLE * ITEMS)
    assert (found.problems, found.simulated) == ([], False)


def test_simulated_participants_are_never_pooled_with_real_ones(study, simulated):
    assert read(simulated).simulated
    shutil.copy(simulated / "data" / "sim001.simulated.csv", study / "data" / "innocent.csv")
    assert kinds(read(study)) == {"simulated": EACH}
    assert read(study, simulated=True).participants == ["sim001"]


@pytest.mark.parametrize("with_study", [True, False])
def test_a_cut_off_file_is_named_and_its_participant_is_unfinished(study, tmp_path, with_study):
    folder = study if with_study else shutil.copytree(study / "data", tmp_path / "loose")
    path = next(folder.rglob("p2.csv"))
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:22]) + lines[22][:30])
    assert kinds(read(folder)) == {"cut-off last line": 1, "unfinished participant": 15}
    kept = read(folder, keep_unfinished=True)
    assert (len(kept.rows), kinds(kept, left_out=False)) == (3 * EACH + 15, {"unfinished participant": 15})


def test_someone_who_left_on_the_closing_screen_has_finished(study):
    write(study / "data" / "p1.csv", load(study / "data" / "p1.csv")[:-1])
    assert read(study).problems == []


def test_a_file_given_twice_counts_once_even_as_saved_another_way(study, tmp_path):
    path = study / "data" / "p1.csv"
    copy = tmp_path / "copy.csv.gz"
    copy.write_bytes(gzip.compress(path.read_bytes().replace(b"\r\n", b"\n")))
    found = read([study, path, copy])
    assert (len(found.rows), kinds(found)) == (PEOPLE * EACH, {"file given twice": 2 * EACH})


def test_a_copy_of_a_file_that_names_its_participant_is_not_another_person(tmp_path):
    for name, rt in (("a", 812), ("a (1)", 812), ("b", 944)):
        trial = {"trial_type": "cloze", "trial_index": 1, "item": 1, "rt": rt, "response": ["dog"]}
        (tmp_path / f"{name}.json").write_text(json.dumps([trial]))
    found = read(tmp_path, "prediction")
    assert (len(found.participants), kinds(found)) == (2, {"file given twice": 1})


def test_a_folder_inside_the_data_is_named_unless_it_is_given_too(study):
    (online := study / "data" / "online").mkdir()
    shutil.move(study / "data" / "p1.csv", online)
    (problem,) = read(study).problems
    assert (problem.kind, str(online) in problem.detail) == ("folder not read", True)
    both = read([study, online])
    assert (len(both.participants), both.problems) == (PEOPLE, [])


def test_the_first_whole_attempt_counts(study):
    path = study / "data" / "p1.csv"
    rows = load(path)
    first, second = [[row for row in rows if row["trial"] == trial] for trial in ("3", "5")]
    again = [row | {"attempt": "2", "rt": "999"} for row in first + second]
    write(path, [row for row in rows if row not in second[2:]] + again)
    found = read(study)
    own = found.rows[found.rows["participant"] == "p1"]
    assert own["value"][own["trial"] == 3].tolist() == [float(row["rt"]) for row in first]
    assert own["value"][own["trial"] == 5].tolist() == [999] * WORDS
    assert kinds(found) == {"repeated trial": WORDS + 2}


def test_jatos_results_lose_their_doubled_rows_and_those_who_did_not_complete(study, tmp_path):
    lines = []
    for code, source, state in [
        ("a", 1, "complete"),
        ("b", 2, None),
        ("c", 3, "excluded"),
        ("pilot-1", 4, "complete"),
    ]:
        rows = [
            row | {"participant": code, "player": "jspsych"}
            for row in load(study / "data" / f"p{source}.csv")
        ]
        event = rows[0] | {"kind": "check", "item": "instructions", "correct": False}
        rows = [event, *rows[: None if state else 9]] + [
            event | {"kind": "outcome", "response": state}
        ] * bool(state)
        rows += rows[4:10] * (code == "a")
        lines += [json.dumps({name: cell or None for name, cell in row.items()}) for row in rows]
    path = tmp_path / "jatos_results.txt"
    path.write_text("\n".join(lines) + '\n{"participant": "d", "sl')
    found = read(path, stimuli=study)
    assert (found.participants, len(found.rows), len(found.questions)) == (["a"], EACH, ITEMS)
    assert kinds(found) == {
        "cut-off last line": 1,
        "pilot": EACH,
        "rows sent twice": WORDS,
        "screened out": EACH,
        "unfinished participant": WORDS,
    }


def test_someone_who_declined_is_named_though_they_gave_no_response(study):
    rows = load(study / "data" / "p1.csv")[:2]
    write(study / "data" / "p9.csv", [row | {"participant": "p9", "response": "no"} for row in rows])
    assert [problem.detail for problem in read(study).problems] == ["p9 (declined consent)"]


@pytest.mark.parametrize("with_study", [True, False])
def test_a_trial_with_another_word_is_left_out_and_named(study, tmp_path, with_study):
    folder = study if with_study else shutil.copytree(study / "data", tmp_path / "loose")
    path = next(folder.rglob("p3.csv"))
    rows = load(path)
    rows[3]["word"] = "Frog"
    write(path, rows)
    (problem,) = read(folder).problems
    assert (problem.kind, problem.rows) == ("does not match the stimuli", WORDS)
    assert "p3.csv, row 5" in problem.detail
    assert '"Frog" for "Dog"' in problem.detail


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"word": "other"}, "mixed studies"),
        ({"kind": "prediction"}, '"prediction": 1 participant in "p4.csv"'),
    ],
)
def test_mixed_studies_are_refused(study, change, message):
    path = study / "data" / "p4.csv"
    write(path, [row | change if row["kind"] == "reading" else row for row in load(path)])
    with pytest.raises(StimdriveError, match=message):
        read(study)


def test_where_and_exclude_are_counted_and_make_nobody_unfinished(study):
    found = read(study, where="condition=saw", exclude="p1")
    assert kinds(found) == {"excluded by name": EACH, "not selected": 3 * EACH // 2}
    with pytest.raises(StimdriveError, match='"p7" is not a participant'):
        read(study, exclude="p7")
    with pytest.raises(StimdriveError, match="No responses are left"):
        read(study, where="condition=ran")


def ibex(submissions):
    shared = ["Time results were received", "MD5 hash of participant's IP address", "Controller name"]
    shared += ["Item number", "Element number", "Type", "Group"]
    names = [*shared, "Word number", "Word", "Reading time", "Newline?", "Sentence (or sentence MD5)"]
    text = ""
    for time, start in submissions:
        text += "# Results on a day.\n# Columns below this comment are as follows:\n"
        text += "".join(f"# {number}. {name}.\n" for number, name in enumerate(names, 1))
        for at, word in enumerate(["Well%2C", "NULL", *"abcdefghij"], 1):
            text += f"{time},abc,DashedSentence,4,0,x1_hard,7,{at},{word},{start + at},False,x\n"
    return text


def test_people_who_share_an_ip_hash_and_a_second_stay_two_and_a_resent_result_is_one(tmp_path):
    (path := tmp_path / "results").write_text(ibex([(100, 300), (100, 400), (105, 400)]))
    found = read(path, condition_pattern="_(.+)")
    assert (len(found.participants), kinds(found)) == (2, {"rows sent twice": 12})
    assert found.rows[["item", "condition", "word", "value"]][:2].to_numpy().tolist() == [
        ["7", "hard", "Well,", 301],
        ["7", "hard", "NULL", 302],
    ]


def test_a_linger_time_that_is_cut_short_is_not_taken(tmp_path):
    (path := tmp_path / "1.dat").write_text(
        "1 rc 2 a 0 The_dog np 412\n1 rc 2 a ? Y 0 900\n1 rc 3 b 0 It - 43"
    )
    found = read(path)
    assert found.rows[["item", "position", "word", "region", "value"]].to_numpy().tolist() == [
        ["rc_2", 1, "The dog", "np", 412]
    ]
    assert (found.questions["correct"].tolist(), kinds(found)) == ([False], {"cut-off last line": 1})


@pytest.mark.parametrize(
    "trials",
    [
        [{"spr_words": [None, "It", "ran."], "spr_rts": [900, 310, 320], "spr_sentence": "It ran."}],
        [
            {"word_number": number, "rt_word": rt, "word": word, "sentence": "It ran."}
            for number, (word, rt) in enumerate([(None, 900), ("It", 310), ("ran.", 320)])
        ],
    ],
)
def test_jspsych_reading_plugins_give_each_word_its_own_time(tmp_path, trials):
    trials = [trial | {"trial_type": "self-paced-reading", "trial_index": 1} for trial in trials]
    (path := tmp_path / "s1.json").write_text(
        json.dumps([{"trial_type": "preload", "trial_index": 0}, *trials])
    )
    assert read(path).rows[["participant", "position", "word", "value"]].to_numpy().tolist() == [
        ["s1", 1, "It", 310],
        ["s1", 2, "ran.", 320],
    ]


def test_qualtrics_previews_and_unfinished_people_are_left_out_and_surveys_keep_their_own_probes(tmp_path):
    def survey(name, text):
        rows = [
            ("Response Type", "Finished", "Response ID", text),
            ("{}", "{}", '{"ImportId":"_recordId"}', "{}"),
        ]
        rows += [("IP Address", "True", f"{name}1", "None"), ("0", "1", f"{name}2", "")]
        rows += [("IP Address", "False", f"{name}3", "x"), ("Survey Preview", "True", f"{name}4", "x")]
        names = ("Status", "Finished", "ResponseId", "Q1")
        return write(tmp_path / f"{name}.csv", [dict(zip(names, row, strict=True)) for row in rows])

    found = read([survey("a", "He had ____."), survey("b", "She saw...")], "prediction")
    assert found.rows[["item", "context", "response"]].to_numpy().tolist() == [
        ["a_Q1", "He had", "None"],
        ["a_Q1", "He had", ""],
        ["b_Q1", "She saw", "None"],
        ["b_Q1", "She saw", ""],
    ]
    assert kinds(found) == {"pilot": 2, "unfinished participant": 2}


def test_a_psychopy_word_without_a_time_keeps_its_place(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "item,word,key.rt,quiz.corr,participant,psychopyVersion,\n"
        "1.0,The,None,,,2023.1.0,\n1.0,dog,0.25,,,2023.1.0,\n1.0,,,0,,2023.1.0,\n"
    )
    found = read(path)
    assert found.rows[["participant", "item", "position", "value"]].fillna(-1).to_numpy().tolist() == [
        ["a", "1", 1, -1],
        ["a", "1", 2, 250],
    ]
    assert found.questions["correct"].tolist() == [False]


def test_a_table_takes_its_words_and_regions_from_the_stimuli(tmp_path):
    (times := tmp_path / "t.csv").write_text(
        "Subj;Item;Word Number;RT\n007;1;0;300,5\n007;1;1;310\n007;2;0;320\n"
    )
    (items := tmp_path / "i.csv").write_text("item,sentence,regions\n1,It ran.,np vp\n")
    found = read(times, stimuli=items)
    assert found.rows[["participant", "position", "word", "region", "value"]].to_numpy().tolist() == [
        ["007", 1, "It", "np", 300.5],
        ["007", 2, "ran.", "vp", 310],
    ]
    assert kinds(found) == {"does not match the stimuli": 1}


def test_stimuli_cannot_say_which_version_someone_saw(tmp_path):
    (times := tmp_path / "t.csv").write_text("item,word,rt\n1,Go.,300\n")
    (items := tmp_path / "i.csv").write_text("item,condition,sentence\n1,loud,Go.\n1,soft,Go.\n")
    with pytest.raises(StimdriveError, match="--column condition=COL"):
        read(times, stimuli=items)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,word,time\n1,a,300\n", "--column rt=COL"),
        ("item,position,word,rt\n1,1,a,300\n1,1,a,310\n", "--column participant=COL"),
        ("item,position,word,rt\n1,1,a,300\n1,2.5,b,310\n", 'row 3: "2.5" in column "position"'),
        ("item,word,rt\n1,a,300\n1,b,slow\n", 'row 3: "slow"'),
        ("item,word,rt,correct\n1,a,300,5\n", "must hold 1 and 0"),
        ("item,word,rt\n1,a\n1,b,310\n", "row 2"),
        ("item,word,rt\n", "holds no responses"),
    ],
)
def test_a_bad_table_is_refused_by_its_cause(tmp_path, text, message):
    (path := tmp_path / "t.csv").write_text(text)
    with pytest.raises(StimdriveError, match=message):
        read(path)


@pytest.mark.parametrize(
    ("path", "columns", "people", "rows", "questions"),
    [
        ("linger", {}, 2, 2427, 98),
        ("ibex/results.txt", {}, 2, 1226, 96),
        ("pcibex", {"item": "item_id"}, 2, 1661, 0),
        ("psychopy", {"item": "N", "word": "S{N+1}"}, 1, 199 + 87, 0),  # With a key press, and without.
    ],
)
def test_every_reading_time_of_real_exports_is_taken_or_counted(data, path, columns, people, rows, questions):
    found = read(data / "raw_exports" / path, columns=columns)
    assert len(found.rows) + sum(kinds(found).values()) == rows
    assert (len(found.participants), len(found.questions)) == (people, questions)
    assert 150 < found.rows["value"].median() < 700


def test_real_jspsych_cloze_answers_are_one_to_a_blank(data):
    rows = read(data / "raw_exports/jspsych/jspsych-cloze.json", "prediction").rows
    assert rows["position"].tolist() == [1, 2, 3, 1, 2]


def test_a_real_qualtrics_export_equals_its_authors_long_table(data):
    options = {
        "stimuli": data / "ucl_cloze/all_measures.csv.gz",
        "columns": {"item": "item_id", "context": "item"},
    }
    wide = read(data / "ucl_cloze/qualtrics_list1.csv.gz", "prediction", **options).rows
    long = read(data / "ucl_cloze/raw_responses.csv.gz", "prediction", where="list=1", **options).rows
    wide["participant"] = wide["participant"].str.removeprefix("R_")
    both = pd.merge(long, wide, on=["participant", "item", "word", "context", "response"])
    assert len(both) == len(long) > 17_000


@pytest.mark.parametrize(
    "text",
    [
        "# Results on a day.\n# Columns below this comment are as follows:\n"
        + "".join(
            f"# {number}. {name}.\n"
            for number, name in enumerate(
                [
                    "Time",
                    "MD5 hash of participant's IP address",
                    *"abcde",
                    "PennElementType",
                    "Parameter",
                    "Value",
                    "item",
                ],
                1,
            )
        )
        + "1,x,PennController,3,0,cloze,NULL,TextInput,First,n,7\n"
        + "1,x,PennController,3,0,cloze,NULL,TextInput,Final,no%2C one,7\n",
        'item,box.text,psychopyVersion\n,,2023.1.0\n7,"no, one\n",2023.1.0\n',
        'trial_type,trial_index,item,response\npreload,0,,\nsurvey-text,1,7,"{""Q0"":""no, one""}"\n',
    ],
    ids=["PCIbex", "PsychoPy", "jsPsych"],
)
def test_a_guess_comes_as_it_was_finally_typed(tmp_path, text):
    (path := tmp_path / "results.csv").write_text(text)
    assert read(path, "prediction").rows[["item", "response"]].to_numpy().tolist() == [["7", "no, one"]]


def test_linger_results_with_notes_tags_choices_and_ratings(tmp_path):
    (path := tmp_path / "1.dat").write_text(
        "# age: 21\n1 rc 2 a 0 It - 412\n1 rc 2 a %hard 5 {} 700\n1 rc 2 a ?q1 1 1 900\n"
        "1 rc 2 a !who {old man} 0 950\n"
    )
    found = read(path)
    assert (found.rows["value"].tolist(), found.questions["correct"].tolist()) == ([412], [True, False])


@pytest.mark.parametrize("spelt", [str.upper, str.lower, lambda name: name.replace("_", " ").title()])
@pytest.mark.parametrize(
    ("task", "content", "expected"),
    [
        (
            "prediction",
            "Status,Finished,ResponseId,Q1\nType,Finished,Response ID,The ___\n"
            "IP Address,True,R_1,dog\nSurvey Preview,True,R_2,cat\n",
            ("Qualtrics", "response", ["dog"]),
        ),
        (
            "reading",
            'trial_type,trial_index,item,spr_words,spr_rts\nspr,1,7,"[null,""It""]","[900,310]"\n',
            ("jsPsych", "value", [310]),
        ),
        ("reading", "item,word,key_resp.rt,psychopyVersion\n7,It,0.25,v2026\n", ("PsychoPy", "value", [250])),
    ],
)
def test_a_program_is_known_however_its_headers_were_respelt(tmp_path, spelt, task, content, expected):
    header, _, rows = content.partition("\n")
    (path := tmp_path / "s1.csv").write_text(f"{spelt(header)}\n{rows}")
    found, (program, column, values) = read(path, task), expected
    assert (found.formats, found.rows[column].tolist()) == ([program], values)


def test_a_json_file_that_is_not_json_is_called_damaged(tmp_path):
    (path := tmp_path / "s1.json").write_text('// pilot\n[{"trial_type": "cloze"}]')
    with pytest.raises(StimdriveError, match=r"s1\.json is cut off or damaged"):
        read(path, "prediction")
