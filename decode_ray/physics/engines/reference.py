"""The reference engine: FEW and lisa-on-gpu, oversampled and filtered so that their artefacts are gone."""

import functools
import math

import numpy as np
import scipy.fft
import scipy.signal

from decode_ray.compute.device import Array, Device, to_host
from decode_ray.compute.kaiser import kaiser_sinc
from decode_ray.compute.resampling import mirrored
from decode_ray.config.physics import Simulation, Source
from decode_ray.errors import SourceError
from decode_ray.physics.engines.stock import StockResponse, StockWaveform
from decode_ray.physics.few_orbits import MendedPN5, integrating
from decode_ray.physics.orbits import LINKS, load_orbits
from decode_ray.physics.response import AE_FROM_XYZ
from decode_ray.physics.signal import EMPTY_START_S, Signal, band_limit_hz, decimation_for
from decode_ray.physics.strain.forms import MARGIN_S, Inspiral, ModeSum
from decode_ray.physics.strain.plain_sum import sum_plainly
from decode_ray.physics.strain.sampling import sample_strain
from decode_ray.physics.strain.singularities import regular
from decode_ray.physics.strain.timing import Grid, fade_out
from decode_ray.physics.waveforms import make_waveform
from decode_ray.physics.windows import roll_off, smoothstep

_LAGRANGE_PASSBAND = 0.28  # of the sampling rate: lisa-on-gpu's interpolation is good to 2e-4 below it
_SLOW_HZ = 4e-4
_FILTER_REACH = 8
_MOST_SAMPLES = 2**28  # 4 GiB


