"""The same words in several contexts: after more and more sentences of a story, or in two given sentences."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stimdrive.analysis.geometry.stimuli import Reading, Stimuli
from stimdrive.base.arrays import Ints, Mask, slices_of
from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.tables import Table, is_table, read_table
from stimdrive.base.text import text_lines
from stimdrive.stimuli.spoken import bare

FEWEST_WORDS, FEWEST_SENTENCES, MOST_WORDS = 30, 5, 10_000
SAME = {
    "t": True,
    "true": True,
    "1": True,
    "same": True,
    "f": False,
    "false": False,
    "0": False,
    "different": False,
}


@dataclass(frozen=True, eq=False)
class Contexts:
    """Texts for a model, and the places in them that are read."""

    texts: list[list[str]]
    places: list[range]
    origins: list[str]
    """Where each text comes from, for messages."""
    rows: Ints
    """Which of the words that are read is word j in context i, shape (n_contexts, n_words)."""
    units: Ints
    """Each word's sentence, or pair."""
    compared: Mask
    """The words that are spelt alike in every context."""
    same_sense: Mask | None
    paired: bool
    files: tuple[Path, ...]
    left_out: Counter[str]


def growing_contexts(stimuli: Stimuli, longest: int, most_words: int) -> Contexts:
    """Sentences spread over the text, each after none to `longest` of the sentences before it in its story."""
    if stimuli.kind != "sentences":
        raise StimdriveError(f"Stability needs running text, and {stimuli.name} has {stimuli.kind}.")
    sentences = [one.split() for one in stimuli.all()]
    stories = slices_of(stimuli.group_sizes or [len(sentences)])
    able = np.array([at for story in stories for at in range(story.start + longest, story.stop)], int)
    lengths = np.array([len(sentences[at]) for at in able], int)
    # Runs of neighbours share their contexts, which a causal model then computes once.
    run = np.arange(len(able)) // (longest + 1)
    order = np.argsort(run * 0.6180339887 % 1, kind="stable")
    chosen = np.sort(order[np.cumsum(lengths[order]) <= most_words])
    targets, lengths = able[chosen].tolist(), lengths[chosen]
    if len(targets) < FEWEST_SENTENCES or lengths.sum() < FEWEST_WORDS:
        raise StimdriveError(
            f"{stimuli.name} gives {lengths.sum()} words in {len(targets)} sentences that have {longest} sentences "
            f"before them, and it takes {FEWEST_WORDS} in {FEWEST_SENTENCES}.\n"
            "Give a longer text, a smaller --context or more --words."
        )
    spans = [(at - before, at) for before in range(longest + 1) for at in targets]
    texts = [[word for sentence in sentences[first : at + 1] for word in sentence] for first, at in spans]
    left_out = stimuli.left_out + Counter(
        {
            "opening sentences, which serve only as context": len(sentences) - len(able),
            "sentences beyond --words": len(able) - len(targets),
        }
    )
    return Contexts(
        texts,
        [
            range(len(text) - len(sentences[at]), len(text))
            for text, (_, at) in zip(texts, spans, strict=True)
        ],
        [f"Sentences {first + 1:,} to {at + 1:,} of {stimuli.name} (--context)" for first, at in spans],
        np.arange((longest + 1) * lengths.sum()).reshape(longest + 1, -1),
        np.repeat(np.arange(len(targets)), lengths),
        np.ones(lengths.sum(), bool),
        None,
        False,
        stimuli.files,
        left_out,
    )


