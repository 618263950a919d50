"""Linger's item files: "# experiment item condition", the text, and questions after "?" or "!"."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.experiments.items import Item, Query, make_query

_HEADER = re.compile(r"#\s*(\S+) (\S+) (\S+)")
# A code that touches the mark is the question's tag, which is not shown. "?Did it rain? Y" has none.
_TAG = re.compile(r"(?<=^[?!])(?:[A-Za-z]*[\d_]\w*(?= .+ )|[a-z]+(?= [A-Z].* ))")
_YES_NO = re.compile(r"\? ?(.+) (\S+)")
_CHOICE = re.compile(r"! ?(.+?) \{([^{}]+)\} (?:\{([^{}]+)\}|([^{}]+))")
_OPTION = re.compile(r'"([^"]*)"|(\S+)')
_COMMENT = "%"


def is_linger(lines: Sequence[str]) -> bool:
    return next((line for line in lines if line and not line.startswith(_COMMENT)), "").startswith("#")


def linger_items(path: Path, lines: Sequence[str], choices: Sequence[str] | None) -> Iterator[Item]:
    """`lines` are tidied. In the text, `word@label` names a region, `_` joins words and `|` parts them."""
    starts = [index for index, line in enumerate(lines) if line.startswith("#")]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        place, header = f"{path}, line {start + 1}", _HEADER.fullmatch(lines[start])
        if header is None:
            raise StimdriveError(
                f'{place}: {quoted(lines[start])} is not a Linger header: "# experiment item condition".'
            )
        text, queries = "", list[Query]()
        for number, line in enumerate(lines[start + 1 : end], start + 2):
            if not line or line.startswith(_COMMENT):
                continue
            if queries or line.startswith(("?", "!", "*")):
                queries.append(_query(line, choices, f"{path}, line {number}"))
            else:
                text += " " + line.removeprefix("\\")
        experiment, name, condition = header.groups()
        words, regions = _words(text, place)
        item = Item(
            name,
            "" if condition == "-" else condition,
            words,
            place,
            regions,
            tuple(queries),
            experiment,
            marked="|" in text,
        )
        if item.spaced and re.search(r"\|\S", text):
            raise StimdriveError(
                f'{place}: "|" parts a word, which only a script without spaces can show. Remove it, or use a space.'
            )
        yield item


def _words(text: str, place: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Each word, and its region's label."""
    parts = [token.partition("@") for token in text.replace("|", " ").split()]
    words = tuple(_phrase(word) for word, _, _ in parts)
    if not words or "" in words:
        raise StimdriveError(f"{place}: the item has no text, or a region label without a word.")
    if static := [word for word, mark, label in parts if mark and not label]:
        raise StimdriveError(
            f"{place}: {quoted(static[0] + '@')} would stay unmasked, which is not supported. Remove its @."
        )
    return words, tuple(label for _, _, label in parts)


def _query(line: str, choices: Sequence[str] | None, place: str) -> Query:
    line = _TAG.sub("", line)
    if found := _YES_NO.fullmatch(line):
        return make_query(found[1], found[2], "", choices, place)
    if found := _CHOICE.fullmatch(line):
        options, answers = _options(found[2]), _options(found[3] or found[4])
        wrong = [option for option in options if option not in answers]
        if len(answers) != 1 or not 0 < len(wrong) == len(options) - 1:
            raise StimdriveError(
                f"{place}: the question needs 2 or more options, and one of them as its answer."
            )
        return make_query(found[1], answers[0], "|".join(wrong), None, place)
    raise StimdriveError(
        f'{place}: {quoted(line)} is neither a header nor a question such as "? Did it rain? Y" '
        'or "! Who left? {Ann the_cook} Ann".'
    )


def _options(text: str) -> list[str]:
    return [_phrase(in_quotes or plain) for in_quotes, plain in _OPTION.findall(text)]


def _phrase(text: str) -> str:
    return " ".join(text.replace("_", " ").split())
