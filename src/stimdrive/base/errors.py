"""The error that a user can act on."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import islice
from types import ModuleType


class StimdriveError(Exception):
    """A mistake in the input or the request. The message names the cause and, where there is one, the fix."""


class SentenceError(StimdriveError):
    """A fault in one of several sentences, whose file and row the caller knows."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(index, cause)
        self.index, self.cause = index, cause

    def __str__(self) -> str:
        return f"Sentence {self.index + 1}: {self.cause}"


@contextmanager
def located(place: Callable[[int], str]) -> Iterator[None]:
    """Name the place of a faulty sentence, given its index, in any `SentenceError` from the block."""
    try:
        yield
    except SentenceError as error:
        raise StimdriveError(f"{place(error.index)}: {error.cause}") from None


def quoted(text: str, limit: int = 60) -> str:
    """A user's text in quotes, cut to fit in a message."""
    return f'"{text}"' if len(text) <= limit else f'"{text[: limit - 1]}…"'


def listed(names: Iterable[str], limit: int = 12) -> str:
    """Names in quotes, the first `limit` of them."""
    shown = [quoted(name) for name in islice(names, limit + 1)]
    return ", ".join(shown[:limit]) + (", …" if len(shown) > limit else "")


def check_range(flag: str, value: float | None, least: float, most: float) -> None:
    """Refuse a flag's value outside these limits. None is a flag that was not given."""
    if value is not None and not least <= value <= most:
        raise StimdriveError(f"--{flag} must be between {least:,} and {most:,}, not {value:g}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an optional extra, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise StimdriveError(
            f"This needs {error.name}, which is not installed.\n"
            f'In the stimdrive checkout, run: python -m pip install ".[{extra}]"'
        ) from error
