"""Contextual bands: a language model's layers at each word of a story."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import pairwise

import numpy as np

from stimdrive.base.arrays import Floats, Ints, offsets_of, slices_of
from stimdrive.base.errors import StimdriveError, located
from stimdrive.base.progress import Advance, progress
from stimdrive.encoders.features import contexts
from stimdrive.encoders.features.cache import Entry
from stimdrive.encoders.features.layers import check_fingerprint, pin_layers
from stimdrive.encoders.features.recipes import Contextual, Static
from stimdrive.encoders.scoring import TOLERANCE, calibration_sentences
from stimdrive.models.language_model import LanguageModel, load_model
from stimdrive.models.runner import Runner
from stimdrive.models.tokens import Tokens
from stimdrive.models.word_states import Passages, spelt

CONTEXT = 512
# Of the model's window, for its special tokens and for a substitute that is longer than the true word.
SPARE_TOKENS = 32
# Numbers computed between two saves. Several stories at once keep every core busy.
STEP_VALUES = 10**7
_CHECKED_WORDS = 160


def language_model(recipe: Contextual | Static) -> LanguageModel:
    model = load_model(recipe.model, recipe.revision)
    check_fingerprint(recipe.model, recipe.fingerprint, model.fingerprint)
    return model


def pin_contextual(recipe: Contextual) -> Contextual:
    model = language_model(recipe)
    if recipe.context and recipe.context > model.window:
        raise StimdriveError(
            f"context = {recipe.context:,} is too long: {model.name} takes at most {model.window:,} tokens."
        )
    depths = [model.module.config.get_text_config().hidden_size] * (model.n_layers + 1)
    return pin_layers(recipe, model, depths).pinned(context=context_within(model, recipe.context or CONTEXT))


def context_within(model: LanguageModel, context: int) -> int:
    return min(context, max(model.window - SPARE_TOKENS, model.window // 2))


def pass_of(recipe: Contextual) -> tuple[object, ...]:
    """What the bands that can share one forward pass have in common."""
    return recipe.fingerprint, recipe.context, recipe.seed if recipe.scrambled else None, recipe.precision


def entry(recipe: Contextual, words: Sequence[str], layer: int) -> Entry:
    return Entry(recipe.kind, pass_of(recipe), layer, "\n".join(words))


def shared_passes(recipes: Sequence[Contextual], device: str) -> dict[tuple[object, ...], ForwardPass]:
    """One for each `pass_of` among these pinned recipes, through all of their layers."""
    return {
        key: ForwardPass([recipe for recipe in recipes if pass_of(recipe) == key], device)
        for key in dict.fromkeys(map(pass_of, recipes))
    }


class ForwardPass:
    def __init__(
        self, recipes: Sequence[Contextual], device: str, model: LanguageModel | None = None
    ) -> None:
        self.recipe, self.device = recipes[0], device
        self.layers = sorted({layer for recipe in recipes for layer in recipe.layers or ()})
        self.model = model or language_model(self.recipe)

    def fill_cache(self, stories: Sequence[Sequence[str]]) -> None:
        """Compute and keep the stories that the cache lacks."""
        distinct = dict.fromkeys(tuple(words) for words in stories)
        left = [
            words
            for words in distinct
            if not all(entry(self.recipe, words, layer).exists() for layer in self.layers)
        ]
        sizes = np.array(list(map(len, left)), np.int64)
        steps = offsets_of(sizes)[:-1] * len(self.layers) * self.model.width // STEP_VALUES
        with progress(f"Features from {self.recipe.model_name}", int(sizes.sum()), "words") as advance:
            for step in np.unique(steps):
                self._fill([left[at] for at in np.flatnonzero(steps == step)], advance)

    def starts(self, tokens: Tokens) -> Ints:
        return contexts.context_starts(tokens.lengths, self.recipe.context or CONTEXT)

    def runs(self, starts: Ints, first: int, stop: int) -> Iterator[contexts.Run]:
        if self.recipe.scrambled:
            return contexts.scrambled(starts, first, stop, self.recipe.seed)
        return contexts.in_order(starts, first, stop)

    def read(
        self, tokens: Tokens, runs: Sequence[contexts.Run], advance: Advance = lambda words: None
    ) -> dict[int, Floats]:
        """For each layer, a row for each word that the runs read."""
        states = self._passages(tokens, runs).states(
            self.runner, self.layers, self.precision, advance=advance
        )
        if not np.isfinite(states).all():
            raise StimdriveError(
                f'{self.model.name} gave states that are not finite. Try precision = "float32".'
            )
        return dict(zip(self.layers, np.split(states, len(self.layers), axis=1), strict=True))

    def stories(self, stories: Sequence[Sequence[str]], advance: Advance) -> dict[int, Floats]:
        """For each layer, a row for each word of the stories."""
        tokens = spelt(self.model, [word for words in stories for word in words])
        bounds = offsets_of(np.array(list(map(len, stories))))
        runs = [
            (run + first, read)
            for first, stop in pairwise(bounds)
            for run, read in self.runs(self.starts(tokens.take(np.arange(first, stop))), 0, stop - first)
        ]
        return self.read(tokens, runs, advance)

    def _fill(self, stories: Sequence[Sequence[str]], advance: Advance) -> None:
        for layer, states in self.stories(stories, advance).items():
            for words, own in zip(stories, slices_of(map(len, stories)), strict=True):
                entry(self.recipe, words, layer).write(states[own])

    def _passages(self, tokens: Tokens, runs: Sequence[contexts.Run]) -> Passages:
        orders, read = zip(*runs, strict=True)
        joined = Tokens(np.concatenate(orders), offsets_of(np.array(list(map(len, orders)))))
        with located(lambda _: "A word is far too long to be one, and with its context"):
            return Passages.of(self.model, tokens, joined, np.array(read))

    @cached_property
    def runner(self) -> Runner:
        return Runner(self.model, self.layers[-1], self.device)

    @cached_property
    def precision(self) -> str:
        return self.checked_precision(_CHECKED_WORDS if self.model.causal else _CHECKED_WORDS // 4)

    def checked_precision(self, count: int, tolerance: float = TOLERANCE) -> str:
        """The fastest that agrees with float32 on so many words of a fixed text."""
        if self.recipe.precision == "float32":
            return "float32"
        words = " ".join(calibration_sentences()).split()[:count]
        tokens = spelt(self.model, words)
        passages = self._passages(tokens, list(contexts.in_order(self.starts(tokens), 0, len(words))))
        return agreeing_precision(
            self.runner, self.layers, partial(passages.states, self.runner, self.layers), tolerance
        )


def agreeing_precision(
    runner: Runner, layers: Sequence[int], states: Callable[[str], Floats], tolerance: float
) -> str:
    """The fastest precision whose `states`, the layers side by side, agree with float32's. Some models have none."""
    exact = cache(lambda: states("float32"))

    def agrees(precision: str) -> bool:
        errors = np.square((states(precision) - exact()) / np.maximum(exact().std(0), 1e-12))
        return bool(np.sqrt(errors.reshape(len(errors), len(layers), -1).mean((0, 2))).max() <= tolerance)

    return next(name for name in runner.engines if name == "float32" or agrees(name))
