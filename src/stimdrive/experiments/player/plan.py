"""Which session a participant gets, and what is left of it, as the data files tell."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .rows import SESSION_VERSION, PlayerError, read_rows

Record = dict[str, Any]  # Part of a session file.
Recorded = list[dict[str, str]]

_CODE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)
_KEY = re.compile(
    r"[a-z0-9]|f[1-9]|f1[0-2]|equal|minus|quoteleft|apostrophe|pound|comma|period|slash"
    r"|left|right|up|down|return|tab"
)


class Finished(PlayerError):
    """The participant has nothing left to play."""

    def __init__(self, message: str, session: Record) -> None:
        super().__init__(message)
        self.session = session


@dataclass(frozen=True)
class Request:
    """What the experimenter asked for. None leaves a choice to the player."""

    folder: Path
    participant: str
    slot: int | None = None
    visit: int | None = None
    run: int | None = None
    simulated: bool = False

    def __post_init__(self) -> None:
        if not _CODE.fullmatch(self.participant) or _WINDOWS_DEVICE.fullmatch(self.participant):
            raise PlayerError(
                f'"{self.participant}" cannot be a participant code, since it names a file.\n'
                "Use up to 64 letters, digits, hyphens and underscores, such as p01."
            )

    @property
    def data_file(self) -> Path:
        return self.folder / "data" / f"{self.participant}{'.simulated' * self.simulated}.csv"


@dataclass(frozen=True)
class Plan:
    session: Record
    runs: list[Record]  # With only the trials still to play, each with its number as "trial".
    texts: dict[str, str]
    attempts: dict[int, int]  # The attempt that each run is now on.
    resumed: bool
    last_visit: int


def subject_label(code: str) -> str:
    """A participant code as BIDS allows it."""
    return re.sub("[^A-Za-z0-9]", "", code.removeprefix("sub-"))


def parse_keys(typed: str, flag: str, taken: list[str]) -> list[str]:
    """The keys of a scanner or a button box, none of which may be among the other's, `taken`."""
    keys = list(dict.fromkeys(typed.lower().replace(",", " ").split()))
    if not keys or not all(map(_KEY.fullmatch, keys)):
        raise PlayerError(
            f'{flag} takes PsychoPy\'s names of keys, such as 5,t,equal,quoteleft, not "{typed}".'
        )
    if both := [key for key in keys if key in taken]:
        raise PlayerError(f'The key "{both[0]}" cannot be both a trigger and a response. Change {flag}.')
    return keys


def make_plan(request: Request) -> Plan:
    """Check everything that can be checked before a participant sits down."""
    return next(make_plans(request))


def make_plans(request: Request) -> Iterator[Plan]:
    """A plan for each visit that is left, from one reading of the data file. Raises Finished if there is none."""
    manifest = _read_record(request.folder / "manifest.json", "study")
    others = _other_files(request)
    _refuse_lookalikes(request, others, scanner=manifest["paradigm"] in ("fmri", "localizer"))
    recorded = read_rows(request.data_file)
    slot = _choose_slot(request, {entry["slot"] for entry in manifest["sessions"]}, recorded, others)
    files = {entry["visit"]: entry["file"] for entry in manifest["sessions"] if entry["slot"] == slot}
    if request.visit is not None and request.visit not in files:
        raise PlayerError(f"This study has no visit {request.visit}: its last is visit {max(files)}.")

    latest = int(recorded[-1]["visit"]) if recorded else 1
    if request.visit or request.run:
        visits = [request.visit or latest]
    else:
        visits = [visit for visit in sorted(files) if visit >= latest]
    by_visit: dict[int, Recorded] = defaultdict(list)
    for row in recorded:
        by_visit[int(row["visit"])].append(row)
    finished = True
    for visit in visits:
        session = _read_record(request.folder / files[visit], "session")
        rows = by_visit[visit]
        runs = _remaining(session, rows, request.run)
        trials = [trial for run in runs for trial in run["trials"]]
        # Someone who left on the closing screen has finished.
        if any(trial["kind"] not in ("text", "break") for trial in trials):
            attempts = {run["number"]: 1 + _last_attempt(rows, run["number"]) for run in runs}
            texts = _read_texts(request.folder, trials)
            if not request.simulated:
                _check_audio(request.folder, trials)
            finished = False
            yield Plan(session, runs, texts, attempts, any(map(_is_done, rows)), max(files))
    if not finished:
        return
    what = f"visit {request.visit}" if request.visit else "this study"
    raise Finished(
        f"{request.participant} has already finished {what}, and {request.data_file} is left as it is.\n"
        "For a new participant, use a new code.",
        session,
    )


