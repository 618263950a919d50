"""The study folder: sessions, media, editable texts, the player and a manifest."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stimdrive.base.errors import StimdriveError
from stimdrive.base.outputs import MANIFEST, atomic_folder, claim
from stimdrive.base.progress import note
from stimdrive.base.provenance import describe_inputs, file_hash, read_json, stamp, versions, write_json
from stimdrive.base.text import open_text
from stimdrive.experiments.session import Session, read_session, write_session

STUDY_VERSION = 1
PLAYER = Path(__file__).with_name("player")

LAUNCHER = '''"""Run this study: open this file in PsychoPy and press Run, or type `python run.py --help`."""

from player.main import main

main()
'''

# Every study has these. A design adds "instructions", and may replace any.
TEXTS = {
    "consent": (
        "Taking part is voluntary, and you may stop at any time without giving a reason.\n"
        "Your responses and their timing are stored under a code, not under your name.\n\n"
        "Press Y if you agree to take part, or N if you do not."
    ),
    "break": "Take a short break.\n\nPress the space bar to go on.",
    "resume": "The study goes on from where you stopped.\n\nPress the space bar when you are ready.",
    "wrong": "That was not the right answer.",
    "guess": "Type the next word, then press Enter.",
    "end": "That is all. Thank you!\n\nPress the space bar to finish.",
}


@dataclass(frozen=True)
class Study:
    folder: Path
    manifest: dict[str, Any]

    @property
    def paradigm(self) -> str:
        return str(self.manifest["paradigm"])

    def require_playable(self) -> None:
        """To people, that is."""
        if self.manifest.get("settings", {}).get("no_audio"):
            raise StimdriveError(
                f"{self.folder} was made with --no-audio, so it can only be simulated.\n"
                "For people, make it again with --audio."
            )

    def sessions(self) -> list[Session]:
        """By slot, then by visit."""
        return [read_session(self.folder / entry["file"]) for entry in self.manifest["sessions"]]

    def texts(self) -> dict[str, str]:
        """The editable texts by name, as they stand now."""
        texts = {}
        for path in sorted((self.folder / "texts").glob("*.txt")):
            with open_text(path) as stream:
                texts[path.stem] = stream.read().strip()
        return texts


def read_study(folder: Path) -> Study:
    return Study(folder, read_json(folder / MANIFEST, "study", STUDY_VERSION))


@contextmanager
def new_study(out: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a draft folder for `write_study` and any media/ files, which becomes `out` if the block succeeds.

    An earlier study there loses its sessions and its simulated data. Texts that were edited are kept.
    """
    with claim(out, folder=True, overwrite=overwrite):
        data = [path for path in out.glob("data/*") if not path.name.startswith(".")]
        if recorded := [path for path in data if ".simulated" not in path.name]:
            raise StimdriveError(
                f"{out} holds participants' data, such as {recorded[0].name}, which needs these sessions.\n"
                "Choose another --out."
            )
        if (out / MANIFEST).exists():
            earlier = read_study(out).manifest
        elif out.exists() and any(not path.name.startswith(".") for path in out.iterdir()):
            raise StimdriveError(f"{out} holds files, and is not a study. Choose another --out.")
        else:
            earlier = {}
        with atomic_folder(out) as draft:
            yield draft
            for path in sorted(out.glob("texts/*.txt")):
                if file_hash(path) != earlier.get("texts", {}).get(path.stem):
                    shutil.copyfile(path, draft / "texts" / path.name)
                    note(f"{path} was edited, so it is kept. Check that it still fits the study.")
            stale = [
                path
                for path in out.glob("sessions/slot-*.json")
                if not (draft / "sessions" / path.name).exists()
            ]
        for path in [*stale, *data]:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def write_study(
    draft: Path,
    sessions: Sequence[Session],
    *,
    texts: Mapping[str, str],
    inputs: Iterable[Path],
    settings: Mapping[str, Any],
) -> None:
    """Write the sessions, `texts` over the usual ones, the player, and a manifest with `settings`."""
    entries = []
    (draft / "sessions").mkdir()
    for session in sorted(sessions, key=lambda session: (session.slot, session.visit)):
        file = f"sessions/slot-{session.slot:03d}_visit-{session.visit}.json"
        write_session(draft / file, session)
        entries.append(
            {
                "file": file,
                "slot": session.slot,
                "visit": session.visit,
                "list_name": session.list_name,
                "modality": session.modality,
            }
        )
    (draft / "texts").mkdir()
    for name, text in (TEXTS | dict(texts)).items():
        (draft / "texts" / f"{name}.txt").write_text(text + "\n", encoding="utf-8")
    shutil.copytree(PLAYER, draft / "player", ignore=shutil.ignore_patterns("__pycache__"))
    (draft / "run.py").write_text(LAUNCHER, encoding="utf-8")
    manifest = stamp("study", STUDY_VERSION) | {
        "paradigm": sessions[0].paradigm,
        "inputs": describe_inputs(inputs),
        "settings": settings,
        "versions": versions(),
        "texts": {path.stem: file_hash(path) for path in sorted((draft / "texts").iterdir())},
        "sessions": entries,
    }
    write_json(draft / MANIFEST, manifest)
