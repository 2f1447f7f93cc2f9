"""Where a record has data. The search leaves its gaps empty, since the noise that fills them would dilute a track."""

import numpy as np

from decode_ray.compute.device import Array
from decode_ray.conditioning.gaps import stretches


class Exposure:
    """A sample counts as data if its `weight` is over a half. Without a `weight`, all do."""

    def __init__(self, samples: int, weight: np.ndarray | None = None) -> None:
        self._samples, self._gaps = samples, np.empty((0, 2), int) if weight is None else stretches(weight <= 0.5)
        self._edges = np.concatenate([[0], self._gaps.ravel(), [samples]])
        self._held = np.cumsum([0, *np.diff(self._edges) * (np.arange(len(self._edges) - 1) % 2 == 0)])

    def without(self, lost: np.ndarray) -> "Exposure":
        """With further gaps, wherever `lost` is true."""
        self.empty_gaps((weight := (~lost).astype(np.float32))[None])
        return Exposure(self._samples, weight)

    def between(self, edges: np.ndarray) -> np.ndarray:
        """How many samples of data lie between each two of these."""
        return np.diff(np.interp(edges, self._edges, self._held))

    def of_frames(self, frames: int) -> np.ndarray:
        """The share of data in each of so many Hann frames, which overlap by half, and begin astride sample 0."""
        step = self._samples / frames
        halves = self.between(np.arange(2 * frames + 1) * step / 2) / step
        return np.asarray(np.convolve(np.pad(halves, (2, 0), "wrap"), [0.18, 0.82, 0.82, 0.18], "valid")[::2])

    def of_segments(self, steps: int) -> np.ndarray:
        """The same for segments that are two of so many time steps long, each centred on one, under a sine window."""
        parts = self.between(np.linspace(0, self._samples, 8 * steps + 1)) * 8 * steps / self._samples
        window = np.sin(np.pi * (np.arange(16) + 0.5) / 16) ** 2 / 8
        return np.asarray(np.convolve(np.pad(parts, 4, "wrap"), window, "valid")[::8])

    def empty_gaps(self, series: Array) -> None:
        for start, stop in self._gaps.tolist():
            series[:, start:stop] = 0

    def fill_gaps(self, series: Array, filler: Array) -> None:
        for start, stop in self._gaps.tolist():
            series[:, start:stop] = filler[:, start:stop]
