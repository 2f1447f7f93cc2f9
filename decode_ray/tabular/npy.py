""".npy and .npz. np.load cannot read part of an archive's member, so the bytes are sliced here; none is unpickled."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy_format

from decode_ray.errors import UserError
from decode_ray.tabular.names import Vocabulary
from decode_ray.tabular.table import Table, table_of_array, table_of_columns

_PICKLED = "it holds pickled Python objects, which are never loaded; save arrays of numbers"


class _StoredArray:
    """Gives `array[rows]` and `array[row, columns]`. A Fortran-ordered table appears transposed."""

    def __init__(self, opener: Callable[[], IO[bytes]], size_bytes: int, stack: ExitStack) -> None:
        # One stream for each row of a wide array, because seeking back in a compressed member starts it over.
        self._stream = cache(lambda row: stack.enter_context(opener()))
        stream = self._stream(0)
        old = npy_format.read_magic(stream) == (1, 0)
        shape, fortran, self.dtype = (npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0)(
            stream
        )
        self.shape = shape[::-1] if fortran else shape
        self._offset = stream.tell()
        if not self.dtype.hasobject and size_bytes < self._offset + math.prod(shape) * self.dtype.itemsize:
            raise UserError(f"truncated: it ends before its array of shape {shape} does")

    def __getitem__(self, key: slice | tuple[int, slice]) -> np.ndarray:
        if self.dtype.hasobject:
            raise UserError(_PICKLED)
        row, part, inner = (0, key, self.shape[1:]) if isinstance(key, slice) else (*key, ())
        stream = self._stream(row)
        stream.seek(self._offset + (row * self.shape[-1] + part.start * math.prod(inner)) * self.dtype.itemsize)
        shape = (part.stop - part.start, *inner)
        return np.frombuffer(stream.read(math.prod(shape) * self.dtype.itemsize), self.dtype).reshape(shape)


def _whole(array: _StoredArray, layout: str, words: Vocabulary) -> Table:
    if array.dtype.hasobject:
        raise UserError(_PICKLED)
    return table_of_array(array, layout, words)


def open_npy(path: Path, stack: ExitStack, words: Vocabulary) -> Table:
    return _whole(_StoredArray(lambda: path.open("rb"), path.stat().st_size, stack), "npy", words)


def open_npz(path: Path, stack: ExitStack, words: Vocabulary) -> Table:
    archive = stack.enter_context(ZipFile(path))
    arrays = {
        member.filename.removesuffix(".npy"): _StoredArray(partial(archive.open, member), member.file_size, stack)
        for member in archive.infolist()
        if member.filename.endswith(".npy")
    }
    if not arrays:
        raise UserError("a zip archive or spreadsheet without NumPy arrays; unpack it, or save it as CSV")
    tables = [array for array in arrays.values() if array.shape or len(arrays) == 1]
    if len(tables) == 1 and not any(map(words.role, arrays)):
        return _whole(tables[0], "npz", words)
    if list(arrays) == [f"arr_{number}" for number in range(len(arrays))]:  # numpy.savez without keywords
        return replace(
            table_of_columns(dict(zip(words.positional(len(arrays)), tables, strict=False)), "npz", words), unnamed=True
        )
    return table_of_columns(arrays, "npz", words)
