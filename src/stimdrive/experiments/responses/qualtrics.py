"""A Qualtrics export: a row for each person, a column for each question, and the questions' texts in row 2."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

import numpy as np

from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.tables import Table
from stimdrive.experiments.responses.export import (
    COMPLETE,
    PILOT,
    UNFINISHED,
    Export,
    respelt,
    stem,
    with_columns,
)
from stimdrive.experiments.responses.result import Problem

QUALTRICS = "Qualtrics"

# As labels and as numbers, since the export offers both.
_STATUSES = {
    "Survey Preview": PILOT,
    "1": PILOT,
    "Survey Test": PILOT,
    "2": PILOT,
    "Spam": "spam",
    "8": "spam",
}
_LOOPED, _QUESTION = re.compile(r"\d+_[Qq][\d.]+"), re.compile(r"[Qq][\d.]+")


def read_qualtrics(table: Table, named: Mapping[str, str]) -> Export | None:
    """None if the table is someone else's. Each chosen question is a probe, and its text the context."""
    table = respelt(table, "ResponseId", "Finished", "Status")
    if not {"ResponseId", "Finished"} <= set(table.columns):
        return None
    headers = np.array(
        [re.match(r'(?i)Response\sID$|\{"ImportId"', c) is not None for c in table.text("ResponseId")]
    )
    if not headers[:1].any():
        raise StimdriveError(f"{table.path} lacks Qualtrics's second row, which has the questions' texts.")
    probes = _probes(table, named.get("response"))
    others = [name for name in table.columns if _QUESTION.search(name) and name not in probes]
    detail = f"{table.path.name}: {listed(others, 4)}; choose the probes with --column response=PATTERN"
    problems = [Problem("other questions", detail)] * bool(others)

    contexts = [_context(name, table.text(name)[0]) for name in probes]
    people = table.take(~headers)
    statuses = people.text("Status") if "Status" in table.columns else [""] * len(people)
    states = [
        _STATUSES.get(status, COMPLETE if finished.lower() in ("true", "1") else UNFINISHED)
        for status, finished in zip(statuses, people.text("Finished"), strict=True)
    ]
    answers = [answer for name in probes for answer in people.text(name)]
    rest = Table(people.path, people.cells.drop_columns(probes), people.rows)
    added = {
        "state": states * len(probes),
        "question": [name for name in probes for _ in states],
        "text": [context for context in contexts for _ in states],
        "answer": answers,
        "survey": [stem(table.path)] * len(answers),
    }
    long = with_columns(rest.take(np.tile(np.arange(len(people)), len(probes))), added)
    fixed = {"participant": "ResponseId", "state": "state", "item": "question", "context": "text"}
    return Export(QUALTRICS, long, fixed | {"response": "answer"}, {"list": "survey"}, problems)


def _probes(table: Table, pattern: str | None) -> list[str]:
    if pattern:
        probes = [name for name in table.columns if fnmatchcase(name, pattern)]
    else:
        probes = list(filter(_LOOPED.fullmatch, table.columns)) or list(
            filter(_QUESTION.fullmatch, table.columns)
        )
    if not probes:
        raise StimdriveError(
            f"{table.path} has no question like {quoted(pattern or 'Q1')}. Its last columns are "
            f"{listed(table.columns[-12:])}.\nName the probes with a pattern: --column 'response=cloze_*'."
        )
    return probes


def _context(name: str, text: str) -> str:
    """Loop & Merge writes "FIELD - question"."""
    if re.match(r"\d+_", name) and " - " in text:
        text = text.rpartition(" - ")[0]
    return " ".join(text.split())
