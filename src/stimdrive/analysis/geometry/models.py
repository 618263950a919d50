"""Models as sources. Each is loaded when its turn comes, and not kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from stimdrive.analysis.geometry.sources import Batch, Source, chosen_layers
from stimdrive.analysis.geometry.stimuli import Stimuli
from stimdrive.base.errors import StimdriveError, located, quoted
from stimdrive.base.progress import progress
from stimdrive.encoders.features.model_specs import ModelName, ModelSpec, model_specs

if TYPE_CHECKING:
    from stimdrive.analysis.geometry.timelines import Timeline
    from stimdrive.encoders.features.representations import Representation

type Record = dict[str, object]


@dataclass(frozen=True)
class ModelOptions:
    layers: Sequence[int] = ()
    pooling: str = "mean"
    untrained: int = 0
    device: str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        if self.pooling not in ("last", "mean"):
            raise StimdriveError(f"--pooling takes last or mean, not {quoted(self.pooling)}.")

    def specs(self, names: Sequence[ModelName]) -> list[ModelSpec]:
        if self.device not in ("auto", "cpu"):
            from stimdrive.base.devices import find_devices

            find_devices(self.device)
        return model_specs(names, self.untrained, self.seed)


def model_sources(
    names: Sequence[ModelName], stimuli: Stimuli | None, timeline: Timeline | None, options: ModelOptions
) -> list[Source]:
    specs = options.specs(names)
    if stimuli is None:
        raise StimdriveError(
            f"{quoted(str(names[0]), 200)} is not an array file, so it is taken for a model, which needs stimuli.\n"
            "Pass --stimuli with a file of sentences, a folder of pictures or a film."
        )
    if timeline:
        read = partial(_stories, timeline)
    else:
        read = partial(_sentences if stimuli.kind == "sentences" else _pictures, stimuli)
        if stimuli.kind == "sentences":
            next(iter(stimuli.batches()), None)  # A fault in the table is no model's own.
    records = [record_of(spec) for spec in specs]
    return [
        Source(spec.label, partial(read, spec, options, record), files=files_of(spec), record=record)
        for spec, record in zip(specs, records, strict=True)
    ]


def record_of(spec: ModelSpec) -> Record:
    """Folders are left out, since a manifest is made to be published."""
    on_hub = spec.kind in ("network", "static") and not Path(spec.name).is_dir()
    return {"model": spec.name if on_hub else Path(spec.name).name, "untrained_seed": spec.seed}


def files_of(spec: ModelSpec) -> tuple[Path, ...]:
    return (Path(spec.name),) if spec.kind == "vectors" and Path(spec.name).is_file() else ()


def load_text_model(
    spec: ModelSpec, options: ModelOptions, record: Record
) -> tuple[Representation, list[int]]:
    """The model and its chosen layers."""
    model = spec.load(options.device)
    if network := getattr(model, "model", None):
        record |= {"revision": network.revision, "fingerprint": network.fingerprint}
    return model, chosen_layers(spec.label, model.layers, options.layers)


def _sentences(stimuli: Stimuli, spec: ModelSpec, options: ModelOptions, record: Record) -> Iterator[Batch]:
    model, layers = load_text_model(spec, options, record)
    done = 0
    with progress(spec.label, stimuli.count) as advance:
        for texts in stimuli.batches():
            with located(lambda index: f"Sentence {done + index + 1:,} of {stimuli.name}"):  # noqa: B023
                values = model.sentences(texts, options.pooling, layers, advance)
            done += len(texts)
            yield dict(zip(layers, values, strict=True))


def _stories(timeline: Timeline, spec: ModelSpec, options: ModelOptions, record: Record) -> Iterator[Batch]:
    stories = [one.words().words for one in timeline.stories]
    model, layers = load_text_model(spec, options, record)
    with progress(spec.label, sum(map(len, stories)), "words") as advance:
        for at, words in enumerate(stories):
            values = model.words([words], None, layers, advance)
            yield {layer: timeline.from_words(at, own) for layer, own in zip(layers, values, strict=True)}


def _pictures(stimuli: Stimuli, spec: ModelSpec, options: ModelOptions, record: Record) -> Iterator[Batch]:
    from stimdrive.base.devices import find_devices
    from stimdrive.models import loading
    from stimdrive.models.vision import VisionModel

    if spec.kind != "network":
        raise StimdriveError(f"It reads text, and {stimuli.name} has {stimuli.kind}.")
    model = VisionModel(loading.Source.of(spec.name, spec.revision), spec.seed)
    record |= {"revision": model.revision, "fingerprint": model.fingerprint}
    layers = chosen_layers(spec.label, range(len(model.widths)), options.layers)
    with progress(spec.label, stimuli.count, stimuli.kind) as advance:
        for pictures in stimuli.batches():
            by_name = {str(at): one for at, one in enumerate(pictures)}
            states = model.states(by_name.__getitem__, list(by_name), find_devices(options.device), advance)
            each = np.split(states, np.cumsum(model.widths)[:-1], axis=1)
            yield {layer: each[layer] for layer in layers}
