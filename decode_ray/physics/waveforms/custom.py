"""The user's own h₊ and h×, from a file or a function."""

import functools
import importlib
import importlib.util
import inspect
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from decode_ray.config.physics import Source
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.waveforms.bandwidth import top_frequency
from decode_ray.physics.waveforms.forms import SampledStrain
from decode_ray.physics.waveforms.strain_files import is_real_series, read_strain


def check_custom(spec: str) -> None:
    """Raise UserError unless the file reads, or the function imports and takes two arguments."""
    if _names_function(spec):
        _function(spec)
    else:
        read_strain(*_file_version(spec))


def custom_strain(spec: str, source: Source, duration_s: float, cadence_s: float) -> SampledStrain:
    """The strain of a file, or of a function `module:name` or `FILE.py:name`, called as `name(source, times_s)`.

    A function is sampled at half of the detector's `cadence_s`, so it must hold no power above 1 / `cadence_s`.
    """
    if _names_function(spec):
        step_s = cadence_s / 2
        values = _call(spec, source, step_s * np.arange(math.ceil(duration_s / step_s) + 1))
        return SampledStrain(values, step_s, top_frequency(values) / step_s)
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
    if not (is_real_series(plus) and is_real_series(cross) and 2 <= len(plus) == len(cross) <= len(times_s)):
        raise UserError(f"{wanted}, not {plus.dtype} {plus.shape} and {cross.dtype} {cross.shape}")
    if not (np.isfinite(plus).all() and np.isfinite(cross).all()):
        raise SourceError(f"custom waveform {spec} returned values that are not finite")
    return plus.astype(float) + 1j * cross.astype(float)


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
    values, step_s = read_strain(path, version)
    values = values[: math.ceil(duration_s / step_s) + 1]
    if not values.any():
        raise UserError(f"custom waveform {path}: the strain is zero throughout the first {duration_s:g} s")
    return values, step_s, top_frequency(values) / step_s
