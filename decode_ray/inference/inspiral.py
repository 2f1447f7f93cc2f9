"""An inspiral as six numbers, anchored at its plunge.

There the two masses only stretch time and frequency, so three of the six need no new trajectory.
"""

import functools
import math

import numpy as np

from decode_ray.config.physics import DAY_S
from decode_ray.errors import SourceError
from decode_ray.physics.kerr.coordinates import MOST_SPIN
from decode_ray.physics.kerr.tables import Tables
from decode_ray.physics.kerr.trajectory import Trajectory, evolve, plunge_p, scales

NAMES = ("log_mass", "log_compact_mass", "spin", "e_plunge", "x_plunge", "plunge_s")
MASS, COMPACT_MASS, SPIN, ECCENTRICITY, COSINE, PLUNGE = range(6)
LOWEST = np.array([math.log(1e4), math.log(0.1), 1e-4, 1e-4, -1 + 1e-7, DAY_S])
HIGHEST = np.array([math.log(1e8), math.log(1e4), MOST_SPIN, 0.75, 1 - 1e-7, 1e10])
STEPS = np.array([1e-7, 1e-7, 1e-7, 1e-7, 1e-7, 1.0])  # of finite differences

_MASSES = 1e6, 10.0
_SPANS_PER_OCTAVE = 8
_RATE_STEP_S = 20.0
_FADED_S, _LAST_S = 400.0, 5e3  # before the plunge: where the signal has half faded, and where parts shrink no more


@functools.lru_cache(maxsize=16)
def _backwards(spin: float, e: float, x: float, span: int, tables: Tables) -> Trajectory:
    span_s = 2 ** (span / _SPANS_PER_OCTAVE) * scales(*_MASSES)[0]
    return evolve(*_MASSES, spin, plunge_p(spin, e, x), e, x, -span_s, tables)


class Inspiral:
    """The orbit of `NAMES`, with times in seconds from t = 0."""

    def __init__(self, values: np.ndarray, tables: Tables) -> None:
        log_mass, log_compact_mass, self.spin, e, x, self.plunge_s = values[:6].tolist()
        self.masses_msun = math.exp(log_mass), math.exp(log_compact_mass)
        span = math.ceil(_SPANS_PER_OCTAVE * math.log2((self.plunge_s + DAY_S) / scales(*self.masses_msun)[0]))
        self._path = _backwards(self.spin, e, x, span, tables).of_masses(*self.masses_msun)

    @property
    def start_s(self) -> float:
        """0, or the later time at which its eccentricity comes within the waveform's range."""
        return max(self.plunge_s + self._path.end_s, 0)

    def phases(self, times_s: np.ndarray) -> np.ndarray:
        """(3, time): the radians that the line of nodes, the polar and the radial motion are past their last ones."""
        return self._path.phases(times_s - self.plunge_s)

    def frequencies_hz(self, times_s: np.ndarray) -> np.ndarray:
        return (self.phases(times_s + _RATE_STEP_S) - self.phases(times_s - _RATE_STEP_S)) / (4 * np.pi * _RATE_STEP_S)

    def orbits(self, times_s: np.ndarray) -> np.ndarray:
        """(time, 4): the spin, p, e and x."""
        p, e, x = self._path.orbit(times_s.clip(self.start_s, self.plunge_s) - self.plunge_s)
        return np.column_stack([np.full_like(p, self.spin), p, e, x.clip(-1, 1)])

    def divided(self, end_s: float, parts: int) -> np.ndarray:
        """The edges of so many parts of its life before `end_s`. They crowd where the orbit changes quickly."""
        if self.start_s >= end_s:
            raise SourceError("this source starts after the record")
        steps = np.linspace(self._path.length, 0, 512)
        along_s = self._path.along(steps)[0] + self.plunge_s
        ends_s = self.start_s, min(end_s, self.plunge_s - min(_FADED_S, (self.plunge_s - self.start_s) / 2))
        times_s = np.union1d(along_s.clip(*ends_s), ends_s)
        progress = -np.interp(times_s - _LAST_S, along_s, steps)
        measure = (times_s - times_s[0]) / np.ptp(times_s) + (progress - progress[0]) / max(np.ptp(progress), 4) / 2
        return np.interp(np.linspace(0, measure[-1], parts + 1), measure, times_s)
