"""The user's own h₊ and h×, from a file or a function."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from decode_ray.config.physics import Simulation, Source
from decode_ray.config.user_code import called, function_of, names_function
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.frames import to_ecliptic
from decode_ray.physics.strain.forms import SampledStrain
from decode_ray.physics.waveforms.custom.bandwidth import top_frequency
from decode_ray.physics.waveforms.custom.files import read_strain


def check_custom(spec: str) -> None:
    """Raise UserError unless the file reads, or the function imports and takes two arguments."""
    if names_function(spec):
        _function(spec)
    else:
        read_strain(*_file_version(spec))


def custom_strain(spec: str, source: Source, duration_s: float, cadence_s: float) -> SampledStrain:
    """The strain of a file, or of a function `module:name` or `FILE.py:name`, called as `name(source, times_s)`.

    A function is sampled at half of the detector's `cadence_s`, so it must hold no power above 1 / `cadence_s`.
    """
    if names_function(spec):
        step_s = cadence_s / 2
        values = _call(spec, source, step_s * np.arange(math.ceil(duration_s / step_s) + 1))
        return SampledStrain(values, step_s, top_frequency(values) / step_s)
    values, step_s, top_hz = _file_strain(*_file_version(spec), duration_s)
    return SampledStrain(values.copy(), step_s, top_hz)


def _function(spec: str) -> Callable[..., Any]:
    function = function_of(spec, "custom waveform")
    try:
        inspect.signature(function).bind("source", "times_s")
    except TypeError as error:
        raise UserError(f"custom waveform {spec} must take (source, times_s): {error}") from error
    except ValueError:
        pass  # a compiled function may have no signature
    return function


def _is_real_series(values: np.ndarray) -> bool:
    return values.ndim == 1 and values.dtype.kind in "fiu"


def _call(spec: str, source: Source, times_s: np.ndarray) -> np.ndarray:
    result = called(spec, "custom waveform", _function(spec), source, times_s)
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


def waveform(source: Source, duration_s: float, simulation: Simulation) -> SampledStrain:
    settings = simulation.waveform
    strain = custom_strain(str(settings.custom), source, duration_s, simulation.sampling.cadence_s)
    return replace(strain, values=strain.values * to_ecliptic(source)) if settings.custom_axes == "spin" else strain


def check(simulation: Simulation) -> None:
    check_custom(str(simulation.waveform.custom))
