"""A sum of modes, term by term at every sample. It is slow, and is what the fast sum is checked against."""

import math

import numpy as np

from decode_ray.compute.device import Array, Device
from decode_ray.compute.kernels import LANE, LANES, ROW, ROWS, at, cos_sin, f32, kernel
from decode_ray.physics.strain.forms import ModeSum
from decode_ray.physics.strain.timing import Grid, fade_out

_RUN = 1024


@kernel
def _add(strain: Array, turns: Array, places: Array, numbers: Array, amplitudes: Array) -> None:
    real, imaginary = strain[0], strain[1]
    for first in range(ROW * _RUN, len(places), ROWS * _RUN):
        for mode in range(len(numbers)):
            m, k, n = numbers[mode, 0], numbers[mode, 1], numbers[mode, 2]
            early, late = (amplitudes[mode, 0], amplitudes[mode, 1]), (amplitudes[mode, 2], amplitudes[mode, 3])
            for j in range(LANE, min(_RUN, len(places) - first), LANES):
                i = at(first + j)
                cos, sin = cos_sin(m * turns[0, i] + k * turns[1, i] + n * turns[2, i])
                a = (f32(1) - places[i]) * early[0] + places[i] * late[0]
                b = (f32(1) - places[i]) * early[1] + places[i] * late[1]
                real[i] += a * cos - b * sin
                imaginary[i] += a * sin + b * cos


def sum_plainly(modes: ModeSum, grid: Grid, highest_hz: float, device: Device) -> Array:
    """h₊ + i h× on the grid, complex128. A mode that has passed `highest_hz` fades by the next knot."""
    xp, knots_s, side = device.xp, modes.knots_s, np.trunc(modes.frequencies_hz / highest_hz)
    is_below = np.pad(side[:-1] * side[1:] <= 0, ((1, 1), (0, 0)))
    kept = modes.amplitudes * (is_below[:-1] | is_below[1:])
    strain = xp.zeros(grid.samples, np.complex128)
    edges = [0, *grid.index(knots_s[1:-1]).tolist(), grid.stop(modes)]
    for knot in range(len(knots_s) - 1):
        pair = kept[knot : knot + 2].T
        numbers, amplitudes = (
            modes.numbers[pair.any(axis=1)].astype(float),
            pair[pair.any(axis=1)].copy().view(np.float32),
        )
        for start in range(edges[knot], edges[knot + 1], 8 * device.tile):
            stop = min(start + 8 * device.tile, edges[knot + 1])
            times_s = grid.retarded_s(np.arange(start, stop))
            places = np.interp(times_s, knots_s[knot : knot + 2], [0, 1]).astype(np.float32)
            parts = xp.zeros((2, stop - start), np.float32)
            tables = modes.phases(times_s) / math.tau % 1, places, numbers, amplitudes
            _add(-(-len(places) // _RUN), parts, *(xp.asarray(np.ascontiguousarray(table)) for table in tables))
            strain[start:stop] = parts[0] + 1j * parts[1]
    fade_out(strain, modes, grid)
    return strain * modes.unit
