"""What a candidate's tracks alone say of its masses and its plunge, over every labelling that they allow."""

import numpy as np

from decode_ray.inference import inspiral
from decode_ray.inference.labelling import Trials

_TEMPERATURE = 2.5  # the tracks' errors are not independent, and the labels' prior is rough
_TAIL = 0.025
_MARGINS = np.array([0.04, 0.04, 2e4])  # for the width of each trial, and the table's error
_COLUMNS = [inspiral.MASS, inspiral.COMPACT_MASS, inspiral.PLUNGE]


def ranges_of(trials: Trials | None) -> np.ndarray:
    """(3, 3): the low end, the middle and the high end, of the two masses' logarithms and of the time of plunge.

    Without trials they span all that is searched.
    """
    if trials is None:
        return np.linspace(inspiral.LOWEST[_COLUMNS], inspiral.HIGHEST[_COLUMNS], 3)
    weights = np.exp((trials.evidence - trials.evidence[0]) / _TEMPERATURE)
    values = np.quantile(trials.orbits[:, _COLUMNS], [_TAIL, 0.5, 1 - _TAIL], 0, weights=weights, method="inverted_cdf")
    return np.asarray(values + np.outer([-1, 0, 1], _MARGINS))
