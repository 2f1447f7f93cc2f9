"""Where compiled code is kept, and when it is out of date."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numba
import numba.extending
import numpy as np

from decode_ray.config.environment import spare_folder

_njit: Any = numba.njit  # numba's own, which is replaced while FEW is imported


def cached(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit`, with its result kept on disk even if numba's own places for it are read-only."""
    try:
        return _njit(**options | {"cache": True})(function)
    except RuntimeError:
        with mock.patch.object(numba.config, "CACHE_DIR", spare_folder()):
            return _njit(**options | {"cache": True})(function)


def _ingredients(namespace: dict[str, Any], seen: set[str]) -> list[bytes]:
    """What numba would build into a function of this module from others: their numbers, and their helpers' source."""
    parts = []
    for name, value in namespace.items():
        if isinstance(value, int | float | np.generic | np.ndarray):
            parts.append(name.encode() + np.asarray(value, float).tobytes())
        elif numba.extending.is_jitted(value) and (file := value.py_func.__code__.co_filename) not in seen:
            seen.add(file)
            parts += [Path(file).read_bytes(), *_ingredients(value.py_func.__globals__, seen)]
    return parts


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """As `cached`, and compiled afresh when anything that it uses changes: numba watches its own file only."""
    parts = _ingredients(function.__globals__, {function.__code__.co_filename})
    settings = sorted((name, sorted(value) if isinstance(value, set) else value) for name, value in options.items())
    digest = hashlib.sha256(b"".join(parts) + repr(settings).encode()).hexdigest()[:10]
    function.__qualname__ += f"_{digest}"  # which names the cache's files
    return cached(function, **options)


def scalar(function: Callable[..., Any]) -> Any:
    """`compiled` for the CPU, in double precision. What has no value gives NaN, not an exception."""
    return compiled(function, error_model="numpy", fastmath={"contract", "reassoc", "arcp"})


def vectorised(function: Callable[..., Any]) -> Any:
    """`compiled` for the CPU, for loops over finite numbers."""
    return compiled(function, error_model="numpy", fastmath=True)
