"""The noise spectrum of TDI A and E, in fractional frequency."""

import functools

import numpy as np

from decode_ray.compute.device import Array, Device, device_of
from decode_ray.config.physics import Instrument, Sampling
from decode_ray.errors import UserError
from decode_ray.physics.constants import C_M_S
from decode_ray.physics.instruments import design_of
from decode_ray.physics.noise_files import read_spectrum

NOISE_UNIT = 1e-20  # a squared strain underflows float32, so arrays are kept near 1 and carry a unit
_NULL_DEPTH = 0.03
_FOREGROUNDS = (  # α, β, κ, γ and the knee, after half a year, one, two and four (their Table 1)
    (0.133, 243, 482, 917, 2.58e-3),
    (0.171, 292, 1020, 1680, 2.15e-3),
    (0.165, 299, 611, 1340, 1.73e-3),
    (0.138, -221, 521, 1680, 1.13e-3),
)


def _sine_squared(x: np.ndarray) -> np.ndarray:
    """sin²x, with a floor in its nulls: unequal arms fill them, and whitening must not divide by zero."""
    return np.maximum(np.sin(x) ** 2, np.where(x > 1, _NULL_DEPTH**2, 0))


def arm_phase(frequency_hz: np.ndarray, instrument: Instrument) -> np.ndarray:
    return 2 * np.pi * frequency_hz * instrument.arm_length_m / C_M_S


def _tdi_factor(x: np.ndarray, instrument: Instrument) -> np.ndarray:
    return _sine_squared(x) * (4 * _sine_squared(2 * x) if instrument.tdi == "2.0" else 1)


def mean_response(frequency_hz: np.ndarray, instrument: Instrument) -> np.ndarray:
    """The noise spectrum of A, over the sky-averaged strain sensitivity that A and E then have together."""
    x = arm_phase(frequency_hz, instrument)
    return np.asarray(7.2 * x**2 / (1 + 0.6 * x**2) * _tdi_factor(x, instrument))


def confusion_psd(frequency_hz: np.ndarray, instrument: Instrument) -> np.ndarray:
    """Unresolved Galactic binaries (Robson, Cornish and Liu 2019, Eq. 14), through the mean response.

    Between the durations that they fit it is interpolated in the logarithm, and beyond them it is that of the nearest.
    """
    f, strain = frequency_hz, 9e-45 * frequency_hz ** (-7 / 3)
    place = np.clip(np.log2(2 * instrument.confusion_years), 0, len(_FOREGROUNDS) - 1)
    for number, (alpha, beta, kappa, gamma, knee_hz) in enumerate(_FOREGROUNDS):
        if (weight := 1 - abs(place - number)) > 0:
            shape = np.exp(-(f**alpha) + beta * np.minimum(f, 0.02) * np.sin(kappa * f))
            strain = strain * (shape * (1 + np.tanh(gamma * (knee_hz - f)))) ** weight
    return mean_response(f, instrument) * strain


def link_psds(frequency_hz: np.ndarray, instrument: Instrument) -> tuple[np.ndarray, np.ndarray]:
    """The spectra of one link's metrology noise and of one test mass's, in fractional frequency."""
    f, (oms, acceleration) = frequency_hz, design_of(instrument).noise_shapes(frequency_hz)
    return (
        instrument.oms_noise_m**2 * oms * (2 * np.pi * f / C_M_S) ** 2,
        instrument.acceleration_noise_m_s2**2 * acceleration / (2 * np.pi * f * C_M_S) ** 2,
    )


def _design_psd(frequency_hz: np.ndarray, instrument: Instrument) -> np.ndarray:
    x, (oms, acceleration) = arm_phase(frequency_hz, instrument), link_psds(frequency_hz, instrument)
    cos = np.cos(x)
    return np.asarray(8 * _tdi_factor(x, instrument) * ((2 + cos) * oms + 4 * (1 + cos + cos**2) * acceleration))


def _over_design(instrument: Instrument) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of the frequencies in the user's table, and of its spectrum over the design's.

    That ratio is smooth, so a coarse table still gets TDI's nulls. Rows that lie in one are not used.
    """
    name = f"instrument.noise_file {instrument.noise_file}"
    f, psd = read_spectrum(str(instrument.noise_file), name)
    x = arm_phase(f, instrument)
    usable = (x < 1) | (abs(np.sin(2 * x if instrument.tdi == "2.0" else x)) > 3 * _NULL_DEPTH)
    f, psd = f[usable], psd[usable] * (mean_response(f[usable], instrument) if instrument.noise_kind == "strain" else 1)
    if (in_band := (f > 1e-4) & (f < 3e-2)).sum() < 2:
        raise UserError(f"{name}: it needs two frequencies between 0.1 and 30 mHz, in hertz")
    ratio = np.log(psd / _design_psd(f, instrument))
    if abs(typical := float(np.median(ratio[in_band]))) > np.log(1e8):
        raise UserError(f"{name}: it is e^{typical:.0f} times the design's noise: give a PSD, and not its square root")
    if (low := (f > 1e-4) & (f < 1e-3)).sum() > 1 and abs(np.polyfit(np.log(f[low]), ratio[low], 1)[0]) > 2.9:
        raise UserError(
            f"{name}: below 1 mHz its slope is not that of a {instrument.noise_kind} spectrum of TDI {instrument.tdi}: "
            "check instrument.noise_kind and instrument.tdi"
        )
    return np.log(f), ratio


def noise_psd(frequency_hz: np.ndarray, instrument: Instrument) -> np.ndarray:
    """The one-sided spectrum of A, which is also E's. The paper's Eq. 3 is that of X."""
    psd = _design_psd(frequency_hz, instrument)
    if instrument.noise_file:
        psd = psd * np.exp(np.interp(np.log(frequency_hz), *_over_design(instrument)))
    return psd + confusion_psd(frequency_hz, instrument) if instrument.confusion else psd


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
