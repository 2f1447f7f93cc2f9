"""The user's own h₊ and h×, from a file or a function."""

import functools
import importlib
import importlib.util
import inspect
import math
import re
import sys
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import fft, special

from decode_ray.config.physics import Source
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.waveforms.forms import SampledStrain

# Names are compared in lower case, without spaces, underscores, quotes or a bracketed unit.
COLUMN_NAMES = {
    "t": ("t", "time", "times", "ts", "times_s", "time_s"),
    "h+": ("hp", "hplus", "h+", "plus"),
    "hx": ("hc", "hx", "hcross", "h×", "cross"),
}
ROUND_OFF_POWER = 1e-7  # a flat floor below this share of the power is rounding, to four digits or more
LOST_POWER = 1e-14  # small, since the detector amplifies the harmonics of a slow signal by f⁶ in power
WINDOW_BINS = 50  # how far the window spreads a line, down to LOST_POWER


def check_custom(spec: str) -> None:
    """Raise UserError unless the file reads, or the function imports and takes two arguments."""
    if _names_function(spec):
        _function(spec)
    else:
        _read(*_file_version(spec))


def custom_strain(spec: str, source: Source, duration_s: float, cadence_s: float) -> SampledStrain:
    """The strain of a file, or of a function `module:name` or `FILE.py:name`, called as `name(source, times_s)`.

    A function is sampled at half of the detector's `cadence_s`, so it must hold no power above 1 / `cadence_s`.
    """
    if _names_function(spec):
        step_s = cadence_s / 2
        values = _call(spec, source, step_s * np.arange(math.ceil(duration_s / step_s) + 1))
        return SampledStrain(values, step_s, _top_frequency(values) / step_s)
    values, step_s, top_hz = _file_strain(*_file_version(spec), duration_s)
    return SampledStrain(values.copy(), step_s, top_hz)


def _names_function(spec: str) -> bool:
    return ":" in spec and spec.rpartition(":")[2].isidentifier() and not Path(spec).is_file()


@functools.cache
def _function(spec: str) -> Callable[..., Any]:
    where, _, name = spec.rpartition(":")
    try:
        if where.endswith(".py"):
            path = Path(where).expanduser()
            found = importlib.util.spec_from_file_location(f"decode_ray_custom_{path.stem}", path)
            if found is None or found.loader is None:
                raise ImportError("not a Python file")
            module = sys.modules[found.name] = importlib.util.module_from_spec(found)
            found.loader.exec_module(module)
        else:
            module = importlib.import_module(where)
    except (Exception, SystemExit) as error:
        raise UserError(f"custom waveform: cannot import {where}: {type(error).__name__}: {error}") from error
    function = getattr(module, name, None)
    if not callable(function):
        raise UserError(f"custom waveform: {where} has no function {name}")
    try:
        inspect.signature(function).bind("source", "times_s")
    except TypeError as error:
        raise UserError(f"custom waveform {spec} must take (source, times_s): {error}") from error
    except ValueError:
        pass  # a compiled function may have no signature
    return function


def _call(spec: str, source: Source, times_s: np.ndarray) -> np.ndarray:
    function = _function(spec)
    try:
        result = function(source, times_s)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"custom waveform {spec} raised {type(error).__name__}: {error}") from error
    wanted = f"custom waveform {spec} must return (h_plus, h_cross), two real arrays of up to {len(times_s)} samples"
    try:
        plus, cross = (np.asarray(part) for part in result)
    except (TypeError, ValueError) as error:
        raise UserError(f"{wanted}: {error}") from error
    if not (_is_real_series(plus) and _is_real_series(cross) and 2 <= len(plus) == len(cross) <= len(times_s)):
        raise UserError(f"{wanted}, not {plus.dtype} {plus.shape} and {cross.dtype} {cross.shape}")
    if not (np.isfinite(plus).all() and np.isfinite(cross).all()):
        raise SourceError(f"custom waveform {spec} returned values that are not finite")
    return plus.astype(float) + 1j * cross.astype(float)


def _is_real_series(values: np.ndarray) -> bool:
    return values.ndim == 1 and values.dtype.kind in "fiu"


def _file_version(spec: str) -> tuple[Path, tuple[int, int]]:
    path = Path(spec).expanduser().absolute()
    if path.suffix == ".py":
        raise UserError(f"custom waveform {spec}: name the function too, as {spec}:name")
    if not path.is_file():
        raise UserError(f"custom waveform {spec}: no such file, and not of the form module:name or FILE.py:name")
    status = path.stat()
    return path, (status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=2)
