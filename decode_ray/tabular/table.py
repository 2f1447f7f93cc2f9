"""The one shape that every format is given: named columns that can be read in chunks, more than once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from decode_ray.errors import UserError
from decode_ray.tabular.names import Vocabulary

MAX_ROWS = 640_000_000  # five years at 0.25 s
CHUNK_ROWS = 2**16  # small enough to stay in the processor's cache

type Array = Any  # has a shape and a dtype, and can be sliced: an ndarray, an HDF5 dataset, an .npy file
type Chunks = Iterator[list[np.ndarray]]


@dataclass(frozen=True)
class Table:
    layout: str
    names: Sequence[str]
    read: Callable[[Sequence[int]], Chunks]  # column indices to chunks of those columns, as they are stored
    rows: int | None  # None where only reading the whole file would tell
    sampling: tuple[float, float] | None = None  # the first time and the step, if the file has no column of times
    scale: float = 1.0
    unnamed: bool = False  # the names were inferred from the columns' order

    def chunks(self, columns: Sequence[int]) -> Chunks:
        """Chunks of these columns as float64."""
        with damage_reported(self.layout):
            for chunk in self.read(columns):
                yield [_numbers(values, self.names[column]) for values, column in zip(chunk, columns, strict=True)]


def check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise UserError(f"too long: {rows:,} samples, and the limit is {MAX_ROWS:,}")


@contextmanager
def damage_reported(layout: str) -> Iterator[None]:
    """Blame the file for a decoder's failure: h5py, zipfile, numpy and pyarrow raise a dozen types between them."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        detail = str(error).partition("\n")[0][:120]
        raise UserError(f"truncated or damaged {layout} file: {detail}") from error


def _numbers(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind in "Mm":
        raise UserError(f"column {name!r} holds dates or durations; give the times as numbers of seconds")
    if values.dtype.kind == "c":
        raise UserError(f"column {name!r} is complex; a time series is needed, not a spectrum")
    try:
        return np.ma.filled(values.astype(np.float64, copy=False), np.nan).reshape(len(values))
    except (TypeError, ValueError):
        raise UserError(f"column {name!r} does not hold numbers") from None


def _slices(rows: int) -> Iterator[slice]:
    return (slice(start, min(start + CHUNK_ROWS, rows)) for start in range(0, rows, CHUNK_ROWS))


def _length(array: Array, name: str) -> int:
    if not array.shape or array.shape[1:] not in ((), (1,)):
        raise UserError(f"{name} has shape {array.shape}, where one value per time is needed")
    return array.shape[0]


def table_of_columns(arrays: Mapping[str, Array], layout: str, words: Vocabulary) -> Table:
    """One array per column. Those that are not asked for may have any shape."""
    names, values = list(arrays), list(arrays.values())
    first = words.values(names)[0]
    rows = _length(values[first], names[first])

    def read(columns: Sequence[int]) -> Chunks:
        for column in columns:
            if (length := _length(values[column], names[column])) != rows:
                raise UserError(f"lengths differ: {names[column]} has {length:,} rows and {names[first]} has {rows:,}")
        return ([values[column][part] for column in columns] for part in _slices(rows))

    check_rows(rows)
    return Table(layout, names, read, rows)


def table_of_array(array: Array, layout: str, words: Vocabulary) -> Table:
    """A compound array, or a plain one of a few columns in either orientation."""
    fields = array.dtype.names
    if not fields and len(array.shape or ()) != 2:
        raise UserError(f"the array has shape {array.shape}, where {words.columns} are needed")
    if not fields and 0 in array.shape:
        raise UserError("empty: it holds no samples")
    rows = _length(array, "the array") if fields else max(array.shape)

    def read(columns: Sequence[int]) -> Chunks:
        for part in _slices(rows):
            if fields or array.shape[0] == rows:
                block = array[part]
                yield [block[fields[column]] if fields else block[:, column] for column in columns]
            else:
                yield [array[column, part] for column in columns]

    check_rows(rows)
    return Table(layout, fields or words.positional(min(array.shape)), read, rows, unnamed=not fields)