class ReferenceEngine:
    def __init__(self, simulation: Simulation, device: Device) -> None:
        self._simulation, self._device = simulation, device
        self._orbits = load_orbits(simulation.instrument, simulation.sampling.duration_s + MARGIN_S)
        self._few = StockWaveform(device, MendedPN5)
        self._response = functools.lru_cache(maxsize=2)(self._make_response)

    def __call__(self, source: Source) -> Signal:
        source, sampling, xp = regular(source), self._simulation.sampling, self._device.xp
        waveform = make_waveform(source, self._simulation)
        top_hz = band_limit_hz(waveform.top_frequency_hz, sampling, self._orbits.period_s)
        # Below a cadence of 20 s, lisa-on-gpu's empty ends fit in `EMPTY_START_S`.
        rate = max(1 if top_hz * sampling.cadence_s < _LAGRANGE_PASSBAND else 2, math.ceil(sampling.cadence_s / 20))
        cadence_s, samples = self._grid(rate)
        if isinstance(waveform, Inspiral) and self._simulation.waveform.family == "aak":
            strain = self._few_strain(source, waveform, top_hz, cadence_s, samples)
        elif isinstance(waveform, ModeSum):
            strain = sum_plainly(waveform, Grid(0, cadence_s, samples), sampling.nyquist_hz, self._device)
        else:
            parts, unit = sample_strain(waveform, source, Grid(0, cadence_s, samples), self._device)
            strain = (parts[0] + 1j * parts[1]).astype(np.complex128) * unit
        tdi = xp.asarray(AE_FROM_XYZ) @ self._michelson(strain, source, rate, top_hz)
        del strain
        first = math.ceil((EMPTY_START_S + 100) / cadence_s)  # clear of the longest delay
        decimation = decimation_for(top_hz, sampling)
        channels = [self._band_limited(series[first : sampling.samples * rate], first, top_hz, rate) for series in tdi]
        values = xp.stack(channels)[:, :: decimation * rate]
        unit = float(abs(values).max()) or 1.0
        return Signal((values / unit).astype(np.float32), unit, top_hz, sampling, waveform.plunge_s)

    def _grid(self, rate: int) -> tuple[float, int]:
        sampling = self._simulation.sampling
        cadence_s = sampling.cadence_s / rate
        return cadence_s, sampling.samples * rate + math.ceil(EMPTY_START_S / cadence_s) + 1

    def _make_response(self, rate: int, generation: str) -> StockResponse:
        instrument = self._simulation.instrument.changed({"tdi": generation})
        return StockResponse(self._orbits, instrument, *self._grid(rate), self._device)

    def _michelson(self, strain: Array, source: Source, rate: int, top_hz: float) -> Array:
        """X, Y and Z.

        For a slow wave, second-generation TDI is a difference so small that lisa-on-gpu's interpolation table spoils
        it by a percent. It is then formed from the first generation, less a copy delayed by both round trips.
        """
        xp, generation = self._device.xp, self._simulation.instrument.tdi
        if generation == "1.5" or top_hz > _SLOW_HZ:
            return xp.asarray(self._response(rate, generation)(strain, source))
        channels = xp.asarray(self._response(rate, "1.5")(strain, source))
        times_s = np.arange(channels.shape[1]) * self._grid(rate)[0]
        for craft, channel in enumerate(channels, start=1):
            both_arms = [str(craft) in str(link) for link in LINKS]
            delay_s = np.interp(times_s, self._orbits.times_s, self._orbits.travel_times_s[:, both_arms].sum(axis=1))
            channel -= xp.interp(xp.asarray(times_s - delay_s), xp.asarray(times_s), channel)
        return channels

    def _few_strain(self, source: Source, inspiral: Inspiral, top_hz: float, cadence_s: float, samples: int) -> Array:
        """FEW's waveform, summed at a rate at which no harmonic folds into the band, then filtered down."""
        xp, nyquist_hz = self._device.xp, self._simulation.sampling.nyquist_hz
        finer = math.ceil((top_hz + nyquist_hz) * cadence_s)
        lasts = min(samples, math.ceil(inspiral.knots_s[-1] / cadence_s) + 2 * _FILTER_REACH)
        if lasts * finer > _MOST_SAMPLES:
            raise SourceError(
                f"its harmonics reach {top_hz:.2g} Hz, and the reference engine would need {lasts * finer:,} samples "
                "to sum them: use the fast engine, or shorten the observation"
            )
        with integrating(self._few.integrator):
            strain = xp.asarray(self._few(source, cadence_s / finer, lasts * finer))
        fade_out(strain, inspiral, Grid(0, cadence_s / finer, len(strain)))
        if finer > 1:
            reach = _FILTER_REACH * finer
            weights = kaiser_sinc(np.arange(-reach, reach + 1), 0.5 / finer, reach, 10)
            strain = xp.asarray(scipy.signal.resample_poly(to_host(strain), 1, finer, window=weights / weights.sum()))
        return xp.pad(strain, (0, samples - lasts))

    def _band_limited(self, series: Array, missing: int, top_hz: float, rate: int) -> Array:
        """Remove what lies past the Nyquist frequency, and the false tone that lies above the last harmonic.

        The `missing` samples that lisa-on-gpu leaves empty at the start are mirrored from what follows.
        """
        device, sampling = self._device, self._simulation.sampling
        cadence_s = sampling.cadence_s / rate
        # The filter rings for a few of its own periods at each end, so a signal of few cycles is cut higher up.
        slow_nyquist_hz = sampling.nyquist_hz / decimation_for(top_hz, sampling)
        top_hz = max(top_hz, min(256 / sampling.duration_s, 0.7 * slow_nyquist_hz))
        guard = missing + min(math.ceil(32 / (top_hz * cadence_s)), len(series) // 2)
        length = scipy.fft.next_fast_len(len(series) + 2 * guard + missing, real=True)
        padded = mirrored(series, guard + missing, length - len(series) - guard - missing)
        ramp = device.xp.asarray(smoothstep(np.arange(guard) / guard))
        padded[:guard] *= ramp
        padded[-guard:] *= ramp[::-1]
        frequency_hz = np.fft.rfftfreq(length, cadence_s)
        gain = roll_off(frequency_hz, sampling.nyquist_hz) * smoothstep((1.4 - frequency_hz / top_hz) / 0.4)
        filtered = device.fft.irfft(device.fft.rfft(padded) * device.xp.asarray(gain), length)
        return filtered[guard : guard + missing + len(series)]
