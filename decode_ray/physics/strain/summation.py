"""The kludge's sum over harmonics (Barack and Cutler 2004, Eqs. 7–10), in a form that is cheap per sample.

With ℓ the line of nodes, L the orbit's normal, z = ℓ + i L×ℓ and ε the complex polarisation vector,

    h₊ + i h× = [W (ε·z*)² + W* (ε·z)²] / 2 − c (ε·L)²,    W = (a + i b) exp(2iγ̃),

where a, b and c are sums of Bessel functions times cos nΦ or sin nΦ. All but the three phases changes slowly, and is
worked out only at the edges of a few hundred blocks.
"""

import functools
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import jv

from decode_ray.compute.device import Array, Device
from decode_ray.compute.kernels import LANE, LANES, ROW, ROWS, at, cos_sin, f32, helper, kernel, times
from decode_ray.config.physics import YEAR_S, Source
from decode_ray.physics.frames import polarisation_vector
from decode_ray.physics.strain.forms import Inspiral, OrbitState
from decode_ray.physics.strain.timing import Grid
from decode_ray.physics.windows import roll_off

_BLOCKS_PER_YEAR = 512
_BLOCKS_PER_KNOT = 8
_MOST_HARMONICS = 32
_TILE = 512
_COS, _SIN, _COS_N, _SIN_N, _A, _B, _C, _SCRATCH = (_TILE * k for k in range(8))


@helper
def _cubic(phases: Array, block: int, which: int) -> Any:
    return phases[block, which, 0], phases[block, which, 1], phases[block, which, 2], phases[block, which, 3]


@helper
def _turned(cubic: Any, u: float) -> Any:
    return cos_sin(cubic[0] + u * (cubic[1] + u * (cubic[2] + u * cubic[3])))


@helper
def _ramps(table: Array, block: int, n: int) -> Any:
    a, b, c = table[block, n, 0], table[block, n, 1], table[block, n, 2]
    return a, table[block + 1, n, 0] - a, b, table[block + 1, n, 1] - b, c, table[block + 1, n, 2] - c


@helper
def _add_harmonic(sums: Any, ramps: Any, u: Any, cos: Any, sin: Any) -> Any:
    """Step (cos nΦ, sin nΦ, a, b, c) on to the next n."""
    cos_n, sin_n = sums[0] * cos - sums[1] * sin, sums[1] * cos + sums[0] * sin
    a = sums[2] + (ramps[0] + u * ramps[1]) * cos_n
    b = sums[3] + (ramps[2] + u * ramps[3]) * sin_n
    return cos_n, sin_n, a, b, sums[4] + (ramps[4] + u * ramps[5]) * cos_n


@kernel
def _sum_blocks(
    plus: Array, cross: Array, edges: Array, phases: Array, table: Array, tilt: Array, frame: Array, scratch: Array
) -> None:
    work = scratch[ROW]
    px, py, pz, qx, qy, qz = frame[0], frame[1], frame[2], frame[3], frame[4], frame[5]
    for block in range(ROW, len(edges) - 1, ROWS):
        start, length = edges[block], edges[block + 1] - edges[block]
        step = 1.0 / length
        anomaly, pericentre, precession = _cubic(phases, block, 0), _cubic(phases, block, 1), _cubic(phases, block, 2)
        cos_0, sin_0 = tilt[block, 0], tilt[block, 1]
        cos_slope, sin_slope = tilt[block + 1, 0] - cos_0, tilt[block + 1, 1] - sin_0
        for first in range(0, length, _TILE):
            count = min(_TILE, length - first)
            for j in range(LANE, count, LANES):
                work[_COS + j], work[_SIN + j] = _turned(anomaly, (first + j) * step)
                work[_COS_N + j], work[_SIN_N + j] = f32(1), f32(0)
                work[_A + j], work[_B + j], work[_C + j] = f32(0), f32(0), f32(0)
            for n in range(0, table.shape[1], 4):
                one, two = _ramps(table, block, n), _ramps(table, block, n + 1)
                three, four = _ramps(table, block, n + 2), _ramps(table, block, n + 3)
                for j in range(LANE, count, LANES):
                    u, cos, sin = f32(np.int32(first + j)) * f32(step), work[_COS + j], work[_SIN + j]
                    sums = work[_COS_N + j], work[_SIN_N + j], work[_A + j], work[_B + j], work[_C + j]
                    sums = _add_harmonic(_add_harmonic(sums, one, u, cos, sin), two, u, cos, sin)
                    sums = _add_harmonic(_add_harmonic(sums, three, u, cos, sin), four, u, cos, sin)
                    work[_COS_N + j], work[_SIN_N + j], work[_A + j], work[_B + j], work[_C + j] = sums
            for j in range(LANE, count, LANES):
                u = f32(np.int32(first + j)) * f32(step)
                cos_tilt, sin_tilt = cos_0 + u * cos_slope, sin_0 + u * sin_slope
                cos, sin = _turned(precession, (first + j) * step)
                w = times((work[_A + j], work[_B + j]), _turned(pericentre, (first + j) * step))
                p_out, q_out = px * cos + py * sin, qx * cos + qy * sin
                p_node, q_node = py * cos - px * sin, qy * cos - qx * sin
                p_apex, q_apex = sin_tilt * pz - cos_tilt * p_out, sin_tilt * qz - cos_tilt * q_out
                normal = cos_tilt * pz + sin_tilt * p_out, cos_tilt * qz + sin_tilt * q_out
                against, along = (p_node + q_apex, q_node - p_apex), (p_node - q_apex, q_node + p_apex)
                left, right = times(w, times(against, against)), times((w[0], -w[1]), times(along, along))
                breathing = times(normal, normal)
                plus[at(start + first + j)] = f32(0.5) * (left[0] + right[0]) - work[_C + j] * breathing[0]
                cross[at(start + first + j)] = f32(0.5) * (left[1] + right[1]) - work[_C + j] * breathing[1]


