"""The user's own function of whitened A and E."""

import functools
import inspect
from collections.abc import Sequence

import numpy as np

from decode_ray.compute.device import CPU, Array, to_host
from decode_ray.compute.normals import white_noise
from decode_ray.config.settings import Features, Preprocessing
from decode_ray.config.user_code import called, function_of, source_of
from decode_ray.errors import UserError

VERSION, FILE = 1, "features.py"
_WHAT = "features.custom"
_MOST_VALUES = 2**20  # in a row: a shard of 128 rows is then half a gigabyte


def file(features: Features) -> str | None:
    return source_of(str(features.custom), _WHAT)


def _values(white: Array, preprocessing: Preprocessing) -> np.ndarray:
    spec = str(preprocessing.features.custom)
    function = function_of(spec, _WHAT, dict(preprocessing.files).get(FILE))
    options = {"sampling": preprocessing.sampling} if "sampling" in inspect.signature(function).parameters else {}
    values = np.atleast_2d(called(spec, _WHAT, function, to_host(white).copy(), **options))
    if values.ndim != 2 or values.dtype.kind not in "fiub" or not 0 < values.size <= _MOST_VALUES:
        raise UserError(
            f"{_WHAT} {spec} must return up to {_MOST_VALUES} real numbers, of shape (length,) or (channels, length), "
            f"not {values.dtype} {values.shape}"
        )
    if not np.isfinite(values := values.astype(np.float32)).all():
        raise UserError(f"{_WHAT} {spec} returned values that are not finite in single precision")
    return values


@functools.lru_cache(maxsize=4)
def shapes(preprocessing: Preprocessing) -> dict[str, tuple[int, int]]:
    """Found by calling the function on noise."""
    noise = white_noise(np.random.default_rng(0), preprocessing.sampling.samples, CPU)
    channels, length = _values(noise, preprocessing).shape
    return {"custom": (channels, length)}


def compute(white: Array, preprocessing: Preprocessing, columns: Sequence[str]) -> dict[str, np.ndarray]:
    values, shape = _values(white, preprocessing), shapes(preprocessing)["custom"]
    if values.shape != shape:
        raise UserError(f"{_WHAT} must always return one shape, but gave both {shape} and {values.shape}")
    return {"custom": values}


def frequencies_hz(preprocessing: Preprocessing, length: int) -> None:
    return None
