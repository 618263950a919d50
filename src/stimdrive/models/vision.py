"""The layers of a vision model, such as a ResNet or a vision transformer, for a batch of pictures."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.errors import StimdriveError
from stimdrive.base.progress import Advance
from stimdrive.models.loading import Source, fingerprint_of, untrained
from stimdrive.models.workers import run_batches

Picture = NDArray[np.uint8]
"""Red, green and blue, shape (height, width, 3)."""

BLANK: Picture = np.full((224, 224, 3), 128, np.uint8)


class VisionModel:
    """Layer 0 is the embeddings or the stem, and layer N the output of block or stage N."""

    def __init__(self, source: Source, seed: int | None = None) -> None:
        """With a `seed`, it has the weights of before training."""
        self.name, self.revision = source.name, source.revision
        if seed is None:
            module = source.module("AutoModel", dtype=torch.float32)
        else:
            module = untrained("AutoModel", source.load("AutoConfig"), seed).eval().requires_grad_(False)
        # Models such as CLIP hold a text tower too.
        self.module = getattr(module, "vision_model", module)
        if self.module.main_input_name != "pixel_values":
            raise StimdriveError(f"The model {self.name} does not read pictures.")
        self.processor = source.load("AutoImageProcessor", backend="pil")
        self.widths = [layer.shape[1] for layer in self._layers(self.module, [BLANK])]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.module)

    def states(
        self,
        draw: Callable[[str], Picture],
        names: Sequence[str],
        devices: list[torch.device],
        advance: Advance = lambda done: None,
    ) -> Floats:
        """Every layer's mean over the picture, side by side, shape (n_names, sum(widths)).

        Always in float32: pictures of words differ so little that bfloat16 blurs them.
        """
        count = len(names)
        replicas = [
            copy.deepcopy(self.module).to(device, memory_format=torch.channels_last) for device in devices
        ]
        result = np.empty((count, sum(self.widths)), np.float32)

        def compute(device: int, batch: Ints) -> None:
            layers = self._layers(replicas[device], [draw(names[at]) for at in batch.tolist()])
            result[batch] = torch.cat(layers, 1).cpu().numpy()
            advance(len(batch))

        size = 4 if devices[0].type == "cpu" else 64
        run_batches(compute, np.split(np.arange(count), range(size, count, size)), devices)
        return result

    def _layers(self, module: Any, pictures: list[Picture]) -> list[Tensor]:
        pixels = self.processor(pictures, return_tensors="pt", input_data_format="channels_last").pixel_values
        pixels = pixels.to(module.device, memory_format=torch.channels_last)
        states = module(pixel_values=pixels, output_hidden_states=True).hidden_states
        # Feature maps are (picture, channel, y, x), and patches (picture, patch, channel).
        return [state.mean((2, 3) if state.ndim == 4 else 1) for state in states]


def load_vision_model(name: str, revision: str | None = None) -> VisionModel:
    return _load(Source.of(name, revision))


_load = lru_cache(maxsize=1)(VisionModel)
