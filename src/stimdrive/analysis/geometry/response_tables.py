"""A table of responses to sentences, as each participant's pattern over its targets."""

from collections import Counter
from dataclasses import replace

import numpy as np

from stimdrive.analysis.geometry.sources import Source
from stimdrive.analysis.geometry.stimuli import Reading, Stimuli, table_stimuli
from stimdrive.base.arrays import Ints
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
    table: Table, columns: Columns, reading: Reading, stimuli: Stimuli | None, left_out: Counter[str]
) -> tuple[list[Source], Stimuli]:
    """Each participant's mean responses, in the order of `stimuli`, or else of the table's own sentences."""
    if not len(table):
        raise StimdriveError(f"{table.path} has no rows.")
    column, who = table.sentence_column(columns.text), participant_column(table, columns)
    items, sentences = encode(tidy(table.strings(column)))
    people, names = label_codes(table, who) if who else (np.zeros(len(table), int), [table.path.stem])
    taken = {column, reading.label and table.find(reading.label, flag="--label")}
    found, _ = measurements(table, columns, Counter(), taken, items * len(names) + people)
    values = np.empty((len(names), len(sentences), len(found)))
    for at, target in enumerate(found):
        cells, size = people[target.rows] * len(sentences) + items[target.rows], len(names) * len(sentences)
        counts = np.bincount(cells, minlength=size)
        means = np.bincount(cells, target.values, size) / np.where(counts, counts, np.nan)
        values[..., at] = means.reshape(len(names), -1)

    if stimuli is None:
        order = np.flatnonzero(~np.isnan(values).all(2).any(0))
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
    for name, own in zip(names, values[:, order], strict=True):
        complete = ~np.isnan(own).any(0)
        if not complete.any():
            raise StimdriveError(
                f"{table.path}: {quoted(name)} has no target with a response to every sentence. "
                "Choose sentences or participants with --where."
            )
        left_out["participants' targets with missing responses"] += int(
            (~complete & ~np.isnan(own).all(0)).sum()
        )
        sources.append(Source.of(name, {None: own[:, complete]}, table.path))
    return sources, stimuli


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
