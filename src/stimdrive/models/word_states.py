"""A language model's state at each word, given the words before it and never those after."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from stimdrive.base.arrays import Floats, Ints, offsets_of, ranges
from stimdrive.base.devices import to_device
from stimdrive.base.errors import SentenceError
from stimdrive.base.progress import Advance
from stimdrive.base.scripts import UNSPACED
from stimdrive.models.language_model import LanguageModel
from stimdrive.models.runner import Runner
from stimdrive.models.states import States
from stimdrive.models.tokens import Tokens
from stimdrive.models.word_tokens import encode_pieces


def spelt(model: LanguageModel, words: Sequence[str]) -> Tokens:
    """Each word's tokens as it has them inside a text, which lets words be moved and replaced freely."""
    return encode_pieces(model, [("" if UNSPACED.match(word) else " ", word) for word in words])


@dataclass(frozen=True)
class Passages:
    """Texts for the model, and the places in them that are read."""

    tokens: Tokens
    places: Tokens
    """For each text, the positions of the last tokens of the words that are read."""

    @classmethod
    def of(
        cls, model: LanguageModel, words: Tokens, runs: Tokens, read: Ints, *, ahead: bool = False
    ) -> Self:
        """Each of `runs` lists some of `words` in order, and its last `read` are wanted.

        With `ahead`, a masked model may see the whole run from each word.
        """
        owners = np.arange(len(runs))
        if not (model.causal or ahead):
            # This model looks ahead, so each word gets a text that ends with it.
            owners, lengths = np.repeat(owners, read), ranges(runs.lengths - read + 1, read)
            runs = Tokens(runs.ids[ranges(runs.offsets[owners], lengths)], offsets_of(lengths))
            read = np.ones(len(runs), np.int64)
        (lead, trail), own = _marks(model), words.take(runs.ids)
        starts = own.offsets[runs.offsets]
        lengths = np.diff(starts) + len(lead) + len(trail)
        for at in np.flatnonzero(lengths > model.window)[:1]:
            raise SentenceError(
                int(owners[at]), f"{lengths[at]:,} tokens are too many: {model.name} takes {model.window:,}."
            )
        offsets = offsets_of(lengths)
        ids = np.empty(offsets[-1], np.int32)
        ids[ranges(offsets[:-1] + len(lead), np.diff(starts))] = own.ids
        ids[offsets[:-1, None] + np.arange(len(lead))] = lead
        ids[offsets[1:, None] + np.arange(-len(trail), 0)] = trail
        ends = own.offsets[ranges(runs.offsets[1:] - read + 1, read)] - np.repeat(starts[:-1], read)
        places = Tokens(np.maximum(ends + len(lead) - 1, 0), offsets_of(read))
        return cls(Tokens(ids, offsets, len(lead), len(trail)), places)

    def states(
        self,
        runner: Runner,
        layers: Sequence[int],
        precision: str = "float32",
        weights: Floats | None = None,
        advance: Advance = lambda words: None,
    ) -> Floats:
        """A row for each word that is read, in order: the layers side by side, times `weights` if given."""
        places, parts = self.places, []
        on_device = {
            d: to_device(weights.astype(np.float32), d) for d in runner.devices if weights is not None
        }

        def read(states: States) -> None:
            own = places.take(states.texts)
            rows = states.rows.ids[np.repeat(states.rows.offsets[:-1], own.lengths) + own.ids]
            at = to_device(rows.astype(np.int64), states.hidden[layers[0]].device)
            values = torch.cat([states.hidden[layer][at] for layer in layers], dim=1)
            if on_device:
                values = values @ on_device.get(values.device, on_device[runner.devices[0]])
            parts.append((ranges(places.offsets[states.texts], own.lengths), values.cpu().numpy()))
            advance(len(rows))

        runner.engine(precision).run(self.tokens, set(layers), read)
        result = np.empty((len(places.ids), parts[0][1].shape[1]), np.float32)
        while parts:
            words, values = parts.pop()
            result[words] = values
        return result


def _marks(model: LanguageModel) -> tuple[list[int], list[int]]:
    """The special tokens before and after a text.

    A causal model's first state is a thousand times the size of the others, so a start token takes that place.
    """
    probe, tokenizer = model.tokenize(["a"]), model.tokenizer
    lead, trail = probe.ids[: probe.lead].tolist(), probe.ids[len(probe.ids) - probe.trail :].tolist()
    if not model.causal:
        return lead, trail
    starts = [token for token in (tokenizer.bos_token_id, tokenizer.eos_token_id) if token is not None]
    return lead or starts[:1], []
