"""Samples from a table or a Brain-Score assembly."""

import tarfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import numpy as np

from stimdrive.analysis.comparison.benchmarks import Declaration
from stimdrive.analysis.comparison.samples import Samples
from stimdrive.base.arrays import Floats, Ints, offsets_of
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.tables import Table, read_table
from stimdrive.base.text import check_file
from stimdrive.recordings.assemblies import read_assembly
from stimdrive.recordings.sentence_responses import sentence_responses
from stimdrive.recordings.sentence_tables import (
    PARTICIPANT_NAMES,
    Columns,
    label_codes,
    measurements,
    optional_column,
    participant_column,
)
from stimdrive.recordings.simulated import CAUTION, has_simulated_rows
from stimdrive.stats.ceilings import ItemMeans, item_means
from stimdrive.stats.links import linked_groups

PASSAGE_NAMES = ("passage", "passage_label", "passage_id", "story", "story_id", "paragraph", "sentence_id")


def declared_table(path: Path, declared: Declaration) -> Table:
    if not declared.member:
        return read_table(path, declared.options).where(declared.where)
    check_file(path)
    with TemporaryDirectory() as folder:
        copy = Path(folder) / PurePosixPath(declared.member).name
        try:
            with tarfile.open(path) as archive:
                copy.write_bytes(archive.extractfile(declared.member).read())  # type: ignore[union-attr]
        except tarfile.TarError, KeyError, AttributeError, EOFError:
            raise StimdriveError(f"{path} is not a tar archive that holds {declared.member}.") from None
        table = replace(read_table(copy, declared.options), path=path / declared.member)
    return table.where(declared.where)


def table_samples(path: Path, declared: Declaration, cautions: list[str]) -> Samples:
    if path.suffix.lower() == ".nc":
        return _of_assembly(path, declared, cautions)
    table = declared_table(path, declared)
    cautions += [CAUTION] * has_simulated_rows([table])
    declared = _grouped(table, declared, cautions)
    columns = Columns(
        next(iter(declared.text), None),
        declared.response,
        declared.participant,
        declared.target,
        declared.group,
    )
    if declared.passage:
        return _of_passages(table, declared, columns)
    found = sentence_responses([table], columns)
    passages = [sentence.split() for sentence in found.sentences]
    offsets = offsets_of(np.array(list(map(len, passages))))
    return Samples(
        passages,
        np.arange(len(passages)),
        found.values,
        found.groups,
        np.array([offsets[:-1], offsets[1:]]),
        reliability=float(found.ceilings.mean()),
        left_out=dict(found.left_out),
    )


def _grouped(table: Table, declared: Declaration, cautions: list[str]) -> Declaration:
    """Passages stay whole in the folds even where nobody has declared them."""
    columns = (table.find(name, flag="`passage`") for name in PASSAGE_NAMES)
    column = None if declared.passage or declared.group else next(filter(None, columns), None)
    if column is None or len(set(table.text(column))) == len(set(table.text(_text_column(table, declared)))):
        return declared
    cautions.append(
        f"rows of one {quoted(column)} share a fold, but each is read alone: declare `passage` for context"
    )
    return declared.model_copy(update={"group": column})


def _text_column(table: Table, declared: Declaration) -> str:
    return table.sentence_column(next(iter(declared.text), None))


def _of_passages(table: Table, declared: Declaration, columns: Columns) -> Samples:
    """Rows of one passage and `order` are one sample, measured in several people or regions."""
    if not len(table):
        raise StimdriveError(f"{table.path} has no rows.")
    who, text = participant_column(table, columns), table.sentence_column(columns.text)
    passage = table.require(declared.passage or "", flag="`passage`")
    if (who or declared.target) and not declared.order:
        raise StimdriveError(
            f"{table.path} has several rows for each sample, so it needs `order`: the column of places in the passage."
        )
    keys = np.column_stack([label_codes(table, passage)[0], _order(table, declared)])
    _, firsts, items = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    texts = np.array(table.text(text), object)
    for row in np.flatnonzero(texts != texts[firsts][items])[:1]:
        other = firsts[items[row]]
        raise StimdriveError(
            f"{table.path}: the stimuli do not match. Rows {table.rows[other]} and {table.rows[row]} are one place "
            f"in one passage, but have {quoted(texts[other])} and {quoted(texts[row])}."
        )
    people = label_codes(table, who)[0] if who else np.zeros(len(table), int)
    taken = {
        text,
        passage,
        *(table.require(name, flag="that key") for name in (declared.order, declared.before) if name),
    }
    found, _ = measurements(table, columns, Counter(), {*taken}, items * (people.max() + 1) + people)
    means = [
        item_means(one.values, items[one.rows], people[one.rows], len(firsts))
        for one in found
        if len(one.rows)
    ]
    if not means:
        raise StimdriveError(f"{table.path} has no response in {listed(one.target for one in found)}.")
    return _averaged(table.take(firsts), means, declared)


