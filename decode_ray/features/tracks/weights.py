"""Where the faint tracks of inspirals are likely to be, so that trials elsewhere cost them little.

A bank's `ridge` is fitted to the harmonics of its population's hardest sources: eccentric ones, whose power is spread
thin. Every weight has a floor, which keeps a louder track detectable anywhere in a bank.
"""

import numpy as np

from decode_ray.features.tracks.banks import Bank

_LOWEST_HZ = 2e-5  # below this the weight stops rising as 1/f
_FLOOR = 0.03


def off_ridge(bank: Bank, mean: np.ndarray | float, linear: np.ndarray | float) -> np.ndarray:
    """How far, in its logarithm, a track's frequency lies from that of typical harmonics that drift as it does."""
    to_hz_s = 2 * bank.bin_hz / (bank.span * bank.time_step_s)
    low, high = (np.log(np.maximum(linear + error, 1e-30) * to_hz_s / bank.ridge.drift_hz_s) for error in (-1.5, 1.5))
    level = np.log(np.maximum(mean * bank.bin_hz, _LOWEST_HZ) / bank.ridge.frequency_hz)
    return np.maximum(0, np.maximum(bank.ridge.exponent * low - level, level - bank.ridge.exponent * high))


def weight(bank: Bank, mean: np.ndarray, linear: np.ndarray, quadratic: np.ndarray) -> np.ndarray:
    """The chance, up to a factor, that the template with these Legendre coefficients is the one."""
    ridge = np.exp(-0.5 * (off_ridge(bank, mean, linear) / bank.ridge.log_width) ** 2) + _FLOOR
    # The curvature is κ linear² / (3 mean), and is known to about a frequency bin.
    unit = np.maximum(linear, 0) ** 2 / (3 * np.maximum(mean, 1))
    excess, spread = quadratic - bank.ridge.least_braking * unit, 1.5 + bank.braking_spread * unit
    bend = np.exp(-np.maximum(excess / spread, -excess / (1.5 + 0.03 * unit))) / spread + _FLOOR * 2 / (1.5 + unit)
    return ridge * bend / np.maximum(mean * bank.bin_hz, _LOWEST_HZ)
