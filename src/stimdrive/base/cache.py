"""The user's cache folder, and the data sets that are downloaded to it."""

import hashlib
import os
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError

from platformdirs import user_cache_path

from stimdrive.base.errors import StimdriveError
from stimdrive.base.outputs import atomic_file
from stimdrive.base.progress import progress

VARIABLE = "STIMDRIVE_CACHE"


def cache_folder(name: str) -> Path:
    return Path(os.environ.get(VARIABLE) or user_cache_path("stimdrive")).expanduser() / name


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str
    """Such as sha256:5b3f…"""

    def matches(self, path: Path) -> bool:
        algorithm, _, expected = self.checksum.partition(":")
        with path.open("rb") as file:
            return hashlib.file_digest(file, algorithm).hexdigest() == expected

    def fetch(self, instead: str) -> Path:
        """The file in the cache. The network is used only when that lacks it, and then `instead` is the way out."""
        path = cache_folder("data") / self.checksum.partition(":")[2][:16] / self.url.rpartition("/")[2]
        if path.is_file() and self.matches(path):
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(path) as draft:
            try:
                with (
                    urllib.request.urlopen(self.url, timeout=60) as reply,
                    draft.open("wb") as file,
                    progress(f"Downloading {path.name}", reply.length, "bytes") as advance,
                ):
                    while block := reply.read(1 << 20):
                        advance(file.write(block))
            except (OSError, HTTPException) as error:
                if isinstance(error, HTTPError):
                    error.close()
                raise StimdriveError(f"{self.url} could not be downloaded: {error}.\n{instead}") from None
            if not self.matches(draft):
                raise StimdriveError(
                    f"{self.url} does not match its published checksum, and was not kept.\n{instead}"
                )
        return path
