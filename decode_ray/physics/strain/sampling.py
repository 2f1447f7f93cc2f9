"""Any waveform, on an even grid of delayed times."""

import math
from collections.abc import Callable

import numpy as np

from decode_ray.compute.device import Array, Device
from decode_ray.compute.resampling import interpolate
from decode_ray.config.physics import Source
from decode_ray.physics.strain.forms import MARGIN_S, Inspiral, SampledStrain
from decode_ray.physics.strain.summation import sum_harmonics, top_frequency_hz
from decode_ray.physics.windows import ROLL_OFF


def last_harmonic_hz(waveform: Inspiral | SampledStrain) -> float:
    return top_frequency_hz(waveform) if isinstance(waveform, Inspiral) else waveform.top_frequency_hz


def sample_strain(
    waveform: Inspiral | SampledStrain,
    source: Source,
    first_s: float,
    cadence_s: float,
    samples: int,
    delay_s: Callable[..., np.ndarray],
    device: Device,
) -> tuple[Array, float]:
    """h₊ and h× at t − delay_s(t), for t = first_s + k cadence_s, unaliased: (2, samples) float32, and its unit."""
    nyquist_hz = 0.5 / cadence_s
    aliases = last_harmonic_hz(waveform) > ROLL_OFF[0] * nyquist_hz
    if isinstance(waveform, Inspiral):
        limit_hz = nyquist_hz if aliases else None
        return sum_harmonics(waveform, source, first_s, cadence_s, samples, delay_s, limit_hz, device)

    times_s = first_s + np.arange(samples) * cadence_s
    unit = float(abs(waveform.values).max()) or 1.0
    values = np.array([waveform.values.real, waveform.values.imag]) / unit
    low, high = (edge * nyquist_hz * waveform.cadence_s for edge in ROLL_OFF)
    band = (low, high) if aliases and high < 0.5 else None
    reaches_the_end = len(waveform.values) * waveform.cadence_s > times_s[-1] - MARGIN_S - 32 * cadence_s
    continues = reaches_the_end and waveform.plunge_s == math.inf
    positions = (times_s - delay_s(times_s)) / waveform.cadence_s
    return interpolate(device.xp.asarray(values), device.xp.asarray(positions), band, continues), unit