def _file_strain(path: Path, version: tuple[int, int], duration_s: float) -> tuple[np.ndarray, float, float]:
    values, step_s = _read(path, version)
    values = values[: math.ceil(duration_s / step_s) + 1]
    if not values.any():
        raise UserError(f"custom waveform {path}: the strain is zero throughout the first {duration_s:g} s")
    return values, step_s, _top_frequency(values) / step_s


@functools.lru_cache(maxsize=2)
def _read(path: Path, _version: tuple[int, int]) -> tuple[np.ndarray, float]:
    """h₊ + i h× and its cadence. `_version` makes the cache miss when the file changes."""
    try:
        columns = _columns(path)
        if not all(map(_is_real_series, columns)) or len({len(column) for column in columns}) > 1:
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
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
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
    above: list[str] = []
    with path.open(encoding="utf-8-sig") as stream:
        for line in stream:
            if re.match(r"\s*[-+]?\.?\d", line):
                break
            above.append(line)
        else:
            raise ValueError("it has no rows of numbers")
    delimiter = "," if "," in line.partition("#")[0] else None
    table = np.loadtxt(path, delimiter=delimiter, skiprows=len(above), ndmin=2, encoding="utf-8-sig")
    for header in reversed(above):
        names = re.split(r"\s*,\s*" if "," in header else r"\s+", _without_units(header).strip("#% \t\n"))
        is_comment = header.lstrip().startswith(("#", "%")) or not header.strip()
        if len(names) == table.shape[1] and (not is_comment or all(_matches(names))):
            return _from_arrays(dict(zip(names, table.T, strict=True)))
    if table.shape[1] != 3:
        raise ValueError(f"it has {table.shape[1]} unnamed columns, not the three t, h+ and hx")
    return list(table.T)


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
    matches = _matches(names)
    for (column, accepted), found in zip(COLUMN_NAMES.items(), matches, strict=True):
        if len(found) != 1:
            raise ValueError(f"it needs one column for {column} ({', '.join(accepted)}), and has {', '.join(names)}")
    return [np.asarray(arrays[found[0]]) for found in matches]


def _matches(names: list[str]) -> list[list[str]]:
    """The names that could mean each of t, h+ and hx."""
    return [[name for name in names if _plain(name) in map(_plain, accepted)] for accepted in COLUMN_NAMES.values()]


def _plain(name: str) -> str:
    return re.sub(r"[\s_\"']", "", _without_units(name).rpartition("/")[2].lower())


def _without_units(text: str) -> str:
    return re.sub(r"\s*[(\[](s|sec|seconds|t|strain)[)\]]", "", text)


def _top_frequency(values: np.ndarray) -> float:
    """The highest frequency with real content, in cycles a sample."""
    present = np.flatnonzero(values)
    if len(present) < 8 * WINDOW_BINS:
        return 0.5
    values = values[present[0] : present[-1] + 1]
    values = values / np.abs(values).max()
    mean_power = float(np.mean(np.abs(values) ** 2))
    top = _band_edge(values, mean_power)
    # The window hides both ends, and a chirp is fastest at one: look at ever shorter stretches of each.
    length = len(values) // 3
    while length >= 5 * WINDOW_BINS and top < 0.5:
        length = fft.prev_fast_len(length)
        edge = max(_band_edge(values[:length], mean_power), _band_edge(values[-length:], mean_power))
        if edge > 2 * WINDOW_BINS / length:  # anything lower may be the window's own width
            top = max(top, edge)
        length //= 3
    return min(0.5, 1.1 * top)


def _band_edge(values: np.ndarray, mean_power: float) -> float:
    length = len(values)
    window = special.ndtr(7 - 56 * np.maximum(np.abs(np.linspace(-0.5, 0.5, length)) - 0.25, 0))  # flat in the middle
    size = fft.next_fast_len(length)
    power = np.abs(fft.fft(window * values, size)) ** 2 / (size * length * mean_power)
    power = (power + np.roll(power[::-1], 1))[: size // 2 + 1]
    floor = np.median(power[-len(power) // 4 :])
    if floor * len(power) > ROUND_OFF_POWER:
        return 0.5
    above = np.cumsum(np.where(power > 100 * floor, power, 0)[::-1])
    return int(np.count_nonzero(above > LOST_POWER)) / size
