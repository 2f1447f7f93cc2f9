"""The smooth edges, in time and in frequency, that both engines share."""

import numpy as np

ROLL_OFF = (0.84, 0.99)  # of the Nyquist frequency


def smoothstep(x: np.ndarray) -> np.ndarray:
    """From 0 at x ≤ 0 to 1 at x ≥ 1, with three continuous derivatives: TDI takes as many."""
    x = np.clip(x, 0, 1)
    square = x * x
    return square * square * (35 + x * (-84 + x * (70 - 20 * x)))


def roll_off(frequency_hz: np.ndarray, nyquist_hz: float) -> np.ndarray:
    """The anti-alias filter's gain."""
    return smoothstep((ROLL_OFF[1] - abs(frequency_hz) / nyquist_hz) / (ROLL_OFF[1] - ROLL_OFF[0]))
