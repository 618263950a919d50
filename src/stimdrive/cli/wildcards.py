"""Wildcards and ~ on Windows, whose shells leave them to the program."""

import glob
from collections.abc import Sequence
from pathlib import Path


def expanded(arguments: Sequence[str]) -> list[str]:
    """As a POSIX shell would pass them.

    Quotes are gone by now. So after a flag, only what has a folder or a suffix is taken for files, and
    `--split "*"` and `--response "roi_*"` stay as typed.
    """
    result = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if argument.startswith(("~/", "~\\")):
            argument = str(Path(argument).expanduser())
        is_value = before.startswith("--") and "=" not in before and not set(argument) & set("./\\")
        # Brackets are common in names, as in "results[1].csv".
        pattern = argument.replace("[", "[[]")
        files = sorted(glob.glob(pattern)) if set(argument) & set("*?") and not is_value else []  # noqa: PTH207
        result += files or [argument]
    return result
