"""Streaming, zero-delay resampling by any ratio of one or more.

Output k is the sum over inputs n of x[n] h(n / ratio − k) / ratio, where h is a Kaiser-windowed sinc cut off at the
output's Nyquist frequency. It is flat up to CLEAN_BAND of that and shut from 2 − CLEAN_BAND, the lowest frequency
that would alias into the clean band.

Outputs are made a frame at a time, as one matrix product. Where a whole number of inputs spans a frame, one matrix
serves every frame. Otherwise the matrix is a Chebyshev series in the frame's offset from the input grid (a Farrow
filter).
"""

import math
from collections.abc import Iterable
from fractions import Fraction

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import chebyshev

from decode_ray.compute.kaiser import kaiser_sinc
from decode_ray.simulation.record import CLEAN_BAND

_DESIGN_DB = 125.0
# Kaiser's formulas for the window's shape and length. REACH is half of that length, in output samples.
_BETA = 0.1102 * (_DESIGN_DB - 8.7)
REACH = math.ceil((_DESIGN_DB - 7.95) / (2.285 * 2 * math.pi * (1 - CLEAN_BAND)) / 2)
_DEGREE = 10
_FRAME_OUTPUTS = 32
_FRAME_INPUTS = 4096  # keeps the matrix small at a large ratio


def _kernel(lag: np.ndarray) -> np.ndarray:
    return kaiser_sinc(lag, 0.5, REACH, _BETA)


class _Filter:
    def __init__(self, ratio: float) -> None:
        self.ratio = ratio
        self.outputs = max(1, min(_FRAME_OUTPUTS, int(_FRAME_INPUTS / ratio)))
        simple = Fraction(ratio).limit_denominator(256)
        if simple.numerator <= _FRAME_INPUTS and math.isclose(simple, ratio, rel_tol=1e-14):
            self.outputs = simple.denominator * max(1, self.outputs // simple.denominator)
            self.stride, self.degree = float(simple * self.outputs), 0
        else:
            self.stride, self.degree = ratio * self.outputs, _DEGREE
        self.lead = math.ceil(REACH * ratio)
        self.width = math.ceil(self.stride) + 2 * self.lead + 1
        lags = (np.arange(self.width)[:, None] - self.lead) / ratio - np.arange(self.outputs)
        if self.degree:
            nodes = chebyshev.chebpts1(self.degree + 1)
            shifted = np.stack([_kernel(lags - (node + 1) / 2 / ratio) for node in nodes])
            series = np.tensordot(np.linalg.inv(chebyshev.chebvander(nodes, self.degree)), shifted, axes=1)
            self.matrix = np.concatenate(series, axis=1) / ratio
        else:
            self.matrix = _kernel(lags) / ratio

    def first_input(self, frame: int) -> int:
        return math.floor(frame * self.stride) - self.lead

    def apply(self, inputs: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """The outputs of consecutive frames, from inputs that begin at the first one's first input."""
        position = frames * self.stride - math.floor(frames[0] * self.stride)
        starts = position.astype(np.int64)
        gap = np.isnan(inputs[0])
        windows = sliding_window_view(np.where(gap, 0.0, inputs) if gap.any() else inputs, self.width, axis=1)
        result = np.stack([channel[starts] @ self.matrix for channel in windows])
        if self.degree:
            weights = chebyshev.chebvander(2 * (position - starts) - 1, self.degree)
            result = np.einsum("cfdo,fd->cfo", result.reshape(2, len(frames), -1, self.outputs), weights)
        if gap.any():
            centre = self.lead + position[:, None] + self.ratio * np.arange(self.outputs)
            reach = REACH * self.ratio - 1e-6  # the kernel is zero at its very ends
            before, after = np.searchsorted(np.flatnonzero(gap), [centre - reach, centre + reach])
            result[:, after > before] = np.nan
        return result.reshape(2, -1)


def resample(pieces: Iterable[np.ndarray], size: int, ratio: float) -> np.ndarray:
    """Take `size` inputs, in pieces of shape (2, any), to floor(size / ratio) outputs.

    An output is NaN if it lies within REACH outputs of a NaN or of an end. At a ratio of 1 nothing is filtered.
    """
    result = np.empty((2, math.floor(size / ratio + 1e-6)))
    done = 0
    for piece in pieces if math.isclose(ratio, 1, rel_tol=1e-14) else _filtered(pieces, _Filter(ratio)):
        room = result[:, done : done + piece.shape[1]]
        room[:] = piece[:, : room.shape[1]]
        done += room.shape[1]
    result[:, done:] = np.nan
    return result


def _filtered(pieces: Iterable[np.ndarray], kernel: _Filter) -> Iterable[np.ndarray]:
    def padded() -> Iterable[np.ndarray]:
        yield from pieces
        yield np.full((2, kernel.width), np.nan)

    pending, frame = np.full((2, kernel.lead), np.nan), 0
    for piece in padded():
        pending = np.concatenate([pending, piece], axis=1)
        if (spare := pending.shape[1] - kernel.width - 1) >= 0:
            frames = frame + np.arange(int(spare / kernel.stride) + 1)
            yield kernel.apply(pending, frames)
            pending = pending[:, kernel.first_input(frame + len(frames)) - kernel.first_input(frame) :]
            frame += len(frames)
