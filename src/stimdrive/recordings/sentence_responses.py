"""Each sentence's mean response in each target: what a sentence encoder is fitted to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.tables import Table
from stimdrive.recordings.sentence_tables import (
    Columns,
    by_target,
    encode,
    label_codes,
    measurements,
    participant_column,
)
from stimdrive.stats.ceilings import ItemMeans, item_means
from stimdrive.stats.links import linked_groups
from stimdrive.stimuli.corpus import tidy
from stimdrive.stimuli.properties import sentence_keys, straight_quotes

FEWEST_SENTENCES, MOST_SENTENCES = 30, 50_000


@dataclass(frozen=True)
class SentenceResponses:
    sentences: list[str]
    places: list[str]
    """Where each sentence first stands, for messages."""
    targets: list[str]
    values: Floats
    """Shape (n_sentences, n_targets), NaN where not measured."""
    groups: Ints
    """Sentences of one group must share a fold."""
    ceilings: Floats
    noise_sd: Floats
    n_participants: int
    left_out: Counter[str]
    unused_columns: list[str]


def sentence_responses(tables: Sequence[Table], columns: Columns) -> SentenceResponses:
    """Join tables on their sentences, and average over repeats and participants."""
    left_out: Counter[str] = Counter()
    places: dict[str, tuple[int, str]] = {}
    spellings: dict[str, str] = {}
    people: dict[str | int, int] = {}
    units: dict[tuple[int, str] | int, int] = {}
    links: list[Ints] = []
    by_table, found, unused = [], [], []
    for number, table in enumerate(tables):
        left_out["empty rows"] += table.empty_rows
        if len(table):
            column = table.sentence_column(columns.text)
            filled = np.asarray(pc.binary_length(tidy(table.strings(column)))) > 0
            left_out["rows without a sentence"] += int((~filled).sum())
            table = table.take(filled)
        if not len(table):
            raise StimdriveError(f"{table.path} has no rows with a sentence.")
        strings = tidy(table.strings(column))
        codes, spelt = encode(strings)
        sentences = [spellings.setdefault(straight_quotes(sentence), sentence) for sentence in spelt]
        for sentence, row in zip(sentences, table.rows[np.unique(codes, return_index=True)[1]], strict=True):
            places.setdefault(sentence, (len(places), f"{table.path}, row {row}"))
        items = np.array([places[sentence][0] for sentence in sentences])[codes]

        # A table without participants counts as one, so that shared sentences put two studies on one level.
        who = participant_column(table, columns)
        codes, labels = label_codes(table, who) if who else (np.zeros(len(table), int), [])
        present: Sequence[str | int] = labels if who else [number]
        participants = np.array([people.setdefault(label, len(people)) for label in present])[codes]

        # Spellings of one sentence, and sentences of one passage, would leak across folds.
        keys = sentence_keys(strings).tolist()
        links.append(np.array([items, [units.setdefault(key, len(units)) for key in keys]]))
        if columns.group:
            codes, labels = label_codes(table, table.require(columns.group, flag="--group"))
            links.append(
                np.array([items, np.array([units.setdefault((0, g), len(units)) for g in labels])[codes]])
            )
        by_table.append((items, participants))
        own, ignored = measurements(table, columns, left_out, {column}, items * len(people) + participants)
        found.append(own)
        unused += ignored

    parts = {
        name: [(one.values, by_table[at][0][one.rows], by_table[at][1][one.rows]) for at, one in own]
        for name, own in by_target(tables, found).items()
    }
    files = " and ".join(str(table.path) for table in tables)
    if len(places) > MOST_SENTENCES:
        raise StimdriveError(
            f"{files}: {len(places):,} sentences are too many. The limit is {MOST_SENTENCES:,}."
        )
    means = [_target_means(files, name, pieces, len(places)) for name, pieces in parts.items()]
    values = np.column_stack([one.means for one in means])
    # A table without participants may hold means, whose noise is not that of one person in another table.
    mixed = len({isinstance(label, str) for label in people}) > 1
    item, unit = np.concatenate(links, axis=1)
    measured = np.flatnonzero(~np.isnan(values).all(1))
    names, where = list(places), [place for _, place in places.values()]
    return SentenceResponses(
        sentences=[names[i] for i in measured],
        places=[where[i] for i in measured],
        targets=list(parts),
        values=values[measured],
        groups=linked_groups(item, unit, len(places))[measured],
        ceilings=np.array([np.nan if mixed else one.ceiling for one in means]),
        noise_sd=np.array([one.noise_sd for one in means]),
        n_participants=sum(isinstance(label, str) for label in people),
        left_out=+left_out,
        unused_columns=list(dict.fromkeys(unused)),
    )


def _target_means(files: str, name: str, pieces: list[tuple[Floats, Ints, Ints]], n_items: int) -> ItemMeans:
    values, items, participants = (np.concatenate(part) for part in zip(*pieces, strict=True))
    if (count := len(np.unique(items))) < FEWEST_SENTENCES:
        raise StimdriveError(
            f"{files}: too few rows. {quoted(name)} has responses to {count} sentences, "
            f"and an encoder needs at least {FEWEST_SENTENCES}."
        )
    result = item_means(values, items, participants, n_items)
    if np.nanmax(result.means) - np.nanmin(result.means) <= 1e-12 * np.abs(values).max():
        raise StimdriveError(
            f"{files}: the response in {quoted(name)} is constant, so there is nothing to fit."
        )
    return result
