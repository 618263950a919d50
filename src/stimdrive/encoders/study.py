"""A study file: the recordings, what was played during them, and the bands of features to fit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StrictInt,
    ValidationError,
    model_validator,
)

from stimdrive.base.documents import load_toml, unknown_setting
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.encoders.features.recipes import BandRecipe, parse_recipe
from stimdrive.encoders.recipe import Record
from stimdrive.recordings.patterns import placeholders
from stimdrive.recordings.source import Source
from stimdrive.stimuli.timed_text import Role

BASELINE, ALL = "baseline", "all"
"""The names of two models that every fit has, which no band may take."""


def _as_names(value: Any) -> Any:
    """A lone name is a list of one, and a run's number is its name."""
    values = value if isinstance(value, list | tuple) else [value]
    return [str(one) if type(one) is int else one for one in values]


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if repeated := [one for at, one in enumerate(values) if one in values[:at]]:
        raise ValueError(f"{quoted(str(repeated[0]))} is there twice")
    return values


def _story_pattern(pattern: str) -> str:
    if unknown := placeholders(pattern) - {"story"}:
        raise ValueError(
            f"a stimulus is the same for everyone, so it takes {{story}}, not {{{min(unknown)}}}"
        )
    return pattern


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names), AfterValidator(_distinct)]
Delays = Annotated[tuple[StrictInt, ...], Field(min_length=1), AfterValidator(_distinct)]
Pattern = Annotated[str, Field(min_length=1), AfterValidator(_story_pattern)]


class Stimuli(Record):
    """The [stimuli] table."""

    transcript: Pattern | None = None
    tier: str | None = None
    text: Pattern | None = None
    table: str | None = None
    columns: dict[Role, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    audio: Pattern | None = None
    video: Pattern | None = None
    events: Pattern | None = None
    encoding: str = "utf-8"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.transcript and self.table:
            raise ValueError("give `transcript` or `table`, not both")
        for key, needs in [("tier", "transcript"), ("text", "transcript"), ("columns", "table")]:
            if getattr(self, key) and not getattr(self, needs):
                raise ValueError(f"`{key}` needs `{needs}`")
        return self

    @property
    def has_words(self) -> bool:
        return bool(self.transcript or self.table)


class Settings(Record):
    """The whole file. docs/stories.md describes each key."""

    recordings: Source
    stimuli: Stimuli = Stimuli()
    bands: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    test: Names = ()
    train: Names = ()
    folds: Annotated[StrictInt, Field(ge=2)] | None = None
    delays: Delays | None = None
    block: Annotated[StrictInt, Field(ge=1)] | None = None
    permutations: Annotated[StrictInt, Field(ge=100, le=100_000)] = 1000
    fdr: Annotated[float, Field(gt=0, lt=1)] = 0.05
    partition: Annotated[Names, Field(max_length=4)] = ()
    language: str = "en"
    credit: str = ""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if both := [story for story in self.test if story in self.train]:
            raise ValueError(f"{listed(both)} cannot be in both `train` and `test`")
        if self.test and self.folds:
            raise ValueError("`folds` holds every story out in turn, so it cannot go with `test`")
        if len(self.partition) == 1:
            raise ValueError("`partition` needs two to four bands")
        return self


@dataclass(frozen=True)
class BandSetting:
    recipe: BandRecipe
    delays: tuple[int, ...] | None


@dataclass(frozen=True)
class Study:
    settings: Settings
    bands: dict[str, BandSetting]
    folder: Path
    """Where relative paths start."""


def read_study_file(path: Path) -> Study:
    return parse_study(load_toml(path), path.parent, str(path))


def parse_study(tables: Mapping[str, Any], folder: Path, name: str = "The study") -> Study:
    """From the file's tables as dictionaries. Without [bands], the stimuli decide them."""
    folder, place = folder.absolute(), []
    try:
        settings, bands = Settings.model_validate(_plain(tables)), dict[str, BandSetting]()
        for band, table in (settings.bands or _usual_bands(settings.stimuli, name)).items():
            place = ["bands", band]
            if band.lower() in (BASELINE, ALL, *map(str.lower, bands)) or not re.fullmatch(r"[\w-]+", band):
                raise StimdriveError(
                    f"{name}: a band cannot be called {quoted(band)}. Its name goes into file names, so use "
                    f'letters, digits, - and _, and neither "{BASELINE}" nor "{ALL}".'
                )
            # [bands.mel] needs no kind = "mel".
            own: dict[str, Any] = {"kind": band} | table
            delays = _OwnDelays(delays=own.pop("delays", settings.delays)).delays
            bands[band] = BandSetting(parse_recipe(own, folder), delays)
    except ValidationError as error:
        raise StimdriveError(f"{name}: {_explain(error.errors(), place)}") from None
    return Study(settings, bands, folder)


class _OwnDelays(Record):
    delays: Delays | None


def _usual_bands(stimuli: Stimuli, name: str) -> dict[str, dict[str, Any]]:
    if stimuli.has_words:
        # A language model's states also tell the time, so without position it would take credit for mere settling.
        return {"word_rate": {}, "position": {}, "static": {}, "contextual": {}}
    for part, kind in [("events", "events"), ("audio", "mel")]:
        if getattr(stimuli, part):
            return {kind: {}}
    raise StimdriveError(
        f"{name} has no features. Give a `transcript` under [stimuli], or a table [bands.NAME]."
    )


def _plain(value: Any) -> Any:
    """Python's callers may give paths where the file has text."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return value.as_posix() if isinstance(value, Path) else value


def _explain(errors: list[Any], place: list[str]) -> str:
    # A misspelt key also leaves the right one missing, and is the better thing to name.
    error = min(errors, key=lambda one: one["type"] != "extra_forbidden")
    kinds = {model.model_fields["kind"].default: model for model in get_args(get_args(BandRecipe)[0])}
    tables: dict[str, type[BaseModel]] = kinds if place else {"recordings": Source, "stimuli": Stimuli}
    keys, model = list(map(str, error["loc"])), Settings
    if keys and keys[0] in tables and (len(keys) > 1 or error["type"] == "value_error"):
        model, place = tables[keys[0]], place or keys[:1]  # type: ignore[assignment]
        keys.pop(0)
    where = f"in [{'.'.join(place)}], " if place else ""
    match error["type"]:
        case "union_tag_invalid":
            return f"{where}`kind` must be one of: {', '.join(kinds)}."
        case "missing" if len(keys) == 1:
            return f"{where}`{keys[0]}` is missing." if place else f"the table [{keys[0]}] is missing."
        case "extra_forbidden" if place and keys[0] in Settings.model_fields:
            return f"{where}`{keys[0]}` is out of place. Move it above the first [table]."
        case "extra_forbidden":
            return where + unknown_setting(keys[0], model.model_fields)
        case "value_error":
            return f"{where}{f'`{keys[0]}`: ' if keys else ''}{error['ctx']['error']}."
    cause = "should be a list" if error["type"] == "tuple_type" else error["msg"].removeprefix("Input ")
    return f"{where}`{keys[0]}` {cause}, but has {error['input']!r}."
