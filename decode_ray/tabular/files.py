"""Opens a file of any format as a table."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import h5py
import numpy as np

from decode_ray.errors import UserError
from decode_ray.tabular.names import Vocabulary
from decode_ray.tabular.npy import open_npy, open_npz
from decode_ray.tabular.parquet import open_parquet
from decode_ray.tabular.table import Chunks, Table, damage_reported, table_of_array, table_of_columns
from decode_ray.tabular.text import read_columns, read_dialect

MAX_TEXT_BYTES = 64 * 10**9  # np.savetxt spends about 100 bytes on t, X, Y, Z
_KEEP_BYTES = 2**29  # smaller text is parsed once, and kept for the second pass
_SIGNATURES = {b"\x89HDF": "HDF5", b"\x93NUM": "npy", b"PK\x03\x04": "npz", b"PAR1": "Parquet"}


def recognise(path: Path) -> str:
    """The file's format, from its content."""
    try:
        if path.is_dir():
            raise UserError("a folder, not a file")
        if not path.is_file():
            raise UserError("a pipe or device, not a file" if path.exists() else "no such file")
        with path.open("rb") as file:
            signature = file.read(4)
    except OSError as error:
        raise UserError(f"cannot be opened: {error.strerror}") from error
    if not signature:
        raise UserError("the file is empty")
    # HDF5 may begin with a block of the writer's own, as MATLAB's does.
    return _SIGNATURES.get(signature) or ("HDF5" if h5py.is_hdf5(path) else "text")


def _open_text(path: Path, stack: ExitStack, words: Vocabulary) -> Table:
    size = path.stat().st_size
    if size > MAX_TEXT_BYTES:
        raise UserError(f"too long: {size / 1e9:.0f} GB of text, and the limit is {MAX_TEXT_BYTES / 1e9:.0f} GB")
    dialect = read_dialect(path, words)
    used = [*words.values(dialect.names), words.time(dialect.names)]

    @cache
    def kept() -> list[list[np.ndarray]]:
        return list(read_columns(path, dialect, used))

    def read(columns: Sequence[int]) -> Chunks:
        if size > _KEEP_BYTES:
            return read_columns(path, dialect, columns)
        return ([chunk[used.index(column)] for column in columns] for chunk in kept())

    return Table("text", dialect.names, read, None, unnamed=dialect.unnamed)


def datasets_in(file: h5py.File) -> dict[str, h5py.Dataset]:
    names: list[str] = []
    file.visit(names.append)
    return {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}


def table_in_hdf5(file: h5py.File, words: Vocabulary) -> Table:
    """A file's one table, or its arrays as columns, in whatever group."""
    arrays = datasets_in(file)
    if len(arrays) == 1:
        return table_of_array(arrays.popitem()[1], "HDF5", words)
    return table_of_columns(arrays, "HDF5", words)


def open_table(path: Path, stack: ExitStack, words: Vocabulary, in_hdf5: Callable[[h5py.File], Table]) -> Table:
    """The file's table, which can be read until `stack` closes. `in_hdf5` finds it among an HDF5 file's contents."""
    with damage_reported(kind := recognise(path)):
        if kind == "HDF5":
            return in_hdf5(stack.enter_context(h5py.File(path, "r")))
        return {"npy": open_npy, "npz": open_npz, "Parquet": open_parquet, "text": _open_text}[kind](path, stack, words)
