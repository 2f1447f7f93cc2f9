"""The other harmonics of a candidate track, sought where an eccentric orbit would put them.

If the candidate is harmonic n, its frequency is f = (n + g) f_r, where f_r is the radial frequency and g f_r comes
from precession. Harmonic n + j lies at f + j f_r. As the orbit shrinks g grows as f^ε, and ε follows from the track's
own curvature. So a comb has two free numbers, n and g, and a narrow range of ε.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from decode_ray.compute.device import Array, Device
from decode_ray.compute.kernels import LANE, LANES, ROW, ROWS, at, f32, helper, kernel, raise_to
from decode_ray.compute.tables import product
from decode_ray.features.tracks.banks import Bank
from decode_ray.features.tracks.chirplets import DRIFT_STEP, MEAN_POWER, Grid
from decode_ray.features.tracks.coherent import Refined
from decode_ray.features.tracks.significance import OVERLAP, sigmas
from decode_ray.features.tracks.templates import sampling_basis

_PIECES = 8
_BLOCK = 64
MOST_NEIGHBOURS = 7  # on either side
_RADIAL_STEP = 1.4  # frequency bins by which the outermost harmonic moves from one trial to the next
_GROWTH_STEP = 5.0  # frequency bins by which its whole rise changes from one trial of ε to the next
_MOST_GROWTHS = 15
_LEAST_PRECESSION = 0.23
_OWN_SUMS = 4  # harmonics below this drift too differently from the rest to share their sums
_MARGIN = 4
_CLOSEST_HARMONICS = 3  # frequency bins: any closer, and they would count the same power twice
_TILE = 256


def harmonic_range(harmonic: Any) -> tuple[Any, Any]:
    """The first and last j that are summed. The more eccentric the orbit, the higher and broader its spectrum."""
    return -np.minimum(MOST_NEIGHBOURS, harmonic // 3), np.minimum(MOST_NEIGHBOURS, (harmonic + 1) // 2)


@helper
def _whole(value: Any) -> Any:
    return np.int64(value)


@helper
def _radial(frequency: Any, log_rise: Any, harmonic: Any, precession: Any, growth: Any) -> Any:
    x = growth * (f32(0.85) + f32(0.9) * precession) * log_rise  # ε, as fitted to 5PN inspirals
    return frequency / (harmonic + precession * (f32(1) + x * (f32(1) + x * (f32(0.5) + x * f32(1 / 6)))))


@helper
def _origin(plan: Array, mean: Any) -> Any:
    """The frequency bin, counted from the seed's, at which a plan's sums start."""
    return np.int64(min(plan[5], f32(0)) * mean * f32(1.5)) - _MARGIN


@kernel
def _sum_beside(power: Array, curves: Array, levels: Array, plan: Array, grid: Array, sums: Array) -> None:
    """Sum power in each piece of the span, along every track parallel to a seed.

    `curves` holds each seed's first time step, mean frequency and range of growth; then its frequency and drift at
    each time step. Frequencies are in bins.
    `levels` holds its mean frequency bin in each piece, and the logarithm of that over the whole span's.
    """
    time_steps, first_bin, bins, first_drift, drifts = grid[0], grid[1], grid[2], grid[3], grid[4]
    span, pieces = (curves.shape[1] - 4) // 2, levels.shape[2]
    length, width = span // pieces, sums.shape[1] // _PIECES
    below, above, drift_scale = plan[5], plan[6], plan[7]
    for job in range(ROW, len(curves) * pieces, ROWS):
        seed, piece = job // pieces, job % pieces
        curve, total, level = curves[seed], sums[seed], levels[seed, 0, piece]
        first_time_step, origin = np.int64(curve[0]), _origin(plan, curve[1])
        skipped = max(np.int64(below * level) - _MARGIN - origin, np.int64(0)) // _BLOCK
        blocks = min(np.int64(above * level) + _MARGIN - origin + _BLOCK, width) // _BLOCK
        for block in range(skipped + LANE // _BLOCK, blocks, (LANES + _BLOCK - 1) // _BLOCK):
            out, offset = piece * width + block * _BLOCK, origin + block * _BLOCK
            scale = f32(offset + _BLOCK // 2) * drift_scale / level
            for i in range(LANE % _BLOCK, _BLOCK, LANES):
                total[at(out + i)] = np.int16(0)
            for time_step in range(piece * length, (piece + 1) * length):
                here = curve[at(4 + time_step)]
                frequency_bin = np.int64(np.rint(here + scale * (here - level))) + offset - first_bin
                layer = np.int64(np.rint(curve[at(4 + span + time_step)] * (f32(1) + scale))) - first_drift
                layer = min(max(layer, np.int64(0)), drifts - 1)
                if frequency_bin >= 0 and frequency_bin + _BLOCK <= bins:
                    start = (layer * time_steps + first_time_step + time_step) * bins + frequency_bin
                    for i in range(LANE % _BLOCK, _BLOCK, LANES):
                        total[at(out + i)] += power[at(start + i)]
                else:
                    for i in range(LANE % _BLOCK, _BLOCK, LANES):
                        total[at(out + i)] += np.int16(MEAN_POWER)


@kernel
def _best_combs(sums: Array, curves: Array, levels: Array, plans: Array, tiles: Array, best: Array) -> None:
    """A comb reads one sum a piece for each harmonic. Each seed's best is packed with its rank in the top bits."""
    span, pieces, width = (curves.shape[1] - 4) // 2, levels.shape[2], sums.shape[1] // _PIECES
    tile = tiles[ROW]
    for job in range(ROW, len(curves) * len(plans), ROWS):
        seed, plan = job // len(plans), plans[job % len(plans)]
        curve, total, mean = curves[seed], sums[seed], curves[seed, 1]
        n, low, high, least, most = plan[0], np.int64(plan[1]), np.int64(plan[2]), plan[3], plan[4]
        if mean < (n + most) * f32(_CLOSEST_HARMONICS):
            continue
        found, origin = np.int64(0), _origin(plan, mean)
        nearest, furthest = mean / (n + most), mean / (n + least)
        steps = _whole((furthest - nearest) * f32(high) / f32(_RADIAL_STEP)) + 1
        rise = (levels[seed, 1, pieces - 1] - levels[seed, 1, 0]) * furthest * f32(high) * most / n
        growths = min(_MOST_GROWTHS, _whole(max(rise, -rise) * (curve[3] - curve[2]) / f32(_GROWTH_STEP)) + 1)
        terms = f32(span * (high - low))
        weight = f32(1024) / (f32(MEAN_POWER) * np.sqrt(terms * f32(OVERLAP / 2)))
        for which in range(growths):
            growth = curve[2] + (curve[3] - curve[2]) * (f32(which) + f32(0.5)) / f32(growths)
            spacing, code = (furthest - nearest) / f32(steps), np.int64(n) * 256 + np.int64(growth * f32(256))
            for first in range(0, steps, _TILE):
                count, inner = min(_TILE, steps - first), nearest + spacing * (f32(first) + f32(0.5))
                for i in range(LANE, count, LANES):
                    tile[at(i)] = f32(0)
                    tile[at(_TILE + i)] = mean / (inner + spacing * f32(np.int32(i))) - n
                for piece in range(pieces):
                    level, log_rise, zero = levels[seed, 0, piece], levels[seed, 1, piece], piece * width - origin
                    for i in range(LANE, count, LANES):
                        tile[at(2 * _TILE + i)] = _radial(level, log_rise, n, tile[at(_TILE + i)], growth)
                    for i in range(LANE, count, LANES):
                        stride, score = np.int64(tile[at(2 * _TILE + i)] * f32(65536)), np.int64(0)
                        up = zero * 65536 + 32768
                        down = up
                        for _ in range(-low):
                            up, down = up + stride, down - stride
                            score += np.int64(total[at(up >> 16)]) + np.int64(total[at(down >> 16)])
                        for _ in range(high + low):
                            up += stride
                            score += np.int64(total[at(up >> 16)])
                        tile[at(i)] += f32(score)
                for i in range(LANE, count, LANES):
                    rank = np.int64((tile[at(i)] - f32(MEAN_POWER) * terms) * weight)
                    found = max(found, (rank << 40) + (code << 24) + np.int64(tile[at(_TILE + i)] * f32(8388608)))
        raise_to(best, seed, np.uint64(found))


