import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stimdrive.base.errors import StimdriveError
from stimdrive.base.tables import ReadOptions, read_table, stream_table, write_table
from stimdrive.base.tables.dialect import looks_like_table


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", **options):
        (tmp_path / name).write_bytes(content.encode())
        return read_table(tmp_path / name, ReadOptions(**options))

    return read


CLEAN = 'sentence,beta\n"Well, no.",0.5\nIt rained.,-1.25\n'
SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": "sentence;beta\nWell, no.;0,5\nIt rained.;-1,25\n",
    "tabs": "sentence\tbeta\nWell, no.\t0.5\nIt rained.\t−1.25\n",
    "excel's tabs": 'sentence\tbeta\n"Well, no."\t0.5\nIt rained.\t-1.25\n',
    "all quoted": '"sentence";"beta"\n"Well, no.";"0.5"\n"It rained.";"-1.25"\n',
    "sep line": "sep=;\nsentence;beta\nWell, no.;0,5\nIt rained.;-1,25\n",
    "spaces and case": ' Sentence , BETA\n "Well, no.", 0.5 \nIt rained. ,-1.25',
    "empty rows": '\n,\nsentence,beta\n\n"Well, no.",0.5\n , \nIt rained.,-1.25\n,\n',
    "title": "Study 1\n" + CLEAN,
    "padded title": "Study 1,\n,\n" + CLEAN,
    "title with a comma": "Responses of study 1, second session\n" + CLEAN,
    "settings above": "Date:,today\nBy:,me\n\n" + CLEAN,
    "comments": "# exported, by a script\n" + CLEAN,
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "leading column": ',sentence,beta\n,"Well, no.",0.5\n,It rained.,-1.25\n',
    "index": ',sentence,beta\n0,"Well, no.",0.5\n1,It rained.,-1.25\n',
    "index saved twice": ',Unnamed: 0,sentence,beta\n0,0,"Well, no.",0.5\n1,1,It rained.,-1.25\n',
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, form):
    table = read(SAVED[form])
    assert [column.lower() for column in table.columns] == ["sentence", "beta"]
    assert table.text(table.sentence_column(None)) == ["Well, no.", "It rained."]
    assert table.numbers(table.require("beta", flag="--response")).tolist() == [0.5, -1.25]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("sentence,beta,beta\na,1,2\n", '2 columns called "beta"'),
        ("sentence,beta\na,1\nb, c,2\nd,3\n", 'row 3: "2" is in column 3, which has no header'),
        ("sentence,beta\na,1\nb\nd,3\n", "row 3: the header has 2 cells, but this row has 1"),
        ("sentence,beta\na,0,5\nb,1,5\nc,2,5\n", "--header-row|no header"),
        ("sentence,cond\nWell, no.,a\nWell, yes.,b\nOh, no.,c\n", "--header-row|no header"),
        ('sentence,beta\na,1\n"b,2\nc,3\n', "row 3: a cell opens with a quote mark"),
        ('sentence,beta\n"No," he said.,1\n', "row 2: a cell opens with a quote mark"),
        ("It rained.,0.5\nIt snowed.,0.7\n", "row 1 looks like data"),
        ("sentence,beta\na,1\nb,2\nTotal,3\n", 'row 4: "Total" sums up'),
    ],
)
def test_a_doubtful_file_gets_a_message_not_a_guess(read, content, message):
    with pytest.raises(StimdriveError, match=message):
        read(content)


@pytest.mark.parametrize(
    "sentences",
    [
        ["Well, no.", "Oh, yes.", "Come, now."],
        ["We saw 1,000 birds; they left.", "It rained."],
        ['"No," he said.', '"Go."', 'A 12" nail.'],
        ['"Go."', "It rained."],
        ['"It began', "It rained.", 'It ended," he said.'],
    ],
)
def test_unquoted_sentences_stay_as_typed(read, sentences):
    assert read("\n".join(["sentence", *sentences])).text("sentence") == sentences
    for rows in (
        [f"{s}\t1" for s in ["sentence", *sentences]],
        [f"1\t{s}" for s in ["sentence", *sentences]],
    ):
        assert read("\n".join(rows), "a.tsv").text("sentence") == sentences


