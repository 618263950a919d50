"""Reading which items a reviewer rejects: a list of ids, or an edited copy of stimuli.csv."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.tables import ReadOptions, Table, is_table, read_table
from stimdrive.base.tables.numbers import MISSING
from stimdrive.base.text import open_text
from stimdrive.drive.record import Review
from stimdrive.stimuli.corpus import tidy
from stimdrive.stimuli.properties import straight_quotes

YES, NO = {"x", "y", "yes", "1", "1.0", "true"}, {"n", "no", "0", "0.0", "false"}


def read_rejections(
    path: Path, current: Mapping[str, str], reviews: Sequence[Review], options: ReadOptions
) -> dict[str, str]:
    """Each rejected id with its reason. `current` gives the sentence of each item of the set."""
    if is_table(path):
        return _from_table(read_table(path, options), current, reviews)
    rejected = {}
    with open_text(path, options.encoding) as file:
        for number, line in enumerate(file, 1):
            ids, _, reason = line.partition("#")
            for name in re.findall(r"[^\s,;\"']+", ids):
                rejected[known_item(name, current, reviews, f"{path}, line {number}: ")] = reason.strip()
    return rejected


def known_item(name: str, current: Mapping[str, str], reviews: Sequence[Review], place: str = "") -> str:
    """The id as the set spells it, whatever its letter case and leading zeros."""
    parts = re.fullmatch(r"([a-z]+)[-_ ]?(\d{1,9})", name.strip().lower())
    item = f"{parts[1]}-{int(parts[2]):03}" if parts else name
    if item not in current and not any(item == one.item for review in reviews for one in review.rejected):
        raise StimdriveError(
            f"{place}the set has no item {quoted(name)}. Its ids are like {listed(current, 2)}"
        )
    return item


def _from_table(table: Table, current: Mapping[str, str], reviews: Sequence[Review]) -> dict[str, str]:
    def column(*names: str) -> list[str] | None:
        found = table.find(*names, flag="a single such column")
        return None if found is None else table.text(found)

    places = [f"{table.path}, row {row}: " for row in table.rows]
    names = column("item", "item_id", "id")
    if names is None:
        raise StimdriveError(f'{table.path} needs a column "item". It has {listed(table.columns)}.')
    items = [known_item(name, current, reviews, place) for name, place in zip(names, places, strict=True)]
    notes = column("reason", "comment", "comments", "note", "notes")
    reasons = notes or [""] * len(items)
    if sentences := table.find("sentence", flag="a single such column"):
        for item, sentence, place in zip(
            items, tidy(table.strings(sentences)).to_pylist(), places, strict=True
        ):
            if straight_quotes(current.get(item, sentence)) != straight_quotes(sentence):
                raise StimdriveError(
                    f"{place}{item} is {quoted(current[item])} in the set, not {quoted(sentence)}.\n"
                    "A changed sentence has no prediction: put it back, and reject the item instead."
                )

    rejects, keeps = column("reject", "rejected", "exclude", "remove", "drop"), column("keep")
    marked = rejects is not None or keeps is not None
    if not marked and not sentences:
        if len(table.columns) > 1 + (notes is not None) or len(set(items)) > len(current) / 2:
            raise StimdriveError(
                f"{table.path} has the columns {listed(table.columns)}. Which of its rows are to go?\n"
                'Mark them with an x in a column "reject", or list only those, in a column "item".'
            )
        return dict(zip(items, reasons, strict=True))
    rejected = {}
    for at, (item, place) in enumerate(zip(items, places, strict=True)):
        reject, keep = rejects[at] if rejects else "", keeps[at] if keeps else "yes"
        if keep.lower() not in YES | NO:
            raise StimdriveError(f'{place}column "keep" needs yes or no in every row, not {quoted(keep)}.')
        if reject.lower() not in {*YES, *NO, *MISSING}:
            raise StimdriveError(
                f"{place}does {quoted(reject)} reject {item}?\n"
                'Write x to reject it, or nothing. Reasons go in a column "reason".'
            )
        if reject.lower() in YES or keep.lower() in NO:
            rejected[item] = reasons[at]
    if not sentences:
        return rejected

    # A copy from before a review lacks its replacements, which nobody has deleted.
    present, unseen = set(items), set()
    for review in reviews:
        lacking = [item for item in review.added if item in current]
        if lacking and present.isdisjoint(review.added):
            if len(lacking) <= 3 and present <= current.keys() and not marked:
                raise StimdriveError(
                    f"{table.path} lacks {listed(lacking)}. Is that a rejection, or is this a copy from before the "
                    'last review?\nName the items with --item, or put an x for each in a column "reject".'
                )
            unseen.update(lacking)
    deleted = [item for item in current if item not in present and item not in unseen]
    # A copy of a few rows, or of some conditions, may be all that one reviewer was given.
    excerpt = len(deleted) > len(current) / 2 or len(_conditions(present)) < len(_conditions(current))
    if not deleted or (excerpt and marked):
        return rejected
    if excerpt or marked:
        raise StimdriveError(
            f"{table.path} lacks {len(deleted):,} of the {len(current):,} items. Are they to stay, or to go?\n"
            'Give every row, with an x in a column "reject" for each one that is to go.'
        )
    return dict.fromkeys(deleted, "row deleted")


def _conditions(items: Iterable[str]) -> set[str]:
    return {item.rpartition("-")[0] for item in items}
