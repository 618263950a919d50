"""Linger's .dat files: subject, experiment, item, condition, position from 0, word, region and time."""

import re
from pathlib import Path

from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.text import text_lines
from stimdrive.experiments.responses.export import Export, table_of

# In place of a position, a question has ? or !, and a rating %, each with the question's tag.
_LINE = re.compile(r"(\S+) (\S+) (\S+) (\S+) (\d+|[?!%]\S*) (.+) (\S+) (-?\d+)")
_NOTE = "#"  # Opens what the experimenter typed about the participant.


def is_linger(head: str) -> bool:
    first = next((line for line in map(str.strip, head.splitlines()) if line and line[0] != _NOTE), "")
    return "\t" not in first and _LINE.fullmatch(first) is not None


def read_linger(path: Path, encoding: str) -> Export:
    records, rows = [], []
    for number, line in enumerate(text_lines(path, encoding), 1):
        if not line.strip() or line.startswith(_NOTE):
            continue
        found = _LINE.fullmatch(line.strip())
        # The time comes last, so only the line break shows that all of its digits are there.
        if found is None or not line.endswith(("\n", "\r")):
            raise StimdriveError(f"{path}, line {number}: {quoted(line.strip())} is not a whole Linger row.")
        subject, experiment, item, condition, position, word, region, rt = found.groups()
        record = {
            "participant": subject,
            "experiment": experiment,
            "item": f"{experiment}_{item}",
            "condition": experiment if condition == "-" else f"{experiment}_{condition}",
            "practice": str(experiment == "practice"),
        }
        if not position.isdigit():
            record["correct"] = region if region in ("0", "1") else ""
        else:
            record |= {"position": str(int(position) + 1), "word": word.replace("_", " "), "rt": rt}
            record["region"] = "" if region == "-" else region
        records.append(record)
        rows.append(number)
    return Export("Linger", table_of(path, records, rows))
