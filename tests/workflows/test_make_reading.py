import json
from collections import Counter
from pathlib import Path

import pytest

from stimdrive.base.tables import read_table
from stimdrive.experiments.session import read_session
from stimdrive.experiments.study import read_study

SQUARE = "item,condition,sentence,question,answer\n" + "".join(
    f"{item},{condition},Sentence {item} is {condition} today.,Was it {condition}?,{'YN'[item % 2]}\n"
    for item in range(1, 9)
    for condition in ("easy", "hard")
)
LINGER = """
# practice 1 -
A first try.
? Was it a try? Y

# rc 1 subject
The_dog@NP that@RC chased cats
barked.@V
? Did cats bark? N
? Did a dog bark? Y

# rc 1 object
The_dog@NP that@RC cats chased barked.@V

# filler 1 -
It rained.
"""


@pytest.fixture
def make(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def build(text, *flags, name="items.csv", out="study", encoding="utf-8"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(text.encode(encoding))
        return cli("make", "reading", Path(name).parts[0], "--out", out, *flags)

    return build


def sessions(ran, out="study"):
    assert ran.status == 0, ran.err
    return read_study(Path(out)).sessions()


def of_kind(session, kind="reading"):
    return [trial for trial in session.trials if trial.kind == kind]


def test_a_square_with_fillers_practice_questions_and_breaks(make):
    Path("fillers.txt").write_text("One filler here.\n\nAnother one.\n")
    Path("practice.csv").write_text("sentence,question,answer,wrong\nTry this.,What?,this,that|other\n")
    flags = [
        "--fillers",
        "fillers.txt",
        "--practice",
        "practice.csv",
        "--break-every",
        "4",
        "--participants",
        "6",
    ]
    made = sessions(make(SQUARE, *flags))
    assert [session.list_name for session in made] == list("121212")
    assert len({tuple(page.item for page in of_kind(session)) for session in made}) == 6
    for session in made:
        assert Counter(page.condition for page in of_kind(session)) == {
            "easy": 4,
            "hard": 4,
            "filler": 2,
            "practice": 1,
        }
        kinds = [trial.kind for trial in session.trials]
        assert kinds[:5] == ["consent", "text", "reading", "question", "text"]
        assert kinds.count("break") == 2
        practice, *asked = of_kind(session, "question")
        assert (practice.practice, practice.feedback, practice.keys) == (True, True, ["1", "2", "3"])
        for question in asked:
            page = session.trials[session.trials.index(question) - 1]
            assert question.question == f"Was it {page.condition}?"
            assert (question.item, question.answer) == (page.item, ["Yes", "No"][int(page.item) % 2])
    assert len({tuple(of_kind(session, "question")[0].options) for session in made}) > 1


def test_the_seed_fixes_the_sessions_and_more_participants_leave_the_first_alone(make):
    few = sessions(make(SQUARE, "--participants", "2"))
    assert sessions(make(SQUARE, "--participants", "4", out="more"), "more")[:2] == few
    assert sessions(make(SQUARE, "--participants", "2", "--seed", "1", out="other"), "other") != few


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_sessions(make):
    saved = "\ufeffMy items\r\n\r\n" + SQUARE.replace(",", ";").replace("\n", "\r\n").replace(
        "item;", " Item ID;"
    )
    assert sessions(make(saved, out="saved"), "saved") == sessions(make(SQUARE))


def test_a_design_folder_keeps_its_ids_and_predictions(make):
    rows = "".join(f"00{index},{'ab'[index % 2]},Sentence {index} here.,0.{index}\n" for index in range(8))
    made = sessions(
        make("item,condition,sentence,predicted\n" + rows, "--parts", "2", name="design/stimuli.csv")
    )
    halves = [{page.item for page in of_kind(session)} for session in made[:2]]
    assert sorted([*halves[0], *halves[1]]) == [f"00{index}" for index in range(8)]
    assert Counter(page.condition for page in of_kind(made[0])) == {"a": 2, "b": 2}
    assert read_table(Path("study/stimuli.csv")).numbers("predicted")[3] == 0.3


def test_linger_items(make):
    made = sessions(make(LINGER.replace("\n", "\r\n"), "--no-shuffle", name="items"))
    practice, page, filler = of_kind(made[1])
    assert (practice.practice, filler.condition, page.item, page.condition) == (
        True,
        "filler",
        "rc_1",
        "rc_subject",
    )
    assert page.words == ["The dog", "that", "chased", "cats", "barked."]
    assert page.regions == ["NP", "RC", "", "", "V"]
    assert page.masks[0] == "-------"
    assert [question.answer for question in of_kind(made[1], "question")] == ["Yes", "No", "Yes"]
    assert of_kind(made[0])[1].condition == "rc_object"


@pytest.mark.parametrize(
    ("sentence", "flags", "words", "spaced", "direction"),
    [
        ("学生 喜欢 1984 书。", [], ["学生", "喜欢", "1984", "书。"], False, "ltr"),
        ("*学生*喜欢*书。*", ["--split", "*"], ["学生", "喜欢", "书。"], False, "ltr"),
        ("=1+1 <b> 中文", [], ["=1+1", "<b>", "中文"], True, "ltr"),
        ("The old man | left a_b@c.", ["--split", "|"], ["The old man", "left a_b@c."], True, "ltr"),
        ("NASA أطلقت صاروخا جديدا", [], ["NASA", "أطلقت", "صاروخا", "جديدا"], True, "rtl"),
    ],
)
def test_scripts_and_phrases(make, sentence, flags, words, spaced, direction):
    (page,) = of_kind(sessions(make(f"sentence\n{sentence}\n", *flags))[0])
    assert (page.words, page.spaced, page.direction) == (words, spaced, direction)


def test_a_story_turns_its_pages_at_sentence_ends_and_loses_no_word(make, sentences):
    story = " ".join(sentences[:60])
    Path("questions.csv").write_text("story,question,answer\ntale,First?,yes\ntale,Second?,no\n")
    ran = make(story, "--stories", "--questions", "questions.csv", "--line-width", "50", name="tale.txt")
    session = sessions(ran)[0]
    position = 0
    for page in of_kind(session):
        assert page.first_position == position + 1
        assert page.words == story.split()[position : (position := position + len(page.words))]
        assert page.words[-1][-1] in ".?!"
        assert max(page.lines) < 6
        for line in set(page.lines):
            assert len(" ".join(w for w, at in zip(page.words, page.lines, strict=True) if at == line)) <= 50
    assert position == len(story.split())
    assert [trial.kind for trial in session.trials[-4:]] == ["reading", "question", "question", "text"]


@pytest.mark.parametrize(
    ("name", "text", "flags", "message"),
    [
        ("a.csv", SQUARE.replace("3,hard", "9,hard"), [], 'Item "3" lacks the condition "hard"'),
        ("a.csv", SQUARE.replace("3,hard", "3,Hard"), [], 'row 7: the condition "Hard" is "hard" elsewhere'),
        ("a.csv", SQUARE.replace("3,hard", "3,easy"), [], "with another text"),
        ("a.csv", SQUARE.replace("3,hard", "3,"), [], "row 7: the condition is empty"),
        ("a.csv", SQUARE.replace("Sentence 3 is hard today.", ""), [], 'row 7: "sentence" is empty'),
        ("a.csv", SQUARE.replace("?,Y", "?,1"), [], "--choices"),
        ("a.csv", SQUARE, ["--mode", "sliding"], "--mode takes"),
        ("a.csv", SQUARE, ["--parts", "9"], "more than there are items"),
        ("a.csv", SQUARE, ["--participants", "99999"], "from 1 to 2,000"),
        (
            "a.csv",
            "item,list,condition,sentence\n1,1,a,A b\n1,1,b,A c\n",
            [],
            'list "1" has item "1" already',
        ),
        ("a.csv", "sentence,regions\nOne two three,x y\n", [], "3 words, but 2 labels"),
        ("a.csv", "sentence\n学生们都很喜欢读书。\n", [], "not divided into words"),
        ("a.csv", "sentence\nA b|c d\nE f|g\n", [], 'pass --split "|"'),
        ("a.csv", "sentence\n", [], "no items"),
        ("a.csv", "word,item\nA,1\nB,2\nC,1\n", ["--stories"], "reading order"),
        ("a.txt", "# rc 1\nA b\n", [], "line 1"),
        ("a.txt", "# rc 1 a\nA b\n? Was it so?\n", [], "line 3"),
    ],
)
def test_a_faulty_design_is_refused_and_writes_nothing(make, name, text, flags, message):
    ran = make(text, *flags, name=name)
    assert (ran.status, Path("study").exists()) == (2, False)
    assert message in ran.err


def test_what_is_uneven_is_reported(make):
    warnings = json.loads(make(SQUARE.rsplit("\n", 3)[0], "--participants", "3", "--json").out)["warnings"]
    assert "3 participants do not fill the 2 lists equally." in warnings
    assert any("list 1 has 4 easy, 3 hard" in warning for warning in warnings)


def test_overwriting_keeps_edited_texts_and_never_touches_data(make, cli):
    make(SQUARE)
    Path("study/texts/consent.txt").write_text("Our own words.")
    Path("study/data").mkdir()
    Path("study/data/sim001.simulated.csv").touch()
    assert "--overwrite" in make(SQUARE).err
    ran = make(SQUARE, "--overwrite", "--participants", "2", "--mode", "centred")
    assert "consent.txt was edited" in ran.err
    texts = read_study(Path("study")).texts()
    assert texts["consent"] == "Our own words."
    assert "middle of the screen" in texts["instructions"]
    assert (len(list(Path("study/sessions").iterdir())), list(Path("study/data").iterdir())) == (2, [])
    Path("study/data/p1.csv").touch()
    assert "participants' data" in make(SQUARE, "--overwrite").err
    assert "not a study" in make(SQUARE, "--overwrite", name="design/stimuli.csv", out="design").err


def test_a_session_file_of_version_1_is_still_read():
    session = read_session(Path(__file__).parents[1] / "experiments" / "session-v1.json")
    kinds = ["consent", "reading", "question", "prediction", "stimulus"]
    assert [trial.kind for trial in session.trials] == kinds
    assert session.trials[1].words == ["None", "中文"]


@pytest.mark.parametrize(
    ("file", "flags", "lists", "items"),
    [
        ("raw_exports/linger/items.txt", [], 4, 120),
        ("raw_exports/stimuli/aspect_stimuli.csv", ["--condition", "LatinSquare"], 4, 144),
        ("raw_exports/stimuli/itemsJaegeretal2014.txt", ["--split", "*", "--choices", "是|否"], 4, 96),
        ("naturalstories/all_stories.tok", ["--stories", "--delimiter", "tab"], 1, 10),
    ],
)
def test_published_item_files(cli, data, tmp_path, file, flags, lists, items):
    ran = cli(
        "make", "reading", data / file, "--out", tmp_path / "s", "--participants", "4", "--json", *flags
    )
    assert ran.status == 0, ran.err
    summary = json.loads(ran.out)
    assert (summary["lists"], sum(summary["conditions"].values())) == (lists, items)
    assert "naturalstories" not in file or summary["words"] == 10_256


def test_linger_tags_comments_escapes_and_multiple_choice(make):
    items = (
        "% Version 2\n# rc 1 -\n% Check this one.\n\\#1 was the cook.\n?q1 Was it the cook? Y\n"
        '!who The ____ came first. {maid "old man" the_cook} the_cook\n! Who lost? {Ann "old man"} {"old man"}\n'
    )
    [session] = sessions(make(items, "--participants", "1", name="items"))
    assert of_kind(session)[0].words == ["#1", "was", "the", "cook."]
    assert [(one.question, sorted(one.options), one.answer) for one in of_kind(session, "question")] == [
        ("Was it the cook?", ["No", "Yes"], "Yes"),
        ("The ____ came first.", ["maid", "old man", "the cook"], "the cook"),
        ("Who lost?", ["Ann", "old man"], "old man"),
    ]


def test_a_linger_bar_parts_words_without_spaces(make):
    [page] = of_kind(sessions(make("# rc 1 -\n小猫@n|睡着了@v|今天\n", name="items"))[0])
    assert (page.words, page.regions, page.spaced) == (["小猫", "睡着了", "今天"], ["n", "v", ""], False)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("It was un|kind.", '"|" parts a word'),
        ("Ann:@ It rained.", '"Ann:@" would stay unmasked'),
        ("It rained.\n! What fell? {rain snow hail} {rain hail}", "line 3: the question needs"),
        ("It rained.\n! What fell? {snow hail} rain", "line 3: the question needs"),
        ("It rained.\n* What fell?", "neither a header nor a question"),
    ],
)
def test_what_only_linger_can_show_is_refused(make, lines, message):
    ran = make(f"# rc 1 -\n{lines}\n", name="items")
    assert (ran.status, message in ran.err) == (2, True)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("above", ["", "# Exported on Monday\n"])
def test_a_table_saved_as_txt_is_still_a_table(make, delimiter, above):
    plain = sessions(make(SQUARE))
    saved = make(above + SQUARE.replace(",", delimiter), name="items.txt", out="other")
    assert sessions(saved, "other") == plain


def test_a_linger_question_that_touches_its_mark_keeps_its_first_word(make):
    items = "# rc 1 -\nThe dog ran.\n?Did the dog run? Y\n?was it late? N\n"
    [session] = sessions(make(items, "--participants", "1", name="items"))
    assert [one.question for one in of_kind(session, "question")] == ["Did the dog run?", "was it late?"]
