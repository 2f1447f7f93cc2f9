"""The noise spectrum of TDI A and E, in fractional frequency."""

import functools

import numpy as np

from decode_ray.compute.device import Array, Device, device_of
from decode_ray.config.physics import Instrument, Sampling
from decode_ray.physics.constants import C_M_S
from decode_ray.physics.instruments import design_of

NOISE_UNIT = 1e-20  # a squared strain underflows float32, so arrays are kept near 1 and carry a unit
_NULL_DEPTH = 0.03


def _sine_squared(x: np.ndarray) -> np.ndarray:
    """sin²x, with a floor in its nulls: unequal arms fill them, and whitening must not divide by zero."""
    return np.maximum(np.sin(x) ** 2, np.where(x > 1, _NULL_DEPTH**2, 0))


def arm_phase(frequency_hz: np.ndarray, instrument: Instrument) -> np.ndarray:
    return 2 * np.pi * frequency_hz * instrument.arm_length_m / C_M_S


def _tdi_factor(x: np.ndarray, instrument: Instrument) -> np.ndarray:
    return _sine_squared(x) * (4 * _sine_squared(2 * x) if instrument.tdi == "2.0" else 1)


def confusion_psd(frequency_hz: np.ndarray, instrument: Instrument) -> np.ndarray:
    """Unresolved Galactic binaries after a year (Robson, Cornish and Liu 2019, Eq. 14), through the mean response."""
    f, x = frequency_hz, arm_phase(frequency_hz, instrument)
    knee = 1 + np.tanh(1680 * (2.15e-3 - f))
    strain = 9e-45 * f ** (-7 / 3) * np.exp(-(f**0.171) + 292 * np.minimum(f, 0.02) * np.sin(1020 * f)) * knee
    return 7.2 * x**2 / (1 + 0.6 * x**2) * _tdi_factor(x, instrument) * strain


def link_psds(frequency_hz: np.ndarray, instrument: Instrument) -> tuple[np.ndarray, np.ndarray]:
    """The spectra of one link's metrology noise and of one test mass's, in fractional frequency."""
    f, (oms, acceleration) = frequency_hz, design_of(instrument).noise_shapes(frequency_hz)
    return (
        instrument.oms_noise_m**2 * oms * (2 * np.pi * f / C_M_S) ** 2,
        instrument.acceleration_noise_m_s2**2 * acceleration / (2 * np.pi * f * C_M_S) ** 2,
    )


def noise_psd(frequency_hz: np.ndarray, instrument: Instrument) -> np.ndarray:
    """The one-sided spectrum of A, which is also E's. The paper's Eq. 3 is that of X."""
    f, x = frequency_hz, arm_phase(frequency_hz, instrument)
    oms, acceleration = link_psds(f, instrument)
    cos = np.cos(x)
    psd = 8 * _tdi_factor(x, instrument) * ((2 + cos) * oms + 4 * (1 + cos + cos**2) * acceleration)
    return psd + confusion_psd(f, instrument) if instrument.confusion else psd


@functools.lru_cache(maxsize=4)
def whitening_gain(sampling: Sampling, instrument: Instrument, device: Device) -> Array:
    """What turns each Fourier bin of noise, in `NOISE_UNIT`, into that of white noise of unit variance."""
    frequency_hz = np.arange(1, sampling.samples // 2 + 1) / sampling.duration_s
    gain = NOISE_UNIT * np.sqrt(2 * sampling.cadence_s / noise_psd(frequency_hz, instrument))
    return device.xp.asarray(np.append(0, gain), np.float32)


def coloured(white: Array, psd: np.ndarray, cadence_s: float) -> Array:
    """White noise of unit variance, given the one-sided `psd` at its Fourier frequencies above zero."""
    device = device_of(white)
    amplitude = device.xp.asarray(np.append(0, np.sqrt(psd / (2 * cadence_s))))
    return device.fft.irfft(device.fft.rfft(white.astype(np.float64)) * amplitude, white.shape[-1])
