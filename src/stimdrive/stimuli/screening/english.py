"""What English words are: whether they are spelt in a standard way, and their parts of speech."""

import re
import unicodedata
from collections.abc import Container
from functools import cache

from spellchecker import SpellChecker

from stimdrive.stimuli.properties import zipf
from stimdrive.stimuli.screening import lexicon
from stimdrive.stimuli.screening.lists import read_list

# A word's class is one letter, so that a sentence's grammar is a string for patterns to search.
CLOSED_CLASSES = {
    "D": "a an the my your his its our their every another",
    "d": "this that these those some any no each both all either neither many much few several such her",
    "S": "i he she we they",
    "s": "you it there one nobody somebody anybody everybody someone anyone everyone nothing something anything "
    "everything none mine yours hers ours theirs",
    "O": "me him us them myself yourself himself herself itself oneself ourselves yourselves themselves",
    "P": "of in on at by for with from into onto upon about among amongst amid between through during without "
    "within against towards toward under beneath beside behind across despite per via",
    "T": "to",
    "C": "and but or nor",
    "U": "because although though unless whereas whether if while until till since as than",
    "W": "who whom whose which what when where why how whoever whatever whichever whenever wherever",
    "X": "am is are was were has have had do does did can cannot could shall should will would may might must ought",
    "R": "not never always also just only even still then now so too very quite rather here yet ever perhaps please "
    "almost already again once well up down out off over",
    "I": "oh ah yes yeah okay ok hello hi hey",
}
"""The other classes: V a verb's plain form, v one that is also a noun, E a form that needs a subject (went, goes),
e one that is also a participle, G a participle, A an adjective, a one that is also a verb, Z a subject with its
verb (I'm), z either that or a possessive, and N a noun or anything else."""

_CLASS_OF = {word: letter for letter, words in CLOSED_CLASSES.items() for word in words.split()}
_NEGATIVE = re.compile(
    r"(is|are|was|were|has|have|had|do|does|did|ca|could|should|wo|would|must|need|might)n't"
)
_CONTRACTED = re.compile(
    r"i'm|let's|(you|we|they|who)'re|(i|you|we|they|who|could|would|should|must|might)'ve"
    r"|(i|you|he|she|it|we|they|who|that|there|what)'ll|(i|you|he|she|it|we|they|who|that|there|how|where)'d"
    r"|(he|she|it|that|there|here|what|who|where|when|why|how)'s"
)
_BRITISH = [(re.compile(r"is(?=e|ing|ation)"), "iz"), (re.compile(r"(?<=\w\w)our"), "or")]
_PREFIX = re.compile("anti|co|de|ex|mid|mini|multi|neo|non|post|pre|pro|re|semi|sub|un")
_PARTICLE = re.compile("up|in|out|off|on|over|down")
_NUMBER = re.compile(
    r"(twen|thir|for|fif|six|seven|eigh|nine)ty-"
    r"(one|two|three|four|five|six|seven|eight|nine|first|second|third|\w+th)"
)
_KIN = re.compile(r"(great-)+grand\w+|\w+-in-law")
_OLD_ENDING = re.compile(r"(.{2,})e(?:th|st)")
_GUESSES = {"ly": "R", "ed": "e", "ing": "G", "ise": "V", "ize": "V", "ises": "E", "izes": "E"}


def is_closed_class(word: str) -> bool:
    """Whether a lower-case word is a pronoun, article, auxiliary or the like."""
    return word in _CLASS_OF or (
        "'" in word and bool(_NEGATIVE.fullmatch(word) or _CONTRACTED.fullmatch(word))
    )


@cache
def _wide() -> Container[str]:
    return SpellChecker(language="en").word_frequency.dictionary


