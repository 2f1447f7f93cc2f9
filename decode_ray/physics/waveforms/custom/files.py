"""Files of t, h₊ and h×."""

import functools
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from decode_ray.errors import UserError
from decode_ray.tabular.files import open_table, table_in_hdf5
from decode_ray.tabular.names import Vocabulary

# Names are compared in lower case, without spaces, underscores, quotes or a bracketed unit.
COLUMN_NAMES = {
    "t": ("t", "time", "times", "ts", "times_s", "time_s"),
    "h+": ("hp", "hplus", "h+", "plus"),
    "hx": ("hc", "hx", "hcross", "h×", "cross"),
}


@functools.lru_cache(maxsize=2)
def read_strain(path: Path, _version: tuple[int, int]) -> tuple[np.ndarray, float]:
    """h₊ + i h× and its cadence. `_version` makes the cache miss when the file changes."""
    try:
        with ExitStack() as stack:
            table = open_table(path, stack, _WORDS, functools.partial(table_in_hdf5, words=_WORDS))
            columns = np.hstack([np.empty((3, 0)), *table.chunks(_find_columns(table.names))])
        times_s, plus, cross = columns = columns[:, ~np.isnan(columns).all(axis=0)]  # without its empty rows
        if len(times_s) < 2:
            raise UserError("it has fewer than two samples")
        if not np.isfinite(columns).all():
            raise UserError("it has values that are not finite")
        even_s, step_s = np.linspace(times_s[0], times_s[-1], len(times_s), retstep=True)
        if step_s <= 0 or np.abs(times_s - even_s).max() > 0.01 * step_s:
            raise UserError("its times must rise in even steps")
    except UserError as error:
        raise UserError(f"custom waveform {path}: {error}") from error
    return plus + 1j * cross, float(step_s)


def _positional_names(width: int) -> list[str]:
    if width != 3:
        raise UserError(f"it has {width} unnamed columns, not the three t, h+ and hx")
    return list(COLUMN_NAMES)


def _find_columns(names: Sequence[str]) -> list[int]:
    roles = [_role(name) for name in names]
    for column, accepted in COLUMN_NAMES.items():
        if roles.count(column) != 1:
            raise UserError(f"it needs one column for {column} ({', '.join(accepted)}), and has {', '.join(names)}")
    return [roles.index(column) for column in COLUMN_NAMES]


def _role(name: str) -> str | None:
    plain = _plain(name)
    return next((column for column, accepted in COLUMN_NAMES.items() if plain in map(_plain, accepted)), None)


def _plain(name: str) -> str:
    return re.sub(r"[(\[](s|sec|seconds|t|strain)[)\]]|[\s_\"']", "", name.rpartition("/")[2].lower())


_WORDS = Vocabulary(
    _role,
    _positional_names,
    lambda names: _find_columns(names)[1:],
    lambda names: _find_columns(names)[0],
    "t, h+ and hx",
)
