"""Any waveform, on an even grid of delayed times."""

import math

import numpy as np

from decode_ray.compute.device import Array, Device
from decode_ray.compute.resampling import interpolate
from decode_ray.config.physics import Source
from decode_ray.physics.strain.forms import MARGIN_S, Inspiral, SampledStrain, Strain
from decode_ray.physics.strain.modes import sum_modes
from decode_ray.physics.strain.summation import sum_harmonics
from decode_ray.physics.strain.timing import Grid, fade_out
from decode_ray.physics.windows import ROLL_OFF


def sample_strain(waveform: Strain, source: Source, grid: Grid, device: Device) -> tuple[Array, float]:
    """h₊ and h× on the grid, unaliased: (2, samples) float32, and its unit."""
    nyquist_hz, cadence_s = 0.5 / grid.cadence_s, grid.cadence_s
    aliases = waveform.top_frequency_hz > ROLL_OFF[0] * nyquist_hz
    if not isinstance(waveform, SampledStrain):
        limit_hz = nyquist_hz if aliases else None
        if isinstance(waveform, Inspiral):
            strain, unit = sum_harmonics(waveform, source, grid, limit_hz, device)
        else:
            strain, unit = sum_modes(waveform, grid, limit_hz, device), waveform.unit
        fade_out(strain, waveform, grid)
        return strain, unit

    indices = np.arange(grid.samples)
    unit = float(abs(waveform.values).max()) or 1.0
    values = np.array([waveform.values.real, waveform.values.imag]) / unit
    low, high = (edge * nyquist_hz * waveform.cadence_s for edge in ROLL_OFF)
    band = (low, high) if aliases and high < 0.5 else None
    reaches_the_end = len(waveform.values) * waveform.cadence_s > grid.times_s(indices[-1]) - MARGIN_S - 32 * cadence_s
    continues = reaches_the_end and waveform.plunge_s == math.inf
    positions = grid.retarded_s(indices) / waveform.cadence_s
    return interpolate(device.xp.asarray(values), device.xp.asarray(positions), band, continues), unit