class English:
    """Takes lower-case words. lemminflect has a clean core vocabulary; pyspellchecker a wide one, with names."""

    def __init__(self) -> None:
        self._forms, self._roots = lexicon.lexicon().forms, lexicon.lexicon().roots
        self._added = read_list("en", "words")

    def is_core(self, word: str) -> bool:
        """Whether it is certainly an ordinary word, and not just a name or a borrowing."""
        if not word.isascii():
            plain = unicodedata.normalize("NFD", word).encode("ascii", "ignore").decode()
            return len(plain) == len(word) and plain in self._added
        return (word in self._forms and len(word) > 2) or word in self._added or is_closed_class(word)

    def is_proper(self, word: str) -> bool:
        """Whether a word outside the core is known with a capital."""
        return word.capitalize() in self._forms or word in read_list("en", "familiar-names")

    def is_spelt_well(self, word: str) -> bool:
        if self.is_core(word):
            return True
        if "-" in word:
            *first, last = word.split("-")
            return self.is_spelt_well(last) and all(
                _PREFIX.fullmatch(p) or self.is_spelt_well(p) for p in first
            )
        # Nearly any three letters are in the wide dictionary, as an abbreviation or in some dialect.
        if len(word) <= 3 or not word.isascii():
            return False
        return word in _wide() or any(old.sub(new, word) in _wide() for old, new in _BRITISH)

    def is_nonstandard(self, word: str) -> bool:
        """Whether its form marks it as dialect or as archaic: goin, a-going, o'er, walketh, to-day."""
        if word in self._added or ("-" not in word and self.is_core(word)):
            return False
        if "'" in word:
            return True
        if "-" in word:
            parts = word.split("-")
            if parts[0] in ("a", "to") and len(parts) == 2:
                return True
            # A compound that has since closed up: up-stairs, bed-room.
            joined = "".join(parts)
            modern = _PREFIX.fullmatch(parts[0]) or _PARTICLE.fullmatch(parts[-1])
            return not modern and self.is_core(joined) and zipf(joined, "en") >= 3
        if word.endswith("in") and word not in _wide():
            return self.is_core(word + "g")
        stem = _OLD_ENDING.fullmatch(word)
        if stem and (word.endswith("th") or word not in _wide()):
            return any(
                self._forms.get(verb, 0) & lexicon.BASE for verb in (stem[1], stem[1] + "e", stem[1][:-1])
            )
        return False

    def is_coinage(self, word: str) -> bool:
        """Whether it is a compound of none of the everyday kinds: half-sovereign, but not red-roofed."""
        if "-" not in word or word in self._added or _NUMBER.fullmatch(word) or _KIN.fullmatch(word):
            return False
        first, _, rest = word.partition("-")
        return not (
            first == "self"
            or _PREFIX.fullmatch(first)
            or _PARTICLE.fullmatch(rest)
            or ("-" not in rest and rest.endswith("ed"))
            or (first == "well" and self._forms.get(rest, 0) & lexicon.PARTICIPLE)
        )

    def is_rarer(self, word: str, lowest: float) -> bool:
        """Than a Zipf value. A rare form of a common word is easy to read, so it takes some of that word's."""
        return zipf(word, "en") < lowest and all(
            zipf(root, "en") - 1 < lowest for root in self._roots.get(word, ())
        )

    def word_class(self, word: str) -> str:
        if word in _CLASS_OF:
            return _CLASS_OF[word]
        if "'" in word:
            if is_closed_class(word):
                return "X" if word.endswith("n't") else "Z"
            if word.endswith("'s"):
                return "z"
        forms = self._forms.get(word) or self._forms.get(word.rpartition("-")[2])
        if not forms:
            return next((letter for ending, letter in _GUESSES.items() if word.endswith(ending)), "N")
        if not forms & lexicon.VERB:
            return "R" if forms == lexicon.ADVERB else "A" if forms & lexicon.ADJECTIVE else "N"
        if forms & lexicon.PAST and not forms & lexicon.BASE:
            return "e" if forms & lexicon.PARTICIPLE else "E"
        if not forms & (lexicon.BASE | lexicon.THIRD_PERSON):
            return "G"
        if forms & lexicon.ADJECTIVE and not forms & lexicon.PAST:
            return "a"
        return "v" if forms & lexicon.NOUN else "V" if forms & lexicon.BASE else "E"
