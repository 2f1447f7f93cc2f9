"""Any sum of modes, by writing each mode into the Fourier transforms of short segments.

Over one segment a mode is a linear chirp with a linear amplitude. Under a Gaussian window its transform is known in
closed form and fills 16 bins, however long the segment is. The modes are added up in those bins, one inverse transform
gives their sum at every sample, and the window is divided out of the middle half, which is all that is kept. A mode
then costs a few operations for each segment, and not for each sample.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from decode_ray.compute.device import Array, Device
from decode_ray.compute.kernels import LANE, LANES, ROW, ROWS, at, cos_sin, f32, helper, kernel, sync, times
from decode_ray.physics.strain.forms import ModeSum
from decode_ray.physics.strain.timing import Grid
from decode_ray.physics.windows import ROLL_OFF

_BINS = 16
_VARIANCE = 0.019  # of the window, in transform lengths: what wraps around into the kept half is then 2e-6
_MOST_CHIRP = 8.7  # in bins over one transform's length: the mode then leaves 1e-5 outside its bins
_MOST_BEND = 4e-3  # in radians: how far the fastest mode's phase may stray from a parabola
_SMALLEST, _LARGEST = 16, 8192  # transforms
_LONGEST_S = 2e5  # the Doppler shift is then linear too
_TILE = 256
_ROLL_TOP, _ROLL_SLOPE = ROLL_OFF[1], 1 / (ROLL_OFF[1] - ROLL_OFF[0])
(_TURNS, _OFFSET, _CHIRP, _LEFT, _RIGHT, _VALUES) = (_TILE * k for k in (0, 1, 2, 3, 5, 7))
_SCRATCH = _VALUES + 2 * _BINS * _TILE


class _Active(NamedTuple):
    """The modes that sound between each two knots, one interval after another."""

    bounds: np.ndarray  # (interval + 1,)
    numbers: np.ndarray  # (3, entry) float64
    amplitudes: np.ndarray  # (4, entry) float32: real and imaginary at the first knot, and their rise to the second


@helper
def _exp(z: Any) -> Any:
    """Of a complex number under 0.4."""
    value = f32(1) + z[0] * f32(1 / 7), z[1] * f32(1 / 7)
    value = _horner(_horner(_horner(value, z, f32(1 / 6)), z, f32(1 / 5)), z, f32(1 / 4))
    return _horner(_horner(_horner(value, z, f32(1 / 3)), z, f32(1 / 2)), z, f32(1))


@helper
def _horner(value: Any, z: Any, factor: Any) -> Any:
    product = times(value, z)
    return f32(1) + factor * product[0], factor * product[1]


@helper
def _gain(share_of_nyquist: Any) -> Any:
    """`windows.roll_off`."""
    x = min(max((f32(_ROLL_TOP) - np.abs(share_of_nyquist)) * f32(_ROLL_SLOPE), f32(0)), f32(1))
    return x * x * x * x * (f32(35) + x * (f32(-84) + x * (f32(70) - f32(20) * x)))


@helper
def _keep(work: Array, place: int, state: Any, slope: Any, narrowing: Any) -> Any:
    """Store one bin of a Gaussian times a line, and step (Gaussian, ratio, line) on to the next bin."""
    gaussian, ratio, line = (state[0], state[1]), (state[2], state[3]), (state[4], state[5])
    value = times(gaussian, line)
    work[at(place)], work[at(place + _TILE)] = value[0], value[1]
    gaussian, ratio = times(gaussian, ratio), times(ratio, narrowing)
    return gaussian[0], gaussian[1], ratio[0], ratio[1], line[0] + slope[0], line[1] + slope[1]


@helper
def _keep_four(work: Array, place: int, stride: int, state: Any, slope: Any, narrowing: Any) -> Any:
    state = _keep(work, place + stride, _keep(work, place, state, slope, narrowing), slope, narrowing)
    state = _keep(work, place + 2 * stride, state, slope, narrowing)
    return _keep(work, place + 3 * stride, state, slope, narrowing)


@helper
def _spread(work: Array, i: int, per_span: Any) -> None:
    """One mode's bins: exp(2πi turns) √(b/π) exp(−b d²) (A − i A′ b d / π), at d bins from its frequency.

    Here b = π² / (1 / (2 σ²) − i π chirp). Every other bin is negated, which moves the segment's centre to the middle.
    """
    offset, stretch = work[_OFFSET + i], work[_CHIRP + i] * f32(2 * math.pi * _VARIANCE)
    inverse = f32(1) / (f32(1) + stretch * stretch)
    b = f32(2 * math.pi**2 * _VARIANCE) * inverse, f32(2 * math.pi**2 * _VARIANCE) * inverse * stretch
    root = np.sqrt(f32(math.pi * _VARIANCE) * (np.sqrt(inverse) + inverse))
    peak = times(cos_sin(work[_TURNS + i]), (root, b[1] * f32(0.5 / math.pi) / root))
    peak = times(peak, _exp((-b[0] * offset * offset, -b[1] * offset * offset)))
    fall, lean = _exp((-b[0], -b[1])), _exp((b[0] * offset, b[1] * offset))
    lean, narrowing = times(lean, lean), times(fall, fall)
    size = f32(-1) / (lean[0] * lean[0] + lean[1] * lean[1])
    up, down = times(fall, (-lean[0], -lean[1])), times(fall, (size * lean[0], -size * lean[1]))

    left, right = (work[_LEFT + i], work[_LEFT + _TILE + i]), (work[_RIGHT + i], work[_RIGHT + _TILE + i])
    slope = times((right[0] - left[0], right[1] - left[1]), (b[1] * per_span, -b[0] * per_span))
    line = f32(0.5) * (left[0] + right[0]) - offset * slope[0], f32(0.5) * (left[1] + right[1]) - offset * slope[1]
    middle, above = _VALUES + 14 * _TILE + i, times(peak, up)
    state = _keep_four(
        work,
        middle,
        -2 * _TILE,
        (peak[0], peak[1], down[0], down[1], line[0], line[1]),
        (-slope[0], -slope[1]),
        narrowing,
    )
    _keep_four(work, middle - 8 * _TILE, -2 * _TILE, state, (-slope[0], -slope[1]), narrowing)
    up = times(up, narrowing)
    state = above[0], above[1], up[0], up[1], line[0] + slope[0], line[1] + slope[1]
    state = _keep_four(work, middle + 2 * _TILE, 2 * _TILE, state, slope, narrowing)
    _keep_four(work, middle + 10 * _TILE, 2 * _TILE, state, slope, narrowing)


@kernel
def _write_modes(
    spectra: Array, segments: Array, entries: Array, numbers: Array, amplitudes: Array, scratch: Array, firsts: Array
) -> None:
    """A row of `segments` is the three phases, their rates and their chirps, its two edges' places between the knots,
    its span in transform lengths, and 1 over the Nyquist frequency in bins.
    """
    work, first_bins, size = scratch[ROW], firsts[ROW], spectra.shape[1] // 2 - _BINS
    for segment in range(ROW, len(spectra), ROWS):
        row, spectrum = segments[segment], spectra[segment]
        turns, rates, chirps = (row[0], row[1], row[2]), (row[3], row[4], row[5]), (row[6], row[7], row[8])
        early, late, half_span, per_nyquist = f32(row[9]), f32(row[10]), f32(row[11] / 2), f32(row[12])
        per_span = f32(1 / (math.pi * row[11]))
        for first in range(entries[segment, 0], entries[segment, 1], _TILE):
            count = min(_TILE, entries[segment, 1] - first)
            for i in range(LANE, count, LANES):
                m, k, n = numbers[0, at(first + i)], numbers[1, at(first + i)], numbers[2, at(first + i)]
                frequency = m * rates[0] + k * rates[1] + n * rates[2]
                below = np.floor(frequency)
                phase = m * turns[0] + k * turns[1] + n * turns[2] + 0.5 * below
                work[_TURNS + i], work[_OFFSET + i] = f32(phase - np.rint(phase)), f32(frequency - below)
                work[_CHIRP + i] = f32(m * chirps[0] + k * chirps[1] + n * chirps[2])
                first_bins[i] = np.int32(below)
            for i in range(LANE, count, LANES):
                centre, drift = f32(first_bins[i]) + work[_OFFSET + i], work[_CHIRP + i] * half_span
                left, right = _gain((centre - drift) * per_nyquist), _gain((centre + drift) * per_nyquist)
                real, imaginary = amplitudes[0, at(first + i)], amplitudes[1, at(first + i)]
                real_rise, imaginary_rise = amplitudes[2, at(first + i)], amplitudes[3, at(first + i)]
                work[_LEFT + i] = left * (real + early * real_rise)
                work[_LEFT + _TILE + i] = left * (imaginary + early * imaginary_rise)
                work[_RIGHT + i] = right * (real + late * real_rise)
                work[_RIGHT + _TILE + i] = right * (imaginary + late * imaginary_rise)
            for i in range(LANE, count, LANES):
                _spread(work, i, per_span)
            for i in range(count):  # one mode after another, so that a GPU adds them in the same order every time
                sync()
                start = 2 * ((first_bins[i] - (_BINS // 2 - 1)) & (size - 1))
                for j in range(LANE, 2 * _BINS, LANES):
                    spectrum[at(start + j)] += work[at(_VALUES + j * _TILE + i)]
            sync()
        for j in range(LANE, 2 * _BINS, LANES):
            spectrum[j] += spectrum[2 * size + j]


@kernel
def _unwindow(plus: Array, cross: Array, series: Array, spans: Array, gains: Array) -> None:
    for segment in range(ROW, len(series), ROWS):
        start, length, row = spans[segment, 0], spans[segment, 1], series[segment]
        first = len(gains) // 2 - length // 2
        for j in range(LANE, length, LANES):
            plus[at(start + j)] = row[at(2 * (first + j))] * gains[at(first + j)]
            cross[at(start + j)] = row[at(2 * (first + j) + 1)] * gains[at(first + j)]


@functools.cache
def _gains(size: int, device: Device) -> Array:
    return device.xp.asarray(size * np.exp((np.arange(size) / size - 0.5) ** 2 / (2 * _VARIANCE)), np.float32)


def _active(modes: ModeSum, nyquist_hz: float | None) -> _Active:
    sounds = modes.amplitudes != 0
    sounds = sounds[:-1] | sounds[1:]
    if nyquist_hz is not None:
        side = np.trunc(modes.frequencies_hz / (1.001 * nyquist_hz))
        sounds &= side[:-1] * side[1:] <= 0
    interval, mode = np.nonzero(sounds)
    first = modes.amplitudes[interval, mode]
    rise = modes.amplitudes[interval + 1, mode] - first
    bounds = np.append(0, np.cumsum(sounds.sum(axis=1)))
    return _Active(
        bounds, modes.numbers.T.astype(float)[:, mode], np.array([first.real, first.imag, rise.real, rise.imag])
    )


def _longest_s(modes: ModeSum, active: _Active, edges_s: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """Between each two edges, the longest segment over which the fastest mode is a chirp that fits its bins."""
    step_s = np.diff(edges_s) / 6
    phases = modes.phases((edges_s[:-1, None] + step_s[:, None] * np.arange(7)).ravel()).reshape(3, -1, 7)
    longest_s = np.full(len(step_s), _LONGEST_S)
    differences = np.concatenate([np.diff(phases, 2)[..., ::4], np.diff(phases, 3)[..., ::3]], axis=-1)
    for piece, interval in enumerate(intervals):
        numbers = active.numbers[:, active.bounds[interval] : active.bounds[interval + 1]]
        greatest = abs(differences[:, piece].T @ numbers).max(axis=1, initial=1e-30)
        by_chirp = math.sqrt(_MOST_CHIRP / 4 * math.tau / (1.2 * max(greatest[:2])))
        by_bend = (_MOST_BEND / (0.008 * max(greatest[2:]))) ** (1 / 3)
        longest_s[piece] = min(_LONGEST_S, step_s[piece] * min(by_chirp, by_bend))
    return longest_s


def _segments(modes: ModeSum, active: _Active, grid: Grid) -> tuple[np.ndarray, ...]:
    """Each segment's first sample, its length, its transform's length, and the interval between knots that holds it."""
    end_s = modes.knots_s[-1]
    # Toward a plunge the chirp grows without bound, so each halving of the time that is left has its own length.
    halvings_s = end_s * (1 - 0.5 ** np.arange(1, math.log2(max(end_s / (_SMALLEST * grid.cadence_s), 1))))
    edges_s = np.unique(np.concatenate([modes.knots_s, halvings_s]))
    intervals = np.searchsorted(modes.knots_s, edges_s[:-1], side="right") - 1
    longest = _longest_s(modes, active, edges_s, intervals) / grid.cadence_s
    longest, intervals = np.append(longest[0], longest), np.append(0, intervals)  # for the samples from before t = 0
    edges = np.minimum(np.concatenate([[0], grid.index(edges_s[:-1]), [grid.samples]]), grid.stop(modes))
    spans = np.diff(edges)
    # A transform is twice its segment. One that is longer than that would stretch the chirp past its bins.
    half = 2 ** np.floor(np.log2(np.minimum(longest, spans).clip(1, _LARGEST // 2))).astype(np.int64)
    counts = -(-spans // half)
    piece = np.repeat(np.arange(len(spans)), counts)
    number = np.arange(len(piece)) - np.repeat(np.cumsum(counts) - counts, counts)
    starts = edges[piece] + spans[piece] * number // counts[piece]
    return starts, np.diff(starts, append=edges[-1]), np.maximum(2 * half[piece], _SMALLEST), intervals[piece]


def sum_modes(modes: ModeSum, grid: Grid, nyquist_hz: float | None, device: Device) -> Array:
    """h₊ and h× on the grid, (2, samples) float32 in `modes.unit`. A mode fades as it nears `nyquist_hz`."""
    xp, active = device.xp, _active(modes, nyquist_hz)
    starts, lengths, sizes, intervals = _segments(modes, active, grid)
    retarded_s = grid.retarded_s((starts + lengths // 2)[:, None] + lengths[:, None] * np.array([-0.5, 0, 0.5]))
    early, middle, late = np.moveaxis(modes.phases(retarded_s.ravel()).reshape(3, -1, 3) / math.tau, -1, 0)
    spans = lengths / sizes
    rates, chirps = (late - early) / spans, 4 * (late + early - 2 * middle) / spans**2
    places = (retarded_s[:, ::2].T - modes.knots_s[intervals]) / np.diff(modes.knots_s)[intervals]
    per_nyquist = 1 / (sizes * grid.cadence_s * (nyquist_hz or math.inf))
    segments = np.vstack([middle % 1, rates, chirps, places.clip(0, 1), spans, per_nyquist]).T
    entries = np.column_stack([active.bounds[intervals], active.bounds[intervals + 1]])

    order = np.argsort(sizes, kind="stable")
    tables = segments, entries, np.column_stack([starts, lengths])
    segments, entries, spans = (xp.asarray(np.ascontiguousarray(table[order])) for table in tables)
    numbers, amplitudes = xp.asarray(np.ascontiguousarray(active.numbers)), xp.asarray(active.amplitudes)
    rows = 1024 if device.is_gpu else 1
    scratch = xp.empty((rows, _SCRATCH), np.float32), xp.empty((rows, _TILE), np.int32)
    strain = xp.empty((2, grid.samples), np.float32)
    strain[:, grid.stop(modes) :] = 0
    for size, first, count in zip(
        *(part.tolist() for part in np.unique(sizes[order], True, return_counts=True)), strict=True
    ):
        batch = max(1, 2 * device.tile // size)
        for start in range(first, first + count, batch):
            some = slice(start, min(start + batch, first + count))
            spectra = xp.zeros((some.stop - start, size + _BINS), np.complex64)
            _write_modes(rows, spectra.view(np.float32), segments[some], entries[some], numbers, amplitudes, *scratch)
            series = xp.ascontiguousarray(device.fft.ifft(spectra[:, :size]))
            _unwindow(len(series), strain[0], strain[1], series.view(np.float32), spans[some], _gains(size, device))
    return strain
