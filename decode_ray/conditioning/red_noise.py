"""Noise that rises steeply towards low frequencies, such as a thermal drift.

Its leakage from the record's ends and from every gap would bury the band above it, so it is flattened first, in time,
by first-order filters. Whitening later divides their response out, so they cost no signal.
"""

import math
from typing import NamedTuple

import numpy as np

_BLOCK_S = 480.0  # the spectrum is measured on a smoothed copy with this cadence, up to half a millihertz
_SMOOTHING_BLOCKS = 4
_ALLOWED = 10.0  # times a spectrum that rises as 1/f², as a test mass's own noise does
_WINDOWS = (8, 2)  # powers of a sine: first a window that leaks little, then one that resolves the lowest frequencies
_MOST_FILTERS = 8


class Shelf(NamedTuple):
    """A filter whose gain rises in proportion to frequency from `low` to `high`, both in cycles a sample."""

    low: float
    high: float


def _sections(shelves: list[Shelf]) -> np.ndarray:
    return np.array([[1, -math.exp(-math.tau * low), 0, 1, -math.exp(-math.tau * high), 0] for low, high in shelves])


def flattened(channels: np.ndarray, runs: np.ndarray, shelves: list[Shelf]) -> np.ndarray:
    """Each run of `channels` through the filters, without their start-up."""
    if not shelves:
        return channels
    from scipy.signal import sosfilt  # which takes half a second to import

    # A run's unknown past adds only the filters' own decaying modes, so those are fitted and taken out.
    sections, count = _sections(shelves), len(shelves)
    settling = min(math.ceil(4 / min(shelf.high for shelf in shelves)), int(np.diff(runs).max()))
    modes, decay = np.zeros((count, settling)), np.eye(1, settling)[0]
    for mode, section in zip(modes, sections, strict=True):
        decay = sosfilt([[1, 0, 0, *section[3:]]], decay)
        mode[:] = decay / decay.max()
    # What is left still wanders, so a straight line is fitted beside the modes, and kept.
    design = np.vstack([modes, np.ones(settling), np.linspace(0, 1, settling)])
    result = np.zeros_like(channels)
    for start, stop in runs:
        result[:, start:stop] = sosfilt(sections, channels[:, start:stop] - channels[:, start, None])
        head = result[:, start:stop][:, :settling]
        length = head.shape[1]
        head -= np.linalg.lstsq(design[:, :length].T, head.T, rcond=1e-12)[0][:count].T @ modes[:, :length]
    return result


def response(shelves: list[Shelf], frequencies: np.ndarray) -> np.ndarray:
    """The filters' complex gain, at frequencies in cycles a sample."""
    delay, gain = np.exp(-1j * math.tau * frequencies), np.ones(frequencies.shape, complex)
    for section in _sections(shelves):
        gain *= (1 + section[1] * delay) / (1 + section[4] * delay)
    return gain


def _steep_band(blocks: np.ndarray, length: int, window: int) -> Shelf | None:
    """The band, in cycles a block, in which the spectrum rises faster than 1/f². None if it never does.

    `blocks` holds runs of `length` blocks, which are seen through that power of a sine.
    """
    segments = blocks.reshape(2, -1, length)
    taper = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** window
    segments = (segments - segments.mean(axis=-1, keepdims=True)) * taper
    power = np.median(abs(np.fft.rfft(segments)) ** 2, axis=1)  # a glitch spoils only its own run
    power *= np.arange(power.shape[1]) ** 2
    tops = length // 4 >> np.arange(int(math.log2(length / 4 / (window + 2))) + 1)  # down to the window's own width
    octaves = np.array([np.median(power[:, top // 2 : top], axis=1) for top in tops]) + np.finfo(float).tiny
    levels = (octaves / octaves[0]).mean(axis=1)
    steep = np.flatnonzero(levels > _ALLOWED * np.minimum.accumulate(levels))
    if not len(steep):
        return None
    above, peak = levels[: steep[0]], steep[0] + levels[steep[0] :].argmax()
    # Where the noise levels off again, so must the filter, or leakage would fill the hole that it digs.
    levels_off = peak < len(levels) - 1 and levels[-1] < levels[peak] / _ALLOWED
    return Shelf(
        tops[peak] / length / 4 if levels_off else 0, tops[np.flatnonzero(above < 2 * above.min())[-1]] / length
    )


def _decimated(channels: np.ndarray, block: int) -> np.ndarray:
    """Smoothed well enough that the loud top of the band does not alias. It is `_SMOOTHING_BLOCKS` blocks shorter."""
    parts = channels.reshape(2, -1, block) @ np.hanning(_SMOOTHING_BLOCKS * block).reshape(-1, block).T ** 2
    return np.sum([parts[:, lag : lag - _SMOOTHING_BLOCKS, lag] for lag in range(_SMOOTHING_BLOCKS)], axis=0)


def shelves_for(channels: np.ndarray, runs: np.ndarray, cadence_s: float) -> list[Shelf]:
    """The filters that this record needs. Ordinary noise needs none."""
    block = round(_BLOCK_S / cadence_s)
    lengths = np.diff(runs).ravel() // block - _SMOOTHING_BLOCKS
    if lengths.max() < 128:
        return []
    is_long = 2 * lengths > lengths.max()
    length = int(lengths[is_long].min())
    pieces = [channels[:, start : start + (length + _SMOOTHING_BLOCKS) * block] for start in runs[is_long, 0]]
    blocks = np.hstack([_decimated(piece, block) for piece in pieces])
    blocks /= abs(blocks).max() or 1.0
    even_runs = length * (np.arange(len(pieces))[:, None] + np.array([0, 1]))
    shelves: list[Shelf] = []
    for window in _WINDOWS:
        while len(shelves) < _MOST_FILTERS:
            if (shelf := _steep_band(flattened(blocks, even_runs, shelves), length, window)) is None:
                break
            shelves.append(shelf)
    return [Shelf(float(low / block), float(high / block)) for low, high in shelves]
