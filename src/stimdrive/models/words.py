"""Probabilities of whole words under a causal language model.

A word's probability is the product over its tokens, with its leading space. But that is only the probability that
the text goes on with those letters: " cat" also begins " catalogue". The boundary correction (Pimentel and Meister
2024) multiplies by the probability that a space or the end of the text comes next, and divides by the same for
the word before, which has been charged for it already.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stimdrive.base.arrays import Floats, Ints, Mask, offsets_of, ranges
from stimdrive.base.errors import SentenceError, StimdriveError, quoted
from stimdrive.base.progress import Advance, rescaled
from stimdrive.base.scripts import UNSPACED
from stimdrive.models.guesses import first_token_guesses, first_token_samples
from stimdrive.models.language_model import LanguageModel, load_model
from stimdrive.models.likeliest import Search, search_words
from stimdrive.models.next_token import NextToken
from stimdrive.models.runner import Runner
from stimdrive.models.tokens import Tokens
from stimdrive.models.word_tokens import Kind, align_words, encode_pieces, separator

DEFAULT_MODEL = "openai-community/gpt2"
# In tokens. Some models would take a whole book at once, and more memory than a laptop has.
WIDEST_WINDOW = 4096
# Tokens of contexts and words that are laid out at a time.
_CHUNK_TOKENS = 2_000_000

# Sets of kinds of token.
_ANY = np.ones(len(Kind), bool)
_BOUNDARY = np.isin(list(Kind), [Kind.SPACE, Kind.END])
_BARE_BOUNDARY = np.isin(list(Kind), [Kind.SPACE, Kind.END, Kind.MARK])
_NO_SPACE = np.isin(list(Kind), [Kind.END, Kind.MARK, Kind.INNER])


@dataclass(frozen=True)
class WordValues:
    """One value a word, in bits. Text i has words `offsets[i]:offsets[i + 1]`."""

    surprisal: Floats
    entropy: Floats | None
    """Of the word's first token, before it is seen: a lower bound on the entropy over whole words."""
    offsets: Ints


