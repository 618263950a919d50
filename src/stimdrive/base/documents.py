"""Reading a user's JSON and TOML files."""

import json
import re
import tomllib
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.text import open_text

# In double quotes, TOML takes the \t of "data\text.tsv" for a tab.
_ESCAPED_PATH = re.compile(r".*[\b\t\n\f\r].*\.\w{2,8}")
_PATH_HINT = "Write paths with /, or in 'single quotes'."


def load_json(path: Path, encoding: str = "utf-8") -> Any:
    with open_text(path, encoding) as stream:
        text = stream.read()
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise StimdriveError(f"{path}, line {error.lineno}: this is not JSON: {error.msg}.") from None


def load_toml(path: Path) -> dict[str, Any]:
    with open_text(path) as stream:
        text = stream.read()
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = _hint(text.split("\n")[error.lineno - 1])
        raise StimdriveError(f"{path} is not valid TOML: {error}.\n{hint}".strip()) from None
    for key, value in _strings("", tables):
        if key != "credit" and _ESCAPED_PATH.fullmatch(value):
            raise StimdriveError(f"{path}: a backslash in `{key}` was read as an escape.\n{_PATH_HINT}")
    return tables


def unknown_setting(key: str, known: Collection[str]) -> str:
    near = get_close_matches(key, known, 1)
    hint = f"Did you mean `{near[0]}`?" if near else f"There are: {', '.join(known)}."
    return f"there is no setting {quoted(key)}. {hint}"


def _hint(line: str) -> str:
    """What word processors and Windows paths bring into a line."""
    if re.search("[“”„‘’]", line):
        return 'That line has curly quotes. Type straight ones: "like this".'
    if re.search(r"[^\S \t]", line):
        return "That line has a non-breaking space, as pasted text may. Type its spaces again."
    return _PATH_HINT * ("\\" in line)


def _strings(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for inner, item in value.items():
            yield from _strings(inner, item)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(key, item)
