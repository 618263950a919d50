"""Loading the parts of any transformers model: quietly, without pickles or remote code, and whole."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from safetensors import SafetensorError

from stimdrive.base.errors import StimdriveError, listed
from stimdrive.models.hub import model_folder


@dataclass(frozen=True)
class Source:
    """Where a model is. Two are equal only while its files are unchanged."""

    name: str
    revision: str | None
    folder: Path
    stamp: int

    @classmethod
    def of(cls, name: str, revision: str | None = None) -> Self:
        folder = model_folder(name, revision).resolve()
        local = Path(name).expanduser().is_dir()
        stamp = max(file.stat().st_mtime_ns for file in folder.iterdir())
        return cls(str(folder) if local else name, None if local else folder.name, folder, stamp)

    def load(self, loader: str, **settings: Any) -> Any:
        """`loader` names a transformers class, such as AutoTokenizer."""
        try:
            with _quiet():
                return getattr(transformers, loader).from_pretrained(
                    self.folder, local_files_only=True, trust_remote_code=False, **settings
                )
        except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
            cause = str(error).strip().splitlines()[0]
            raise StimdriveError(f"The model {self.name} could not be loaded: {cause}") from error

    def module(self, loader: str, **settings: Any) -> Any:
        module, loading = self.load(loader, use_safetensors=True, output_loading_info=True, **settings)
        # transformers fills missing weights at random. The pooler is never read.
        if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
            raise StimdriveError(f"The model {self.name} lacks the weights {listed(missing, 3)}.")
        return module.eval().requires_grad_(False)


def untrained(loader: str, config: Any, seed: int) -> Any:
    """A module as its family initialises it."""
    with _quiet(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return getattr(transformers, loader).from_config(config, trust_remote_code=False, dtype=torch.float32)


def fingerprint_of(module: Any) -> str:
    """A hash of a sample of every weight, which tells a model from another of the same name."""
    digests = []
    for weight in module.parameters():
        flat = weight.flatten()
        sample = flat[:: max(1, len(flat) // 61)].float().cpu().numpy()
        digests.append(hashlib.sha256(sample.tobytes()).digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:16]


@contextmanager
def _quiet() -> Iterator[None]:
    log = transformers.utils.logging
    level, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(level)
        if bars:
            log.enable_progress_bar()
