"""Where the faint tracks of inspirals are likely to be, so that trials elsewhere cost them little.

The figures are fits to the harmonics of the default prior's hardest sources: eccentric ones, whose power is spread
thin. Every weight has a floor, which keeps a louder track detectable anywhere in a bank.
"""

import numpy as np

from decode_ray.features.tracks.banks import Bank

_RIDGE_HZ, _RIDGE_HZ_S, _RIDGE_POWER = 3.04e-3, 1.0e-11, 0.2325
_RIDGE_WIDTH = 0.21  # in the logarithm of frequency
_LEAST_BRAKING = 1.53
_LOWEST_HZ = 2e-5  # below this the weight stops rising as 1/f
_FLOOR = 0.03


def off_ridge(bank: Bank, mean: np.ndarray | float, linear: np.ndarray | float) -> np.ndarray:
    """How far, in its logarithm, a track's frequency lies from that of typical harmonics that drift as it does."""
    to_hz_s = 2 * bank.lane_hz / (bank.span * bank.hop_s)
    low, high = (np.log(np.maximum(linear + error, 1e-30) * to_hz_s / _RIDGE_HZ_S) for error in (-1.5, 1.5))
    level = np.log(np.maximum(mean * bank.lane_hz, _LOWEST_HZ) / _RIDGE_HZ)
    return np.maximum(0, np.maximum(_RIDGE_POWER * low - level, level - _RIDGE_POWER * high))


def weight(bank: Bank, mean: np.ndarray, linear: np.ndarray, quadratic: np.ndarray) -> np.ndarray:
    """The chance, up to a factor, that the template with these Legendre coefficients is the one."""
    ridge = np.exp(-0.5 * (off_ridge(bank, mean, linear) / _RIDGE_WIDTH) ** 2) + _FLOOR
    # The curvature is κ linear² / (3 mean), and is known to about a lane.
    unit = np.maximum(linear, 0) ** 2 / (3 * np.maximum(mean, 1))
    excess, spread = quadratic - _LEAST_BRAKING * unit, 1.5 + bank.braking_spread * unit
    bend = np.exp(-np.maximum(excess / spread, -excess / (1.5 + 0.03 * unit))) / spread + _FLOOR * 2 / (1.5 + unit)
    return ridge * bend / np.maximum(mean * bank.lane_hz, _LOWEST_HZ)