@dataclass(frozen=True)
class Combs:
    """The best comb of each seed."""

    harmonic: Array  # n
    precession: Array  # g, at the seed's mean frequency
    growth: Array
    sigmas: Array  # of the other harmonics, without the seed

    def only(self, index: Array) -> "Combs":
        return Combs(self.harmonic[index], self.precession[index], self.growth[index], self.sigmas[index])

    def radial(self, bins: Array, mean: Array) -> Array:
        """f_r along (seeds, times) `frequency bins`."""
        columns = (value[:, None] for value in (self.harmonic, self.precession, self.growth))
        return _radial.py_func(bins, np.log(np.maximum(bins, 1) / mean[:, None]), *columns)


def _growth_range(terms: Array) -> tuple[Array, Array]:
    """The range of 1 − 1.3/κ that each track's curvature allows."""
    scale = 3 * terms[:, 0] / np.maximum(terms[:, 1], 1) ** 2
    least, most = (np.clip(scale * (terms[:, 2] + error), 1.5, 4) for error in (-2.5, 2.5))
    return 1 - 1.3 / least - 0.05, 1 - 1.3 / most + 0.05


class CombSearch:
    """One bank's search for combs."""

    def __init__(self, bank: Bank, grid: Grid, device: Device) -> None:
        self._span, self._device = bank.span, device
        n = np.arange(2, bank.highest_harmonic + 1)
        low, high = harmonic_range(n)
        least, most = np.full(len(n), _LEAST_PRECESSION), np.where(n < 6, 1, 0.9) * bank.most_precession
        # g changes along a track, so the sums reach a little further than its range at the mean frequency.
        below, above = low / n, high / n
        below[n >= _OWN_SUMS], above[n >= _OWN_SUMS] = below[n >= _OWN_SUMS].min(), above[n >= _OWN_SUMS].max()
        below, drift_scale = np.where(n == 2, 1 / (n + 3 * most), below), 1 - 0.15 * (1 + bank.most_precession**2) / n
        plans = np.stack([n, low, high, least, most, below, above, drift_scale], axis=1)
        groups = np.split(plans.astype(np.float32), np.flatnonzero(n <= _OWN_SUMS)[1:])
        self._groups = [device.xp.asarray(group) for group in groups]
        self._grid = device.xp.asarray(
            [grid.time_steps, grid.first_bin, grid.bins, grid.first_drift, grid.drifts], np.int64
        )
        self._top_bin = grid.first_bin + grid.bins
        self._width = int(1.5 * (above.max() - below.min()) * self._top_bin) + 4 * _BLOCK
        bins, drifts = sampling_basis(bank.span)
        pieces = bins.reshape(len(bins), min(bank.span, _PIECES), -1).mean(axis=2)
        self._to_time_steps, self._to_pieces = map(device.xp.asarray, (np.hstack([bins, drifts / DRIFT_STEP]), pieces))

    def __call__(self, power: Array, seeds: Refined) -> Combs:
        xp, count = self._device.xp, len(seeds.terms)
        mean = seeds.terms[:, :1].clip(1, self._top_bin)
        curves = [seeds.first_time_step, mean, *_growth_range(seeds.terms), product(seeds.terms, self._to_time_steps)]
        curves = xp.ascontiguousarray(xp.column_stack(curves), np.float32)
        rises = (product(seeds.terms, self._to_pieces) / mean).clip(0.5, 1.5)
        levels = xp.ascontiguousarray(xp.stack([rises * mean, np.log(rises)], axis=1), np.float32)
        batch = count if self._device.is_gpu else 1  # one seed's sums fit in a CPU's cache
        sums, best = xp.empty((batch, _PIECES * self._width), np.int16), xp.zeros(count, np.uint64)
        tiles = xp.empty((batch * max(map(len, self._groups)), 3 * _TILE), np.float32)
        for first in range(0, count, batch):
            tracks = curves[first : first + batch], levels[first : first + batch]
            for plans in self._groups:
                _sum_beside(batch * _PIECES, power, *tracks, plans[0], self._grid, sums)
                _best_combs(batch * len(plans), sums, *tracks, plans, tiles, best[first:])
        found = best.view(np.int64)
        harmonic = np.maximum(found >> 32 & 255, 2)
        low, high = harmonic_range(harmonic)
        order = 2 * self._span * (high - low) / OVERLAP
        ratio = 1 + (found >> 40) / 1024 / np.sqrt(order)
        return Combs(harmonic, (found & 2**24 - 1) / 2**23, ((found >> 24 & 255) + 0.5) / 256, sigmas(ratio, order))