def test_a_quotation_that_spans_rows_of_a_tsv_does_not_merge_them(read):
    assert read('sentence\tn\n"It began.\t1\nIt ended."\t2\n', "a.tsv").numbers("n").tolist() == [1, 2]


def test_a_value_called_sentence_is_not_taken_for_the_header(read):
    table = read("item,cond,beta\nIt rained.,sentence,see notes\nBlork,nonword,1\nFlim,nonword,2\n")
    assert table.columns == ["item", "cond", "beta"]


def test_flags_settle_what_is_ambiguous(read):
    table = read("a b c\nword 0.1 0.2\nx 1,500 2\n", delimiter="space", header_row=2, decimal=".")
    assert table.numbers("0.1").tolist() == [1500]


def test_words_that_look_like_values_stay_as_typed(read):
    words = ["None", "NA", "null", "true", "007", "1984", "1.50", ""]
    assert read("sentence,n\n" + "".join(f"{word},1\n" for word in words)).text("sentence") == words
    lines = '{"a": 1.50, "b": "007"}\n\n{"a": true, "b": null, "c": 3}\n'
    table = read(lines, "a.jsonl")
    assert [table.text(column) for column in "abc"] == [["1.50", "true"], ["007", ""], ["", "3"]]
    assert table.rows.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["", "NA", "NaN", "n/a", "N/A", "+1e-2"], [*[np.nan] * 5, 0.01]),
        (["1,500", "0,25"], [1.5, 0.25]),
        (["1,500", "1,234.5"], [1500, 1234.5]),
        (["1.500", "1.234,5", "1 000"], [1500, 1234.5, 1000]),
        (["1.500", "2.250"], [1.5, 2.25]),
    ],
)
def test_numbers_are_read_under_the_mark_that_the_column_shows(read, cells, expected):
    table = read("sentence;beta\n" + "".join(f"a;{cell}\n" for cell in cells))
    np.testing.assert_array_equal(table.numbers("beta"), expected)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1;1\n\nsee notes;1\n2;1", 'row 4: "see notes" in column "beta" is not a number'),
        ("1;1\n-inf;1", "row 3: .* not a finite number"),
        ("1,500;1\n2,250;1", "(?s)row 2: .*--decimal"),
        ("1.500;0,5\n2.250;0,5", "(?s)row 2: .*--decimal"),
        ("0,5;1\n0.5;1\n0,7;1", "row 3: .* another decimal mark"),
    ],
)
def test_a_bad_number_is_reported_with_its_row(read, rows, message):
    table = read(f"beta;other\n{rows}\n")
    assert table.is_numeric("beta")
    with pytest.raises(StimdriveError, match=message):
        table.numbers("beta")


def test_rows_are_numbered_as_in_the_file(read):
    table = read('Title\n\nsentence,n\n"two\nlines",1\n\nc,2\n')
    assert (table.rows.tolist(), table.empty_rows) == ([4, 7], 1)
    assert table.take(np.array([False, True])).rows.tolist() == [7]
    assert len(table.take([])) == 0


def test_where_joins_columns_with_and_and_values_with_or(read):
    table = read("Cond,run_id,code\nB,1.0,007\nD,1.0,7\nS,1.0,7\nB,2.0,7\n")
    assert table.where(["cond=B", "cond = D", "Run ID=1"]).rows.tolist() == [2, 3]
    assert table.where(["code=007"]).rows.tolist() == [2]
    for conditions, message in [
        (["cond=B", "cond=X"], '"B", "D", "S"'),
        (["cond=S", "run_id=2"], "meets all"),
        (["cond"], "COL=VALUE"),
        (["group=B"], 'Its columns are "Cond"'),
    ]:
        with pytest.raises(StimdriveError, match=message):
            table.where(conditions)


