"""Columns' names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

UNIT = r"\s*[\[(]([^\])]*)[\])]"


@dataclass(frozen=True)
class Vocabulary:
    """The names that one kind of table uses, by which its header is told from a title."""

    role: Callable[[str], str | None]  # "t" for the time, and None for a column that is not used
    positional: Callable[[int], list[str]]  # the meaning of so many columns that have no names
    values: Callable[[Sequence[str]], list[int]]  # which columns are read beside the time; it raises if any is missing
    time: Callable[[Sequence[str]], int]
    columns: str  # what is needed, for messages
    also_known: Callable[[str], bool] = lambda name: False

    @property
    def expected(self) -> str:
        return f"HDF5, npy, npz, Parquet, or UTF-8 text with rows of {self.columns}"


def listing(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:8]) + (", ..." if len(names) > 8 else "") or "nothing"