def paired_contexts(path: Path, reading: Reading) -> Contexts:
    """From a table, or from WiC's own NAME.data.txt with any NAME.gold.txt beside it."""
    files, senses = [path], None
    if is_table(path):
        table = read_table(path, reading.options).where(reading.where)
        sides, rows = [_side(table, side) for side in "12"], table.rows.tolist()
        label = (
            table.require(reading.label, flag="--label")
            if reading.label
            else table.find("label", flag="--label")
        )
        senses = _senses(path, table.text(label), rows) if label else None
    else:
        sides, rows = _wic(path, reading.options.encoding)
        gold = path.with_name(path.name.replace(".data.", ".gold."))
        if gold != path and gold.is_file():
            files.append(gold)
            labels = "".join(text_lines(gold, reading.options.encoding)).split()
            if len(labels) != len(rows):
                raise StimdriveError(
                    f"{gold} has {len(labels):,} labels, but {path} has {len(rows):,} pairs."
                )
            senses = _senses(gold, labels, rows)
    if len(rows) > MOST_WORDS:
        raise StimdriveError(f"{path} has {len(rows):,} pairs, and the limit is {MOST_WORDS:,}.")
    for row, (words, at) in zip(rows * 2, both := sides[0] + sides[1], strict=True):
        if not 0 <= at < len(words):
            raise StimdriveError(
                f"{path}, row {row}: {quoted(' '.join(words))} has no word at position {at}, counting from 0."
            )
    compared = np.array([one[i] == other[j] for (one, i), (other, j) in zip(*sides, strict=True)], bool)
    if compared.sum() < FEWEST_WORDS:
        raise StimdriveError(
            f"{path} has {compared.sum()} pairs whose word is spelt alike both times, and it takes {FEWEST_WORDS}."
        )
    return Contexts(
        [words for words, _ in both],
        [range(at, at + 1) for _, at in both],
        [f"{path}, row {row}" for row in rows * 2],
        np.arange(len(both)).reshape(2, -1),
        np.arange(len(rows)),
        compared,
        senses,
        True,
        tuple(files),
        +Counter({"pairs whose word is spelt two ways, from stability alone": int((~compared).sum())}),
    )


type Placed = tuple[list[str], int]
"""A sentence's words, and which of them is read."""


def _wic(path: Path, encoding: str) -> tuple[list[list[Placed]], list[int]]:
    sides: list[list[Placed]] = [[], []]
    rows = []
    for number, line in enumerate(text_lines(path, encoding), start=1):
        if not line.strip():
            continue
        cells = line.split("\t")
        positions = cells[2].split("-") if len(cells) == 5 else []
        if len(positions) != 2 or not all(map(str.isdecimal, positions)):
            raise StimdriveError(
                f"{path}, line {number} is not as in WiC: a word, its part of speech, positions such as 2-5 and two "
                "sentences, between tabs.\nOr give a .csv with the columns sentence1, sentence2 and word."
            )
        rows.append(number)
        for side, sentence, position in zip(sides, cells[3:], positions, strict=True):
            side.append((sentence.split(), int(position)))
    return sides, rows


def _side(table: Table, side: str) -> list[Placed]:
    sentences = [one.split() for one in table.text(table.require(f"sentence{side}", flag="that header"))]
    if column := table.find(f"position{side}", flag="that header"):
        positions = table.numbers(column)
        for row in table.rows[~(positions % 1 == 0)][:1]:
            raise StimdriveError(f"{table.path}, row {row}: {quoted(column)} needs a whole number.")
        return list(zip(sentences, positions.astype(int).tolist(), strict=True))
    found = []
    for row, words, word in zip(
        table.rows, sentences, table.text(table.require("word", flag="that header")), strict=True
    ):
        places = [at for at, one in enumerate(words) if bare(one).lower() == word.lower()]
        if len(places) != 1:
            raise StimdriveError(
                f"{table.path}, row {row}: {quoted(' '.join(words))} has {quoted(word)} {len(places)} times.\n"
                "Say which word is meant in the columns position1 and position2, counting from 0."
            )
        # Punctuation becomes a word of its own, or the state that is read would be a full stop's.
        at, own = places[0], bare(words[places[0]])
        before, _, after = words[at].partition(own)
        opening = [*words[:at], *filter(None, [before])]
        found.append(([*opening, own, *filter(None, [after]), *words[at + 1 :]], len(opening)))
    return found


def _senses(path: Path, labels: Sequence[str], rows: Sequence[int]) -> Mask:
    for row, label in zip(rows, labels, strict=True):
        if label.lower() not in SAME:
            raise StimdriveError(
                f"{path}, row {row}: the label {quoted(label)} is not T (the same sense) or F."
            )
    senses = np.array([SAME[label.lower()] for label in labels], bool)
    if min(senses.sum(), (~senses).sum()) < FEWEST_SENTENCES:
        raise StimdriveError(
            f"{path} needs {FEWEST_SENTENCES} or more pairs labelled T, and as many labelled F."
        )
    return senses
