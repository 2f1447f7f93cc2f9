"""Files of t, h₊ and h×."""

import functools
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from decode_ray.errors import UserError
from decode_ray.tabular.names import Vocabulary
from decode_ray.tabular.text import read_columns, read_dialect

# Names are compared in lower case, without spaces, underscores, quotes or a bracketed unit.
COLUMN_NAMES = {
    "t": ("t", "time", "times", "ts", "times_s", "time_s"),
    "h+": ("hp", "hplus", "h+", "plus"),
    "hx": ("hc", "hx", "hcross", "h×", "cross"),
}


def is_real_series(values: np.ndarray) -> bool:
    return values.ndim == 1 and values.dtype.kind in "fiu"


@functools.lru_cache(maxsize=2)
def read_strain(path: Path, _version: tuple[int, int]) -> tuple[np.ndarray, float]:
    """h₊ + i h× and its cadence. `_version` makes the cache miss when the file changes."""
    try:
        columns = _columns(path)
        if not all(map(is_real_series, columns)) or len({len(column) for column in columns}) > 1:
            found = ", ".join(f"{column.dtype} {column.shape}" for column in columns)
            raise ValueError(f"t, h+ and hx must be real columns of one length, not {found}")
        times_s, plus, cross = (column.astype(float) for column in columns)
        if len(times_s) < 2:
            raise ValueError("it has fewer than two samples")
        if not all(np.isfinite(column).all() for column in columns):
            raise ValueError("it has values that are not finite")
        even_s, step_s = np.linspace(times_s[0], times_s[-1], len(times_s), retstep=True)
        if step_s <= 0 or np.abs(times_s - even_s).max() > 0.01 * step_s:
            raise ValueError("its times must rise in even steps")
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, UserError) as error:
        raise UserError(f"custom waveform {path}: {error}") from error
    return plus + 1j * cross, float(step_s)


def _columns(path: Path) -> list[np.ndarray]:
    if path.suffix.lower() in (".h5", ".hdf5", ".hdf") or h5py.is_hdf5(path):
        with h5py.File(path) as file:
            names: list[str] = []
            file.visit(names.append)
            return _from_arrays({name: file[name] for name in names if isinstance(file[name], h5py.Dataset)})
    if path.suffix.lower() in (".npy", ".npz"):
        with path.open("rb") as stream:
            if not stream.read(6).startswith((b"\x93NUMPY", b"PK")):
                raise ValueError("it is not a NumPy file")
            stream.seek(0)
            loaded = np.load(stream, allow_pickle=False)
            return _from_table(loaded) if isinstance(loaded, np.ndarray) else _from_arrays(loaded)
    return _from_text(path)


def _from_text(path: Path) -> list[np.ndarray]:
    expected = "HDF5, npy, npz, or UTF-8 text with rows of t, h+ and hx"
    dialect = read_dialect(path, Vocabulary(_role, _positional_names, expected))
    table = np.hstack(list(read_columns(path, dialect, _find_columns(dialect.names))))
    return list(table[:, ~np.isnan(table).all(axis=0)])  # without its empty rows


def _positional_names(width: int) -> list[str]:
    if width != 3:
        raise ValueError(f"it has {width} unnamed columns, not the three t, h+ and hx")
    return list(COLUMN_NAMES)


def _from_table(table: np.ndarray) -> list[np.ndarray]:
    if table.dtype.names:
        return _from_arrays({name: table[name] for name in table.dtype.names})
    if table.ndim != 2 or 3 not in table.shape:
        raise ValueError(f"its array has shape {table.shape}, not the three columns t, h+ and hx")
    return list(table.T if table.shape[1] == 3 else table)


def _from_arrays(arrays: Mapping[str, Any]) -> list[np.ndarray]:
    names = list(arrays)
    if len(names) == 1:
        return _from_table(np.asarray(arrays[names[0]]))
    if names == ["arr_0", "arr_1", "arr_2"]:  # numpy.savez without keywords
        return [arrays[name] for name in names]
    return [np.asarray(arrays[names[index]]) for index in _find_columns(names)]


def _find_columns(names: list[str]) -> list[int]:
    roles = [_role(name) for name in names]
    for column, accepted in COLUMN_NAMES.items():
        if roles.count(column) != 1:
            raise ValueError(f"it needs one column for {column} ({', '.join(accepted)}), and has {', '.join(names)}")
    return [roles.index(column) for column in COLUMN_NAMES]


def _role(name: str) -> str | None:
    plain = _plain(name)
    return next((column for column, accepted in COLUMN_NAMES.items() if plain in map(_plain, accepted)), None)


def _plain(name: str) -> str:
    return re.sub(r"[(\[](s|sec|seconds|t|strain)[)\]]|[\s_\"']", "", name.rpartition("/")[2].lower())
