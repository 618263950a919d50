"""Written words as they are spoken: without punctuation or marks of non-speech, and with numbers spelt out."""

import re
import unicodedata
from collections import Counter
from pathlib import Path

from stimdrive.base.errors import StimdriveError
from stimdrive.base.scripts import visible
from stimdrive.base.text import open_text

# Round brackets also hold spoken asides, so only the usual sound descriptions count there.
_SOUNDS = "laugh|applau|cough|sigh|music|inaudible|unintelligible|crosstalk|noise|breath|chuckl|gasp|pause"
_NON_SPEECH = re.compile(
    rf"\[[^\[\]]{{0,80}}\]|[{{(][^{{}}()]{{0,40}}\}}|</?\w[^<>]{{0,40}}>|[♪♫]+"
    rf"|\((?:\w+ )?(?i:{_SOUNDS})\w*\)|\([A-Z]{{4,}}(?: [A-Z]+)+\)"
)
_AFTER_DASH = re.compile(r"(?<=\w[—―…])(?=\w)|(?<=\w--)(?=\w)|(?<=\w\.\.\.)(?=\w)")
_OPENING = "“‘«„¿¡("

_SMALL = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
).split()
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_POWERS = {10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}
_ORDINALS = {"one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth"}
_ORDINALS |= {"nine": "ninth", "twelve": "twelfth"}
_NUMBER = re.compile(r"(\$?)([0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.([0-9]+))?(st|nd|rd|th|%)?")
_SHORT_FORMS = {"mr": "mister", "mrs": "missus", "dr": "doctor", "ok": "okay", "vs": "versus"}


def read_words(path: Path, encoding: str, left_out: Counter[str]) -> list[str]:
    """The spoken words of a text file, with their punctuation."""
    with open_text(path, encoding) as stream:
        words = split_words(stream.read(), left_out)
    if not words:
        raise StimdriveError(f"{path} has no words.")
    return words


def split_words(text: str, left_out: Counter[str]) -> list[str]:
    """Words between spaces and long dashes. Lone punctuation joins its neighbour."""
    text, marks = _NON_SPEECH.subn(" ", visible(text))
    left_out["non-speech marks"] += marks
    words: list[str] = []
    opening = ""
    for token in _AFTER_DASH.sub(" ", text).split():
        if token == "&" or any(map(str.isalnum, token)):
            words.append(opening + token)
            opening = ""
        elif token[0] in _OPENING:
            opening += token
        elif words:
            words[-1] += token
    return words


def bare(word: str) -> str:
    """A word without the punctuation around it."""
    inner = [i for i, character in enumerate(word) if unicodedata.category(character)[0] in "LNM"]
    return word[inner[0] : inner[-1] + 1] if inner else word


def ends_sentence(word: str) -> bool:
    """Whether a word's punctuation closes a sentence, as that of "Mr." and "U.S." does not."""
    short_form = re.fullmatch(r"\W*(?:Mrs?|Ms|Dr|St|Prof|(?:\w\.)+\w|[A-HJ-Z])\.", word)
    return not short_form and bool(re.search(r"[.!?…。！？।؟][^\w,;:]*$", word))


def said(word: str) -> str:
    """How a word is read out in English, in lower case: "1984," gives "nineteen eighty four"."""
    text = _NUMBER.sub(_say_number, word.lower().replace("’", "'").replace("&", " and "))
    parts = [bare(part) for part in re.split(r"[\s\-‐–/:]+", text) if any(map(str.isalnum, part))]
    return " ".join(_SHORT_FORMS.get(part, part) for part in parts)


def word_key(word: str) -> str:
    """What two spellings of one spoken word share: its letters, without case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", said(word))))


def _say_number(match: re.Match[str]) -> str:
    dollars, digits, decimals, ending = match.groups()
    if digits == match[0] and re.fullmatch(r"1[1-9]\d\d|20[1-9]\d", digits):
        century, year = divmod(int(digits), 100)
        words = _cardinal(century) + (["oh"] * (year < 10) + _cardinal(year) if year else ["hundred"])
    elif digits[0] == "0" or len(digits) > 15:
        words = [_SMALL[int(digit)] for digit in digits if digit != ","]
    else:
        words = _cardinal(int(digits.replace(",", "")))
    if decimals:
        words += ["point", *(_SMALL[int(digit)] for digit in decimals)]
    if ending and ending != "%":
        words[-1] = _ORDINALS.get(words[-1], re.sub("y$", "ie", words[-1]) + "th")
    return " ".join(["", *words, *["percent"] * (ending == "%"), *["dollars"] * bool(dollars), ""])


def _cardinal(number: int) -> list[str]:
    if number < 20:
        return [_SMALL[number]]
    if number < 100:
        head, rest = [_TENS[number // 10 - 2]], number % 10
    else:
        power = next(power for power in _POWERS if power <= number)
        head, rest = [*_cardinal(number // power), _POWERS[power]], number % power
    return head + (_cardinal(rest) if rest else [])
