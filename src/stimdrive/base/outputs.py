"""Writing results: one writer at a time, whole or not at all, and never over a user's own files."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from stimdrive.base.errors import StimdriveError

MANIFEST = "manifest.json"


def beside(out: Path, suffix: str) -> Path:
    """A hidden working path next to `out`, so that both are on one file system."""
    out = out.resolve()
    return out.with_name(f".{out.name}.{suffix}")


@contextmanager
def claim(out: Path, *, folder: bool, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[None]:
    """Check that `out` may be written, and keep other commands from it until the block ends."""
    if out.exists() and out.is_dir() != folder:
        found, wanted = ("a file", "a folder") if folder else ("a folder", "a file")
        raise StimdriveError(f"{out} is {found}, but --out needs {wanted}.")
    if out.exists() and any(path.exists() and path.samefile(out) for path in inputs):
        raise StimdriveError(f"{out} is also an input. Choose another --out.")
    out.resolve().parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(beside(out, "lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise StimdriveError(f"Another stimdrive command is writing {out}.") from None
    try:
        if out.exists() and not overwrite and (not folder or any(out.iterdir())):
            raise StimdriveError(f"{out} already exists. Pass --overwrite to replace it.")
        _check_closed([] if folder else [out])
        yield
    finally:
        lock.release()


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a draft path with the same suffixes, which becomes `path` if the block succeeds."""
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield draft
        _sync(draft)
        _check_closed([path])
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty draft folder, whose files go to `path` if the block succeeds. Hold `claim` around it.

    Other files in `path`, such as notes or participants' data, are left alone.
    """
    draft = beside(path, "draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        yield draft
        # The manifest goes last, since it vouches for the rest.
        files = sorted(
            (file for file in draft.rglob("*") if file.is_file()), key=lambda f: f.name == MANIFEST
        )
        for file in files:
            _sync(file)
        if not path.exists():
            draft.rename(path)
            return
        if len({_kind(folder) for folder in (path, draft)} - {None}) > 1:
            raise StimdriveError(f"{path} holds the result of another command. Choose another --out.")
        targets = [path / file.relative_to(draft) for file in files]
        _check_closed(targets)
        for file, target in zip(files, targets, strict=True):
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _check_closed(paths: Iterable[Path]) -> None:
    """Windows will not replace a file that is open, as in Excel, nor even move it onto itself."""
    for path in filter(Path.exists, paths):
        try:
            path.rename(path)
        except PermissionError:
            raise StimdriveError(
                f"{path} cannot be replaced. If it is open in another program, close it and try again."
            ) from None


def _kind(folder: Path) -> object:
    """The format that a folder's manifest declares, if it has a readable one."""
    try:
        return json.loads((folder / MANIFEST).read_bytes())["format"]
    except OSError, ValueError, LookupError, TypeError:
        return None


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
