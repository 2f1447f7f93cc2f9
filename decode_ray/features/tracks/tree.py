"""Sums of power along every track of a bank, in two levels.

A track is cut into eight pieces of up to eight time steps. Many tracks share each piece, so the pieces are summed
first, and a track then costs eight additions, in 16-bit integers. Only the best track of each neighbourhood is kept.
Those are the seeds that the later stages follow up.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy.special import gammainccinv

from decode_ray.compute.device import Array, Device
from decode_ray.compute.kernels import GPU_LANES, LANE, LANES, ROW, ROWS, at, helper, kernel, raise_to
from decode_ray.compute.tables import ABSENT, ranked
from decode_ray.features.tracks.banks import Bank
from decode_ray.features.tracks.chirplets import DRIFT_STEP, MEAN_POWER, Grid
from decode_ray.features.tracks.significance import OVERLAP, sigmas
from decode_ray.features.tracks.templates import CHUNK, TERMS, Shapes, shapes_of
from decode_ray.features.tracks.weights import weight

_RADIX = 8
_GROUP = 256  # shapes in a neighbourhood
_PARTS = 4  # neighbourhoods in a chunk
_PART = CHUNK // _PARTS
_PIECE_STEPS = np.array([0.5, 0.6, 0.8])  # root-mean-square frequency bins between pieces, in mean, drift and curvature
_SPARE_PEAKS = 4
_TEAM = 32  # lanes that share a piece, which is too short for a whole row of them
_GPU_PIECES_BYTES = 2**25
_NOISE_SUM = _RADIX**2 * MEAN_POWER


@kernel
def _sum_pieces(power: Array, table: Array, pieces: Array, first: int, count: int, stride: int) -> None:
    """A row of `table` holds where a piece goes, its length, and where its eight terms start."""
    teams = (LANES + _TEAM - 1) // _TEAM
    for job in range(ROW * teams + LANE // _TEAM, count * len(table), ROWS * teams):
        slot, row = job // len(table), table[job % len(table)]
        out, shift = pieces[slot], (first + slot) * stride
        a, b, c, d = shift + row[2], shift + row[3], shift + row[4], shift + row[5]
        e, f, g, h = shift + row[6], shift + row[7], shift + row[8], shift + row[9]
        start = row[0]
        for i in range(LANE % _TEAM, row[1], LANES // teams):
            early = power[at(a + i)] + power[at(b + i)] + power[at(c + i)] + power[at(d + i)]
            late = power[at(e + i)] + power[at(f + i)] + power[at(g + i)] + power[at(h + i)]
            out[at(start + i)] = np.int16(early + late)


@helper
def _starts(row: Array, shift: Any) -> Any:
    a, b, c, d = shift + row[0], shift + row[1], shift + row[2], shift + row[3]
    return a, b, c, d, shift + row[4], shift + row[5], shift + row[6], shift + row[7]


@helper
def _track_sum(sums: Array, starts: Any, i: Any) -> Any:
    early = sums[at(starts[0] + i)] + sums[at(starts[1] + i)] + sums[at(starts[2] + i)] + sums[at(starts[3] + i)]
    late = sums[at(starts[4] + i)] + sums[at(starts[5] + i)] + sums[at(starts[6] + i)] + sums[at(starts[7] + i)]
    return np.int16(early + late)


@helper
def _peak(total: Any, frequency_bin: Any, shapes_before: Any) -> Any:
    """The greatest of these has the greatest sum, then the last frequency bin, then the first shape."""
    return np.int32(
        np.int32(total) * np.int32(CHUNK * _GROUP) + np.int32((frequency_bin + 1) * _GROUP - 1 - shapes_before)
    )


@helper
def _report(peaks: Array, first: int, peak: Any, floor: Any) -> None:
    if peak // (CHUNK * _GROUP) >= floor:
        raise_to(peaks, first + peak // _GROUP % CHUNK // _PART, peak)


@kernel
def _best_tracks(pieces: Array, tracks: Array, jobs: Array, best: Array, peaks: Array, first: int, count: int) -> None:
    """A row of `jobs` holds a range of shapes, a chunk's offset, and the least sum worth reporting."""
    for job in range(ROW, count * len(jobs), ROWS):
        slot, which = job // len(jobs), job % len(jobs)
        sums, shift, out = pieces[slot], np.int64(jobs[which, 2]), ((first + slot) * len(jobs) + which) * _PARTS
        low, high, floor = np.int64(jobs[which, 0]), np.int64(jobs[which, 1]), jobs[which, 3]
        if LANES == 1:  # a CPU vectorises along frequency, and finds a peak's shape again afterwards
            for i in range(CHUNK):
                best[i] = np.int16(0)
            for shape in range(low, high):
                starts = _starts(tracks[shape], shift)
                for i in range(CHUNK):
                    best[i] = max(best[i], _track_sum(sums, starts, i))
            for part in range(_PARTS):
                peak = np.int32(0)
                for i in range(part * _PART, (part + 1) * _PART):
                    peak = max(peak, _peak(best[at(i)], i, 0))
                frequency_bin = np.int64(peak // _GROUP % CHUNK)
                if best[frequency_bin] >= floor:
                    for shape in range(low, high):
                        if _track_sum(sums, _starts(tracks[shape], shift), frequency_bin) == best[frequency_bin]:
                            _report(peaks, out, _peak(best[frequency_bin], frequency_bin, shape - low), floor)
                            break
        else:  # a GPU thread has one frequency in each part, and keeps its four peaks in registers
            frequency_bin, a, b, c, d = np.int64(LANE % _PART), np.int32(0), np.int32(0), np.int32(0), np.int32(0)
            for shape in range(low + LANE // _PART, high, LANES // _PART):
                starts = _starts(tracks[shape], shift + frequency_bin)
                a = max(a, _peak(_track_sum(sums, starts, 0), frequency_bin, shape - low))
                b = max(b, _peak(_track_sum(sums, starts, _PART), frequency_bin + _PART, shape - low))
                c = max(c, _peak(_track_sum(sums, starts, 2 * _PART), frequency_bin + 2 * _PART, shape - low))
                d = max(d, _peak(_track_sum(sums, starts, 3 * _PART), frequency_bin + 3 * _PART, shape - low))
            _report(peaks, out, a, floor)
            _report(peaks, out, b, floor)
            _report(peaks, out, c, floor)
            _report(peaks, out, d, floor)


@dataclass(frozen=True)
class Seeds:
    """A bank's best tracks, best first. There are always as many, and those that were not found have no weight."""

    first_time_step: Array
    terms: Array  # (seeds, 3) Legendre coefficients, in frequency bins
    sigmas: Array
    log_weights: Array  # 0 for a template of average weight, or ABSENT


def _pieces_of(shapes: Shapes, span: int) -> tuple[np.ndarray, ...]:
    """The distinct pieces: their times, frequencies and drifts, each (pieces, 8); then each shape's, with shifts."""
    length = max(1, span // _RADIX)
    time_steps = np.arange(_RADIX)[:, None] * span // _RADIX + np.arange(length)
    x = (2 * time_steps + 1) / span - 1
    basis = np.linalg.qr(np.vander(np.arange(length), min(length, 2 + length // _RADIX), increasing=True))[0]
    basis = basis * np.sign(basis[-1]) * np.sqrt(length)
    steps = _PIECE_STEPS[: basis.shape[1]] if length > 1 else np.ones(1)
    projection = np.einsum("pht,hb->tpb", legendre.legvander(x, TERMS - 1), basis / length / steps)
    keys = np.zeros((len(shapes.terms), _RADIX, 4), np.int64)
    keys[..., : len(steps)] = np.rint(np.tensordot(shapes.terms, projection, 1))
    shifts, keys[..., 0] = np.divmod(keys[..., 0], round(1 / steps[0]))
    keys[..., 3] = np.arange(_RADIX)
    if length == 1:  # a single time step has no drift of its own
        drift = legendre.legval(x[:, 0], legendre.legder(shapes.terms.T)) * 2 / span
        keys[..., 1] = np.rint(drift / DRIFT_STEP)
    every = keys.reshape(-1, 4)
    _, examples, members = np.unique(every @ [1, 2**20, 2**2, 2**40], return_index=True, return_inverse=True)
    distinct = every[examples]
    bins = distinct[:, : len(steps)] * steps @ basis.T
    drifts = np.gradient(bins, axis=1) if length > 1 else distinct[:, 1:2] * DRIFT_STEP
    term = np.arange(_RADIX) * length // _RADIX
    rounded = np.floor(bins + 0.5 + 0.01 * (-1) ** np.arange(length)).astype(np.int64)
    return time_steps[distinct[:, 3]][:, term], rounded[:, term], drifts[:, term], members.reshape(-1, _RADIX), shifts


class Tree:
    """The tables that sum one bank's tracks, which start every half span."""

    def __init__(self, bank: Bank, time_steps: int, device: Device) -> None:
        parts, span = shapes_of(bank), bank.span
        self._bank, self._span, self._device = bank, span, device
        self._windows = 2 * time_steps // span - 1
        self._terms = device.xp.asarray(np.concatenate([part.terms[:, :3] for part in parts]).T, np.float32, "C")
        pieces, tracks, jobs, first_bins, weights = [], [], [], [], []
        size = shape = 0
        for part in parts:
            time_step, frequency_bin, drift, members, shifts = _pieces_of(part, span)
            low, high = np.full(len(time_step), 2**40), np.full(len(time_step), -(2**40))
            np.minimum.at(low, members.ravel(), shifts.ravel())
            np.maximum.at(high, members.ravel(), shifts.ravel())
            length = part.chunks * CHUNK + -(-(high - low) // 32) * 32
            start = size + np.cumsum(length) - length
            pieces.append((start, length, time_step, frequency_bin + (part.first_bin + low)[:, None], drift))
            tracks.append(start[members] + shifts - low[members])
            for chunk in range(0, part.chunks * CHUNK, CHUNK):
                firsts = np.arange(0, len(members), _GROUP)
                jobs += [(shape + first, shape + min(first + _GROUP, len(members)), chunk) for first in firsts.tolist()]
                first_bins += [part.first_bin + chunk] * len(firsts)
                chances = weight(bank, np.array(first_bins[-1] + CHUNK / 2), part.terms[:, 1], part.terms[:, 2])
                weights.append(np.add.reduceat(chances, firsts))
            size, shape = size + int(length.sum()), shape + len(members)
        start, length, time_step, frequency_bin, drift = (
            np.concatenate(column) for column in zip(*pieces, strict=True)
        )
        bins = frequency_bin.min(), (frequency_bin.max(axis=1) + length).max()
        self.grid = grid = Grid.covering(time_steps, bins, (drift.min(), np.quantile(drift, 0.98)))
        layer = np.clip(np.rint(drift / DRIFT_STEP).astype(np.int64) - grid.first_drift, 0, grid.drifts - 1)
        sources = (layer * time_steps + time_step) * grid.bins + frequency_bin - grid.first_bin
        sizes, shares = np.diff(np.array(jobs)[:, :2])[:, 0], np.concatenate(weights)
        self.templates = self._windows * CHUNK * int(sizes.sum())
        self._mean_weight = float(shares.sum() / sizes.sum())
        # Noise passes these floors a few times as often as there are seeds to choose, and most where weights are high.
        chance = np.minimum(
            _SPARE_PEAKS * bank.followed.coherent / self.templates * shares / sizes / self._mean_weight, 0.3
        )
        order = 2 * span / OVERLAP
        floors = gammainccinv(order, chance) / order * _NOISE_SUM
        tables = (
            np.column_stack([start, length, sources]),
            np.concatenate(tracks),
            np.column_stack([np.array(jobs), floors]),
        )
        self._pieces, self._tracks, self._jobs = (device.xp.asarray(np.ascontiguousarray(t, np.int32)) for t in tables)
        places = np.repeat([np.array(jobs)[:, 0], first_bins], _PARTS, axis=1)
        self._first_shapes, self._first_bins = device.xp.asarray(np.tile(places, self._windows), np.int32, "C")
        self._size = size
        self._slots = min(self._windows, max(1, _GPU_PIECES_BYTES // (2 * size))) if device.is_gpu else 1
        self.work_size = self._slots * size

    def seeds(self, power: Array, work: Array) -> Seeds:
        """The likeliest of the neighbourhoods' best tracks."""
        xp, peaks = self._device.xp, self._peaks(power, work)
        shape = self._first_shapes + (~peaks & _GROUP - 1) * (peaks > 0)
        mean, linear, quadratic = (terms.take(shape) for terms in self._terms)
        mean += (self._first_bins + (peaks // _GROUP & CHUNK - 1)).astype(np.float32)
        significances = sigmas((peaks // (_GROUP * CHUNK)).astype(np.float32) / _NOISE_SUM, 2 * self._span / OVERLAP)
        log_weights = np.log(weight(self._bank, mean, linear, quadratic) / self._mean_weight)
        best = ranked(xp.where(peaks > 0, significances**2 / 2 + log_weights, ABSENT), self._bank.followed.coherent)
        first_time_step = xp.maximum(best, 0) // (len(peaks) // self._windows) * (self._span // 2)
        terms = xp.column_stack([mean[best], linear[best], quadratic[best]])
        return Seeds(first_time_step, terms, significances[best], xp.where(best < 0, ABSENT, log_weights[best]))

    def _peaks(self, power: Array, work: Array) -> Array:
        """Each neighbourhood's best sum, frequency bin and shape, packed in 15, 8 and 8 bits; or 0, below its floor."""
        pieces = work[: self.work_size].reshape(self._slots, self._size)
        xp = self._device.xp
        peaks, scratch = xp.zeros(len(self._first_shapes), np.int32), xp.empty(CHUNK, np.int16)
        stride = self._span // 2 * self.grid.bins
        for first in range(0, self._windows, self._slots):
            count = min(self._slots, self._windows - first)
            rows = -(-count * len(self._pieces) * _TEAM // GPU_LANES)
            _sum_pieces(rows, power, self._pieces, pieces, first, count, stride)
            _best_tracks(count * len(self._jobs), pieces, self._tracks, self._jobs, scratch, peaks, first, count)
        return peaks
