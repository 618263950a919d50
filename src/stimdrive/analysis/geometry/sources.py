"""A source gives responses to the stimuli: a model's layers, an array, or a participant's brain."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from stimdrive.base.arrays import Floats
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.recordings.arrays import ARRAYS, contents, opened, read_array

type Layer = int | None
"""None for a source that has no layers."""
type Batch = dict[Layer, Floats]
"""Consecutive stimuli in each layer, shape (n, n_units), or (n_repeats, n, n_units)."""

# The correlation of consecutive rows from which an array looks like a time series.
SERIAL_R = 0.2
# A longer first axis, if it is longer than the stimuli's too, has probably changed places with them.
LONGEST_FIRST_AXIS = 100


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    batches: Callable[[], Iterable[Batch]]
    n_stimuli: int | None = None
    """Known beforehand, unless it is a model."""
    files: tuple[Path, ...] = ()
    n_repeats: int = 1
    record: dict[str, object] = field(default_factory=dict)
    """What a manifest says of a model. Its revision is known once it has been loaded."""

    @classmethod
    def of(cls, name: str, layers: Batch, *files: Path) -> Self:
        *repeats, n_stimuli, _ = next(iter(layers.values())).shape
        return cls(name, lambda: [layers], n_stimuli, files, *repeats)

    def whole(self) -> Iterator[tuple[Layer, Floats]]:
        """Each layer's responses to all stimuli."""
        batches = list(self.batches())
        for layer in batches[0]:
            parts = [batch[layer] for batch in batches]
            yield layer, parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-2)


def label_of(source: str, layer: Layer) -> str:
    return source if layer is None else f"{source}, layer {layer}"


def distinct(sources: Sequence[Source]) -> list[Source]:
    """The sources, with a number after any name that has come before."""
    seen: Counter[str] = Counter()
    renamed = []
    for one in sources:
        seen[one.name] += 1
        renamed.append(replace(one, name=f"{one.name} ({seen[one.name]})") if seen[one.name] > 1 else one)
    return renamed


class Failures(dict[str, str]):
    """Why each of these sources or layers has no result."""

    @contextmanager
    def of(self, name: str) -> Iterator[None]:
        """Note an error of any class in the block, since a user's own model may raise any, and go on."""
        try:
            yield
        except StimdriveError as error:
            self[name] = str(error)
        except Exception as error:
            self[name] = f"{type(error).__name__}: {error}"

    def __str__(self) -> str:
        by_cause: dict[str, list[str]] = {}
        for name, cause in self.items():
            by_cause.setdefault(cause, []).append(name)
        return "\n".join(f"{some_of(names)}: {cause}" for cause, names in by_cause.items())


def some_of(names: Sequence[str]) -> str:
    return "; ".join(names[:3]) + f"; {len(names) - 3} more" * (len(names) > 3)


def is_array(name: object) -> bool:
    return isinstance(name, np.ndarray) or (isinstance(name, str | Path) and _file_and_key(name) is not None)


def read_arrays(
    given: str | Path | Floats, dimensions: Sequence[int], axes: str
) -> list[tuple[str, Floats, Path | None]]:
    """The arrays of FILE or FILE:KEY, each with its name and file. A .npy file is mapped, and not read yet."""
    if isinstance(given, np.ndarray):
        found: list[tuple[str, Floats, Path | None]] = [("array", given, None)]
    else:
        path, key = _file_and_key(given) or (Path(given), "")
        stored = contents(path)
        if "" in stored:
            with opened(path) as file:
                found = [(path.stem, file[""], path)]
        else:
            tables = [name for name, one in stored.items() if len(one.shape) > 1 and one.dtype.kind in "biuf"]
            if not key and not tables:
                raise StimdriveError(
                    f"{path} has no array of stimuli by units. It has {listed(stored) or 'none'}."
                )
            keys = [key] if key else tables
            found = [
                (f"{path.stem}:{name}" if len(tables) > 1 else path.stem, read_array(path, name), path)
                for name in keys
            ]
    for name, values, file_path in found:
        if values.dtype.kind not in "biuf" or not values.size or values.ndim not in dimensions:
            raise StimdriveError(
                f"{file_path or 'The input'}: {quoted(name)} is {values.dtype}, of shape {values.shape}.\n"
                f"It should hold real numbers, with the axes {axes}."
            )
    return found


def array_sources(given: str | Path | Floats, first_axis: str, layers: Sequence[int]) -> list[Source]:
    """`first_axis` says what the first of three axes holds: "layers", "repeats" or "participants"."""
    sources = []
    axes = f"(stimuli, units) or ({first_axis}, stimuli, units)"
    dimensions = (2, 3) if first_axis == "repeats" else (2, 3, 4)
    axes += "" if first_axis == "repeats" else f" or ({first_axis}, repeats, stimuli, units)"
    for name, values, path in read_arrays(given, dimensions, axes):
        files = [path] if path else []
        if values.ndim > 2 and len(values) > max(LONGEST_FIRST_AXIS, values.shape[-2]):
            raise StimdriveError(
                f"{name} has the shape {values.shape}, which would be {len(values):,} {first_axis} of "
                f"{values.shape[-2]:,} stimuli.\nSave it with the axes {axes}."
            )
        if values.ndim == 2 or first_axis == "repeats":
            sources.append(Source.of(name, {None: values}, *files))
        elif first_axis == "participants":
            sources += [Source.of(f"{name} {at + 1}", {None: one}, *files) for at, one in enumerate(values)]
        else:
            chosen = chosen_layers(name, range(len(values)), layers)
            sources.append(Source.of(name, {layer: values[layer] for layer in chosen}, *files))
    return sources


def chosen_layers(name: str, available: Sequence[int], wanted: Sequence[int]) -> list[int]:
    """All by default. A negative layer counts from the end."""
    chosen = [available[one] if -len(available) <= one < 0 else one for one in wanted]
    if len(available) == 1 or not wanted:
        return list(available)
    if missing := [one for one in chosen if one not in available]:
        raise StimdriveError(f"{name} has no layer {missing[0]}: it has {available[0]} to {available[-1]}.")
    return sorted(set(chosen))


def check_finite(values: Floats, first_row: int = 0) -> None:
    if not (finite := np.isfinite(values)).all():
        *_, row, unit = np.unravel_index(finite.argmin(), finite.shape)
        raise StimdriveError(
            f"Its value for stimulus {first_row + row + 1:,} in unit {unit + 1:,} is NaN or infinite, counting from 1. "
            "Remove that stimulus or unit."
        )


def looks_serial(values: Floats, lag: int = 1, least: float = SERIAL_R) -> bool:
    """Whether stimuli `lag` apart correlate by over `least`, and by more than independent ones would."""
    rows = np.array(values[..., :2000, :500], float, ndmin=3).mean(0)
    rows -= rows.mean(0)
    return bool((rows[lag:] * rows[:-lag]).sum() > max(least, 3 / np.sqrt(len(rows))) * np.square(rows).sum())


def _file_and_key(name: str | Path) -> tuple[Path, str] | None:
    file, _, key = str(name).rpartition(":")
    for path, own in [(Path(name), ""), (Path(file), key)]:
        if path.suffix.lower() in ARRAYS:
            return path.expanduser(), own
    return None
