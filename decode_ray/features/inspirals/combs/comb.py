"""A comb that was found."""

import math
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline

_MOST_SHIFT_BINS = 6.0  # that the error of the spacing explains


class Comb(NamedTuple):
    """Its harmonics lie at f + j f_r, for a range of whole numbers j."""

    edges_s: np.ndarray  # of the steps in which it was followed
    spline: BSpline  # the frequency of one harmonic
    spacing_hz: float  # f_r, where that frequency is `reference_hz`
    reference_hz: float
    rate: float  # (ḟ_r / f_r) / (ḟ / f)
    numbers: np.ndarray  # j of each harmonic that was summed, in the order of `Sum.order`
    evidence: float  # the logarithm of their Bayes factor against noise, allowing for the combs that could be
    is_tone: bool  # whether its harmonics never change in frequency, amplitude or phase

    @property
    def is_periodic(self) -> bool:
        """Whether it repeats exactly, as an instrument's pulses do. Precession shifts an orbit's harmonics."""
        shift_hz = math.remainder(self.reference_hz, self.spacing_hz)
        return self.is_tone and abs(shift_hz) * (self.edges_s[-1] - self.edges_s[0]) < _MOST_SHIFT_BINS

    def harmonic(self, number: int) -> BSpline:
        knots, terms, degree = self.spline.tck
        radial = self.spacing_hz * (1 + self.rate * (terms / self.reference_hz - 1))
        return BSpline(knots, terms + number * radial, degree)
