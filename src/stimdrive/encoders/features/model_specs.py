"""The models that a user lists for a comparison, before any is loaded."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.text import suffixes

if TYPE_CHECKING:
    from stimdrive.encoders.features.representations import Representation

Function = Callable[[list[str]], Any]
"""From texts to an array of shape (n_texts, width) or (n_texts, n_layers, width)."""
ModelName = str | PathLike[str] | Function
Kind = Literal["network", "static", "vectors", "function"]

VECTOR_SUFFIXES = (".txt", ".vec", ".bin")
_STEP = re.compile(r"(?:step|checkpoint|ckpt|epoch|iter)[-_]?(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class ModelSpec:
    kind: Kind
    name: str
    """A hub name, a folder, a file of vectors, or FILE.py:FUNCTION."""
    model: str
    """What tables call it, and its untrained twins."""
    revision: str | None = None
    seed: int | None = None
    """Of an untrained twin."""
    series: str | None = None
    step: int | None = None
    """A training checkpoint's place in its `series`."""
    function: Function | None = None

    @property
    def label(self) -> str:
        return self.model if self.seed is None else f"{self.model} (untrained, seed {self.seed})"

    def load(self, device: str = "auto", precision: str = "float32") -> Representation:
        """`precision` is float32, or auto: the fastest that agrees with it."""
        from stimdrive.encoders.features.representations import load_representation

        return load_representation(self, device, precision)


def model_specs(names: ModelName | Sequence[ModelName], untrained: int = 0, seed: int = 0) -> list[ModelSpec]:
    """Each model, and then `untrained` twins of each. A series of checkpoints has one set, and a function none."""
    if untrained < 0:
        raise StimdriveError(f"--untrained counts seeds, so it cannot be {untrained}.")
    listed = names if isinstance(names, Sequence) and not isinstance(names, str) else [names]
    specs = list(dict.fromkeys(spec for name in listed for spec in _parse(name)))
    specs = [replace(spec, model=model) for spec, model in zip(specs, _distinct(specs), strict=True)]
    latest = sorted((spec for spec in specs if spec.kind != "function"), key=lambda spec: spec.step or 0)
    twinned = {spec.series or spec.model: spec for spec in latest}.values()
    return specs + [
        replace(spec, seed=seed + at) for spec in specs if spec in twinned for at in range(untrained)
    ]


def _parse(given: ModelName) -> list[ModelSpec]:
    if callable(given):
        name = getattr(given, "__name__", type(given).__name__).strip("<>")
        return [ModelSpec("function", name, name, function=given)]
    name = str(given).strip()
    if not name:
        raise StimdriveError("A model's name is empty.")
    path, (stem, _, ending) = Path(name).expanduser(), name.rpartition(":")
    if name.endswith(".py"):
        raise StimdriveError(f"Name the function too, as in {name}:FUNCTION.")
    if stem.endswith(".py"):
        return [ModelSpec("function", name, ending)]
    if stem and ending == "static":
        return [replace(one, kind="static", model=f"{one.model}:static", series=None) for one in _parse(stem)]
    if path.is_dir():
        path = path.absolute() if path.name not in ("", "..") else path.resolve()
        if step := _STEP.search(path.name):
            series = path.parent.name + "/" + path.name[: step.start()].rstrip("-_")
            return [ModelSpec("network", str(path), path.name, None, None, series.rstrip("/"), int(step[1]))]
        return [ModelSpec("network", str(path), path.name)]
    if path.is_file() or suffixes(path)[0] in VECTOR_SUFFIXES:
        return [ModelSpec("vectors", str(path.absolute()), path.name)]
    hub, _, revisions = name.partition("@")
    short = hub.rpartition("/")[2]
    if not revisions:
        return [ModelSpec("network", hub, short)]
    steps = {revision.strip(): _STEP.search(revision) for revision in revisions.split(",")}
    if "" in steps:
        raise StimdriveError(f"{quoted(name, 200)} has an empty revision. Write MODEL@REVISION,REVISION.")
    return [
        ModelSpec(
            "network", hub, f"{short}@{own}", own, None, hub if step else None, int(step[1]) if step else None
        )
        for own, step in steps.items()
    ]


def _distinct(specs: Sequence[ModelSpec]) -> list[str]:
    """Models of one short name are told apart by their owner or folder, or else by a number."""
    counts = Counter(spec.model for spec in specs)
    names = [
        f"{Path(spec.name).parent.name}/{spec.model}".lstrip("/") if counts[spec.model] > 1 else spec.model
        for spec in specs
    ]
    return [
        f"{name} #{names[: at + 1].count(name)}" if names.count(name) > 1 else name
        for at, name in enumerate(names)
    ]
