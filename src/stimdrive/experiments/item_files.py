"""Reading items from a design folder, a table, a Linger file, a list of sentences or whole stories."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.tables import ReadOptions, Table, is_table, read_table
from stimdrive.base.tables.dialect import looks_like_table
from stimdrive.base.tables.names import name_key
from stimdrive.base.text import text_lines
from stimdrive.experiments.items import FILLER, PRACTICE, Item, Query, make_query
from stimdrive.experiments.linger import is_linger, linger_items
from stimdrive.stimuli.corpus import tidy
from stimdrive.stimuli.prose import looks_like_prose

STIMULI = "stimuli.csv"
MOST_ITEMS = 20_000
MOST_CHARACTERS = 5_000_000  # Of a text file.
MOST_ROWS = 2_000_000  # Of a table, before --where.

_ITEM = ("item", "item_id", "item_number", "story")
_CONDITION = ("condition", "cond")
_ANSWER = ("answer", "correct_answer", "correct")
_WRONG = ("wrong", "wrong_answer", "incorrect", "foil")
_RENAME = "a single such header"


@dataclass(frozen=True)
class Layout:
    """Where a file keeps what. Each field is a flag, and None leaves it to the usual headers."""

    text: str | None = None
    item: str | None = None
    condition: Sequence[str] = ()
    where: Sequence[str] = ()
    split: str | None = None
    choices: Sequence[str] | None = None
    stories: bool = False
    options: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        if self.choices is not None and not 2 <= len(set(self.choices) - {""}) == len(self.choices) <= 9:
            raise StimdriveError(f"--choices takes 2 to 9 different options, not {listed(self.choices)}.")

    def for_side_file(self) -> Layout:
        """Fillers, practice items and questions have the usual headers."""
        return Layout(split=self.split, choices=self.choices, options=ReadOptions(self.options.encoding))


def item_file(path: Path) -> Path:
    """The table of a `design` folder, or else the path itself."""
    if path.is_dir() and not (path / STIMULI).is_file():
        raise StimdriveError(f"{path} is a folder without {STIMULI}. Name a `design` folder, or a file.")
    return path / STIMULI if path.is_dir() else path


def read_items(paths: Sequence[Path], layout: Layout, left_out: Counter[str]) -> list[Item]:
    """Every version of every item. Where there are several experiments, names and conditions say which."""
    items = []
    for path in paths:
        found = list(_read_file(path, layout, left_out))
        if not found:
            raise StimdriveError(f"{path} has no items.")
        several = len(paths) > 1 and not layout.stories
        items += [replace(item, experiment=item.experiment or path.stem * several) for item in found]
    _refuse_corpus(len(items), paths[0])
    if (layout.split or "").strip() not in ("", "space"):
        items = [replace(item, marked=True) for item in items]
    if len({item.experiment for item in items}) > 1:
        items = list(map(_qualified, items))
    return _one_spelling(items, left_out)


def read_side_items(path: Path, role: str, layout: Layout, left_out: Counter[str]) -> list[Item]:
    """The items of --fillers or --practice."""
    items = read_items([path], layout.for_side_file(), left_out)
    names = Counter(item.name for item in items)
    return [
        replace(
            item,
            name=_joined(role, item.name.removeprefix(f"{role}_"), item.condition * (names[item.name] > 1)),
            condition=role,
            experiment=role,
            list_name="",
        )
        for item in items
    ]


def add_questions(items: Sequence[Item], path: Path, layout: Layout) -> list[Item]:
    """Give items the questions of a table, which has a row for each, and may name a version's condition."""
    table = read_table(path, layout.for_side_file().options)
    names = table.text(table.require(*_ITEM, flag="that header"))
    table.require("question", flag="that header")
    asked: dict[tuple[str, str], list[Query]] = defaultdict(list)
    known = {(item.name, condition) for item in items for condition in ("", item.condition)}
    rows = zip(table.rows, names, _cells(table, *_CONDITION), _queries(table, layout.choices), strict=True)
    for row, name, condition, queries in rows:
        if (name, condition) not in known:
            raise StimdriveError(
                f"{path}, row {row}: there is no item {quoted(f'{name} {condition}'.strip())}.\n"
                f"The items are {listed(dict.fromkeys(item.name for item in items))}."
            )
        asked[name, condition] += queries
    return [
        replace(
            item,
            queries=item.queries
            + tuple(query for key in dict.fromkeys(["", item.condition]) for query in asked[item.name, key]),
        )
        for item in items
    ]


