"""Loops written once in Python, and compiled by numba for a CPU and by CuPy for a GPU.

A kernel shares out its work as rows and lanes::

    @kernel
    def double(values):
        for row in range(ROW, values.shape[0], ROWS):
            for lane in range(LANE, values.shape[1], LANES):
                values[row, lane] *= f32(2)

    double(len(values), values)

On a CPU the ranges run from 0 in steps of 1, and the lanes become SIMD lanes. On a GPU a row is a thread block and a
lane is a thread, so a lane may read what another lane of its row wrote only after `sync()`. Both compilers take
literals as 64-bit: wrap them in `f32` to stay in single precision. A variable keeps one type, and its name must not be
a C++ keyword.
"""

import functools
import types
import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from decode_ray.compute.caching import compiled

ROW, ROWS, LANE, LANES = 0, 1, 0, 1
GPU_LANES = 256

f32: Any = np.float32
u64: Any = np.uint64

_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "nsz", "arcp", "nnan", "ninf"}, "error_model": "numpy"}


def helper(function: Callable[..., Any]) -> Any:
    """A function of scalars, tuples and arrays that kernels may call."""
    return numba.njit(forceinline=True, **_OPTIONS)(function)


class kernel:
    """A loop over NumPy or CuPy arrays. Call it with the number of rows, then its own arguments, an array first."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        self.on_cpu = compiled(function, nogil=True, **_OPTIONS)

    @functools.cached_property
    def on_gpu(self) -> Any:
        return _for_gpu(self.function, device=False)

    def __call__(self, rows: int, *arguments: Any) -> None:
        if isinstance(arguments[0], np.ndarray):
            self.on_cpu(*arguments)
        elif rows:
            self.on_gpu((rows,), (GPU_LANES,), arguments)


def _smaller(a: Any, b: Any) -> Any:
    return np.fmin(a, b)


def _larger(a: Any, b: Any) -> Any:
    return np.fmax(a, b)


@functools.cache
def _for_gpu(function: Any, device: bool) -> Any:
    """The same code, with its global names bound to their CUDA meanings."""
    import cupy
    from cupyx import jit
    from cupyx.jit._cuda_types import Scalar, Tuple
    from cupyx.jit._internal_types import Data

    warnings.filterwarnings("ignore", "Decorator .* may not supported in JIT")
    Tuple.__hash__ = lambda self: hash(tuple(self.types))  # CuPy cannot otherwise pass a tuple to a helper
    indices = {"ROW": "blockIdx.x", "ROWS": "gridDim.x", "LANE": "threadIdx.x", "LANES": "blockDim.x"}
    cuda = {name: Data(f"((long long){index})", Scalar(np.int64)) for name, index in indices.items()}
    cuda |= {
        "np": cupy,
        "at": np.int64,
        "log": cupy.log,
        "exp": cupy.exp,
        "sync": jit.syncthreads,
        "raise_to": jit.atomic_max,
    }
    if function not in (_smaller, _larger):  # CUDA's own min and max are ambiguous between its two 64-bit integers
        cuda |= {"min": _for_gpu(_smaller, device=True), "max": _for_gpu(_larger, device=True)}
    names = {name: value for name, value in function.__globals__.items() if name in function.__code__.co_names}
    for name, value in names.items():
        if name not in cuda and hasattr(value, "py_func"):
            names[name] = _for_gpu(value.py_func, device=True)
    twin = types.FunctionType(function.__code__, names | cuda, function.__name__)
    with warnings.catch_warnings(action="ignore"):  # that the interface is experimental
        return jit.rawkernel(mode="numpy", device=device)(twin)


@helper
def at(index: int) -> Any:
    """An index known not to be negative. numba cannot vectorise a loop whose indices might count from the end."""
    return u64(index)


@helper
def sync() -> None:
    """Wait for the other lanes of this row."""


@helper
def raise_to(values: Any, index: int, value: Any) -> None:
    """Keep the greater value, even if other lanes and rows do the same at that index."""
    values[index] = max(values[index], value)


@helper
def times(x: Any, y: Any) -> Any:
    """The product of two complex numbers, each a pair of reals."""
    return x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]


@helper
def log(x: Any) -> Any:
    """The natural logarithm of a positive float32, in a form that vectorises."""
    bits = np.int32(f32(x).view(np.int32) - 0x3F3504F3)  # the mantissa then lies between 1/√2 and √2
    mantissa = np.int32((bits & 0x7FFFFF) + 0x3F3504F3).view(np.float32)
    z = (mantissa - f32(1)) / (mantissa + f32(1))
    zz = z * z
    series = f32(2) + zz * (f32(2 / 3) + zz * (f32(2 / 5) + zz * f32(2 / 7)))
    return z * series + f32(np.int32(bits >> 23)) * f32(0.6931471805599453)


@helper
def exp(x: Any) -> Any:
    """The exponential of a float32 that is at most 0, to 1e-4, in a form that vectorises. It levels off at 1e-26."""
    octaves = max(f32(x), f32(-60)) * f32(1.4426950408889634)
    whole = np.rint(octaves)
    z = (octaves - whole) * f32(0.6931471805599453)
    series = f32(1) + z * (f32(1) + z * (f32(1 / 2) + z * (f32(1 / 6) + z * f32(1 / 24))))
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@helper
def cos_sin(turns: Any) -> tuple[Any, Any]:
    """The float32 cosine and sine of an angle in whole turns, reduced in the precision that it comes in."""
    x = f32(turns - np.rint(turns)) * f32(3.141592653589793)
    xx = x * x
    s = f32(1 / 120) + xx * (f32(-1 / 5040) + xx * (f32(1 / 362880) + xx * f32(-1 / 39916800)))
    s = x * (f32(1) + xx * (f32(-1 / 6) + xx * s))
    c = f32(-1 / 720) + xx * (f32(1 / 40320) + xx * (f32(-1 / 3628800) + xx * f32(1 / 479001600)))
    c = f32(1) + xx * (f32(-1 / 2) + xx * (f32(1 / 24) + xx * c))
    return c * c - s * s, f32(2) * s * c
