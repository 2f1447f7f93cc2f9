"""A record as a fit sees it: whitened, with the means to put any signal through the same whitening."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import scipy.signal
from scipy.interpolate import RegularGridInterpolator
from scipy.ndimage import uniform_filter

from decode_ray.compute.device import CPU
from decode_ray.conditioning import Conditioned, condition, red_noise
from decode_ray.config.physics import Simulation, Source, Waveform
from decode_ray.physics.engines.fast import FastEngine
from decode_ray.physics.kerr.tables import Tables, load_tables
from decode_ray.physics.response import Response
from decode_ray.simulation.own_noise import OwnNoise, sampling_of
from decode_ray.simulation.record import Record

_FRAME, _POOLED = 2048, (13, 3)  # samples in a frame; bins and frames over which the noise's changes are measured


@functools.lru_cache(maxsize=2)
def _engine(simulation: Simulation) -> FastEngine:
    return FastEngine(simulation, CPU)


def simulation_of(record: Record, given: Simulation, unit: float | None) -> tuple[Simulation, float]:
    """That which makes kerr signals for this record, in the generation of TDI that it shows. Then the record's unit."""
    sampling, noise = sampling_of(record), OwnNoise(record, given.instrument, unit)
    waveform = Waveform(family="kerr", kerr_tables=given.waveform.kerr_tables)
    return Simulation(sampling=sampling, instrument=noise.instrument, waveform=waveform), noise.unit


def _transform() -> scipy.signal.ShortTimeFFT:
    return scipy.signal.ShortTimeFFT(np.sqrt(scipy.signal.windows.hann(_FRAME, sym=False)), _FRAME // 2, 1)


def _further_gain(window: Conditioned, channels: np.ndarray) -> np.ndarray:
    """(bin, frame, 2, 2): the matrices by which the conditioning followed the noise's changes and correlations.

    They take `filtered` to `white` with no noise between the two, so a regression over a few tiles measures them.
    """
    is_data = window.weight == 1
    before, after = (
        np.moveaxis(_transform().stft(series * is_data), 0, -1).astype(np.complex64)
        for series in (window.filtered(channels), window.white)
    )
    cross, own = (
        uniform_filter(series[..., :, None] * before[..., None, :].conj(), (*_POOLED, 1, 1))
        for series in (after, before)
    )
    floor = np.float32(1e-3 * _FRAME) * np.eye(2, dtype=np.float32)  # for gaps, and for the band's empty top
    return np.asarray((cross + floor) @ np.linalg.inv(own + floor))


@dataclass(frozen=True, eq=False)
class Observed:
    """Its first sample is t = 0 of the sources and of the constellation's orbit."""

    record: Record
    simulation: Simulation  # whose sampling holds the whole record
    unit: float  # the record's value for a fractional frequency of 1
    window: Conditioned
    further_gain: np.ndarray | None

    @classmethod
    def of(cls, record: Record, simulation: Simulation, unit: float) -> "Observed":
        window = condition(record, 0, simulation.sampling, for_inspirals=True)
        is_plain = not (window.unsteady or window.correlated)
        return cls(record, simulation, unit, window, None if is_plain else _further_gain(window, record.channels))

    def without(self, source: Source) -> Record:
        return replace(self.record, channels=self.record.channels - self.signal(source))

    def refitted(self, source: Source) -> "Observed":
        """With the noise fitted to what this source leaves. A loud signal passes in part for noise, and is weakened."""
        other = self.of(self.without(source), self.simulation, self.unit)
        white = other.window.white + other.whitened(self.signal(source))
        return replace(other, record=self.record, window=replace(other.window, white=white))

    @property
    def response(self) -> Response:
        return _engine(self.simulation).response

    @property
    def tables(self) -> Tables:
        return load_tables(self.simulation.waveform.kerr_tables)

    @property
    def end_s(self) -> float:
        return float(self.window.runs[-1, 1] * self.simulation.sampling.cadence_s)

    @functools.cached_property
    def exposures(self) -> np.ndarray:
        """The running sum of the squared weights, from 0."""
        return np.append(0, np.cumsum(self.window.weight.astype(float) ** 2))

    def signal(self, source: Source) -> np.ndarray:
        """A and E in the record's unit."""
        return _engine(self.simulation)(source).channels()[:, : self.record.channels.shape[1]] * self.unit

    def whitened(self, channels: np.ndarray) -> np.ndarray:
        white = self.window.filtered(channels)
        if self.further_gain is None:
            return white
        tiles = np.einsum("ftcd,dft->cft", self.further_gain, _transform().stft(white))
        return np.asarray(_transform().istft(tiles, k1=white.shape[1]), np.float32)

    def gain(self, times_s: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
        """(..., 2, 2): what the whitening makes of a wave in A and E of unit fractional frequency, gaps aside."""
        window, sampling = self.window, self.simulation.sampling
        bins = np.rint(frequencies_hz * sampling.duration_s).astype(np.int64).clip(0, window.gain.shape[1] - 1)
        cycles = frequencies_hz.clip(1e-9) * sampling.cadence_s
        steady = np.moveaxis(window.gain[:, bins], 0, -1) * (self.unit / window.units)
        steady = steady * red_noise.response(window.shelves, cycles)[..., None]
        if self.further_gain is None:
            return np.asarray(np.eye(2) * steady[..., None, :])
        last = np.array(self.further_gain.shape[:2]) - 1
        places = np.stack(np.broadcast_arrays(cycles * _FRAME, 2 * times_s / sampling.cadence_s / _FRAME), -1)
        further = RegularGridInterpolator([np.arange(count + 1) for count in last], self.further_gain)
        return np.asarray(further(places.clip(0, last)) * steady[..., None, :])
