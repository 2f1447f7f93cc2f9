"""Gaps and glitches: where the record is not to be believed."""

import numpy as np

from decode_ray.physics.windows import smoothstep

EDGE = 96  # samples over which the data fade beside a gap
_GUARD = 32  # further samples that are dropped after whitening, which smears the fade
_LEVEL_WINDOW = np.sin(np.pi * (np.arange(2 * EDGE) + 0.5) / (2 * EDGE)) ** 4
_LEVEL_WINDOW /= _LEVEL_WINDOW.sum()
_GLITCH_SCALES = 9
_GLITCH_WINDOW = 8


def stretches(mask: np.ndarray) -> np.ndarray:
    """The (start, stop) of each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def usable(good: np.ndarray) -> np.ndarray:
    """The stretches of good samples that are long enough to fade in and out of."""
    runs = stretches(good)
    return runs[runs[:, 1] - runs[:, 0] >= 2 * (2 * EDGE + _GUARD)]


def _fade(runs: np.ndarray, samples: int, inset: int) -> np.ndarray:
    weight, ramp = np.zeros(samples, np.float32), smoothstep((np.arange(EDGE) + 0.5) / EDGE)
    for start, stop in runs + np.array([inset, -inset]):
        weight[start:stop] = 1
        weight[start : start + EDGE], weight[stop - EDGE : stop] = ramp, ramp[::-1]
    return weight


def trust(runs: np.ndarray, samples: int) -> np.ndarray:
    """The weight, from 0 to 1, of each whitened sample."""
    return _fade(runs, samples, EDGE + _GUARD)


def _line(knots: np.ndarray, values: np.ndarray, start: int, stop: int) -> np.ndarray:
    """The straight line through these points, at the samples from `start` to `stop`."""
    first, last = np.interp([start, stop], knots, values)
    return np.linspace(first, last, stop - start, endpoint=False)


def scatter(channels: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """That of each channel from one sample to the next: a unit in which single precision can hold the record."""
    return np.array([np.std(np.diff(channel[runs[0, 0] : runs[0, 1]][: 2**14])) or 1.0 for channel in channels])


def bridged(channels: np.ndarray, runs: np.ndarray, samples: int, units: np.ndarray) -> np.ndarray:
    """The record with no jump anywhere, its two ends included: (2, samples) float32, in each channel's unit.

    TDI noise wanders at low frequencies and is loud at high ones. Zeroing a gap would spill both into the quiet middle
    of the band, so each stretch fades to the straight line that joins its ends' levels to its neighbours'.
    """
    starts = (runs - np.array([0, 2 * EDGE])).ravel()
    levels = channels[:, starts[:, None] + np.arange(2 * EDGE)] @ _LEVEL_WINDOW
    knots, fade = starts + EDGE - 0.5, _fade(runs, samples, 0)
    result = np.zeros((2, samples), np.float32)
    for channel, level, unit, out in zip(channels, levels, units, result, strict=True):
        # The line through the first and last level is taken out, so that the two ends meet.
        overall = np.interp(knots, knots[[0, -1]], level[[0, -1]])
        for start, stop in runs:
            inside = np.s_[start + 2 * EDGE : stop - 2 * EDGE]
            out[inside] = (channel[inside] - _line(knots, overall, inside.start, inside.stop)) / unit
        for start, stop in np.concatenate([[0], (runs + np.array([2, -2]) * EDGE).ravel(), [samples]]).reshape(-1, 2):
            every = np.arange(start, stop)
            is_data = fade[start:stop] > 0
            out[start:stop] = np.interp(every, knots, (level - overall) / unit)
            every = every[is_data]
            out[every] += (channel[every] - np.interp(every, knots, level)) / unit * fade[every]
    return result


def glitches(white: np.ndarray) -> np.ndarray:
    """Which samples of a whitened record lie in a short, loud burst, on any of several time scales.

    A burst must stand far above the loudest hundredth of the record. An eccentric EMRI is a train of bursts, but they
    fill more of the time than that.
    """
    flagged = np.zeros(white.shape[1], bool)
    series = white
    for scale in range(_GLITCH_SCALES):
        windows = series.shape[1] // _GLITCH_WINDOW
        if windows < 256:
            break
        parts = series[:, : windows * _GLITCH_WINDOW].reshape(2, windows, -1)
        energy = np.einsum("cwi,cwi->w", parts, parts) / 2**scale
        if energy.max() > 100:
            loud = np.quantile(energy[energy > 0], 0.99)
            width = _GLITCH_WINDOW * 2**scale
            for window in np.flatnonzero(energy > 100 + 10 * max(loud - 32, 0)):
                flagged[max(0, window - 1) * width : (window + 2) * width] = True
        series = series[:, 0 : windows * _GLITCH_WINDOW : 2] + series[:, 1 : windows * _GLITCH_WINDOW : 2]
    return flagged