def test_the_sentence_column_is_found_or_asked_for(read):
    assert read("item,phrase,notes\n1,It rained.,\n").sentence_column(None) == "phrase"
    assert read(",beta\nIt rained.,1\n").sentence_column(None) == "column 1"
    assert read("text,Sentence\na,b\n").sentence_column("sentence") == "Sentence"
    for content in ["text,sentence\na,b\n", "a,b\nx,y\n", "It rained.\nIt snowed.\n", "sentence,b\n1,x\n"]:
        with pytest.raises(StimdriveError, match="--text"):
            read(content).sentence_column(None)


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "jsonl", "parquet", "xlsx"])
def test_streamed_parts_add_up_to_the_table(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    write_table(path, {"sentence": ["a, b"] * 250, "n": np.arange(250)})
    parts = list(stream_table(path, ReadOptions(), size=100))
    assert [len(part) for part in parts] == [100, 100, 50]
    assert np.concatenate([part.numbers("n") for part in parts]).tolist() == list(range(250))
    assert np.concatenate([part.rows for part in parts]).tolist() == read_table(path).rows.tolist()


def test_a_workbook_reads_as_it_looks(tmp_path):
    path = tmp_path / "a.xlsx"
    book = openpyxl.Workbook()
    for row in [["Title"], [], ["who", "text", "beta"], ["007", 1984, 0.5], [None, "NA", "#DIV/0!"]]:
        book.active.append(row)
    book.active.merge_cells("A4:A5")
    book.create_sheet("Unused")
    book.save(path)
    table = read_table(path)
    assert (table.text("who"), table.text("text")) == (["007", "007"], ["1984", "NA"])
    with pytest.raises(StimdriveError, match='row 5: "#DIV/0!"'):
        table.numbers("beta")

    book.create_sheet("Notes").append(["note"])
    book.save(path)
    with pytest.raises(StimdriveError, match="--sheet"):
        read_table(path)
    assert read_table(path, ReadOptions(sheet="notes")).columns == ["note"]


def test_parquet_types_are_read_and_a_stored_index_is_not(tmp_path):
    columns = {"cond": pa.array([" a", None]).dictionary_encode(), "n": [1, None], "ids": [[1], []]}
    pq.write_table(pa.table({**columns, "__index_level_0__": [4, 9]}), tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    assert [table.text(column) for column in table.columns] == [["a", ""], ["1", ""], ["[1]", "[]"]]
    np.testing.assert_array_equal(table.numbers("n"), [1, np.nan])


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "jsonl", "csv.gz", "doc"])
def test_a_file_that_is_not_what_its_suffix_says_is_refused(read, suffix):
    with pytest.raises(StimdriveError, match=rf"a\.{suffix}"):
        read(CLEAN, f"a.{suffix}")


def test_the_published_responses_read_as_they_are(data):
    table = read_table(data / "tuckute2024" / "responses.csv").where(["cond=B"])
    assert len(table) == 1000
    assert np.isfinite(table.numbers("EffectSize")).all()


def test_comments_above_a_table_of_words_are_passed_over(read):
    table = read("# Exported: today\n# By: me\nquestion,answer\nWho left?,Ann\nWho came?,Bob\n")
    assert (table.columns, table.text("answer")) == (["question", "answer"], ["Ann", "Bob"])


def test_limits_are_named(read, tmp_path):
    with pytest.raises(StimdriveError, match="limit of 131,072 characters"):
        read(f'n,sentence\n1,"{"a " * 70_000}"\n')
    with pytest.raises(StimdriveError, match="--header-row"):
        read("Title\n" * 25 + "a,b\n" + "1,2\n" * 50)
    # The fault in its last row is never reached.
    (path := tmp_path / "long.csv").write_text("a,b\n" + "1,2\n" * 60_000 + "1\n")
    with pytest.raises(StimdriveError, match="the limit is 100 rows"):
        read_table(path, most_rows=100)


def test_a_table_in_markdown_fences_is_refused_by_name(tmp_path):
    (tmp_path / "a.csv").write_text("```csv\nsentence\nThe cat sat.\n```\n")
    with pytest.raises(StimdriveError, match="opens with ```"):
        read_table(tmp_path / "a.csv")


@pytest.mark.parametrize("line", ["Text, please", '"Text, please."'])
def test_a_sentence_that_opens_with_a_headers_word_makes_no_table(line):
    assert not looks_like_table(["The cat sat.", line, "The dog ran."])
    assert looks_like_table(["Items", "text,condition", "The dog ran.,a"])
