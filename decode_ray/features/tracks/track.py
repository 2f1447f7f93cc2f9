"""A track as a user sees it."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Legendre


@dataclass(frozen=True)
class Track:
    """One harmonic's path through time and frequency. Times are seconds from the start of the searched window."""

    start_s: float
    stop_s: float
    terms_hz: tuple[float, ...]  # its frequency as a Legendre series from start to stop
    significance: float  # in Gaussian sigmas, with the support of its harmonics, allowing for all the tracks tried

    @property
    def _curve(self) -> Legendre:
        return Legendre(self.terms_hz, domain=(self.start_s, self.stop_s))

    @property
    def frequency_hz(self) -> float:
        """At the start."""
        return float(self._curve(self.start_s))

    @property
    def drift_hz_s(self) -> float:
        """The mean from start to stop."""
        return (float(self._curve(self.stop_s)) - self.frequency_hz) / (self.stop_s - self.start_s)

    def path(self, points: int = 65) -> tuple[np.ndarray, np.ndarray]:
        """Times in seconds, and the frequencies in hertz at those times."""
        times_s = np.linspace(self.start_s, self.stop_s, points)
        return times_s, self._curve(times_s)

    def meets(self, other: "Track", tolerance_hz: float) -> bool:
        """Whether the two come within `tolerance_hz` of each other."""
        start_s, stop_s = max(self.start_s, other.start_s), min(self.stop_s, other.stop_s)
        if start_s >= stop_s:
            return False
        times_s = np.linspace(start_s, stop_s, 33)
        gap_hz = self._curve(times_s) - other._curve(times_s)
        return bool(gap_hz.min() < tolerance_hz and gap_hz.max() > -tolerance_hz)