class WordModel:
    """A word has no value (NaN) if it is blank, is unknown to the tokeniser, or has no token before it.

    `precision` is one of the runner's, or "fastest". int8 needs some typical sentences as `calibration`.
    """

    def __init__(
        self,
        name: str | LanguageModel = DEFAULT_MODEL,
        *,
        revision: str | None = None,
        device: str = "auto",
        precision: str = "float32",
        start_token: bool = True,
        boundary_correction: bool = True,
        calibration: Sequence[str] = (),
    ) -> None:
        self.model = model = load_model(name, revision) if isinstance(name, str) else name
        name = name if isinstance(name, str) else model.name
        if not model.causal:
            raise StimdriveError(
                f"{name} does not predict the next word, so it gives no word probabilities.\n"
                f"Choose a causal model, such as {DEFAULT_MODEL}."
            )
        marks = (model.tokenizer.bos_token_id, model.tokenizer.eos_token_id)
        self._start: list[int] = [token for token in marks if token is not None][: int(start_token)]
        if start_token and not self._start:
            raise StimdriveError(f"{name} has no start token. Pass --no-start-token.")
        self.start_token, self.boundary_correction = start_token, boundary_correction
        self.runner = Runner(model, device=device, calibration=calibration)
        self.precision = next(iter(self.runner.engines)) if precision == "fastest" else precision
        self.window = min(model.window, WIDEST_WINDOW)
        typical = self._started(Tokens.from_lists(model.encode(calibration)))
        self._next = NextToken(self.runner, self.precision, self.window, typical)

    def surprisal(
        self, texts: Sequence[Sequence[str]], *, entropy: bool = False, advance: Advance = lambda done: None
    ) -> WordValues:
        """The surprisal of every word of every text. `advance` is told how many more words are done."""
        words = align_words(self.model, texts)
        text_of = np.repeat(np.arange(len(texts)), np.diff(words.offsets))
        starts = words.starts + (text_of + 1) * len(self._start)
        log_probability, entropies = self._score(
            self._started(words.tokens),
            starts,
            words.lengths,
            words.spaced_before,
            words.spaced_after,
            entropy=entropy,
            advance=advance,
        )
        return WordValues(
            -log_probability / np.log(2), entropies / np.log(2) if entropy else None, words.offsets
        )

    def log_probabilities(
        self, contexts: Sequence[str], words: Sequence[Sequence[str]], *, bare: bool = False
    ) -> list[Floats]:
        """For each context, the log probability in nats that each of its `words` comes next.

        With `bare`, punctuation ends a word too, so that "dog" includes "dog." and "dog,". That suits people's
        guesses, which have none.
        """
        if len(contexts) != len(words) or any(isinstance(own, str) for own in words):
            raise StimdriveError("Each context needs its own list of words.")
        contexts, prefixes = self._contexts(contexts)
        counts = np.fromiter(map(len, words), np.int64, len(words))
        owners = np.repeat(np.arange(len(contexts)), counts)
        pieces = [
            (separator(context, word), word)
            for context, own in zip(contexts, words, strict=True)
            for word in map(str.strip, own)
        ]
        endings = encode_pieces(self.model, pieces)
        spaced_before = np.array([gap == " " for gap, _ in pieces], bool)
        spaced_after = np.array([not UNSPACED.match(word[-1:]) for _, word in pieces], bool)

        values = np.empty(len(pieces))
        chunk = np.cumsum(prefixes.lengths[owners] + endings.lengths) // _CHUNK_TOKENS
        for part in np.split(np.arange(len(pieces)), np.flatnonzero(np.diff(chunk)) + 1):
            tokens, lengths = _joined(prefixes.take(owners[part]), endings.take(part)), endings.lengths[part]
            values[part], _ = self._score(
                tokens,
                tokens.offsets[1:] - lengths,
                lengths,
                spaced_before[part],
                spaced_after[part],
                bare=bare,
            )
        return [*np.split(values, np.cumsum(counts))[:-1]]

    def likeliest(
        self, contexts: Sequence[str], k: int, *, bare: bool = False
    ) -> list[list[tuple[str, float]]]:
        """Each context's k likeliest next words, best first, with their log probabilities in nats.

        A word has a letter or a digit. The boundary correction always applies, since it is what tells a word from
        a piece of one. `bare` is as in `log_probabilities`, and gives words without punctuation.
        """
        if k < 1:
            raise StimdriveError(f"The number of likeliest words must be at least 1, not {k}.")
        contexts, prefixes = self._contexts(contexts)
        first_is_spaced = self._next.head.kinds[self.model.encode(["a"])[0][0]] == Kind.SPACE
        searches = []
        for index, context in enumerate(contexts):
            ids = prefixes.ids[prefixes.offsets[index] : prefixes.offsets[index + 1]].tolist()
            if not ids:
                raise SentenceError(index, "an empty context needs the start token.")
            if UNSPACED.match(context[-1:]):
                raise SentenceError(index, f"{quoted(context)} has no spaces to show where a word ends.")
            opening = _BOUNDARY if context or first_is_spaced else _NO_SPACE
            searches.append(Search(ids, " " if context else None, opening))
        ending = _BARE_BOUNDARY if bare else _BOUNDARY
        # Finished searches are let go, since their queues are long.
        size, found = max(1, 2000 // k), []
        while searches:
            found += search_words(self.model, self._next, searches[:size], k, len(self._start), ending)
            del searches[:size]
        return found

    def guesses(
        self, contexts: Sequence[str], k: int, advance: Advance = lambda done: None
    ) -> tuple[list[list[str]], Floats]:
        """After each context, the k likeliest tokens that begin a word of letters, and the entropy in bits.

        The entropy is that of `surprisal`: of the next word's first token.
        """
        return first_token_guesses(self.model, self._next, self._contexts(contexts)[1], k, advance)

    def sample(
        self, contexts: Sequence[str], sizes: Sequence[int], rng: np.random.Generator
    ) -> list[tuple[Ints, Floats]]:
        """After each context, so many random tokens that begin a word of letters, with their log probabilities.

        Tokens are numbered without regard to case.
        """
        quantiles = [rng.random(size) for size in sizes]
        return first_token_samples(self.model, self._next, self._contexts(contexts)[1], quantiles)

    def _score(
        self,
        tokens: Tokens,
        starts: Ints,
        lengths: Ints,
        spaced_before: Mask,
        spaced_after: Mask,
        *,
        bare: bool = False,
        entropy: bool = False,
        advance: Advance = lambda done: None,
    ) -> tuple[Floats, Floats]:
        """The log probability and entropy, in nats, of the words at `tokens.ids[start:start + length]`."""
        values, entropies = np.full((2, len(starts)), np.nan)
        position = starts - tokens.offsets[np.searchsorted(tokens.offsets, starts, "right") - 1]
        unknown = offsets_of((tokens.ids == self.model.tokenizer.unk_token_id).astype(np.int64))
        scored = (lengths > 0) & (position > 0) & (unknown[starts] == unknown[starts + lengths])
        before, lengths = starts[scored] - 1, lengths[scored]
        closed = spaced_after[scored] & self.boundary_correction
        inside, last = ranges(before, lengths), (before + lengths)[closed]
        places = np.union1d(inside, last)
        predictions = self._next.predict(
            tokens, places, entropy=entropy, advance=rescaled(advance, len(places), len(starts))
        )

        # A word's first token is known to have a space, or at the start of a text perhaps to have none.
        opening = np.tile(_ANY, (len(before), 1))
        if self.boundary_correction:
            first = position[scored] == len(self._start)
            has_space = self._next.head.kinds[tokens.ids[before + 1]] == Kind.SPACE
            opening[spaced_before[scored] | first] = _BOUNDARY
            opening[first & ~has_space] = _NO_SPACE
        total = np.add.reduceat(predictions.following[inside], offsets_of(lengths)[:-1])
        total -= predictions.log_share(before, opening)
        total[closed] += predictions.log_share(last, _BARE_BOUNDARY if bare else _BOUNDARY)
        values[scored] = total
        if entropy:
            entropies[scored] = predictions.entropy(before, opening)
        return values, entropies

    def _contexts(self, contexts: Sequence[str]) -> tuple[list[str], Tokens]:
        """A space at a context's end belongs to the next word, which brings its own."""
        if isinstance(contexts, str):
            raise StimdriveError(f"The contexts must be a list, not the string {quoted(contexts)}.")
        trimmed = [context.rstrip() for context in contexts]
        return trimmed, self._started(Tokens.from_lists(self.model.encode(trimmed)))

    def _started(self, tokens: Tokens) -> Tokens:
        return _joined(Tokens.from_lists([self._start] * len(tokens), len(self._start)), tokens)


def _joined(first: Tokens, second: Tokens) -> Tokens:
    """Each text of `first`, followed by the same text of `second`."""
    offsets = first.offsets + second.offsets
    ids = np.empty(offsets[-1], np.int32)
    ids[ranges(offsets[:-1], first.lengths)] = first.ids
    ids[ranges(offsets[:-1] + first.lengths, second.lengths)] = second.ids
    return Tokens(ids, offsets, first.lead)