def story_queries(table: Table) -> tuple[Query, ...]:
    """The questions about one story, from a table that has a row for each."""
    table.require("question", flag="that header")
    table.require(*_ANSWER, flag="that header")
    asked = list(_queries(table, None))
    if () in asked:
        raise StimdriveError(f"{table.path}, row {table.rows[asked.index(())]}: the question is empty.")
    return tuple(query for own in asked for query in own)


def _read_file(path: Path, layout: Layout, left_out: Counter[str]) -> Iterator[Item]:
    if is_table(path) or layout.options.delimiter or layout.text:
        yield from _table_items(path, layout, left_out)
        return
    raw, size = [], 0
    for line in text_lines(path, layout.options.encoding):
        raw.append(line)
        if (size := size + len(line)) > MOST_CHARACTERS:
            raise StimdriveError(f"{path} is too long: the limit is {MOST_CHARACTERS:,} characters.")
    lines = _tidied(raw)
    if not any(lines):
        return
    if layout.stories:
        yield Item(path.stem, "", _words(" ".join(lines), layout.split), str(path))
    elif looks_like_table(raw):
        yield from _table_items(path, layout, left_out)
    elif is_linger(lines):
        yield from linger_items(path, lines, layout.choices)
    elif looks_like_prose(lines[:2000], "en"):
        raise StimdriveError(
            f"{path} looks like running text. Give each sentence a line, or pass --stories to `make reading`."
        )
    elif layout.where or layout.item or layout.condition:
        raise StimdriveError(
            f"{path} is not a table, so it has no columns for --where, --item or --condition."
        )
    else:
        _refuse_unsplit(path, lines, layout.split)
        for number, line in enumerate(lines, 1):
            if words := _words(line, layout.split):
                yield Item(str(number), "", words, f"{path}, line {number}")


def _table_items(path: Path, layout: Layout, left_out: Counter[str]) -> Iterator[Item]:
    table = read_table(path, layout.options, most_rows=MOST_ROWS)
    left_out["empty rows"] += table.empty_rows
    left_out["rows that fail --where"] += len(table) - len(table := table.where(layout.where))
    item = table.require(layout.item, flag="--item") if layout.item else table.find(*_ITEM, flag="--item")
    factors = [table.require(name, flag="--condition") for name in layout.condition]
    if not factors and (usual := table.find(*_CONDITION, flag="--condition")):
        factors = [usual]
    conditions = [_joined(*cells) for cells in zip(*map(table.text, factors), strict=True)] or [""] * len(
        table
    )
    places = [f"{table.path}, row {row}" for row in table.rows]
    if layout.stories and not layout.text and table.find("word", flag="--text"):
        names = table.text(item) if item else [table.path.stem] * len(table)
        yield from _word_rows(table, names, conditions, places)
        return

    _refuse_corpus(len(table), table.path)
    column = table.sentence_column(layout.text)
    texts = _tidied(table.text(column))
    _refuse_unsplit(table.path, texts, layout.split)
    names = table.text(item) if item else [str(number) for number in range(1, len(table) + 1)]
    experiments, lists, labels = (_cells(table, name) for name in ("experiment", "list", "regions"))
    ours = {
        column,
        item,
        *(name for name in table.columns if name_key(name) in ("item", "condition", "sentence")),
    }
    others = {name: table.text(name) for name in table.columns if name not in ours}
    for index, queries in enumerate(_queries(table, layout.choices)):
        place, words = places[index], _words(texts[index], layout.split)
        if not words or not names[index]:
            raise StimdriveError(
                f"{place}: {quoted((words and item) or column)} is empty. Fill or delete the row."
            )
        regions = _words(labels[index], layout.split if (layout.split or " ") in labels[index] else None)
        if regions and len(regions) != len(words):
            raise StimdriveError(f'{place}: {len(words)} words, but {len(regions)} labels in "regions".')
        cells = {name: values[index] for name, values in others.items()}
        yield Item(
            names[index],
            conditions[index],
            words,
            place,
            regions,
            queries,
            experiments[index],
            lists[index],
            cells,
        )


