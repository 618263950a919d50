"""One model's result on one benchmark, and what any benchmark can do."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from stimdrive.analysis.comparison.ceilings import Ceiling
from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.checkpoints import Arrays
from stimdrive.encoders.features.representations import Representation
from stimdrive.stats.correlation import Estimate


@dataclass(frozen=True)
class Method:
    """What the user chose for all benchmarks."""

    protocol: str = "default"
    pooling: str = "mean"
    context: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class Score:
    estimate: Estimate
    curve: Floats = field(default_factory=lambda: np.empty((0, 2)))
    """Each layer's own score and its standard error."""
    chosen: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The layer of each fold."""

    def arrays(self) -> Arrays:
        own = self.estimate
        return {
            "value": np.array([own.value, own.freedom]),
            "parts": own.parts,
            "curve": self.curve,
            "chosen": self.chosen,
        }

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        value, freedom = arrays["value"].tolist()
        return cls(Estimate(value, arrays["parts"], freedom), arrays["curve"], arrays["chosen"])


@dataclass
class Notes:
    """What reading a benchmark's data found."""

    files: list[Path] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    left_out: dict[str, int] = field(default_factory=dict)


class Scorer(Protocol):
    """A benchmark with its data read and checked."""

    @property
    def description(self) -> str: ...

    @property
    def content(self) -> list[Any]:
        """The arrays and texts that scores depend on."""

    def ceiling(self) -> Ceiling | None: ...

    def baselines(self) -> dict[str, Score]: ...

    def score(self, model: Representation, device: str) -> Score | None:
        """None for a model of a kind that cannot be scored."""
