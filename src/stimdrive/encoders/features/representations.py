"""One interface to any model of text: a network, word vectors, or a user's function."""

import hashlib
import runpy
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stimdrive.base.arrays import Floats, offsets_of
from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.progress import Advance
from stimdrive.base.text import check_file
from stimdrive.encoders.features.cache import content_hash
from stimdrive.encoders.features.model_specs import Function, ModelSpec, model_specs
from stimdrive.encoders.features.recipes import Contextual, Static
from stimdrive.encoders.features.static import pin_static, static_vectors
from stimdrive.encoders.features.words import report_unknown
from stimdrive.stimuli.spoken import bare

if TYPE_CHECKING:
    from stimdrive.models.language_model import LanguageModel
    from stimdrive.models.runner import Runner

__all__ = ["ModelSpec", "Representation", "load_representation", "model_specs"]

# A masked model or a function must not see ahead, so each word takes a pass of its own through its context.
SHORT_CONTEXT = 32
# Below this many words, preparing a reduced precision takes longer than it saves.
WORTH_REDUCING = 3000
# Rounding may add this much to any layer, in standard deviations: 1% of its variance.
TOLERANCE = 0.1
_TEXTS_A_CALL = 256


class Representation(ABC):
    """Results are float32, with one entry for each of `layers`, or by default for every layer."""

    label: str
    layers: list[int]
    identity: Any = None
    """All that changes its vectors, for a cache key. None where that cannot be known."""
    predictor: LanguageModel | None = None
    """The model itself, if it predicts the next word."""
    contextual = True
    _expected = 0

    @property
    def provenance(self) -> dict[str, Any]:
        return {"identity": self.identity}

    def sentences(
        self,
        texts: Sequence[str],
        pooling: str = "mean",
        layers: Sequence[int] | None = None,
        advance: Advance = lambda texts: None,
    ) -> Floats:
        """Each text alone, shape (n_layers, n_texts, width). `pooling` is last or mean."""
        if pooling not in ("last", "mean"):
            raise StimdriveError(f"--pooling takes last or mean, not {quoted(pooling)}.")
        return self._checked(self._sentences(texts, pooling, self._chosen(layers), advance))

    def words(
        self,
        texts: Sequence[Sequence[str]],
        context: int | None = None,
        layers: Sequence[int] | None = None,
        advance: Advance = lambda words: None,
    ) -> Floats:
        """Each word given up to `context` tokens that end with it, shape (n_layers, n_words, width)."""
        return self._checked(self._words(texts, self.context(context), self._chosen(layers), advance))

    def in_place(
        self,
        texts: Sequence[Sequence[str]],
        places: Sequence[range],
        layers: Sequence[int] | None = None,
        advance: Advance = lambda words: None,
    ) -> Floats:
        """The words at `places` of each text, shape (n_layers, n_words, width). A masked model sees the whole text."""
        return self._checked(self._in_place(texts, places, self._chosen(layers), advance))

    def _in_place(
        self, texts: Sequence[Sequence[str]], places: Sequence[range], layers: list[int], advance: Advance
    ) -> Floats:
        pairs = [(text, at) for text, own in zip(texts, places, strict=True) for at in own]
        if not self.contextual:
            return self._words([[text[at] for text, at in pairs]], 0, layers, advance)
        return self._sentences([" ".join(text[: at + 1]) for text, at in pairs], "last", layers, advance)

    def context(self, wanted: int | None) -> int:
        return wanted or SHORT_CONTEXT

    def expect(self, n_words: int) -> None:
        """Say how many words are about to come, in any number of calls."""
        self._expected = n_words

    @abstractmethod
    def _sentences(
        self, texts: Sequence[str], pooling: Any, layers: list[int], advance: Advance
    ) -> Floats: ...

    @abstractmethod
    def _words(
        self, texts: Sequence[Sequence[str]], context: int, layers: list[int], advance: Advance
    ) -> Floats: ...

    def _chosen(self, layers: Sequence[int] | None) -> list[int]:
        if unknown := [layer for layer in layers or () if layer not in self.layers]:
            raise StimdriveError(
                f"There is no layer {unknown[0]}: {self.label} has layers 0 to {self.layers[-1]}."
            )
        return list(layers or self.layers)

    def _checked(self, values: Floats) -> Floats:
        if not all(np.isfinite(layer).all() for layer in values):
            raise StimdriveError(f"{self.label} gave values that are not finite.")
        return values


