"""A corpus: the sentences of text files, books and tables, streamed in shards."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stimdrive.base.arrays import Floats, Ints, Mask
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.provenance import file_hash
from stimdrive.base.scripts import visible
from stimdrive.base.tables import ReadOptions, Table, is_table, stream_table
from stimdrive.base.tables.dialect import looks_like_table
from stimdrive.base.text import check_file, suffixes, text_blocks, text_lines
from stimdrive.stimuli.prose import HEAD_LINES, looks_like_prose, prose_sentences

STARTER = Path(__file__).parent / "data" / "starter.txt"
LONGEST_SENTENCE = 20_000  # Characters.

_MARKUP = {".json": "JSON", ".xml": "XML", ".html": "HTML", ".htm": "HTML"}
_UNTIDY = "[^ -~]|  |^ | $"


@dataclass(frozen=True)
class Shard:
    """Consecutive sentences of one file."""

    path: Path
    sentences: pa.Array  # large_string, shape (n_sentences,)
    rows: Ints  # The line or row of each in the file.
    columns: dict[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | Mask) -> Shard:
        sentences = self.sentences[which] if isinstance(which, slice) else self.sentences.filter(which)
        columns = {name: values[which] for name, values in self.columns.items()}
        return Shard(self.path, sentences, self.rows[which], columns)


@dataclass(frozen=True)
class Corpus:
    """Files of sentences, and how to read them.

    `text` names a table's column of sentences, and `columns` the numeric ones to carry along. `prose` cuts
    running text into sentences if true, takes lines as they are if false, and refuses prose if None.
    """

    paths: tuple[Path, ...]
    text: str | None = None
    prose: bool | None = None
    language: str = "en"
    columns: tuple[str, ...] = ()
    options: ReadOptions = field(default_factory=ReadOptions)

    def identity(self) -> list[Any]:
        """All that decides which sentences it gives, and where messages say that they stand."""
        return [self, [file_hash(path) for path in self.paths]]

    def shards(self, size: int, left_out: Counter[str] | None = None) -> Iterator[Shard]:
        """Every sentence in order, `size` at a time; a file's last shard may be shorter.

        `left_out` counts what is dropped, by reason. Duplicates are kept.
        """
        left_out = Counter() if left_out is None else left_out
        if not self.paths:
            raise StimdriveError("The corpus has no files.")
        # A wrong last file should not come to light after hours of work on the others.
        for path in self.paths[1:]:
            next(self._pieces(path, Counter()), None)
        for path in self.paths:
            empty = True
            for shard in _regroup(self._pieces(path, left_out), size):
                empty = False
                yield shard
            if empty:
                raise StimdriveError(f"{path} has no sentences.")

    def _pieces(self, path: Path, left_out: Counter[str]) -> Iterator[Shard]:
        check_file(path)
        if suffixes(path)[0] in _MARKUP:
            raise StimdriveError(
                f"{path} is {_MARKUP[suffixes(path)[0]]}, whose markup would be read as words.\n"
                "Save its sentences as plain text, as a table, or as JSON Lines (.jsonl)."
            )
        if is_table(path):
            pieces, reason = self._table_pieces(path, left_out), "empty cells"
        elif self.columns:
            raise StimdriveError(f"{path} is not a table, so it has no column {quoted(self.columns[0])}.")
        elif self.prose:
            pieces, reason = self._prose_pieces(path, left_out), "empty lines"
        else:
            pieces, reason = self._line_pieces(path), "empty lines"
        for piece in pieces:
            lengths = np.asarray(pc.binary_length(piece.sentences))
            if lengths.max(initial=0) > LONGEST_SENTENCE:
                _check_lengths(piece)
            if lengths.all():
                yield piece
            else:
                left_out[reason] += int((lengths == 0).sum())
                yield piece[lengths > 0]

    def _table_pieces(self, path: Path, left_out: Counter[str]) -> Iterator[Shard]:
        column = self.text
        for table in stream_table(path, self.options):
            if table.empty_rows:
                left_out["empty rows"] += table.empty_rows
            if not len(table):
                continue
            column = table.sentence_column(column)
            numbers = {name: _numbers(table, name) for name in self.columns}
            piece = Shard(path, tidy(table.strings(column)), table.rows, numbers)
            yield self._split_cells(piece, left_out) if self.prose else piece

    def _split_cells(self, piece: Shard, left_out: Counter[str]) -> Shard:
        """Each cell as a passage, whose sentences share its row and its numbers."""
        passages = [
            [sentence for _, sentence in prose_sentences([cell], self.language, left_out)] if cell else [""]
            for cell in piece.sentences.to_pylist()
        ]
        counts = list(map(len, passages))
        sentences = pa.array(chain.from_iterable(passages), pa.large_string())
        columns = {name: values.repeat(counts) for name, values in piece.columns.items()}
        return Shard(piece.path, sentences, piece.rows.repeat(counts), columns)

    def _prose_pieces(self, path: Path, left_out: Counter[str]) -> Iterator[Shard]:
        with closing(text_lines(path, self.options.encoding)) as lines:
            found = prose_sentences(map(visible, lines), self.language, left_out)
            while batch := list(islice(found, 10_000)):
                rows, sentences = zip(*batch, strict=True)
                yield Shard(path, tidy(pa.array(sentences)), np.array(rows, dtype=np.int64))

    def _line_pieces(self, path: Path) -> Iterator[Shard]:
        first = 1
        with closing(text_blocks(path, self.options.encoding)) as blocks:
            for block in blocks:
                if first == 1 and self.prose is None:
                    self._check_list(path, block.split("\n", HEAD_LINES)[:HEAD_LINES])
                lines = pc.split_pattern(pa.array([block.removesuffix("\n")], pa.large_string()), "\n")
                sentences = tidy(lines.flatten())
                yield Shard(path, sentences, np.arange(first, first + len(sentences), dtype=np.int64))
                first += len(sentences)

    def _check_list(self, path: Path, head: list[str]) -> None:
        """Refuse a text file whose lines are not sentences."""
        if looks_like_table(head):
            raise StimdriveError(
                f"{path} looks like a table, but its suffix is that of a text file.\n"
                "Rename it to .csv or .tsv, or pass --lines to take each line as a sentence."
            )
        if looks_like_prose(head, self.language):
            raise StimdriveError(
                f"{path} looks like running prose, not one sentence a line.\n"
                "Pass --prose to cut it into sentences, or --lines to take its lines as they are."
            )


def tidy(sentences: pa.Array) -> pa.Array:
    """Sentences in one spelling: composed Unicode (NFC), single plain spaces, and nothing invisible.

    Returns large_string with no nulls. What looks the same to a reader then gets the same tokens.
    """
    if isinstance(sentences, pa.ChunkedArray):
        sentences = sentences.combine_chunks()
    sentences = pc.cast(sentences, pa.large_string()).fill_null("")
    untidy = pc.match_substring_regex(sentences, _UNTIDY)
    if not untidy.true_count:
        return sentences
    tidied = [" ".join(visible(sentence).split()) for sentence in sentences.filter(untidy).to_pylist()]
    return pc.replace_with_mask(sentences, untidy, pa.array(tidied, pa.large_string()))


def _numbers(table: Table, name: str) -> Floats:
    column = table.find(name, flag="its exact spelling")
    if column is None:
        raise StimdriveError(f"{table.path} has no column {quoted(name)}. It has {listed(table.columns)}.")
    return table.numbers(column)


def _check_lengths(piece: Shard) -> None:
    lengths = np.asarray(pc.utf8_length(piece.sentences))
    at = int((lengths > LONGEST_SENTENCE).argmax())
    if lengths[at] > LONGEST_SENTENCE:
        raise StimdriveError(
            f"{piece.path}, {'row' if is_table(piece.path) else 'line'} {piece.rows[at]}: "
            f"{lengths[at]:,} characters are too many for a sentence. The limit is {LONGEST_SENTENCE:,}.\n"
            "Running text needs --prose, and full stops."
        )


def _regroup(pieces: Iterable[Shard], size: int) -> Iterator[Shard]:
    waiting: list[Shard] = []
    room = size
    for piece in pieces:
        while len(piece) >= room:
            yield _join([*waiting, piece[:room]])
            piece, waiting, room = piece[room:], [], size
        if len(piece):
            waiting.append(piece)
            room -= len(piece)
    if waiting:
        yield _join(waiting)


def _join(pieces: list[Shard]) -> Shard:
    return Shard(
        pieces[0].path,
        pa.concat_arrays([piece.sentences for piece in pieces]),
        np.concatenate([piece.rows for piece in pieces]),
        {name: np.concatenate([piece.columns[name] for piece in pieces]) for name in pieces[0].columns},
    )
