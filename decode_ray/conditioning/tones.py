"""Tells an instrumental line from a source in the sky, which the antenna's motion modulates."""

import numpy as np

_LEAST_SHARE = 0.93  # of a line's energy


def is_tone(sums: np.ndarray, lengths: np.ndarray, places: np.ndarray, energy: float) -> bool:
    """Whether one unchanging sinusoid holds a line's energy, as far as noise lets that be known.

    Args:
        sums: A and E, (2, blocks), heterodyned to near zero frequency. The noise power of each is its length.
        lengths: Those of the blocks.
        places: Their middles, from 0 to 1.
        energy: The line's, above the noise, which is half its SNR².
    """
    turns = np.outer(places, np.arange(-4, 4, 0.05))
    held = (abs(sums @ np.exp(-2j * np.pi * turns)) ** 2).sum(axis=0).max() / lengths.sum() - 2
    return bool(held > _LEAST_SHARE * energy - 6)
