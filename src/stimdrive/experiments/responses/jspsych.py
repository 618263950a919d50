"""jsPsych's data, with a row for each trial. A cell may hold a list of words, times or answers as JSON."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from stimdrive.base.tables import Table
from stimdrive.experiments.responses.export import Export, respelt, with_columns
from stimdrive.experiments.responses.options import Task
from stimdrive.experiments.responses.result import Problem

_HEADERS = (
    *("trial_type", "trial_index", "run_id", "rt", "rt_word", "correct", "response", "sentence"),
    *("spr_words", "spr_rts", "spr_sentence"),
)
_TYPED = ("cloze", "survey-text", "survey-html-form")

Cells = dict[str, str]


def read_jspsych(table: Table, task: Task, named: Mapping[str, str]) -> Export | None:
    """None if the table is someone else's."""
    table = respelt(table, *_HEADERS)
    if not {"trial_type", "trial_index"} <= set(table.columns):
        return None
    # JavaScript's missing values reach a CSV file as text.
    numeric = [name for name in ("rt", "rt_word", "correct") if name in table.columns]
    table = with_columns(
        table,
        {name: ["" if c in ("null", "undefined") else c for c in table.text(name)] for name in numeric},
    )
    fixed: Cells = {"trial": "trial_index"}
    if task == "prediction" and "response" in table.columns and "response" not in named:
        table = _unfolded(
            table, list(map(_guesses, table.text("trial_type"), table.text("response"), strict=True))
        )
        fixed |= {"kind": "typed", "rt": ""}
    elif {"spr_words", "spr_rts"} <= set(table.columns):
        table = _unfolded(
            table, list(map(_words, table.text("spr_words"), table.text("spr_rts"), strict=True))
        )
    elif "rt_word" in table.columns:
        fixed["rt"] = "rt_word"
    fallback = {"participant": "run_id", "position": "place"}
    fallback["item"] = next((name for name in ("spr_sentence", "sentence") if name in table.columns), "")
    if task == "prediction":
        fallback["item"] = fallback["item"] or "trial_index"
    export = Export(
        "jsPsych", table, fixed, {role: name for role, name in fallback.items() if name in table.columns}
    )
    if "item" in named or export.column("item", named) != "trial_index":
        return export
    detail = f"{table.path.name} names no items, so all must have had the same order of trials"
    return Export(export.format, table, fixed, export.fallback, [Problem("items by order", detail, 0, False)])


def _guesses(trial_type: str, response: str) -> list[Cells]:
    if trial_type not in _TYPED:
        return [{"typed": ""}]
    answers = _list(response)
    return [
        {"response": answer, "place": str(place), "typed": "guess"} for place, answer in enumerate(answers, 1)
    ]


def _words(words: str, times: str) -> list[Cells]:
    """The plugin's first entry is for the masked sentence, and has no word."""
    if not words:
        return [{}]
    return [{"word": word, "rt": rt} for word, rt in zip(_list(words), _list(times), strict=False) if word]


def _list(cell: str) -> list[str]:
    value: Any = [cell]
    if cell.startswith(("[", "{")):
        with suppress(ValueError):
            value = json.loads(cell)
    return [
        "" if one is None else str(one).strip()
        for one in (value.values() if isinstance(value, dict) else value)
    ]


def _unfolded(table: Table, parts: list[list[Cells]]) -> Table:
    """Each row once for each of its parts, whose cells replace its own."""
    flat = [part for own in parts for part in own]
    table = table.take([row for row, own in enumerate(parts) for _ in own])

    def cells(name: str) -> Iterator[str]:
        old = table.text(name) if name in table.columns else [""] * len(table)
        return (part.get(name, cell) for part, cell in zip(flat, old, strict=True))

    return with_columns(table, {name: list(cells(name)) for name in {key for part in flat for key in part}})
