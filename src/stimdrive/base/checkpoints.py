"""Work in progress, kept beside the output so that the same command can go on where it stopped."""

import hashlib
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from stimdrive.base.errors import StimdriveError
from stimdrive.base.outputs import atomic_file, beside
from stimdrive.base.progress import note
from stimdrive.base.provenance import to_json, versions

Arrays = dict[str, NDArray[Any]]

WORTH_KEEPING_S = 60.0
"""A refused command leaves its work behind only if that took so long."""


@dataclass(frozen=True)
class Checkpoint:
    """Named sets of arrays, each on disk whole or not at all."""

    folder: Path

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.safetensors"

    def has(self, name: str) -> bool:
        return self.path(name).exists()

    def get(self, name: str) -> Arrays:
        return load(self.path(name).read_bytes())

    def put(self, name: str, arrays: Arrays) -> None:
        with atomic_file(self.path(name)) as draft:
            draft.write_bytes(save({key: np.asarray(array, order="C") for key, array in arrays.items()}))

    def once(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        if not self.has(name):
            self.put(name, compute())
        return self.get(name)


@contextmanager
def resumable(out: Path, key: Any) -> Iterator[Checkpoint]:
    """The checkpoint of `out` for just this `key`, which must hold all that changes the result. Hold `claim` around it.

    Checkpoints of other keys are never read, and stay until `out` is finished: a mistyped flag loses nothing.
    """
    root = beside(out, "partial")
    checkpoint = Checkpoint(root / hashlib.sha256(to_json([key, versions()]).encode()).hexdigest()[:16])
    checkpoint.folder.mkdir(parents=True, exist_ok=True)
    started, resumed = time.monotonic(), any(checkpoint.folder.glob("*.safetensors"))
    try:
        yield checkpoint
    except Interrupted:
        raise
    except StimdriveError:
        costly = resumed or time.monotonic() - started > WORTH_KEEPING_S
        if costly and any(checkpoint.folder.glob("*.safetensors")):
            note(f"The work so far is kept in {root} for the next try. If there is none, delete that folder.")
        else:
            shutil.rmtree(checkpoint.folder if len(list(root.iterdir())) > 1 else root, ignore_errors=True)
        raise
    except OSError as error:
        raise Interrupted(
            f"{error}\nThe work so far is kept in {root}. Run the same command to go on."
        ) from error
    shutil.rmtree(root, ignore_errors=True)


class Interrupted(StimdriveError):
    """A failure of the machine or the cluster, after which the same command can go on."""


def text_array(text: str) -> NDArray[np.uint8]:
    """Text in a form that a checkpoint holds."""
    return np.frombuffer(text.encode(), np.uint8)


def array_text(array: NDArray[np.uint8]) -> str:
    return array.tobytes().decode()
