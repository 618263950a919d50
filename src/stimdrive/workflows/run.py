"""Playing a study: to a person in the PsychoPy window, or to a model."""

import json
import os
import shutil
import subprocess
import zlib
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from stimdrive.base.errors import StimdriveError, check_range
from stimdrive.base.progress import progress
from stimdrive.base.summary import aligned, plural
from stimdrive.experiments.player.plan import Finished, Plan, Request
from stimdrive.experiments.player.play import Outcome, Performer, simulate
from stimdrive.experiments.player.rows import PlayerError
from stimdrive.experiments.session import read_session
from stimdrive.experiments.simulation import Mind, ModelParticipant, probe_contexts
from stimdrive.experiments.study import Study, read_study


@dataclass(frozen=True)
class RunResult:
    status: str
    """"finished", "stopped" or "declined"."""
    simulated: bool
    participants: list[str]
    trials: int
    """Recorded this time."""
    files: list[str]
    slot: int
    visit: int
    last_visit: int
    """These three are the last participant's."""

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        alone = len(self.participants) == 1
        who = self.participants[0] if alone else plural(len(self.participants), "participant")
        more = self.status == "stopped" or (self.status == "finished" and self.visit < self.last_visit)
        return aligned(
            f"Session  {who}{', simulated' * self.simulated}: {self.status}",
            {
                "played": f"slot {self.slot}, visit {self.visit} of {self.last_visit}" if alone else None,
                "recorded": plural(self.trials, "trial"),
                "written": self.files[0] if alone else str(Path(self.files[0]).parent),
                "next": "the same command goes on from here" if more else None,
            },
        )


def run(
    folder: str | Path,
    participant: str | None = None,
    *,
    slot: int | None = None,
    visit: int | None = None,
    run: int | None = None,
    screen: int = 0,
    windowed: bool = False,
    emulate_scanner: bool = False,
    trigger_keys: Sequence[str] = (),
    python: str | Path | None = None,
    simulate: bool = False,
    model: str = "openai-community/gpt2",
    spoken_advantage: float = 0,
    device: str = "auto",
    seed: int = 0,
) -> RunResult:
    """Play what is left of a participant's next visit, with the study folder's own player.

    `python` is an interpreter that has PsychoPy, by default that in STIMDRIVE_PSYCHOPY. `simulate` has `model` play
    all the participant's visits, or every slot if there is no `participant`. Its listeners know the true word at a
    share `spoken_advantage` of the probes.
    """
    study = read_study(Path(folder))
    check_range("spoken-advantage", spoken_advantage, 0, 1)
    if spoken_advantage and not (simulate and study.paradigm == "prediction"):
        raise StimdriveError("--spoken-advantage needs --simulate and a prediction study.")
    try:
        if simulate:
            if visit or run:
                raise StimdriveError("--simulate plays every visit and run, so it takes no --visit or --run.")
            outcomes = _simulate(study, participant, slot, Mind(model, device), seed, spoken_advantage)
        elif participant is None:
            raise StimdriveError("Pass --participant CODE, or --simulate.")
        else:
            study.require_playable()
            Request(study.folder, participant)
            values = {"participant": participant, "slot": slot, "visit": visit, "run": run, "screen": screen}
            flags = [f"--{name}={value}" for name, value in values.items() if value is not None]
            flags += ["--windowed"] * windowed + ["--emulate-scanner"] * emulate_scanner
            outcomes = [_present(study, [*flags, f"--trigger-keys={','.join(trigger_keys)}"], python)]
    except PlayerError as error:
        raise StimdriveError(str(error)) from None
    last, files = outcomes[-1], list(dict.fromkeys(Path(outcome.data_file) for outcome in outcomes))
    return RunResult(
        status=last.status,
        simulated=simulate,
        participants=[file.name.split(".")[0] for file in files],
        trials=sum(outcome.trials for outcome in outcomes),
        files=list(map(str, files)),
        slot=last.slot,
        visit=last.visit,
        last_visit=last.last_visit,
    )


def _present(study: Study, flags: list[str], python: str | Path | None) -> Outcome:
    python = python or os.environ.get("STIMDRIVE_PSYCHOPY")
    if not (python and shutil.which(python)):
        problem = f"There is no Python at {python}." if python else "PsychoPy runs in a Python of its own."
        raise StimdriveError(
            f"{problem}\nName Standalone PsychoPy's, or a Python 3.10 to 3.12 that has psychopy-lib, "
            "with --python or STIMDRIVE_PSYCHOPY."
        )
    with TemporaryDirectory() as scratch:
        report = Path(scratch) / "outcome.json"
        command = [
            str(python),
            str(study.folder.resolve() / "run.py"),
            *flags,
            f"--report={report}",
        ]
        # PsychoPy prints on standard output, which is kept for the summary.
        with subprocess.Popen(command, stdout=2) as player:
            while player.returncode is None:
                with suppress(KeyboardInterrupt):  # The player has it too, and stops in good order.
                    player.wait()
        if not report.exists():
            raise StimdriveError(
                f"The player ended abruptly, with status {player.returncode}.\n"
                "Every finished trial is saved, and the same command goes on from there."
            )
        record = json.loads(report.read_bytes())
    if "error" in record:
        raise StimdriveError(record["error"])
    return Outcome(**record)


def _simulate(
    study: Study, participant: str | None, slot: int | None, mind: Mind, seed: int, spoken_advantage: float
) -> list[Outcome]:
    if participant is not None:
        requests = [Request(study.folder, participant, slot, simulated=True)]
    else:
        slots = [slot] if slot else sorted({entry["slot"] for entry in study.manifest["sessions"]})
        requests = [Request(study.folder, f"sim{each:03d}", each, simulated=True) for each in slots]
    if study.paradigm == "prediction" and len(requests) > 1:
        _guess_all_lists(study, mind)
    outcomes: list[Outcome] = []
    with progress("Simulating", len(requests), "participants") as advance:
        for request in requests:

            def start(plan: Plan, code: str = request.participant) -> AbstractContextManager[Performer]:
                rng = np.random.default_rng([seed, zlib.crc32(code.encode()), plan.session["visit"]])
                return nullcontext(ModelParticipant(plan, mind, rng, spoken_advantage))

            with suppress(Finished):
                outcomes += simulate(request, start)
            if outcomes and outcomes[-1].status == "stopped":
                break
            advance(1)
    if not outcomes:
        raise StimdriveError(
            f"{participant or 'Every slot'} has been simulated already, in {study.folder / 'data'}.\n"
            "Pass a new --participant code, or delete the simulated files."
        )
    return outcomes


def _guess_all_lists(study: Study, mind: Mind) -> None:
    """Neighbouring probes are in different lists, and cost much less together."""
    files = {entry["list_name"]: entry["file"] for entry in study.manifest["sessions"]}
    sessions = (read_session(study.folder / file).model_dump() for file in files.values())
    contexts = {context for session in sessions for context in probe_contexts(session).values()}
    with progress("Predicting", len(contexts), "probes") as advance:
        mind.guess(contexts, advance)
