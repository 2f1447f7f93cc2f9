"""How high in frequency a sampled strain reaches."""

import numpy as np
from scipy import fft, special

ROUND_OFF_POWER = 1e-7  # a flat floor below this share of the power is rounding, to four digits or more
LOST_POWER = 1e-14  # small, since the detector amplifies the harmonics of a slow signal by f⁶ in power
WINDOW_BINS = 50  # how far the window spreads a line, down to LOST_POWER


def top_frequency(values: np.ndarray) -> float:
    """The highest frequency with real content, in cycles a sample."""
    present = np.flatnonzero(values)
    if len(present) < 8 * WINDOW_BINS:
        return 0.5
    values = values[present[0] : present[-1] + 1]
    values = values / np.abs(values).max()
    mean_power = float(np.mean(np.abs(values) ** 2))
    top = _band_edge(values, mean_power)
    # The window hides both ends, and a chirp is fastest at one: look at ever shorter stretches of each.
    length = len(values) // 3
    while length >= 5 * WINDOW_BINS and top < 0.5:
        length = fft.prev_fast_len(length)
        edge = max(_band_edge(values[:length], mean_power), _band_edge(values[-length:], mean_power))
        if edge > 2 * WINDOW_BINS / length:  # anything lower may be the window's own width
            top = max(top, edge)
        length //= 3
    return min(0.5, 1.1 * top)


def _band_edge(values: np.ndarray, mean_power: float) -> float:
    length = len(values)
    window = special.ndtr(7 - 56 * np.maximum(np.abs(np.linspace(-0.5, 0.5, length)) - 0.25, 0))  # flat in the middle
    size = fft.next_fast_len(length)
    power = np.abs(fft.fft(window * values, size)) ** 2 / (size * length * mean_power)
    power = (power + np.roll(power[::-1], 1))[: size // 2 + 1]
    floor = np.median(power[-len(power) // 4 :])
    if floor * len(power) > ROUND_OFF_POWER:
        return 0.5
    above = np.cumsum(np.where(power > 100 * floor, power, 0)[::-1])
    return int(np.count_nonzero(above > LOST_POWER)) / size