def load_representation(spec: ModelSpec, device: str, precision: str) -> Representation:
    if spec.kind == "function":
        return _Called(spec)
    if spec.kind == "vectors":
        return _Vectors(spec, None)
    from stimdrive.models.language_model import load_once

    model = load_once(spec.name, spec.revision, spec.seed)
    return _Vectors(spec, model) if spec.kind == "static" else _Network(spec, model, device, precision)


def _content(model: LanguageModel) -> str:
    """A hub's commit, or a hash of every file that is read. A fingerprint would miss one ablated neuron."""
    from stimdrive.models.hub import FILES

    files = sorted({file for pattern in FILES for file in Path(model.name).glob(pattern)})
    return model.revision or hashlib.sha256("".join(map(content_hash, files)).encode()).hexdigest()[:32]


class _Network(Representation):
    def __init__(self, spec: ModelSpec, model: LanguageModel, device: str, precision: str) -> None:
        self.label, self.model, self.device, self.precision = spec.label, model, device, precision
        self.layers, self.predictor = list(range(model.n_layers + 1)), model if model.causal else None
        self.identity = ("network", _content(model), spec.seed, precision)
        self._precisions: dict[Any, str] = {}

    @property
    def provenance(self) -> dict[str, Any]:
        return super().provenance | {"revision": self.model.revision}

    def context(self, wanted: int | None) -> int:
        from stimdrive.encoders.features.contextual import CONTEXT, context_within

        return context_within(self.model, wanted or (CONTEXT if self.model.causal else SHORT_CONTEXT))

    @cached_property
    def _runner(self) -> Runner:
        from stimdrive.encoders.scoring import calibration_sentences
        from stimdrive.models.runner import Runner

        # Each model is calibrated anew, and a quarter of the sentences is enough for TOLERANCE.
        return Runner(self.model, None, self.device, calibration_sentences()[::4])

    def _exact(self, n_words: int) -> bool:
        return self.precision == "float32" or max(n_words, self._expected) < WORTH_REDUCING

    def _sentences(self, texts: Sequence[str], pooling: Any, layers: list[int], advance: Advance) -> Floats:
        from stimdrive.encoders.features.contextual import agreeing_precision

        tokens, readouts = self.model.tokenize(texts), [(layer, pooling) for layer in layers]
        precision = "float32"
        if not self._exact(len(tokens.ids)):
            sample = tokens.take(np.linspace(0, len(tokens) - 1, 24).astype(int))
            precision = agreeing_precision(
                self._runner, layers, partial(self._runner.pooled, sample, readouts), TOLERANCE
            )
        values = self._runner.pooled(tokens, readouts, precision, advance=advance)
        return values.reshape(len(texts), len(layers), -1).swapaxes(0, 1)

    def _words(
        self, texts: Sequence[Sequence[str]], context: int, layers: list[int], advance: Advance
    ) -> Floats:
        from stimdrive.encoders.features.contextual import ForwardPass

        recipe = Contextual().pinned(layers=tuple(layers), context=context)
        forward = ForwardPass([recipe], self.device, self.model)
        forward.runner, forward.precision = self._runner, "float32"
        if not self._exact(sum(map(len, texts))):
            if (key := (context, *layers)) not in self._precisions:
                # Rounding adds up over a context, so the check reads about as long a one.
                self._precisions[key] = forward.checked_precision(max(context * 3 // 4, 40), TOLERANCE)
            forward.precision = self._precisions[key]
        states = forward.stories([words for words in texts if words], advance)
        return np.array([states[layer] for layer in layers])

    def _in_place(
        self, texts: Sequence[Sequence[str]], places: Sequence[range], layers: list[int], advance: Advance
    ) -> Floats:
        from stimdrive.models.tokens import Tokens
        from stimdrive.models.word_states import Passages, spelt

        lengths = np.array(list(map(len, texts)))
        words, runs = (
            spelt(self.model, list(chain(*texts))),
            Tokens(np.arange(lengths.sum()), offsets_of(lengths)),
        )
        every = Passages.of(self.model, words, runs, lengths, ahead=True)
        read = [start + at for start, own in zip(runs.offsets[:-1], places, strict=True) for at in own]
        chosen = Tokens(every.places.ids[read], offsets_of(np.array(list(map(len, places)))))
        values = Passages(every.tokens, chosen).states(self._runner, layers, advance=advance)
        return values.reshape(len(read), len(layers), -1).swapaxes(0, 1)


class _Vectors(Representation):
    """A vector for each word, whatever its context. A sentence has the mean of its words', under any pooling."""

    contextual = False

    def __init__(self, spec: ModelSpec, model: LanguageModel | None) -> None:
        self.label, self.layers, self.model, self.seed = spec.label, [0], model, spec.seed
        if model is None:
            self.recipe = pin_static(Static(vectors=Path(spec.name)))
        self.identity = ("static", _content(model) if model else self.recipe.fingerprint, spec.seed)

    def _sentences(self, texts: Sequence[str], pooling: Any, layers: list[int], advance: Advance) -> Floats:
        words = [text.split() or [""] for text in texts]
        lengths = np.array(list(map(len, words)))
        sums = np.add.reduceat(self._words(words, 0, layers, lambda done: None), offsets_of(lengths)[:-1], 1)
        advance(len(texts))
        return np.asarray(sums / lengths[:, None], np.float32)

    def _words(
        self, texts: Sequence[Sequence[str]], context: int, layers: list[int], advance: Advance
    ) -> Floats:
        words = [bare(word) for text in texts for word in text]
        distinct = {word: at for at, word in enumerate(sorted(set(words)))}
        vectors = self._vectors(list(distinct))[[distinct[word] for word in words]]
        if self.model is None:
            unknown = [word for word, known in zip(words, vectors.any(1), strict=True) if not known]
            report_unknown(self.label, unknown, len(words), "They get a vector of zeros.")
        advance(len(words))
        return vectors[None]

    def _vectors(self, words: list[str]) -> Floats:
        if self.model:
            from stimdrive.models.gradient import word_vectors

            return word_vectors(self.model, words)
        if self.seed is None:
            return static_vectors(self.recipe, words)
        keys = [int.from_bytes(hashlib.sha256(word.lower().encode()).digest()[:8]) for word in words]
        width = self.recipe.n_features or 0
        return np.array(
            [np.random.default_rng([self.seed, key]).standard_normal(width, np.float32) for key in keys]
        )


class _Called(Representation):
    """The function pools as it likes. For a word, it is given the text that ends with that word."""

    def __init__(self, spec: ModelSpec) -> None:
        self.label, self.function = spec.label, spec.function or _imported(spec.name)

    @cached_property
    def layers(self) -> list[int]:  # type: ignore[override]
        return list(range(len(self._call(["The sun is out."]))))

    def _sentences(self, texts: Sequence[str], pooling: Any, layers: list[int], advance: Advance) -> Floats:
        parts: list[Floats] = []
        for start in range(0, len(texts), _TEXTS_A_CALL):
            part = self._call(list(texts[start : start + _TEXTS_A_CALL]))
            if len(part) != len(self.layers) or (parts and part.shape[2] != parts[0].shape[2]):
                raise StimdriveError(f"{self.label} changes its width or number of layers from call to call.")
            parts.append(part[layers])
            advance(part.shape[1])
        return np.concatenate(parts, 1)

    def _words(
        self, texts: Sequence[Sequence[str]], context: int, layers: list[int], advance: Advance
    ) -> Floats:
        ending = [
            " ".join(text[max(end - context, 0) : end]) for text in texts for end in range(1, len(text) + 1)
        ]
        return self._sentences(ending, "last", layers, advance)

    def _call(self, texts: list[str]) -> Floats:
        result = self.function(texts)
        values = np.asarray(
            result.detach().float().cpu() if hasattr(result, "detach") else result, np.float32
        )
        if values.ndim > 3 or values.shape[:1] != (len(texts),) or not values.size:
            raise StimdriveError(
                f"For {len(texts)} texts, {self.label} gave the shape {values.shape}. "
                "It should be (n_texts, width) or (n_texts, n_layers, width)."
            )
        return values.swapaxes(0, 1) if values.ndim == 3 else values.reshape(1, len(texts), -1)


def _imported(name: str) -> Function:
    file, _, attribute = name.rpartition(":")
    check_file(path := Path(file).expanduser())
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # For the modules beside it.
    function: Function | None = runpy.run_path(str(path)).get(attribute)
    if not callable(function):
        raise StimdriveError(f"{path} has no function {quoted(attribute)}.")
    return function
