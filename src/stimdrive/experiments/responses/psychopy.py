"""The wide CSV file of a PsychoPy Builder experiment, with a row for each pass through its innermost loop."""

from stimdrive.base.tables import Table
from stimdrive.base.tables.numbers import is_number
from stimdrive.experiments.responses.export import Export, respelt, with_columns
from stimdrive.experiments.responses.options import Task

PSYCHOPY = "PsychoPy"

_MEASURES = ("rt", "corr", "text")


def read_psychopy(table: Table, task: Task) -> Export | None:
    """None if the table is someone else's."""
    parts = (name.rpartition(".") for name in table.columns)
    measures = [f"{part}.{end.lower()}" for part, dot, end in parts if dot and end.lower() in _MEASURES]
    table = respelt(table, "psychopyVersion", "expName", *measures)
    if "psychopyVersion" not in table.columns:
        return None

    def fullest(suffix: str) -> str | None:
        """Instructions and questions have components too, but the words or guesses fill the most rows."""
        names = [name for name in table.columns if name.endswith(suffix)]
        filled = is_number if suffix == ".rt" else bool
        return max(names, key=lambda name: sum(map(filled, table.text(name))), default=None)

    timed = fullest(".rt") if task == "reading" else None
    scores = [
        name for name in table.columns if name.endswith(".corr") and name.replace(".corr", ".rt") != timed
    ]
    fallback = {"rt": timed, "response": fullest(".text"), "correct": scores[0] if len(scores) == 1 else None}
    # A key that was not pressed has the time "None".
    blanked = {
        name: ["" if cell == "None" else cell for cell in table.text(name)]
        for name in table.columns
        if name.endswith(".rt")
    }
    fixed = {"study": "expName"} if "expName" in table.columns else {}
    return Export(
        PSYCHOPY, with_columns(table, blanked), fixed, {role: name for role, name in fallback.items() if name}
    )