def _read_record(path: Path, kind: str) -> Record:
    try:
        record: Record = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise PlayerError(f"{path} is missing. Copy the whole study folder that `make` wrote.") from None
    except ValueError as error:
        raise PlayerError(f"{path} is damaged: {error}") from None
    if not isinstance(record, dict) or record.get("format") != f"stimdrive-{kind}":
        raise PlayerError(f"{path} is not a stimdrive {kind}.")
    if record["format_version"] > SESSION_VERSION:
        raise PlayerError(
            f"{path} has {kind} format version {record['format_version']}, "
            f"and this player reads up to {SESSION_VERSION}."
        )
    return record


def _other_files(request: Request) -> list[Path]:
    """Simulated participants and real ones do not take each other's slots."""
    return [
        path
        for path in request.data_file.parent.glob("*.csv")
        if path.name.endswith(".simulated.csv") == request.simulated and path.name != request.data_file.name
    ]


def _refuse_lookalikes(request: Request, others: list[Path], *, scanner: bool) -> None:
    """Windows ignores case in file names, and BIDS allows no hyphens or underscores."""
    label = subject_label if scanner else str
    if not label(request.participant):
        raise PlayerError(f'"{request.participant}" leaves no letter or digit for a BIDS subject label.')
    for code in (path.name.split(".")[0] for path in others):
        if label(code).lower() == label(request.participant).lower():
            raise PlayerError(
                f'"{request.participant}" is too like "{code}", who has data already.\n'
                f"To resume, type {code}. For a new participant, use another code."
            )


def _choose_slot(request: Request, slots: set[int], recorded: Recorded, others: list[Path]) -> int:
    if recorded:
        slot = int(recorded[0]["slot"])
        if request.slot not in (None, slot) or slot not in slots:
            raise PlayerError(f"{request.participant} has begun slot {slot}, and cannot change to another.")
        return slot
    if request.slot is not None:
        if request.slot not in slots:
            raise PlayerError(f"This study has no slot {request.slot}: its last is slot {max(slots)}.")
        return request.slot
    taken: Counter[int] = Counter()
    for path in others:
        try:
            rows = read_rows(path)
        except PlayerError:
            continue  # A lab's own table, kept beside the data.
        consents = [row["response"] for row in rows if row["kind"] == "consent"]
        if rows and consents[-1:] != ["no"]:
            taken[int(rows[0]["slot"])] += 1
    return min(slots, key=lambda slot: (taken[slot], slot))


def _is_done(row: dict[str, str]) -> bool:
    return bool(row["trial"]) and (row["kind"], row["response"]) != ("consent", "no")


def _last_attempt(rows: Recorded, run: int) -> int:
    return max((int(row["attempt"]) for row in rows if int(row["run"]) == run), default=0)


def _remaining(session: Record, rows: Recorded, first_run: int | None) -> list[Record]:
    """Self-paced runs go on from their first missing trial. Scanner runs are played whole, or not at all."""
    scanner_runs = [run["number"] for run in session["runs"] if run["duration"] is not None]
    if first_run is not None and first_run not in scanner_runs:
        raise PlayerError(f"Visit {session['visit']} has no scanner run {first_run}.")
    done = Counter((int(row["trial"]), row["attempt"]) for row in rows if _is_done(row))
    most_rows = {trial: count for (trial, _), count in sorted(done.items(), key=lambda pair: pair[1])}
    ended = {int(row["run"]) for row in rows if row["kind"] == "end"}
    runs, before = [], 0
    for run in session["runs"]:
        trials = [trial | {"trial": number} for number, trial in enumerate(run["trials"], before + 1)]
        before += len(trials)
        if run["duration"] is None:
            trials = [trial for trial in trials if most_rows.get(trial["trial"], 0) < _row_count(trial)]
        elif run["number"] != first_run and (run["number"] in ended or run["number"] < (first_run or 0)):
            trials = []
        if trials:
            runs.append(run | {"trials": trials})
    return runs


def _row_count(trial: Record) -> int:
    return len(trial["words"]) if trial["kind"] == "reading" else 1


def _read_texts(folder: Path, trials: list[Record]) -> dict[str, str]:
    needed = {"resume", "wrong", "guess"} | {trial["text"] for trial in trials if "text" in trial}
    if any(trial["kind"] == "stimulus" for trial in trials):
        needed.add("scanner")
    texts = {}
    for name in needed:
        path = folder / "texts" / f"{name}.txt"
        try:
            texts[name] = path.read_text(encoding="utf-8-sig").strip()
        except FileNotFoundError:
            raise PlayerError(f"{path} is missing, and the session shows it.") from None
        except UnicodeError:
            raise PlayerError(f"{path} is not UTF-8 text. Save it again with that encoding.") from None
    return texts


def _check_audio(folder: Path, trials: list[Record]) -> None:
    for trial in trials:
        if trial.get("audio") and not (folder / trial["audio"]).is_file():
            raise PlayerError(f"{folder / trial['audio']} is missing. Copy the whole study folder.")
