"""Finding the runs of a preprocessed BIDS folder, as fMRIPrep writes it, and the files that go with each."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stimdrive.base.documents import load_json
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.recordings.images import is_image
from stimdrive.recordings.patterns import natural

_NATIVE = ("T1w", "T2w", "anat", "func", "fsnative", "individual", "boldref")
_RAW = ("rawdata", "rawbids", "sourcedata/raw")  # Where a project may keep its raw data set.
_SAMPLING = ("space", "res", "den")
_CONFOUNDS = ("_desc-confounds_timeseries.tsv", "_desc-confounds_regressors.tsv")


@dataclass(frozen=True)
class Companions:
    """What lies beside a recording, or above it by BIDS's rule of inheritance."""

    tr: float | None = None
    start: float = 0.0
    """Seconds from the first trigger to the moment for which the first volume stands."""
    events: Path | None = None
    confounds: Path | None = None
    mask: Path | None = None
    channels: Path | None = None
    sidecars: tuple[Path, ...] = ()


def entities_of(path: Path) -> dict[str, str]:
    parts = (part.partition("-") for part in path.name.split(".")[0].split("_"))
    return {key: value for key, dash, value in parts if dash}


def is_native(path: Path) -> bool:
    return entities_of(path).get("space") in _NATIVE


def label_key(label: str) -> str:
    """fMRIPrep has written run-01 as run-1."""
    return str(int(label)) if label.isdecimal() else label


def bold_runs(folder: Path, space: str | None, setting: str) -> list[list[Path]]:
    """Each run's file, or its two hemispheres, in one space and in natural order."""
    if not folder.is_dir():
        raise StimdriveError(f"{folder} is not a folder.")
    found = _preprocessed(folder)
    by_space = defaultdict(list)
    for path in found:
        own = entities_of(path)
        by_space[
            "_".join(f"{key}-{own[key]}" for key in _SAMPLING if key in own).removeprefix("space-")
        ].append(path)
    names = {name or "native": paths for name, paths in by_space.items()}
    chosen = [space] if space in names else [n for n in names if space is None or n.startswith(f"{space}_")]
    if len(chosen) != 1:
        problem = (
            f"no runs in the space {quoted(space)}" if space and not chosen else "runs in several spaces"
        )
        raise StimdriveError(f"{folder} has {problem}. Choose one with {setting}: {listed(names)}.")
    runs = defaultdict(list)
    for path in names[chosen[0]]:
        runs[tuple(pair for pair in entities_of(path).items() if pair[0] != "hemi")].append(path)
    return list(runs.values())


def _preprocessed(folder: Path) -> list[Path]:
    own = _bold_files(folder)
    if not any(map(_is_derived, own)):
        places = [folder / "fmriprep", *sorted(folder.glob("derivatives/*")), folder / "derivatives"]
        derived = {place: files for place in places if (files := _bold_files(place))}
        if len(derived) > 1:
            raise StimdriveError(
                f"{folder} has several preprocessed versions: {listed(place.name for place in derived)}.\n"
                "Name the folder of one."
            )
        own = next(iter(derived.values()), own)
    if not own:
        raise StimdriveError(
            f"{folder} has no runs: no file is like sub-*/[ses-*/]func/*_task-*_bold.nii.gz."
        )
    if any(map(_is_derived, own)):
        own = list(filter(_is_derived, own))
    return [path for path in own if entities_of(path).get("desc", "preproc") == "preproc"] or own


def _is_derived(path: Path) -> bool:
    return bool({"desc", "space"} & set(entities_of(path)))


def _bold_files(folder: Path) -> list[Path]:
    found = [*folder.glob("sub-*/func/sub-*_bold.*"), *folder.glob("sub-*/ses-*/func/sub-*_bold.*")]
    wanted = [
        path
        for path, own in zip(found, map(entities_of, found), strict=True)
        if is_image(path) and "task" in own and "echo" not in own and own.get("part", "mag") == "mag"
    ]
    return sorted(wanted, key=lambda path: natural(path.name))


def companions(path: Path) -> Companions:
    own, folders = entities_of(path), _folders(path)
    stem = path.name.split(".")[0]
    sidecars = [*_applying(own, folders, "bold.json")] if "sub" in own else []
    if not sidecars and path.with_name(f"{stem}.json").exists():
        sidecars = [path.with_name(f"{stem}.json")]
    said: dict[str, Any] = {}
    for sidecar in sidecars:
        said |= _read_sidecar(sidecar)
    tr = said.get("RepetitionTime")
    # Slice-timing correction moves each volume to the middle of its TR, unless StartTime says otherwise.
    start = said.get("StartTime", tr / 2 if tr and said.get("SliceTimingCorrected") else 0.0)
    if "sub" not in own:
        return Companions(tr, start, sidecars=tuple(sidecars))

    def nearest(*endings: str, within: Sequence[Path] = (path.parent,), **more: str) -> Path | None:
        found = [one for ending in endings for one in _applying(own | more, within, ending)]
        return found[-1] if found else None

    masks = _applying(own | {"desc": "brain"}, [path.parent], "mask.nii*")
    sampling = [own.get(key) for key in _SAMPLING]
    return Companions(
        tr,
        start,
        events=nearest("events.tsv", within=folders),
        confounds=nearest(*(ending[1:] for ending in _CONFOUNDS), desc="confounds"),
        mask=next(
            (m for m in masks[::-1] if [entities_of(m).get(key) for key in _SAMPLING] == sampling), None
        ),
        channels=nearest("channels.tsv"),
        sidecars=tuple(sidecars),
    )


def _folders(path: Path) -> list[Path]:
    """Where a file's sidecars may be, the least specific first: in the raw data set, then in its own."""
    path = path.absolute()
    person = next((above for above in path.parents[:3] if above.name.startswith("sub-")), None)
    if person is None:
        return [path.parent]
    root, inner = person.parent, path.parent.relative_to(person.parent)
    raw = [above.parent for above in (root, root.parent) if above.name == "derivatives"]
    roots = [*(project / place for project in (*raw, root) for place in _RAW), *raw, root]
    return [top / part for top in roots for part in [*inner.parents[::-1], inner]]


def _applying(own: dict[str, str], folders: Iterable[Path], ending: str) -> list[Path]:
    """The files whose entities are all among `own`, the least specific first."""

    def applies(path: Path) -> bool:
        theirs = entities_of(path).items()
        return all(label_key(own.get(key, "")) == label_key(value) for key, value in theirs)

    return [
        path
        for folder in folders
        for path in [
            *folder.glob(ending),
            *sorted(
                filter(entities_of, folder.glob(f"[!.]*_{ending}")), key=lambda one: len(entities_of(one))
            ),
        ]
        if applies(path)
    ]


def _read_sidecar(path: Path) -> dict[str, Any]:
    said = load_json(path)
    if not isinstance(said, dict):
        raise StimdriveError(f"{path} is not a JSON object.")
    for key, low in [("RepetitionTime", 0.001), ("StartTime", -30)]:
        if key in said and not (isinstance(said[key], int | float) and low <= said[key] <= 30):
            raise StimdriveError(f"{path}: {key} must be a number of seconds up to 30, not {said[key]!r}.")
    return said
