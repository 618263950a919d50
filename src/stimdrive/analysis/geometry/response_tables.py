"""A table of responses to sentences, as each participant's pattern over its targets."""

from collections import Counter
from dataclasses import replace

import numpy as np

from stimdrive.analysis.geometry.sources import Source
from stimdrive.analysis.geometry.stimuli import Reading, Stimuli, table_stimuli
from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.tables import Table
from stimdrive.recordings.sentence_tables import (
    Columns,
    encode,
    label_codes,
    measurements,
    participant_column,
)
from stimdrive.stimuli.corpus import tidy
from stimdrive.stimuli.properties import straight_quotes


def table_people(
    table: Table,
    columns: Columns,
    reading: Reading,
    stimuli: Stimuli | None,
    left_out: Counter[str],
    repeats: bool,
) -> tuple[list[Source], Stimuli]:
    """Each participant's mean responses, in the order of `stimuli`, or else of the table's own sentences.

    With `repeats`, a table that has every response more than once gives the means of its odd and of its even ones.
    """
    if not len(table):
        raise StimdriveError(f"{table.path} has no rows.")
    column, who = table.sentence_column(columns.text), participant_column(table, columns)
    items, sentences = encode(tidy(table.strings(column)))
    people, names = label_codes(table, who) if who else (np.zeros(len(table), int), [table.path.stem])
    taken = {column, reading.label and table.find(reading.label, flag="--label")}
    found, _ = measurements(table, columns, Counter(), taken, items * len(names) + people)
    shape = len(names), len(sentences)
    cells = [(people[one.rows] * len(sentences) + items[one.rows], one.values) for one in found]
    repeated = repeats and all(1 not in np.bincount(own) for own, _ in cells)
    values = np.stack([_means(*one, shape, 1 + repeated) for one in cells], axis=-1)

    if stimuli is None:
        order: Ints = np.flatnonzero(~np.isnan(values[:, 0]).all(2).any(0))
        if not len(order):
            raise StimdriveError(
                f"{table.path} has no sentence that every participant has. Choose some with --where."
            )
        left_out["sentences that some participant lacks"] += len(sentences) - len(order)
        stimuli = table_stimuli(
            table.take(np.unique(items, return_index=True)[1][order]), replace(reading, text=column)
        )
    else:
        order = _matched(table, sentences, stimuli)
        left_out["sentences with responses that are not among the stimuli"] += len(sentences) - len(
            set(order)
        )
    sources = []
    for name, own in zip(names, values[:, :, order], strict=True):
        complete = ~np.isnan(own[0]).any(0)
        if not complete.any():
            raise StimdriveError(
                f"{table.path}: {quoted(name)} has no target with a response to every sentence. "
                "Choose sentences or participants with --where."
            )
        left_out["participants' targets with missing responses"] += int(
            (~complete & ~np.isnan(own[0]).all(0)).sum()
        )
        sources.append(Source.of(name, {None: own[..., complete]}, table.path))
    return sources, stimuli


def _means(cells: Ints, values: Floats, shape: tuple[int, int], parts: int) -> Floats:
    """Shape (n_participants, parts, n_sentences), where a cell's repeats go to the parts in turn."""
    order = np.argsort(cells, kind="stable")
    cells, values, size = cells[order], values[order], shape[0] * shape[1] * parts
    places = cells * parts + (np.arange(len(cells)) - np.searchsorted(cells, cells)) % parts
    counts = np.bincount(places, minlength=size)
    means = np.bincount(places, values, size) / np.where(counts, counts, np.nan)
    return means.reshape(*shape, parts).swapaxes(1, 2)


def _matched(table: Table, sentences: list[str], stimuli: Stimuli) -> Ints:
    if stimuli.kind != "sentences":
        raise StimdriveError(
            f"{table.path} has responses to sentences, but {stimuli.name} has {stimuli.kind}."
        )
    places, wanted = {straight_quotes(one): at for at, one in enumerate(sentences)}, stimuli.all()
    if missing := [one for one in wanted if straight_quotes(one) not in places]:
        raise StimdriveError(
            f"{table.path} has no response to {len(missing):,} of the {len(wanted):,} sentences of {stimuli.name}, "
            f"such as {quoted(missing[0])}."
        )
    return np.array([places[straight_quotes(one)] for one in wanted])
