"""A design's manifest: what was asked for, what was done, and every review since."""

from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from stimdrive.base.errors import StimdriveError
from stimdrive.base.outputs import MANIFEST
from stimdrive.base.provenance import read_json, stamp, write_json
from stimdrive.drive.objective import Goal
from stimdrive.encoders.encoder import Encoder
from stimdrive.encoders.recipe import Record
from stimdrive.stimuli.screening import ScreeningRules

FORMAT_VERSION = 1
STIMULI, SHORTLIST = "stimuli.csv", "shortlist.parquet"


def encoder_copy(folder: Path, number: int) -> Path:
    return folder / "encoders" / f"{number + 1}.safetensors"


def describe_encoder(encoder: Encoder, sha256: str) -> dict[str, Any]:
    """A local model goes by its folder's name alone, since a manifest is made to be published."""
    recipes = [band.recipe.published() for band in encoder.bands]
    return {
        "name": " + ".join(map(str, recipes)),
        "sha256": sha256,
        "recipes": [recipe.model_dump() for recipe in recipes],
        "heldout_r": encoder.validation.model_dump()["heldout_r"],
        "credit": encoder.credit,
        "simulated": encoder.validation.simulated,
    }


class Settings(Record):
    per_condition: int
    edits: int | None
    """The most words changed in a sentence, if the set was made by editing."""
    raw: bool
    exhaustive: bool
    goal: Goal
    match: dict[str, tuple[float, float]]
    """Each matched property's mean and standard deviation among the candidates."""
    tolerance: float
    rules: ScreeningRules
    words: tuple[int, int]
    noise_sd: float | None
    text: str | None
    prose: bool | None
    seed: int


class CorpusRecord(Record):
    starter_pool: bool
    sentences: int
    candidates: int
    left_out: dict[str, int]
    rejected: dict[str, int]
    examples: dict[str, list[str]]
    rules_not_applied: dict[str, str]
    quantiles: list[float]
    """Of the predictions for a random sample of the candidates."""


class SearchRecord(Record):
    scored: int
    rounds: int
    precision: str
    recall: tuple[float, float]
    """Estimated, for drive and suppress."""
    recall_bound: tuple[float, float]
    plain_contrast: float | None
    """Predicted drive minus suppress for the plain extremes of the screened candidates."""
    unmatched_contrast: float | None
    """The same with the guard's caution and variety, but no matching."""


class Rejection(Record):
    item: str
    sentence: str
    reason: str


class Review(Record):
    date: str
    source: dict[str, str] | None
    rejected: list[Rejection]
    added: list[str]


class DesignRecord(Record):
    inputs: list[dict[str, str]]
    encoders: list[dict[str, Any]]
    settings: Settings
    corpus: CorpusRecord
    search: SearchRecord
    versions: dict[str, str]
    reviews: list[Review] = []  # noqa: RUF012 (pydantic copies defaults)
    result: dict[str, Any] = {}  # noqa: RUF012
    stimuli_sha256: str = ""

    @property
    def from_stories(self) -> list[bool]:
        """For each encoder, whether it was fitted on stories."""
        return [bool(encoder["recipes"][0].get("spelling")) for encoder in self.encoders]

    @property
    def simulated(self) -> bool:
        """Whether an encoder was fitted on made-up responses."""
        return any(encoder.get("simulated") for encoder in self.encoders)

    def save(self, folder: Path) -> None:
        write_json(folder / MANIFEST, stamp("design", FORMAT_VERSION) | self.model_dump())

    @classmethod
    def load(cls, folder: Path) -> Self:
        record = read_json(folder / MANIFEST, "design", FORMAT_VERSION)
        try:
            return cls.model_validate(
                {key: value for key, value in record.items() if not key.startswith("format")}
            )
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise StimdriveError(f"{folder / MANIFEST} is damaged at {where}.") from None
