"""A study for the browser: a web folder or a JATOS archive."""

from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.outputs import MANIFEST, atomic_file, atomic_folder, claim
from stimdrive.base.provenance import describe_inputs, read_json, stamp, versions, write_json
from stimdrive.base.summary import aligned
from stimdrive.experiments.study import read_study
from stimdrive.experiments.web.identity import KEY_FILE
from stimdrive.experiments.web.jatos import write_archive
from stimdrive.experiments.web.jspsych import get_jspsych
from stimdrive.experiments.web.site import SITE_VERSION, Settings, Site


@dataclass(frozen=True)
class ExportResult:
    out: str
    to: str
    study: str
    paradigm: str
    slots: int
    cells: dict[str, int]
    """The number of slots of each list and modality."""
    checks: list[str]
    completion_url: str | None
    jspsych: str
    megabytes: float
    new_texts: list[str]
    """Messages of the browser player that this export added to the study's texts."""

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        if self.to == "jatos":
            step = "import it in JATOS, and share a General Multiple link"
        else:
            step = f'python "{Path(self.out, "serve.py")}"'
        texts = f"edit those in {Path(self.study, 'texts', 'online')} if need be, and export again"
        return aligned(
            f"Export  {self.paradigm}, for {'JATOS' if self.to == 'jatos' else 'the web'}, jsPsych {self.jspsych}",
            {
                "slots": f"{self.slots:,}, balanced over " + listed(self.cells),
                "checks": ", ".join(self.checks) or "none",
                "ends at": self.completion_url or "a closing message. For Prolific, pass --completion-url",
                "messages": texts if self.new_texts else None,
                "keep private": f"{Path(self.study, KEY_FILE)}, which links Prolific ids to codes",
                "written": f"{self.out} ({self.megabytes:.1f} MB)",
                "next": step,
            },
        )


def export(
    study: str | Path,
    out: str | Path,
    *,
    to: str,
    completion_url: str | None = None,
    screen_out_url: str | None = None,
    min_accuracy: float | None = None,
    idle_minutes: float = 15,
    sound_check: bool = True,
    instruction_check: bool = True,
    jspsych: str | Path | None = None,
    overwrite: bool = False,
) -> ExportResult:
    """Write a reading or prediction study as a folder with a server (`to="web"`) or for JATOS (`"jatos"`).

    A slot is refilled when its participant leaves, is idle for `idle_minutes`, fails a check, or gets less than
    `min_accuracy` of the questions right. `jspsych` is a folder that holds jsPsych 8, which npm fetches otherwise.
    """
    study, out = Path(study), Path(out)
    if to not in ("web", "jatos"):
        raise StimdriveError(f"--to is web or jatos, not {quoted(to)}.")
    if to == "jatos" and out.suffix.lower() not in (".jzip", ".zip"):
        raise StimdriveError(f"JATOS imports a .jzip file. Try --out {out.resolve().stem}.jzip")
    if study.is_file():
        raise StimdriveError(f"{study} is a file. Name the study folder that `make` wrote.")
    settings = Settings(
        completion_url, screen_out_url, min_accuracy, idle_minutes, sound_check, instruction_check
    )
    made = read_study(study)
    made.require_playable()
    site = Site(made, settings)
    with claim(out, folder=to == "web", overwrite=overwrite, inputs=[study]):
        _check_folder(out, site)
        library = get_jspsych(None if jspsych is None else Path(jspsych))
        manifest = stamp("export", SITE_VERSION) | {
            "id": site.id,
            "inputs": describe_inputs([study / MANIFEST, *sorted(study.glob("texts/**/*.txt"))]),
            "settings": asdict(settings),
            "versions": versions() | {"jspsych": library.version},
        }
        with atomic_folder(out) if to == "web" else TemporaryDirectory() as place:
            folder = Path(place)
            site.write(folder, library, jatos=to == "jatos")
            write_json(folder / MANIFEST, manifest)
            size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
            if to == "jatos":
                with atomic_file(out) as draft:
                    write_archive(draft, folder, study.resolve().name, site.id)
                size = out.stat().st_size
    checks = {
        "sound": sound_check and site.spoken,
        "instructions": instruction_check,
        f"{min_accuracy or 0:.0%} of questions right": min_accuracy is not None,
    }
    return ExportResult(
        out=str(out),
        to=to,
        study=str(study),
        paradigm=site.study.paradigm,
        slots=len(site.sessions),
        cells=dict(Counter(f"list {session.list_name}, {session.modality}" for session in site.sessions)),
        checks=[name for name, used in checks.items() if used],
        completion_url=completion_url,
        jspsych=library.version,
        megabytes=round(size / 1e6, 2),
        new_texts=site.online.offer(),
    )


def _check_folder(out: Path, site: Site) -> None:
    """People who have begun must come back to the same sessions and the same codes."""
    if not any(not path.name.startswith(".") for path in out.glob("*")):
        return
    try:
        earlier = read_json(out / MANIFEST, "export", SITE_VERSION)
    except StimdriveError:
        raise StimdriveError(f"{out} holds files, and is not an export. Choose another --out.") from None
    if earlier.get("id") != site.id and any(out.glob("data/*.csv")):
        raise StimdriveError(
            f"{out} holds participants' data from other sessions.\n"
            f"Choose another --out, or move {out / 'data'} away."
        )