@functools.cache
def _bessel_amplitudes() -> np.ndarray:
    """Cubic pieces in eccentricity, (piece, power, harmonic, 3), of (a + b)/2, (a − b)/2 and c."""
    e, n = np.linspace(0, 1, 257)[:, None], np.arange(1, _MOST_HARMONICS + 1)
    j = [jv(n + shift, n * e) for shift in range(-2, 3)]
    a = -n * (j[0] - 2 * e * j[1] + 2 / n * j[2] + 2 * e * j[3] - j[4])
    b = -n * np.sqrt(1 - e * e) * (j[0] - 2 * j[2] + j[4])
    spline = CubicSpline(e[:, 0], np.stack([(a + b) / 2, (a - b) / 2, 2 * j[2]], axis=-1))
    return np.ascontiguousarray(spline.c.swapaxes(0, 1), np.float32)


def _amplitude_table(state: OrbitState, harmonics: int, nyquist_hz: float | None) -> np.ndarray:
    """a, b and c of each harmonic at each edge. A harmonic fades as it nears `nyquist_hz`, so that none aliases."""
    padded = -(-harmonics // 4) * 4
    pieces = _bessel_amplitudes()[:, :, :padded]
    piece = np.clip(state.eccentricity * len(pieces), 0, len(pieces) - 1).astype(int)
    powers = np.vander(state.eccentricity - piece / len(pieces), 4) * (state.amplitude / state.amplitude.max())[:, None]
    table = (powers.astype(np.float32)[:, None] @ pieces[piece].reshape(len(piece), 4, -1)).reshape(-1, padded, 3)
    table[:, harmonics:] = 0
    if nyquist_hz is not None:
        radial_hz, pericentre_hz = (state.rates[:2, :, None, None] / (2 * np.pi)).astype(np.float32)
        n, k = np.arange(1, padded + 1, dtype=np.float32)[:, None], np.array([2, -2, 0], np.float32)
        table *= roll_off(n * radial_hz + k * pericentre_hz, nyquist_hz)
    return np.stack([table[..., 0] + table[..., 1], table[..., 0] - table[..., 1], table[..., 2]], axis=-1)


def _polarisation_frame(source: Source) -> np.ndarray:
    """The real and imaginary parts of ε, in the axes from which α is measured: the first node lies along y."""
    x, y, z = polarisation_vector(source)
    vector = np.array([-y, x, z])
    return np.concatenate([vector.real, vector.imag]).astype(np.float32)


def sum_harmonics(
    inspiral: Inspiral, source: Source, grid: Grid, nyquist_hz: float | None, device: Device
) -> tuple[Array, float]:
    """h₊ and h× on the grid: a (2, samples) float32 array, and its unit."""
    xp, knots_s, stop = device.xp, inspiral.knots_s, grid.stop(inspiral)
    fine_s = np.interp(
        np.arange((len(knots_s) - 1) * _BLOCKS_PER_KNOT) / _BLOCKS_PER_KNOT, range(len(knots_s)), knots_s
    )
    even = np.arange(0, stop, max(1, int(YEAR_S / _BLOCKS_PER_YEAR / grid.cadence_s)))
    edges = np.unique(np.concatenate([even, np.minimum(grid.index(fine_s), stop), [stop]]).astype(np.int64))

    times_s, retarded_s = grid.times_s(edges), grid.retarded_s(edges)
    inside_s = np.clip(retarded_s, 0, knots_s[-1])
    state = inspiral.state(inside_s)
    per_radian = np.array([[1], [2], [1]]) / (2 * np.pi)
    turns = (state.phases + state.rates * (retarded_s - inside_s)) * per_radian
    rates = state.rates * (1 - grid.delay_s(times_s, 1)) * per_radian
    rise, width_s = np.diff(turns), np.diff(times_s)
    early, late = rates[:, :-1] * width_s, rates[:, 1:] * width_s
    cubics = np.array([turns[:, :-1] % 1, early, 3 * rise - 2 * early - late, early + late - 2 * rise]).T
    tilt = np.stack([state.cos_inclination, np.sqrt(1 - state.cos_inclination**2)], axis=1).astype(np.float32)

    tables = edges, cubics, _amplitude_table(state, inspiral.harmonics, nyquist_hz), tilt, _polarisation_frame(source)
    strain = xp.zeros((2, grid.samples), np.float32)
    rows = len(cubics) if device.is_gpu else 1
    scratch = xp.empty((rows, _SCRATCH), np.float32)
    _sum_blocks(rows, strain[0], strain[1], *(xp.asarray(np.ascontiguousarray(table)) for table in tables), scratch)
    return strain, float(state.amplitude.max())
