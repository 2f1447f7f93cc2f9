"""One record's noise: its colour, its disturbances, and the SNR that a signal has in it."""

import functools

import numpy as np
import scipy.fft

from decode_ray.compute.device import CPU, to_host
from decode_ray.compute.normals import white_noise
from decode_ray.config.disturbances import Disturbances
from decode_ray.config.physics import DAY_S, Instrument, Sampling, Simulation
from decode_ray.errors import SourceError
from decode_ray.physics.noise import NOISE_UNIT, confusion_psd, noise_psd
from decode_ray.physics.signal import Signal
from decode_ray.physics.unequal_noise import relative_matrix
from decode_ray.simulation import disturbances as extras
from decode_ray.simulation.chirps import chirp_series
from decode_ray.simulation.record import Record

_RED_FLOOR_HZ = 1e-7  # red noise levels off here, so that a record's samples keep digits for the rest of the band
_MATRIX_NODES = 2048


@functools.lru_cache(maxsize=2)
def _spectra(sampling: Sampling, instrument: Instrument, red_noise_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """The variance, for unit white noise, that each Fourier bin gets from the instrument and from the foreground."""
    frequency_hz = np.fft.rfftfreq(sampling.samples, sampling.cadence_s)[1:]
    own = noise_psd(frequency_hz, instrument.changed({"confusion": False}))
    if red_noise_hz:
        own *= 1 + (red_noise_hz / np.maximum(frequency_hz, _RED_FLOOR_HZ)) ** 6
    foreground = confusion_psd(frequency_hz, instrument) if instrument.confusion else np.zeros_like(own)
    return np.append(0, own / (2 * sampling.cadence_s)), np.append(0, foreground / (2 * sampling.cadence_s))


class Noise:
    """One record's noise, with its own draw of each disturbance."""

    def __init__(self, simulation: Simulation, disturbances: Disturbances, rng: np.random.Generator) -> None:
        self._simulation, self._disturbances, self._rng = simulation, disturbances, rng
        sampling, instrument = simulation.sampling, simulation.instrument
        self._white = white_noise(rng, sampling.samples, CPU)
        if disturbances.modulated_foreground and not instrument.confusion:
            instrument = instrument.changed({"confusion": True, "confusion_years": sampling.duration_years})
        self._instrument = instrument
        self._own, self._foreground = _spectra(sampling, instrument, disturbances.red_noise_hz)
        self._matrix = self._draw_matrix()
        self._level = self._draw_level()
        self.lost = extras.gap_mask(sampling, disturbances.gaps, rng) if disturbances.gaps else None

    def _draw_matrix(self) -> np.ndarray | None:
        """The Cholesky factor of the instrument's relative spectral matrix: (2, 2, bins). None for ideal links."""
        settings, sampling, rng = self._disturbances, self._simulation.sampling, self._rng
        if settings.design_spread == settings.link_spread == settings.noisy_test_mass == 1 and not settings.correlation:
            return None
        levels = settings.design_spread ** rng.uniform(-1, 1, (2, 1)) * settings.link_spread ** rng.uniform(
            -1, 1, (2, 6)
        )
        levels[1, rng.integers(6)] *= settings.noisy_test_mass
        bins = np.geomspace(1, len(self._own), _MATRIX_NODES)
        factor = np.linalg.cholesky(relative_matrix(bins / sampling.duration_s, self._instrument, *levels))
        factor = factor @ np.linalg.cholesky([[1, settings.correlation], [settings.correlation, 1]])
        result = np.zeros((2, 2, len(self._own)), np.complex64)
        for row, column in ((0, 0), (1, 0), (1, 1)):
            result[row, column] = np.interp(np.arange(len(self._own)), bins, factor[:, row, column])
        return result

    def _draw_level(self) -> np.ndarray | None:
        """The amplitude of the noise at each sample, over its design. None if that is 1 throughout."""
        settings, sampling = self._disturbances, self._simulation.sampling
        if settings.step == settings.loud_week == settings.rise == 1:
            return None
        level = np.linspace(1, settings.rise, sampling.samples)
        level[sampling.samples // 2 :] *= settings.step
        week = min(round(7 * DAY_S / sampling.cadence_s), sampling.samples // 2)
        start = self._rng.integers(sampling.samples - week)
        level[start : start + week] *= settings.loud_week
        return level

    def series(self) -> np.ndarray:
        """A and E in fractional frequency, (2, samples) float64, with glitches and other sources but no gaps."""
        settings, rng, sampling = self._disturbances, self._rng, self._simulation.sampling
        spectrum = scipy.fft.rfft(self._white)
        apart = self._instrument.confusion and (self._matrix is not None or settings.modulated_foreground)
        if self._matrix is not None:
            spectrum = self._matrix[:, 0] * spectrum[0] + self._matrix[:, 1] * spectrum[1]
        channels = scipy.fft.irfft(spectrum * np.sqrt(self._own if apart else self._own + self._foreground))
        if apart:
            amplitude = (np.sqrt(self._foreground) / NOISE_UNIT).astype(np.float32)
            foreground = scipy.fft.irfft(scipy.fft.rfft(white_noise(rng, sampling.samples, CPU)) * amplitude)
            if settings.modulated_foreground:
                foreground *= extras.foreground_modulation(sampling, rng)
            channels += foreground * np.float64(NOISE_UNIT)
        if self._level is not None:
            channels *= self._level
        if settings.glitches:
            channels += extras.glitch_series(sampling, self._instrument, 20 * 100 ** rng.random(settings.glitches), rng)
        simulation = self._simulation.model_copy(update={"instrument": self._instrument})
        if settings.binaries:
            frequencies_hz = 4e-4 * 25 ** rng.random(settings.binaries)
            snrs = 7 * (200 / 7) ** rng.random(settings.binaries)
            channels += extras.binary_series(simulation, frequencies_hz, snrs, rng)
        if settings.massive_binaries or settings.stellar_binaries:
            channels += chirp_series(simulation, settings.massive_binaries, settings.stellar_binaries, rng)
        if settings.lines:
            frequencies_hz = 1e-4 * (min(2e-2, 0.6 * sampling.nyquist_hz) / 1e-4) ** rng.random(settings.lines)
            snrs = 10 * 20 ** rng.random(settings.lines)
            channels += extras.line_series(sampling, self._instrument, frequencies_hz, snrs, rng)
        return channels

    def snr(self, signal: Signal) -> float:
        """The signal's SNR in this noise and outside its gaps. A modulated foreground counts at its mean level."""
        whitened = signal.whitened(self._instrument)
        if self._matrix is None and self._level is None and self.lost is None and not self._disturbances.red_noise_hz:
            return whitened.snr
        sampling, bins = self._simulation.sampling, slice(1, whitened.spectrum.shape[1])
        design = np.add(*_spectra(sampling, self._instrument, 0.0))[bins]
        own, foreground = self._own[bins] / design, self._foreground[bins] / design
        factor = np.eye(2)[..., None] if self._matrix is None else self._matrix[..., bins]
        # Whiten again, by the Cholesky factor of the true spectral matrix over the design's spectrum.
        a_a, e_e = own * (abs(factor) ** 2).sum(axis=1) + foreground
        e_a = own * factor[1, 0] * factor[0, 0].conj()
        spectrum = np.zeros_like(on_host := to_host(whitened.spectrum))
        a, e = on_host[:, bins]
        spectrum[:, bins] = a / np.sqrt(a_a), (e - e_a / a_a * a) / np.sqrt(e_e - abs(e_a) ** 2 / a_a)
        spectrum /= (largest := abs(on_host).max())
        power = (scipy.fft.irfft(spectrum, sampling.samples // whitened.decimation) ** 2).sum(axis=0)
        weight = np.ones(sampling.samples) if self._level is None else self._level**-2
        weight = (weight if self.lost is None else weight * ~self.lost).reshape(len(power), -1).mean(axis=1)
        return float(np.sqrt(power @ weight / whitened.decimation) * largest * whitened.unit)

    def at_snr(self, signal: Signal, snr: float) -> Signal:
        """The signal at the distance at which it has `snr` in this noise."""
        if not (natural := self.snr(signal)):
            raise SourceError("this source's signal lies wholly in gaps")
        return signal.scaled(snr / natural)

    def record(self, signals: np.ndarray | None = None) -> Record:
        """The noise plus `signals`, which are A and E in fractional frequency, with its gaps."""
        channels = self.series()
        if signals is not None:
            channels += signals
        if self.lost is not None:
            channels[:, self.lost] = np.nan
        return Record(channels, self._simulation.sampling.cadence_s)
