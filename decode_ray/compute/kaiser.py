"""The low-pass filter behind every change of sampling rate."""

import numpy as np


def kaiser_sinc(offsets: np.ndarray, cutoff: float, reach: float, beta: float) -> np.ndarray:
    """A Kaiser-windowed sinc's weights at `offsets` samples, with `cutoff` in cycles a sample."""
    inside = np.clip(1 - (offsets / reach) ** 2, 0, None)
    window = np.where(inside > 0, np.i0(beta * np.sqrt(inside)), 0)
    return 2 * cutoff * np.sinc(2 * cutoff * offsets) * window / np.i0(beta)
