"""Playing a session and recording it, whether a person at a window performs it or a model."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Protocol

from .bids import write_events
from .plan import Finished, Plan, Record, Request, make_plan, make_plans
from .rows import DataFile, Row, locked

RESPONSE_WINDOW_S = 2.5  # How long after an attention cue a button press still answers it.


class Stopped(Exception):
    """Escape was pressed."""


class Performer(Protocol):
    """Performs trials, and gives the cells that it measured."""

    name: str

    def screen(self, text: str, keys: list[str]) -> Row:
        """`onset`, `rt`, and the key as `response`."""

    def reading(self, trial: Record) -> list[Row]:
        """Each word's `onset` and `rt`."""

    def question(self, trial: Record) -> Row:
        """`onset`, `rt`, and the option as `response`."""

    def notice(self, text: str) -> None:
        """Show a text briefly."""

    def prediction(self, trial: Record) -> Row:
        """`duration`, and after a probe `onset`, `rt`, `response` and `note`."""

    def scan(self, run: Record, sync: Callable[[], None]) -> Iterator[tuple[Record | None, Row]]:
        """Each trial, or None for an event, with its cells. Calls `sync` when it has time to spare."""


@dataclass(frozen=True)
class Outcome:
    status: str  # "finished", "stopped" or "declined".
    data_file: Path
    slot: int
    visit: int
    last_visit: int
    resumed: bool
    trials: int  # Recorded this time.


Start = Callable[[Plan], AbstractContextManager[Performer]]


def play(request: Request, start: Start) -> Outcome:
    """Play what is left of a participant's next session."""
    with _claimed(request):
        plan = make_plan(request)
        write_events(request, plan.session)  # A killed player did not get to it.
        return _sit(request, plan, start)


def simulate(request: Request, start: Start) -> list[Outcome]:
    """Have a model play all the sessions that are left. Writing events reads every row, so that is done once."""
    outcomes = []
    with _claimed(request):
        plans = list(make_plans(request))
        try:
            for plan in plans:
                outcomes.append(_sit(request, plan, start))
                if outcomes[-1].status != "finished":
                    break
        finally:
            write_events(request, plans[0].session)
    return outcomes


def _claimed(request: Request) -> AbstractContextManager[None]:
    try:
        make_plan(request)  # A request that is refused leaves nothing behind.
    except Finished as finished:
        write_events(request, finished.session)  # The player may have been killed just as the last run ended.
        raise
    request.data_file.parent.mkdir(exist_ok=True)
    return locked(request.data_file)


def _sit(request: Request, plan: Plan, start: Start) -> Outcome:
    with start(plan) as performer, closing(DataFile(request.data_file)) as file:
        sitting = _Sitting(request, plan, performer, file)
        try:
            status = sitting.play()
        except (Stopped, KeyboardInterrupt):
            status = "stopped"
        finally:
            if not request.simulated:
                write_events(request, plan.session)
    slot, visit = plan.session["slot"], plan.session["visit"]
    return Outcome(status, request.data_file, slot, visit, plan.last_visit, plan.resumed, sitting.trials)


class _Sitting:
    def __init__(self, request: Request, plan: Plan, performer: Performer, file: DataFile) -> None:
        self.request, self.plan, self.performer, self.file = request, plan, performer, file
        self.trials = 0

    def play(self) -> str:
        if self.plan.resumed:
            # The code is shown, so that a new participant is not given someone else's session by a slip.
            self.performer.screen(f"{self.request.participant}\n\n{self.plan.texts['resume']}", ["space"])
        first = self.plan.runs[0]
        if first["duration"] is None:
            self.record(first, None, [{"kind": "start"}])  # This takes the slot, and counts the attempt.
        for run in self.plan.runs:
            if run["duration"] is not None:
                self.scan(run)
                continue
            for trial in run["trials"]:
                rows = self.perform(trial)
                self.record(run, trial, rows)
                if not self.request.simulated:
                    self.file.sync()
                if trial["kind"] == "consent" and rows[0]["response"] == "no":
                    return "declined"
                if trial.get("feedback") and rows[0]["correct"] is False:
                    self.performer.notice(self.plan.texts["wrong"])
        return "finished"

    def perform(self, trial: Record) -> list[Row]:
        kind, performer = trial["kind"], self.performer
        if kind == "reading":
            words = zip(performer.reading(trial), trial["words"], trial["regions"], strict=True)
            return [
                cells | {"position": position, "word": word, "region": region}
                for position, (cells, word, region) in enumerate(words, trial["first_position"])
            ]
        if kind == "question":
            cells = performer.question(trial)
            correct = None if trial["answer"] is None else cells["response"] == trial["answer"]
            return [cells | {"word": trial["question"], "correct": correct}]
        if kind == "prediction":
            return [performer.prediction(trial) | (trial["probe"] or {})]
        keys = ["y", "n"] if kind == "consent" else ["space"]
        cells = performer.screen(self.plan.texts[trial["text"]], keys)
        return [cells | {"word": trial["text"], "response": {"y": "yes", "n": "no"}.get(cells["response"])}]

    def scan(self, run: Record) -> None:
        for trial, cells in self.performer.scan(run, self.file.sync):
            if trial is not None:
                cells |= {"word": " ".join(trial["words"]), "planned_onset": trial["onset"]}
                if trial["answer"] is not None:
                    response = cells.get("response")
                    cells["correct"] = response is not None and trial["answer"] in ("any", response)
            self.record(run, trial, [cells])
        if not self.request.simulated:  # Each call reads all earlier runs, and a model has nothing to lose.
            self.file.sync()
            write_events(self.request, self.plan.session)

    def record(self, run: Record, trial: Record | None, rows: list[Row]) -> None:
        session = self.plan.session
        shared = {
            "participant": self.request.participant,
            "slot": session["slot"],
            "list": session["list_name"],
            "modality": session["modality"],
            "visit": session["visit"],
            "run": run["number"],
            "attempt": self.plan.attempts[run["number"]],
            "player": self.performer.name,
            "simulated": self.request.simulated,
            "time": datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        }
        if trial is not None:
            shared |= {key: trial.get(key) for key in ("trial", "kind", "item", "condition", "practice")}
            self.trials += 1
        self.file.append(shared | row for row in rows)
