"""Imports FEW so that the code it compiles is kept on disk: a process then starts in 2 s, not 15."""

import logging
import warnings
from typing import Any
from unittest import mock

import numba

from decode_ray.compute.caching import cached


def _caching_njit(function: Any = None, **options: Any) -> Any:
    def compile_lazily(function: Any) -> Any:
        # The root finder takes a function as an argument, and numba can cache its callers only once it is inlined.
        inline = "always" if function.__name__ == "_brentq_jit" else "never"
        return cached(function, **{"inline": inline} | options)

    return compile_lazily if function is None else compile_lazily(function)


# FEW compiles some functions while it is being imported, so caching cannot be switched on afterwards.
with mock.patch.object(numba, "njit", _caching_njit), warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import few

few.get_logger().setLevel(logging.ERROR)

__all__ = ["few"]
