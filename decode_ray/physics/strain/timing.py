"""The times at which an engine wants a strain, and the fade with which a plunging one ends."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from decode_ray.compute.device import Array, device_of
from decode_ray.physics.strain.forms import Inspiral, ModeSum
from decode_ray.physics.windows import smoothstep


@dataclass(frozen=True)
class Grid:
    """Samples at t = first_s + k cadence_s, each of which holds the strain of t − delay_s(t)."""

    first_s: float
    cadence_s: float
    samples: int
    delay_s: Callable[..., np.ndarray] = lambda times_s, *_: 0 * times_s  # `delay_s(t, 1)` is its derivative

    def times_s(self, indices: np.ndarray) -> np.ndarray:
        return self.first_s + indices * self.cadence_s

    def retarded_s(self, indices: np.ndarray) -> np.ndarray:
        times_s = self.times_s(indices)
        return np.asarray(times_s - self.delay_s(times_s))

    def index(self, retarded_s: np.ndarray | float) -> np.ndarray:
        """The first sample at or after each time of the strain."""
        times_s = retarded_s + self.delay_s(retarded_s + self.delay_s(np.asarray(retarded_s)))
        return np.asarray(np.clip(np.ceil((times_s - self.first_s) / self.cadence_s), 0, self.samples), np.int64)

    def stop(self, waveform: Inspiral | ModeSum) -> int:
        """How many samples hold any of the waveform."""
        return max(1, int(self.index(waveform.plunge_s))) if waveform.plunges else self.samples


def fade_out(strain: Array, waveform: Inspiral | ModeSum, grid: Grid) -> None:
    """End a plunging waveform's samples, which lie along the last axis, smoothly."""
    if waveform.plunges:
        start, stop = int(grid.index(waveform.plunge_s - waveform.fading_s)), grid.stop(waveform)
        gain = smoothstep((waveform.plunge_s - grid.retarded_s(np.arange(start, stop))) / waveform.fading_s)
        strain[..., start:stop] *= device_of(strain).xp.asarray(gain, strain.real.dtype)
        strain[..., stop:] = 0
