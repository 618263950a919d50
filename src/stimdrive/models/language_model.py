"""A transformers model with its tokeniser."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from transformers.models.auto import modeling_auto

from stimdrive.base.errors import SentenceError, StimdriveError, quoted
from stimdrive.models.loading import Source, fingerprint_of, untrained
from stimdrive.models.tokens import Tokens

# Asked for when a model has no positions of its own to run out of.
NO_WINDOW = 1_000_000


class LanguageModel:
    """Layer N is transformers' `hidden_states[N]`: 0 is the embeddings, and the last includes any final norm."""

    def __init__(self, name: str, revision: str | None, module: Any, tokenizer: Any) -> None:
        self.name, self.revision = name, revision
        self.module, self.tokenizer = module.eval().requires_grad_(False), tokenizer
        self.causal = _is_causal(module.config)
        self.body = module.get_encoder() if module.config.is_encoder_decoder else module.base_model
        config = module.config.get_text_config()
        self.n_layers: int = config.num_hidden_layers
        self.width: int = self.body.get_input_embeddings().weight.shape[1]
        positions = getattr(config, "max_position_embeddings", None) or 0
        self.window: int = min(positions if positions > 0 else NO_WINDOW, tokenizer.model_max_length)

        marked = tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
        own = np.flatnonzero(np.logical_not(marked))
        if not len(own):
            raise StimdriveError(f"{name} has no usable tokeniser. Save it beside the weights.")
        self._lead, self._trail = int(own[0]), len(marked) - 1 - int(own[-1])
        self._backend = getattr(tokenizer, "backend_tokenizer", None)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.body)

    def encode(self, texts: Sequence[str], *, special: bool = False) -> list[list[int]]:
        """Token ids. Text that looks like a special token stays text."""
        if self._backend is None:
            encoded = self.tokenizer(list(texts), add_special_tokens=special, split_special_tokens=True)
            return list(encoded["input_ids"])
        self._backend.encode_special_tokens = True
        return [one.ids for one in self._backend.encode_batch_fast(texts, add_special_tokens=special)]

    def tokenize(self, sentences: Sequence[str]) -> Tokens:
        """Sentences as the model expects them: a start token only where its tokeniser adds one."""
        tokens = Tokens.from_lists(self.encode(sentences, special=True), self._lead, self._trail)
        lengths = tokens.lengths
        for index in np.flatnonzero((lengths > self.window) | (lengths <= self._lead + self._trail))[:1]:
            cause = (
                f"has {lengths[index]:,} tokens, and {self.name} takes at most {self.window:,}."
                if lengths[index] > self.window
                else f"has no token that {self.name} can read."
            )
            raise SentenceError(int(index), f"{quoted(sentences[index])} {cause}")
        return tokens

    def check_layer(self, layer: int) -> None:
        if not 0 <= layer <= self.n_layers:
            raise StimdriveError(
                f"--layer {layer} is out of range: {self.name} has layers 0 to {self.n_layers}."
            )


def load_model(name: str, revision: str | None = None, *, auto_class: str | None = None) -> LanguageModel:
    """Load a model by hub name or folder. `auto_class` names a transformers class with a task head."""
    return _load(Source.of(name, revision), auto_class)


def load_once(name: str, revision: str | None = None, seed: int | None = None) -> LanguageModel:
    """One of many models, which is not kept for later. With a `seed`, it has the weights of before training."""
    return _read(Source.of(name, revision), None, seed)


@lru_cache(maxsize=4)
def _load(source: Source, auto_class: str | None) -> LanguageModel:
    return _read(source, auto_class)


def _read(source: Source, auto_class: str | None, seed: int | None = None) -> LanguageModel:
    name, config = source.name, source.load("AutoConfig")
    loader = auto_class or ("AutoModelForCausalLM" if _is_causal(config) else "AutoModel")
    module = source.module(loader) if seed is None else untrained(loader, config, seed)
    if module.main_input_name != "input_ids":
        raise StimdriveError(f"The model {name} does not read text.")
    return LanguageModel(name, source.revision, module, source.load("AutoTokenizer"))


def _is_causal(config: Any) -> bool:
    kind = config.model_type
    if config.is_encoder_decoder or kind not in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return False
    if kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES:
        return bool(getattr(config, "is_decoder", False))
    headless = config.architectures and config.architectures[0].endswith("Model")
    has_head = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[kind] in (config.architectures or [])
    return bool(has_head or not headless or getattr(config, "tie_word_embeddings", False))
