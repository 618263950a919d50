"""What can be measured in a sentence without a model: the properties on which conditions are matched."""

import re
import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stimdrive.base.arrays import Floats, Ints, Mask, offsets_of
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.scripts import UNSPACED

PROPERTIES = ("words", "characters", "punctuation", "frequency")

UNSPACED_LANGUAGES = frozenset({"bo", "dz", "ja", "km", "lo", "my", "th", "yue", "zh"})
_NEED_SEGMENTERS = frozenset({"ja", "ko", "zh"})  # wordfreq splits these only with extra packages.
_WORDFREQ_CODES = {"no": "nb", "hr": "sh", "bs": "sh", "sr": "sh", "tl": "fil"}
_UNSPACED_WORD = re.compile(f"{UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})[^ ])+")
_TABLE_SIZE = 0x20001  # Past the first two planes of Unicode, nearly everything is a Chinese character.
_CHUNK = 2048  # Sentences whose characters stay in a core's cache.
_BASE = 0x9E3779B97F4A7C15


def base_language(language: str) -> str:
    """The language without its region or script: `en` for `en-GB`."""
    return re.split("[-_]", language.lower())[0]


def frequency_code(language: str) -> str | None:
    """wordfreq's name for a language, or None if it has no list for it."""
    code = _WORDFREQ_CODES.get(base_language(language), base_language(language))
    return code if code in _listed_languages() else None


def measure(name: str, sentences: pa.Array, language: str = "en") -> Floats:
    """One of `PROPERTIES` for each sentence, shape (n_sentences,).

    Words are counted at spaces; in a language written without them, each letter counts as one. Characters
    include spaces. Punctuation is the number of marks, apostrophes and hyphens among them. Frequency is the
    words' mean Zipf value, log10 of uses per billion words, with 0 for an unlisted word.
    """
    if name not in PROPERTIES:
        raise StimdriveError(
            f"{quoted(name)} is not a property of sentences. Choose from {listed(PROPERTIES)}."
        )
    if name == "frequency":
        return _frequency(sentences, language)
    if name == "characters":
        counts = pc.utf8_length(sentences)
    elif name == "punctuation":
        counts = pc.count_substring_regex(sentences, r"\pP")
    elif base_language(language) in UNSPACED_LANGUAGES:
        counts = [len(words_of(sentence, language)) for sentence in sentences.to_pylist()]
    else:
        counts = pc.add(pc.count_substring(sentences, " "), pc.sign(pc.binary_length(sentences)))
    return np.asarray(counts, dtype=np.float64)


def words_of(sentence: str, language: str = "en") -> list[str]:
    """The words, case-folded and without punctuation, but for apostrophes and hyphens inside a word."""
    words = _word_pattern().findall(sentence.casefold().replace("’", "'"))
    if base_language(language) not in UNSPACED_LANGUAGES:
        return words
    pieces = _UNSPACED_WORD.findall(" ".join(words))
    return [piece for piece in pieces if any(map(str.isalnum, piece))]


def straight_quotes(sentence: str) -> str:
    """Without the curls that word processors add."""
    return sentence.translate(str.maketrans("‘’“”", "''\"\""))


def zipf(word: str, code: str) -> float:
    """The Zipf value of a case-folded word in the language that `frequency_code` names; 0 if unlisted."""
    import langcodes  # These two are slow to import, and most users of this module need neither.
    import wordfreq.preprocess

    frequencies = wordfreq.get_frequency_dict(code)
    share = frequencies.get(word) or frequencies.get(
        wordfreq.preprocess.preprocess_text(word, langcodes.get(code))
    )
    if share:
        return round(float(wordfreq.freq_to_zipf(share)), 2)
    # Numbers and compounds are estimated from their parts.
    return 0.0 if word.isalpha() or code in _NEED_SEGMENTERS else float(wordfreq.zipf_frequency(word, code))


def sentence_keys(sentences: pa.Array) -> NDArray[np.uint64]:
    """A 64-bit hash of each sentence that ignores case, punctuation and spacing, the same on every machine."""
    keys = np.zeros(len(sentences), np.uint64)
    for start in range(0, len(sentences), _CHUNK):
        chunk = sentences[start : start + _CHUNK].to_pylist()
        keys[start : start + _CHUNK] = _hash([unicodedata.normalize("NFKC", s).casefold() for s in chunk])
    return keys


def _hash(texts: list[str]) -> NDArray[np.uint64]:
    """Each text's letters as the digits of a number in base `_BASE`, modulo 2**64."""
    codes = np.frombuffer("".join(texts).encode("utf-32-le"), "<u4")
    kept = np.flatnonzero(_counts_in_key().take(codes, mode="clip"))
    bounds: Ints = np.searchsorted(kept, offsets_of(np.array(list(map(len, texts)))))
    powers, inverses = _powers(len(kept).bit_length())
    sums = np.zeros(len(kept) + 1, np.uint64)
    np.cumsum(codes[kept] * powers[: len(kept)], out=sums[1:])
    # Dividing by its first power makes a text's key independent of where the text stands.
    keys: NDArray[np.uint64] = np.diff(sums[bounds]) * inverses[bounds[:-1]]
    return keys


@cache
def _powers(bits: int) -> list[NDArray[np.uint64]]:
    return [
        np.cumprod(np.full(2**bits, base, np.uint64), dtype=np.uint64)
        for base in (_BASE, pow(_BASE, -1, 2**64))
    ]


@cache
def _categories() -> NDArray[np.str_]:
    return np.array([unicodedata.category(chr(code)) for code in range(_TABLE_SIZE)])


@cache
def _counts_in_key() -> Mask:
    return np.asarray(np.isin(_categories().astype("U1"), list("LMNS")) & (_categories() != "Sk"))


@cache
def _word_pattern() -> re.Pattern[str]:
    # Python's \w leaves out the vowel signs of Indic scripts.
    marks = "".join(one for one in map(chr, range(0x10000)) if unicodedata.category(one)[0] == "M")
    letters = f"(?:[^\\W_]|[{marks}\u200c\u200d])+"
    return re.compile(f"{letters}(?:['-]{letters})*")


@cache
def _listed_languages() -> frozenset[str]:
    import wordfreq

    return frozenset(wordfreq.available_languages())


def _frequency(sentences: pa.Array, language: str) -> Floats:
    code = frequency_code(language)
    if code is None:
        raise StimdriveError(
            f"There is no list of word frequencies for the language {quoted(language)}.\n"
            "Give the corpus as a table with a column of your own, and match on that."
        )
    if isinstance(sentences, pa.ChunkedArray):
        sentences = sentences.combine_chunks()
    split = pc.split_pattern(sentences, " ")
    owners, tokens = np.asarray(pc.list_parent_indices(split)), split.flatten().dictionary_encode()
    words = [words_of(token, language) for token in tokens.dictionary.to_pylist()]
    values = {word: zipf(word, code) for word in set().union(*words)}
    sums, counts = (
        np.bincount(owners, np.array(each, np.float64)[np.asarray(tokens.indices)], len(sentences))
        for each in ([sum(map(values.__getitem__, token)) for token in words], list(map(len, words)))
    )
    return sums / np.maximum(counts, 1)
