"""The frequency cells of the features, and the excess power in each."""

import functools

import numpy as np

from decode_ray.compute.device import Array, Device, device_of, to_host
from decode_ray.compute.kernels import GPU_LANES, LANE, LANES, ROW, ROWS, at, kernel
from decode_ray.config.physics import Sampling
from decode_ray.features.tracks.significance import sigmas
from decode_ray.simulation.record import CLEAN_BAND

CELLS = 128
_LOWEST_HZ = 4e-6  # the orbital frequency around 10⁸ solar masses is a little above this


@functools.lru_cache(maxsize=8)
def _edges_hz(sampling: Sampling) -> np.ndarray:
    return np.geomspace(_LOWEST_HZ, CLEAN_BAND * sampling.nyquist_hz, CELLS + 1)


def cell_frequencies_hz(sampling: Sampling) -> np.ndarray:
    """The centres of the cells, rising and evenly spaced in their logarithm."""
    edges_hz = _edges_hz(sampling)
    return np.sqrt(edges_hz[:-1] * edges_hz[1:])


def cells_of(frequencies_hz: np.ndarray, sampling: Sampling) -> np.ndarray:
    """The first and last cell also take what lies beyond them."""
    return np.searchsorted(_edges_hz(sampling)[1:-1], frequencies_hz)


@kernel
def _add_squares(parts: Array, edges: Array, sums: Array) -> None:
    for cell in range(ROW, len(sums), ROWS):
        total = 0.0
        for channel in range(2):
            for i in range(2 * edges[cell] + LANE, 2 * edges[cell + 1], LANES):
                value = np.float64(parts[channel, at(i)])
                total += value * value
        sums[cell, LANE] = total


@functools.lru_cache(maxsize=8)
def _edge_bins(sampling: Sampling, device: Device) -> tuple[np.ndarray, Array]:
    bins = np.ceil(_edges_hz(sampling) * sampling.duration_s).astype(np.int64)
    return bins, device.xp.asarray(bins)


def excess_power(spectrum: Array, sampling: Sampling) -> np.ndarray:
    """Each cell's power in sigmas, whatever its shape in time, or 0 for a cell that holds no Fourier bin."""
    device = device_of(spectrum)
    bins, edges = _edge_bins(sampling, device)
    sums = device.xp.empty((CELLS, GPU_LANES if device.is_gpu else 1), np.float64)
    _add_squares(CELLS, spectrum.view(np.float32), edges, sums)
    order = 2 * np.diff(bins)
    ratio = to_host(sums.sum(axis=1)) / sampling.samples / np.maximum(order, 1)
    return np.where(order > 0, sigmas(ratio, np.maximum(order, 1)), 0)
