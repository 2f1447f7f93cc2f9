"""A user's table of frequency and noise spectrum."""

import functools
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from decode_ray.errors import UserError
from decode_ray.tabular.files import open_table, table_in_hdf5
from decode_ray.tabular.names import UNIT, Vocabulary, listing

_NAMES = {"t": ("f", "freq", "frequency", "frequencies", "fhz", "frequencyhz"), "psd": ("psd", "s", "sn", "a", "psda")}


def _role(name: str) -> str | None:
    plain = re.sub(rf"{UNIT}|[\s_\"']", "", name.rpartition("/")[2].lower())
    return next((role for role, names in _NAMES.items() if plain in names), None)


def _columns(names: Sequence[str]) -> list[int]:
    roles = [_role(name) for name in names]
    if any(roles.count(role) != 1 for role in _NAMES):
        raise UserError(f"it needs one column called frequency and one called psd, and has {listing(names)}")
    return [roles.index(role) for role in _NAMES]


def _unnamed(width: int) -> list[str]:
    if width != 2:
        raise UserError(f"it has {width} unnamed columns, not the two of frequency and PSD")
    return ["frequency", "psd"]


_WORDS = Vocabulary(_role, _unnamed, lambda n: _columns(n)[1:], lambda n: _columns(n)[0], "frequency and PSD")


@functools.lru_cache(maxsize=2)
def _read(path: Path, _modified_ns: int) -> tuple[np.ndarray, np.ndarray]:
    with ExitStack() as stack:
        table = open_table(path, stack, _WORDS, functools.partial(table_in_hdf5, words=_WORDS))
        rows = np.hstack([np.empty((2, 0)), *table.chunks(_columns(table.names))]).T
    rows = rows[~np.isnan(rows).all(axis=1)]
    for row, column in np.argwhere(~((rows > 0) & np.isfinite(rows)) & (rows[:, :1] != 0))[:1]:
        raise UserError(f"row {row + 1}: its {('frequency', 'PSD')[column]} is {rows[row, column]:g}, not above 0")
    frequency_hz, first = np.unique(rows[:, 0], return_index=True)
    return frequency_hz[frequency_hz > 0], rows[first, 1][frequency_hz > 0]


def read_spectrum(file: str, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Rising frequencies in hertz, and the spectrum at each. `name` starts the message of a `UserError`."""
    path = Path(file).expanduser().absolute()
    try:
        return _read(path, path.stat().st_mtime_ns if path.exists() else 0)
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
