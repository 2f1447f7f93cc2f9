"""A TDI signal, kept at the lowest rate that holds it, and its whitened form."""

import math
from dataclasses import dataclass, replace

import numpy as np

from decode_ray.compute.batching import Queued, finished
from decode_ray.compute.device import Array, device_of, to_host
from decode_ray.compute.resampling import PASSBAND, upsample
from decode_ray.config.physics import YEAR_S, Instrument, Sampling
from decode_ray.errors import SourceError
from decode_ray.physics.noise import NOISE_UNIT, whitening_gain
from decode_ray.physics.windows import smoothstep

EMPTY_START_S = 20_000.0  # lisa-on-gpu computes nothing this close to an end


def band_limit_hz(last_harmonic_hz: float, sampling: Sampling, period_s: float) -> float:
    """The last harmonic, with room for the Doppler shift, the taper, and an antenna that turns in `period_s`."""
    return 1.001 * last_harmonic_hz + max(8 / min(sampling.duration_s, YEAR_S), 4 / period_s)


def decimation_for(top_frequency_hz: float, sampling: Sampling) -> int:
    """The power of two by which a signal below `top_frequency_hz` may be sampled more coarsely."""
    most = min(PASSBAND / (top_frequency_hz * sampling.cadence_s), sampling.samples / 128)
    factor = 2 ** max(0, math.floor(math.log2(most)))
    return factor if factor <= 256 else max(256, factor // 8)  # slow signals are cheap: resolve their ends well


@dataclass(frozen=True)
class WhitenedSignal:
    """A signal in units in which the noise is white, with unit variance at the full rate."""

    spectrum: Array  # (2, bins) complex64: the low end of the full-rate series' Fourier transform
    power: Array  # (2, bins): each bin's part of SNR², in `unit`²
    snr: float  # Eqs. 1 and 2 of the paper
    unit: float
    sampling: Sampling
    decimation: int

    def series(self, snr: float) -> Array:
        """(2, samples) float32, scaled to `snr`."""
        slow = device_of(self.spectrum).fft.irfft(self.spectrum, self.sampling.samples // self.decimation)
        slow *= np.float32(snr / self.snr * self.unit / self.decimation)
        return upsample(slow, self.decimation)


@dataclass(frozen=True)
class Signal:
    """One source's A and E, without noise."""

    values: Array  # (2, samples / decimation) float32: A and E in `unit`s of fractional frequency
    unit: float
    top_frequency_hz: float
    sampling: Sampling
    plunge_s: float = math.inf  # at the barycentre; infinite for a source that was not seen to plunge

    @property
    def decimation(self) -> int:
        return self.sampling.samples // self.values.shape[1]

    def series(self) -> Array:
        """A and E at the full rate, in `unit`, neither whitened nor tapered."""
        return upsample(self.values, self.decimation)

    def scaled(self, gain: float) -> "Signal":
        """The same source, `gain` times nearer."""
        return replace(self, unit=self.unit * gain)

    def channels(self) -> np.ndarray:
        """A and E in fractional frequency, (2, samples) float64 on the host, ready to add to a record."""
        return to_host(self.series()) * np.float64(self.unit)

    def tapered(self) -> "Signal":
        """The signal, faded in and out over a few cycles.

        Cut off square, a slow wave would leak into the band where the instrument is ten thousand times quieter.
        """
        xp, cadence_s = device_of(self.values).xp, self.sampling.cadence_s * self.decimation
        ramp_s = min(max(8 / self.top_frequency_hz, 2000), self.sampling.duration_s / 32)
        times_s = np.arange(math.ceil((EMPTY_START_S + ramp_s) / cadence_s)) * cadence_s
        values = self.values.copy()
        values[:, : len(times_s)] *= xp.asarray(smoothstep((times_s - EMPTY_START_S) / ramp_s), np.float32)
        values[:, -len(times_s) :] *= xp.asarray(smoothstep(times_s[::-1] / ramp_s), np.float32)
        return replace(self, values=values)

    def whitened(self, instrument: Instrument, whole_band: bool = False) -> WhitenedSignal:
        """The tapered signal against the instrument's noise, up to its top frequency or over the `whole_band`."""
        return finished(self.whitening(instrument, whole_band))

    def whitening(self, instrument: Instrument, whole_band: bool = False) -> Queued[WhitenedSignal]:
        device, sampling = device_of(self.values), self.sampling
        bins = None if whole_band else math.ceil(self.top_frequency_hz * sampling.duration_s)
        spectrum = device.fft.rfft(self.tapered().values, overwrite_x=True)[:, :bins]
        spectrum = spectrum * whitening_gain(sampling, instrument, device)[: spectrum.shape[1]]
        power = (spectrum.real**2 + spectrum.imag**2) * np.float32(2 / sampling.samples)
        unit = self.unit * self.decimation / NOISE_UNIT
        snr = math.sqrt((yield device.xp.asarray(power.sum(dtype=np.float64)))) * unit
        if not 0 < snr < math.inf:
            raise SourceError(f"this source's signal is not usable: its SNR is {snr}")
        return WhitenedSignal(spectrum, power, snr, unit, sampling, self.decimation)
