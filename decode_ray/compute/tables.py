"""Ranking and multiplying small tables, in a form that a CUDA graph can hold."""

import numpy as np

from decode_ray.compute.device import Array, device_of
from decode_ray.compute.kernels import GPU_LANES, LANE, LANES, ROW, ROWS, at, f32, kernel

ABSENT = -1e6  # a value near this is never ranked
_BLOCK = 1024


@kernel
def _rank(values: Array, order: Array) -> None:
    for i in range(ROW * LANES + LANE, len(values), ROWS * LANES):
        value, ahead = values[at(i)], np.int32(0)
        if value > f32(ABSENT / 2):
            for first in range(0, len(values), _BLOCK):
                last = min(first + _BLOCK, len(values))
                for j in range(first, min(i, last)):
                    ahead = np.int32(ahead + np.int32(values[at(j)] >= value))
                for j in range(max(i, first), last):
                    ahead = np.int32(ahead + np.int32(values[at(j)] > value))
                if ahead >= len(order):
                    break
            if ahead < len(order):
                order[ahead] = i


def ranked(values: Array, count: int) -> Array:
    """Where the `count` greatest values are, greatest first and ties in order. Once they run out, −1."""
    xp = device_of(values).xp
    order = xp.full(min(count, len(values)), -1, np.int64)
    _rank(-(-len(values) // GPU_LANES), xp.ascontiguousarray(values, np.float32), order)
    return order


@kernel
def _multiply(left: Array, right: Array, result: Array) -> None:
    for row in range(ROW, len(left), ROWS):
        for column in range(LANE, right.shape[1], LANES):
            total = 0.0
            for k in range(len(right)):
                total += left[row, k] * right[k, column]
            result[row, column] = total


def product(left: Array, right: Array) -> Array:
    """`left @ right`, in double precision."""
    xp = device_of(left).xp
    result = xp.empty((len(left), right.shape[1]), np.float64)
    _multiply(len(left), *(xp.ascontiguousarray(table, np.float64) for table in (left, right)), result)
    return result
