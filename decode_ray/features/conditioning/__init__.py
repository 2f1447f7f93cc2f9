"""From a record as an analyst holds it to white noise of unit variance, plus whatever EMRI it contains."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.fft

from decode_ray.compute.device import CPU
from decode_ray.compute.normals import white_noise
from decode_ray.config.physics import DAY_S, Sampling
from decode_ray.errors import UserError
from decode_ray.features.conditioning import gaps
from decode_ray.features.conditioning.lines import Line, LineRemover
from decode_ray.features.conditioning.noise_fit import LOWEST_BIN, fit_gain, steady
from decode_ray.features.record import CLEAN_BAND, Record

SHORTEST = 0.24  # of the model's duration: three months of a year
_SWING_BAND_HZ = (1e-4, 6e-3)
_GLITCH_ROUNDS = 3


@dataclass(frozen=True)
class Conditioned:
    """One window of the model's duration. Times are seconds from the window's start."""

    white: np.ndarray  # (2, samples) float32
    start_s: float
    weight: np.ndarray  # 1 where `white` is the record, and 0 where it is filler
    gain: np.ndarray  # (2, bins): what the record's Fourier transform was multiplied by, up to a constant
    glitches_s: np.ndarray  # (glitches, 2): start and stop
    lines: list[Line]
    swings: bool  # whether the noise level was found to change over the year


@functools.lru_cache(maxsize=2)
def _filler(samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Noise for the gaps, and for the frequencies that a record cannot be trusted at. It is always the same, so that
    one observation always gets one score."""
    rng = np.random.default_rng(0)
    return white_noise(rng, samples, CPU), scipy.fft.rfft(white_noise(rng, samples, CPU))


def window_starts(record: Record, sampling: Sampling) -> list[int]:
    """Where each window starts. They overlap by half or more, and those that hold too little data are left out."""
    good = ~np.isnan(record.channels[0])
    least, length = SHORTEST * sampling.samples, len(good)
    days = sampling.cadence_s / DAY_S
    if length < least:
        raise UserError(f"too short: {length * days:.3g} days, and the model needs {least * days:.3g}")
    good = gaps.trust(gaps.usable(good), length) > 0
    spare = length - sampling.samples
    count = 1 if spare < sampling.samples / 50 else 1 + math.ceil(2 * spare / sampling.samples - 0.04)
    every = np.linspace(0, max(spare, 0), count).astype(int)
    starts = [int(start) for start in every if good[start : start + sampling.samples].sum() >= 0.8 * least]
    if good.mean() < 0.5 or not starts:
        raise UserError(f"mostly gaps: only {good.sum() * days:.3g} of its {length * days:.3g} days can be used")
    return starts


def condition(record: Record, start: int, sampling: Sampling) -> Conditioned:
    """Whiten the window that begins at sample `start` by its own spectrum, and fill what is missing with noise."""
    samples, duration_s = sampling.samples, sampling.duration_s
    channels = record.channels[:, start : start + samples]
    good = ~np.isnan(channels[0])
    top_bin = int(CLEAN_BAND * samples / 2)
    glitched = np.zeros(len(good), bool)
    for attempt in range(_GLITCH_ROUNDS + 1):
        runs = gaps.usable(good & ~glitched)
        if not len(runs):
            raise UserError("nothing is left of the record once its glitches are removed")
        weight = gaps.trust(runs, samples)
        duty = float(np.mean(weight**2))
        scale = np.float32(math.sqrt(samples * duty))
        spectrum = scipy.fft.rfft(gaps.bridged(channels, runs, samples))
        gain = fit_gain(spectrum, top_bin, duty, rough=True)
        white = scipy.fft.irfft(spectrum * gain, samples) * (weight * scale)
        found = gaps.glitches(white)[: len(good)]
        if not found.any() or attempt == _GLITCH_ROUNDS:
            break
        glitched |= found

    spectrum = scipy.fft.rfft(white) / scale
    lines = LineRemover(spectrum, weight, duration_s, top_bin).remove()
    correction = fit_gain(spectrum, top_bin, duty, rough=False)
    spectrum *= correction
    swings = steady(spectrum, weight, *(int(edge_hz * duration_s) for edge_hz in _SWING_BAND_HZ))

    in_time, in_frequency = _filler(samples)
    spectrum = spectrum * scale + scipy.fft.rfft(in_time * np.sqrt(1 - weight**2))
    spectrum[:, :LOWEST_BIN], spectrum[:, top_bin:] = in_frequency[:, :LOWEST_BIN], in_frequency[:, top_bin:]
    white = scipy.fft.irfft(spectrum, samples)
    if not np.isfinite(white).all():
        raise UserError("its values span too wide a range to be whitened")
    start_s, glitches_s = record.start_s + start * sampling.cadence_s, gaps.stretches(glitched) * sampling.cadence_s
    return Conditioned(white, start_s, weight, gain * correction, glitches_s, lines, swings)


def without_lines(window: Conditioned, paths_hz: list[np.ndarray], sampling: Sampling) -> Conditioned:
    """The window with noise in the place of further lines, which are too faint to have side lobes."""
    spectrum, lines = scipy.fft.rfft(window.white), list(window.lines)
    for path_hz in paths_hz:
        frequency_hz = float(path_hz.mean())
        centre = round(frequency_hz * sampling.duration_s)
        reach = round(1.5e-4 * centre + np.ptp(path_hz) / 2 * sampling.duration_s) + 4
        band = slice(centre - reach, centre + reach + 1)
        excess = np.sum(abs(spectrum[:, band]) ** 2 / sampling.samples - 1)
        lines.append(Line(frequency_hz, math.sqrt(2 * max(excess, 0))))
        spectrum[:, band] = _filler(sampling.samples)[1][:, band]
    lines.sort(key=lambda line: line.frequency_hz)
    return replace(window, white=scipy.fft.irfft(spectrum, sampling.samples), lines=lines)
