"""Columns' names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

UNIT = r"\s*[\[(]([^\])]*)[\])]"


@dataclass(frozen=True)
class Vocabulary:
    """The names that one kind of table uses, by which its header is told from a title."""

    role: Callable[[str], str | None]  # "t" for the time, and None for a column that is not used
    positional: Callable[[int], list[str]]  # the meaning of so many columns that have no names
    expected: str  # what the file could have been, for messages
    also_known: Callable[[str], bool] = lambda name: False


def listing(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:8]) + (", ..." if len(names) > 8 else "") or "nothing"
