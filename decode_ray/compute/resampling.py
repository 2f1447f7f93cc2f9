"""Band-limited interpolation."""

import functools
import math

import numpy as np

from decode_ray.compute.device import Array, Device, device_of
from decode_ray.compute.kaiser import kaiser_sinc
from decode_ray.compute.kernels import LANE, LANES, ROW, ROWS, kernel

PASSBAND = 0.35  # of the sampling rate: a series that holds nothing above it interpolates to 1e-4 with 20 samples
_REACH = 10
_TABLE_STEPS = 4096
_ROW_LENGTH = 1024


def mirrored(values: Array, before: int, after: int) -> Array:
    """Extend the last axis by point reflection, which keeps the value and the slope continuous."""
    xp = device_of(values).xp
    return xp.pad(values, [(0, 0)] * (values.ndim - 1) + [(before, after)], "reflect", reflect_type="odd")


@functools.cache
def _polyphase(factor: int, group: int, device: Device) -> Array:
    """The matrix that turns `group` inputs, with their neighbours, into `group * factor` outputs."""
    offsets = np.arange(group * factor) / factor - np.arange(1 - _REACH, group + _REACH)[:, None]
    weights = kaiser_sinc(offsets, 0.5, _REACH, 9.0)
    return device.xp.asarray(weights / weights.sum(axis=0), np.float32)


def upsample(values: Array, factor: int) -> Array:
    """A (channels, m) float32 series that fills at most `PASSBAND`, at `factor` times its rate."""
    if factor == 1:
        return values
    device = device_of(values)
    channels, length = values.shape
    group = math.gcd(max(1, 32 // factor), length)
    matrix = _polyphase(factor, group, device)
    windows = device.xp.lib.stride_tricks.sliding_window_view(mirrored(values, _REACH - 1, _REACH), len(matrix), -1)
    return (device.xp.ascontiguousarray(windows[:, ::group]).reshape(-1, len(matrix)) @ matrix).reshape(channels, -1)


@kernel
def _filter_at(values: Array, positions: Array, table: Array, out: Array) -> None:
    steps = table.shape[0] - 1
    for start in range(ROW * _ROW_LENGTH, len(positions), ROWS * _ROW_LENGTH):
        for i in range(start + LANE, min(start + _ROW_LENGTH, len(positions)), LANES):
            whole = np.int64(positions[i])
            step = np.int64((positions[i] - whole) * steps)
            blend = (positions[i] - whole) * steps - step
            first, second = 0.0, 0.0
            for k in range(min(table.shape[1], values.shape[1] - whole)):
                weight = table[step, k] + blend * (table[step + 1, k] - table[step, k])
                first += weight * values[0, whole + k]
                second += weight * values[1, whole + k]
            out[0, i] = first
            out[1, i] = second


@functools.lru_cache(maxsize=4)
def _filter_table(cutoff: float, reach: int, beta: float, device: Device) -> Array:
    steps = max(16, int(_TABLE_STEPS * 2 * cutoff))
    offsets = np.linspace(0, 1, steps + 1)[:, None] - np.arange(1 - reach, reach + 1)
    return device.xp.asarray(kaiser_sinc(offsets, cutoff, reach, beta))


def interpolate(values: Array, positions: Array, band: tuple[float, float] | None, continues: bool) -> Array:
    """Two channels at increasing fractional sample `positions`, as (2, len(positions)) float32.

    `band` is the transition of a low-pass filter to apply, in cycles a sample. The series is mirrored before its
    start; after its end it is mirrored if it `continues`, and zero otherwise.
    """
    device = device_of(values)
    cutoff, reach, beta = (0.5, 20, 16.0) if band is None else (sum(band) / 2, int(2.5 / (band[1] - band[0])), 7.5)
    before = reach + max(0, math.ceil(-float(positions[0])))
    after = reach + max(0, math.ceil(float(positions[-1])) - values.shape[1] + 1) if continues else 0
    out = device.xp.empty((2, len(positions)), np.float32)
    table = _filter_table(cutoff, reach, beta, device)
    rows = -(-len(positions) // _ROW_LENGTH)
    _filter_at(rows, mirrored(values, before, after), positions + (before + 1 - reach), table, out)
    return out
