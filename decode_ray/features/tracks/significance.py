"""How unlikely a sum of powers is in noise."""

import numpy as np
from scipy.special import ndtri_exp

OVERLAP = 1 + 2 / np.pi**2  # sine windows that overlap by half raise the variance of a sum of powers by this factor


def sigmas(ratio: np.ndarray, order: np.ndarray | float) -> np.ndarray:
    """The Gaussian equivalent of a gamma variate of shape `order` that is `ratio` times its mean.

    This is the signed root of the deviance, with its first correction for skewness. It holds far into the tail.
    """
    ratio = np.maximum(ratio, 1e-6)
    deviance = np.maximum(2 * order * (ratio - 1 - np.log(ratio)), 0)
    return np.sign(ratio - 1) * np.sqrt(deviance) + order**-0.5 / 3


def sigmas_of_rate(log_rate: float) -> float:
    """The significance of what noise gives exp(`log_rate`) times a record."""
    log_chance = log_rate if log_rate < -20 else np.log(-np.expm1(-np.exp(log_rate)))
    return max(0.0, -float(ndtri_exp(log_chance)))
