"""The one disk cache of features, shared by every study and command of a user."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from stimdrive.base.arrays import Floats
from stimdrive.base.cache import VARIABLE, cache_folder
from stimdrive.base.checkpoints import Arrays, Checkpoint
from stimdrive.base.errors import StimdriveError
from stimdrive.base.provenance import file_hash, to_json

# Raise it whenever the same key would now give other features.
FORMAT_VERSION = 1


class Entry:
    """Features or scores. The `key` holds all that changes them, and nothing else: no path, name or device."""

    def __init__(self, *key: Any) -> None:
        self.store = Checkpoint(cache_folder(f"features-{FORMAT_VERSION}"))
        self.name = hashlib.sha256(to_json(key, indent=None).encode()).hexdigest()[:32]

    def exists(self) -> bool:
        return self.store.has(self.name)

    def read(self) -> Floats:
        return self.arrays()["features"]

    def write(self, features: Floats) -> None:
        self.keep({"features": features})

    def arrays(self) -> Arrays:
        try:
            return self.store.get(self.name)
        except SafetensorError:
            raise StimdriveError(
                f"{self.store.path(self.name)} is damaged. Delete it, and its features will be computed again."
            ) from None

    def keep(self, arrays: Arrays) -> None:
        try:
            self.store.folder.mkdir(parents=True, exist_ok=True)
            self.store.put(self.name, arrays)
        except OSError as error:
            raise StimdriveError(
                f"Features cannot be kept in {self.store.folder}: {error.strerror}.\n"
                f"Set {VARIABLE} to a folder that has room."
            ) from error


def content_hash(path: Path) -> str:
    """For a key. A film or a file of vectors is gigabytes, so it is read again only once it has changed."""
    state = path.stat()
    return _hash(path.resolve(), state.st_size, state.st_mtime_ns, state.st_ctime_ns)


@lru_cache
def _hash(path: Path, *state: int) -> str:
    return file_hash(path)[:32]
