"""What every command's result can do."""

from collections.abc import Mapping
from typing import Any, Protocol


class Result(Protocol):
    """`str(result)` is the summary for a person."""

    def summary(self) -> dict[str, Any]:
        """The summary for a program, as `--json` prints it."""


def aligned(title: str, rows: Mapping[str, str | None]) -> str:
    """A title over labelled rows. Rows without text are left out."""
    shown = {label: text for label, text in rows.items() if text}
    width = max(map(len, shown), default=0)
    hanging = "\n" + " " * (width + 5)
    lines = [f"  {label:<{width}}   " + text.replace("\n", hanging) for label, text in shown.items()]
    return "\n".join([title, *lines])


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def counted(counts: Mapping[str, int]) -> str:
    """Such as "12 duplicates, 3 empty lines", the commonest first."""
    return ", ".join(
        f"{n:,} {reason}" for reason, n in sorted(counts.items(), key=lambda pair: -pair[1]) if n
    )