def _word_rows(table: Table, names: list[str], conditions: list[str], places: list[str]) -> Iterator[Item]:
    words, labels = _cells(table, "word"), _cells(table, "region")
    if "" in words:
        raise StimdriveError(f"{places[words.index('')]}: the word is empty.")
    ended = set()
    for key, group in groupby(range(len(table)), lambda index: (names[index], conditions[index])):
        rows = list(group)
        if key in ended:
            raise StimdriveError(
                f"{places[rows[0]]}: the story {quoted(key[0])} has ended already. Put its words in reading order."
            )
        ended.add(key)
        yield Item(*key, tuple(words[i] for i in rows), places[rows[0]], tuple(labels[i] for i in rows))


def _queries(table: Table, choices: Sequence[str] | None) -> Iterator[tuple[Query, ...]]:
    questions = _cells(table, "question")
    answers, wrongs = (_cells(table, *names) if any(questions) else questions for names in (_ANSWER, _WRONG))
    for row, question, answer, wrong in zip(table.rows, questions, answers, wrongs, strict=True):
        if question in ("", "NA", "n/a", "-"):
            yield ()
        else:
            yield (make_query(question, answer, wrong, choices, f"{table.path}, row {row}"),)


def _cells(table: Table, *names: str) -> list[str]:
    column = table.find(*names, flag=_RENAME)
    return _tidied(table.text(column)) if column else [""] * len(table)


def _tidied(texts: list[str]) -> list[str]:
    return list(tidy(pa.array(texts, pa.large_string())).to_pylist())


def _words(text: str, split: str | None) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(None if split in ("", "space") else split))))


def _refuse_unsplit(path: Path, texts: list[str], split: str | None) -> None:
    for mark in "|*/" if split is None else "":
        if sum(mark in text for text in texts) > max(sum(map(bool, texts)) / 2, 1):
            raise StimdriveError(
                f'Most sentences in {path} hold "{mark}".\n'
                f'If it parts their phrases, pass --split "{mark}". To show it, pass --split space.'
            )


def _refuse_corpus(count: int, path: Path) -> None:
    if count > MOST_ITEMS:
        raise StimdriveError(
            f"{path} has {count:,} items, and the limit is {MOST_ITEMS:,}. Choose some with `design`."
        )


def _joined(*parts: str) -> str:
    return "_".join(filter(None, parts))


def _qualified(item: Item) -> Item:
    role = item.experiment.lower() if item.experiment.lower() in (FILLER, PRACTICE) else None
    plain = item.condition if item.is_practice else _joined(item.experiment, item.condition)
    return replace(item, name=_joined(item.experiment, item.name), condition=role or plain)


def _one_spelling(items: list[Item], left_out: Counter[str]) -> list[Item]:
    """Refuse what would split a condition in two, or give one name to two texts."""
    spellings: dict[str, str] = {}
    versions: dict[tuple[str, str], Item] = {}
    kept: dict[tuple[str, str, str], Item] = {}
    labelled = any(item.condition and not item.is_filler and not item.is_practice for item in items)
    for item in items:
        if labelled and not item.condition and not item.is_filler and not item.is_practice:
            raise StimdriveError(f'{item.place}: the condition is empty. If it is a filler, write "filler".')
        # Single letters may well differ only in case.
        key = item.condition.casefold() if len(item.condition) > 2 else item.condition
        if spellings.setdefault(key, item.condition) != item.condition:
            raise StimdriveError(
                f"{item.place}: the condition {quoted(item.condition)} is {quoted(spellings[key])} elsewhere."
            )
        first = versions.setdefault((item.name, item.condition), item)
        if first.words != item.words or (first != item and first.list_name == item.list_name):
            raise StimdriveError(
                f"{item.place}: item {quoted(item.name)} is also at {first.place}, with another text or question.\n"
                "Name the columns that tell them apart with --item or --condition."
            )
        kept.setdefault((item.name, item.condition, item.list_name), item)
    left_out["repeated rows"] += len(items) - len(kept)
    return list(kept.values())
