"""Finding a model's files, in a folder or on the Hugging Face hub."""

from contextlib import suppress
from pathlib import Path

import httpx2
from huggingface_hub import constants, errors, hf_hub_download, snapshot_download

from stimdrive.base.errors import StimdriveError, quoted

# Weights in safetensors only: other formats are pickles, which can run code.
WEIGHTS = ["model.safetensors", "model-*.safetensors", "model.safetensors-*.safetensors"]
VOCABULARIES = ["tokenizer.json", "vocab.json", "vocab.txt", "*.model"]
IMAGE_SETTINGS = ["preprocessor_config.json", "processor_config.json"]
FILES = [
    *WEIGHTS,
    *VOCABULARIES,
    *IMAGE_SETTINGS,
    "config.json",
    "model.safetensors.index.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
]

# The hub's client passes on a proxy's refusal, and a download that keeps breaking off, as httpx2 raised them.
_UNREACHABLE = (errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled, httpx2.HTTPError)

# Some sites set years here to mean no limit, and httpcore2 2.19 overflows past 24 days.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)


def model_folder(name: str, revision: str | None = None) -> Path:
    """The folder that holds a model. The network is used only when the cache lacks it."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _from_hub(name, revision)
    if not (folder / "config.json").is_file():
        raise StimdriveError(f"{name} is not a transformers model: it has no config.json.")
    if not _has(folder, WEIGHTS):
        raise StimdriveError(
            f"{name} has no model.safetensors. Pickled weights can run code, and are not loaded.\n"
            "If you trust them, load the model in transformers and call save_pretrained on a new folder."
        )
    return folder


def hub_file(repository: str, file: str) -> Path:
    """One file from the hub. The network is used only when the cache lacks it."""
    try:
        with suppress(errors.LocalEntryNotFoundError):
            return Path(hf_hub_download(repository, file, local_files_only=True))
        return Path(hf_hub_download(repository, file))
    except (errors.HFValidationError, *_UNREACHABLE):
        raise StimdriveError(
            f"{file} could not be downloaded from huggingface.co/{repository}. Check the name and the network."
        ) from None


def _has(folder: Path, patterns: list[str]) -> bool:
    return any(any(folder.glob(pattern)) for pattern in patterns)


def _from_hub(name: str, revision: str | None) -> Path:
    def snapshot(offline: bool) -> Path:
        return Path(
            snapshot_download(
                name, revision=revision, allow_patterns=FILES, ignore_patterns="*/*", local_files_only=offline
            )
        )

    try:
        with suppress(errors.LocalEntryNotFoundError):
            folder = snapshot(offline=True)
            if _has(folder, WEIGHTS) and _has(folder, VOCABULARIES + IMAGE_SETTINGS):
                return folder
        return snapshot(offline=False)
    except errors.GatedRepoError:
        cause = "is gated. Accept its terms on huggingface.co, and run: hf auth login"
    except errors.HFValidationError, errors.RepositoryNotFoundError:
        cause = "is neither a folder nor a model on huggingface.co. Check the spelling."
    except errors.RevisionNotFoundError:
        cause = f"has no revision {revision} on huggingface.co."
    except _UNREACHABLE:
        cause = (
            "is not on this machine, and could not be downloaded from huggingface.co.\n"
            "Check the name and the network, or give a folder that holds the model."
        )
    raise StimdriveError(f"The model {quoted(name, 200)} {cause}")