def _of_assembly(path: Path, declared: Declaration, cautions: list[str]) -> Samples:
    assembly = read_assembly(path)
    of_targets = [
        c for c in declared.where if assembly.targets.find(c.partition("=")[0].strip(), flag="`where`")
    ]
    table = assembly.presentations.where([c for c in declared.where if c not in of_targets])
    declared = _grouped(table, declared, cautions)
    targets = assembly.targets.where(of_targets)
    values = assembly.values[np.ix_(table.rows - 1, targets.rows - 1)]
    if declared.average:
        items, people = np.nonzero(~np.isnan(values))
        return _averaged(
            table, [item_means(values[items, people].astype(float), items, people, len(table))], declared
        )
    who = optional_column(targets, declared.participant, (*PARTICIPANT_NAMES, "subject_UID"), "`participant`")
    return replace(
        _samples(table, values, declared), participants=label_codes(targets, who)[0] if who else None
    )


def _averaged(table: Table, means: Sequence[ItemMeans], declared: Declaration) -> Samples:
    samples = _samples(table, np.column_stack([one.means for one in means]), declared)
    return replace(samples, reliability=float(np.mean([one.ceiling for one in means])))


def _order(table: Table, declared: Declaration) -> Floats:
    if not declared.order:
        return np.arange(len(table), dtype=float)
    order = table.numbers(column := table.require(declared.order, flag="`order`"))
    for row in table.rows[np.isnan(order)][:1]:
        raise StimdriveError(f"{table.path}, row {row}: column {quoted(column)} is empty.")
    return order


def _samples(table: Table, values: Floats, declared: Declaration) -> Samples:
    """From a row for each sample. One without a response is still read, as context for the rest."""
    codes, labels = (
        label_codes(table, table.require(declared.passage, flag="`passage`"))
        if declared.passage
        else (np.arange(len(table)), [])
    )
    # By name, so that the folds do not depend on the order of the rows.
    codes = np.argsort(np.argsort(labels))[codes] if labels else codes
    order = np.lexsort([_order(table, declared), codes])
    table, values, passage = table.take(order), values[order], codes[order]
    passages, spans = _words(table, passage, declared)

    # The same text under two names would be in both training and test.
    distinct: dict[tuple[str, ...], int] = {}
    groups = np.array([distinct.setdefault(tuple(words), len(distinct)) for words in passages])[passage]
    if declared.group:
        named = label_codes(table, table.require(declared.group, flag="`group`"))[0]
        groups = linked_groups(groups, named, len(distinct))[groups]
    if unknown := [name for name in declared.test if name not in labels]:
        raise StimdriveError(f"`test` names {listed(unknown)}, but the passages are {listed(labels)}.")
    test = np.isin(np.sort(labels)[passage], declared.test) if declared.test else None
    if test is not None:
        for at in np.flatnonzero(~test & np.isin(groups, groups[test]))[:1]:
            raise StimdriveError(
                f"{quoted(sorted(labels)[passage[at]])} is trained on, but shares its text or group with `test`."
            )

    kept = ~np.isnan(values).all(1)
    return Samples(
        passages,
        passage[kept],
        values[kept],
        groups[kept],
        spans[:, kept],
        test=None if test is None else test[kept],
        rows=table.rows[kept],
        left_out={"rows without a response, read only as context": int((~kept).sum())},
    )


def _words(table: Table, passage: Ints, declared: Declaration) -> tuple[list[list[str]], Ints]:
    texts = table.text(_text_column(table, declared))
    before = table.text(table.require(declared.before, flag="`before`")) if declared.before else None
    passages: list[list[str]] = [[] for _ in range(passage.max() + 1)]
    spans = np.empty((2, len(table)), np.int64)
    for at, text in enumerate(texts):
        words = passages[passage[at]]
        if before is not None:
            if (context := before[at].split())[: len(words)] != words:
                raise StimdriveError(
                    f"{table.path}, row {table.rows[at]}: the stimuli do not match. The text before it is "
                    f"{quoted(before[at], 120)}, but the earlier rows spell {quoted(' '.join(words), 120)}."
                )
            words[:] = context
        spans[0, at] = len(words)
        words += text.split()
        spans[1, at] = len(words)
    for row in table.rows[np.array([not passages[own] for own in passage])][:1]:
        raise StimdriveError(f"{table.path}, row {row}: its passage has no text.")
    return passages, spans + offsets_of(np.array(list(map(len, passages))))[passage]
