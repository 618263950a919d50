"""From what a user names to sources that respond to the same stimuli."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stimdrive.analysis.geometry.models import ModelOptions, model_sources
from stimdrive.analysis.geometry.sources import Source, array_sources, distinct, is_array
from stimdrive.analysis.geometry.stimuli import Reading, Stimuli, given_stimuli
from stimdrive.base.errors import StimdriveError
from stimdrive.base.tables import Table, is_table, read_table
from stimdrive.recordings.simulated import has_simulated_rows

if TYPE_CHECKING:
    from stimdrive.analysis.geometry.timelines import Timeline

type Given = Any
"""A name, path, array or callable; a list of those; or a mapping from the names to show to them."""


@dataclass(frozen=True)
class Request:
    inputs: Given
    brains: Given = ()
    stimuli: str | Path | Sequence[str] | None = None
    reading: Reading = field(default_factory=Reading)
    models: ModelOptions = field(default_factory=ModelOptions)
    bands: Sequence[str] = ()
    response: Sequence[str] = ()
    participant: str | None = None
    target_column: str | None = None
    first_axis: str = "layers"


@dataclass(frozen=True, eq=False)
class Inputs:
    sources: list[Source]
    people: list[Source]
    stimuli: Stimuli | None
    timeline: Timeline | None
    left_out: Counter[str]
    simulated: bool = False

    @property
    def files(self) -> list[Path]:
        own = [path for one in (*self.sources, *self.people) for path in one.files]
        return list(dict.fromkeys([*(self.stimuli.files if self.stimuli else ()), *own]))

    @property
    def models(self) -> dict[str, dict[str, object]]:
        return {one.name: one.record for one in self.sources if one.record}

    @property
    def described(self) -> dict[str, Any]:
        """What a report needs."""
        kind = self.stimuli.kind if self.stimuli else None
        return {"kind": kind, "models": list(self.models), "simulated": self.simulated}

    def count(self) -> int:
        """How many stimuli every source responds to."""
        counts = [(self.stimuli.name, self.stimuli.count)] if self.stimuli else []
        counts += [(one.name, one.n_stimuli) for one in (*self.sources, *self.people) if one.n_stimuli]
        (first, count), *others = counts
        for name, own in others:
            if own != count:
                raise StimdriveError(
                    f"The stimuli do not match: {first} has {count:,}, and {name} has {own:,}.\n"
                    "An array needs a row for each stimulus, in the same order, and a column for each unit."
                )
        return count


def named(given: Given) -> list[tuple[str | None, Any]]:
    if isinstance(given, Mapping):
        return [(str(name), own) for name, one in given.items() for _, own in named(one)]
    if isinstance(given, str | Path | np.ndarray) or callable(given):
        return [(None, given)]
    if isinstance(given, Sequence):
        return [pair for one in given for pair in named(one)]
    if hasattr(given, "__array__"):
        return [(None, np.asarray(given))]
    raise StimdriveError(
        f"An input must be a name, a path, an array or a function, not {type(given).__name__}."
    )


def is_study(given: Any) -> bool:
    return isinstance(given, str | Path) and Path(given).suffix.lower() == ".toml"


def is_table_file(given: Any) -> bool:
    return isinstance(given, str | Path) and is_table(Path(given))


def gather(request: Request, *, repeats: bool = False) -> Inputs:
    """Read all that needs no model. With `repeats`, those of a study or a table come as two halves."""
    given = [(name, one, False) for name, one in named(request.inputs)]
    given += [(name, one, True) for name, one in named(request.brains)]
    if not given:
        raise StimdriveError("No input was given.")
    left_out = Counter[str]()
    timeline = _timeline([one for _, one, _ in given if is_study(one)], request, left_out)
    stimuli = timeline.stimuli if timeline else _stimuli(request)
    people = timeline.people(repeats=repeats) if timeline else []
    simulated = False
    for name, one, is_brain in given:
        if is_table_file(one):
            table = read_table(Path(one), request.reading.options)
            simulated |= has_simulated_rows([table])
            found, stimuli = _table(table, request, stimuli, left_out, repeats)
            people += _renamed(found, name)
        elif is_brain and is_array(one):
            people += _renamed(array_sources(one, "participants", ()), name)
        elif is_brain and not is_study(one):
            raise StimdriveError(f"--brain takes an array file, a table or a STUDY.toml, not {one}.")

    sources = []
    # Together, so that models of one name are told apart, and a series of checkpoints has one set of twins.
    unnamed = [one for name, one, is_brain in given if name is None and not is_brain and is_model(one)]
    for name, one, is_brain in given:
        if is_array(one) and not is_brain:
            sources += _renamed(array_sources(one, request.first_axis, request.models.layers), name)
        elif not is_brain and is_model(one) and (name or unnamed):
            sources += _renamed(
                model_sources([one] if name else unnamed, stimuli, timeline, request.models), name
            )
            unnamed = unnamed if name else []
    sources += [timeline.band(name, request.models.device) for name in request.bands if timeline]
    left_out.update(stimuli.left_out if stimuli else {})
    everyone = distinct([*sources, *people])
    return Inputs(everyone[: len(sources)], everyone[len(sources) :], stimuli, timeline, left_out, simulated)


def is_model(given: Any) -> bool:
    return not (is_array(given) or is_study(given) or is_table_file(given))


def _renamed(sources: list[Source], name: str | None) -> list[Source]:
    if name is None:
        return sources
    return [replace(one, name=name if len(sources) == 1 else f"{name}: {one.name}") for one in sources]


def _timeline(studies: list[str | Path], request: Request, left_out: Counter[str]) -> Timeline | None:
    if not studies:
        if request.bands:
            raise StimdriveError("--band names a band of a STUDY.toml, and none was given.")
        return None
    if len(studies) > 1 or request.stimuli is not None:
        raise StimdriveError(
            f"{studies[0]} names its own stimuli, so it takes no --stimuli and no second study."
        )
    if request.reading.label or request.reading.group or request.reading.where:
        raise StimdriveError(f"--label, --group and --where are for tables, and {studies[0]} is a study.")
    from stimdrive.analysis.geometry.timelines import Timeline

    return Timeline(Path(studies[0]), left_out)


def _stimuli(request: Request) -> Stimuli | None:
    if request.stimuli is None:
        tables = any(is_table_file(one) for _, one in [*named(request.inputs), *named(request.brains)])
        for flag in () if tables else ("label", "group", "where"):
            if getattr(request.reading, flag):
                raise StimdriveError(f"--{flag} names a column of a table. Give that table as --stimuli.")
        return None
    return given_stimuli(request.stimuli, request.reading)


def _table(
    table: Table, request: Request, stimuli: Stimuli | None, left_out: Counter[str], repeats: bool
) -> tuple[list[Source], Stimuli]:
    from stimdrive.analysis.geometry.response_tables import table_people
    from stimdrive.recordings.sentence_tables import Columns

    reading, own = request.reading, request.stimuli is None
    if not request.response and not any(map(table.is_numeric, table.columns)):
        raise StimdriveError(
            f"{table.path} has no responses. If it holds the sentences, pass it as --stimuli."
        )
    # With --stimuli, a condition may be on a column of that table alone.
    table = table.where(
        [one for one in reading.where if own or table.find(one.partition("=")[0], flag="--where")]
    )
    columns = Columns(
        reading.text,
        request.response,
        request.participant,
        request.target_column,
        reading.group if own else None,
    )
    return table_people(table, columns, reading, stimuli, left_out, repeats)
