"""The shapes of the tracks in a bank: a lattice in drift and curvature, bent as an inspiral bends."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from decode_ray.features.tracks.banks import Bank
from decode_ray.features.tracks.weights import off_ridge

CHUNK = 256  # frequencies that are searched together
TERMS = 6  # Legendre coefficients that describe a track
BRAKING = (1.5, 3.9)  # κ = f f̈ / ḟ²: 11/3 on a circular orbit, and about 1.5 at an eccentricity of 0.8

_BAND_RATIO = 1.2
_DEEP_REACH = 0.42  # how far from the ridge of `off_ridge` the fastest shapes are tried
_STRIP = 28
_MOST_RISE = 0.5  # of the frequency, within one track. Beyond it κ is too far from constant.
ORBITAL_SPEED = 1e-4  # of light: the largest Doppler shift
_DOPPLER_SPAN_S = 3e7  # a track this long has the whole yearly Doppler shift in its shape
_NODES, _WEIGHTS = legendre.leggauss(8)
_FIT = legendre.legvander(_NODES, TERMS - 1) * _WEIGHTS[:, None] * (np.arange(TERMS) + 0.5)


@dataclass(frozen=True)
class Shapes:
    """Shapes that are tried at every frequency of `chunks` chunks from `first_bin` on."""

    first_bin: int
    chunks: int
    terms: np.ndarray  # (shapes, TERMS), in frequency bins, over the track's time mapped to [−1, 1]


def sampling_basis(points: int) -> tuple[np.ndarray, np.ndarray]:
    """From terms to a track's frequency in the middle of `points` equal steps, and to its drift there, in bins."""
    x = (2 * np.arange(points) + 1) / points - 1
    return legendre.legval(x, np.eye(TERMS)), legendre.legval(x, legendre.legder(np.eye(TERMS))) * 2 / points


def inspiral_law(rate: np.ndarray, braking: np.ndarray, x: np.ndarray) -> np.ndarray:
    """f(x) / f(0) at a constant κ, where `rate` is f′ / f at x = 0. It levels off just before it would diverge."""
    return np.maximum(1 - (braking - 1) * rate * x, 0.05) ** (-1 / (braking - 1))


def matching_law(frequency: np.ndarray, linear: np.ndarray, quadratic: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rate and κ of the law whose first three Legendre coefficients are about those given."""
    slope = np.maximum(linear / frequency, 1e-9)
    bend = 3 * quadratic / frequency / slope**2
    rate, braking = slope, np.clip(bend, 1.2, 5)
    for _ in range(3):
        terms = inspiral_law(rate[:, None], braking[:, None], _NODES) @ _FIT
        found = terms[:, 1] / terms[:, 0]
        braking = np.clip(braking * bend * found**2 / np.maximum(3 * terms[:, 2] / terms[:, 0], 1e-15), 1.2, 5)
        rate = rate * slope / found
    return rate, braking


def _lattice(bank: Bank, low: float, high: float) -> np.ndarray:
    """The shapes for tracks whose mean frequency lies between frequency bins `low` and `high`."""
    middle = (low + high) / 2
    doppler = ORBITAL_SPEED * middle * min(1.0, bank.span * bank.time_step_s / _DOPPLER_SPAN_S) ** 2
    slowest, wide, fastest = (drift * bank.span * bank.time_step_s / bank.bin_hz / 2 for _, drift in bank.drift_hz_s)
    fastest = max(slowest, min(fastest, _MOST_RISE * middle / 2))
    # A body-centred cubic lattice, whose cube is one frequency bin wide in the root-mean-square change of frequency.
    steps = math.sqrt(3), math.sqrt(5)
    half = np.arange(round(2 * (slowest - doppler) / steps[0]), round(2 * (fastest + doppler) / steps[0]) + 1)
    linear, stagger = half * steps[0] / 2, half % 2 / 2
    deep = linear > wide + doppler + steps[0]
    tried = ~deep | (off_ridge(bank, middle, linear) <= _DEEP_REACH)
    linear, stagger, deep = linear[tried], stagger[tried], deep[tried]
    # Each drift has a range of curvatures. Where that holds no point of the lattice, the nearest one serves.
    braking = np.where(deep, min(BRAKING[1], BRAKING[0] + 2 * bank.braking_spread), BRAKING[1])
    least = BRAKING[0] * linear**2 / (3 * high) - doppler
    most = braking * linear**2 / (3 * max(low, middle / 2)) + doppler
    first, last = np.rint(least / steps[1] - stagger + 0.2), np.rint(most / steps[1] - stagger - 0.2)
    counts = np.maximum(last - first + 1, 1).astype(int)
    first = np.where(last < first, np.rint((least + most) / 2 / steps[1] - stagger), first)
    row = np.repeat(np.arange(len(counts)), counts)
    whole = first[row] + np.arange(len(row)) - (np.cumsum(counts) - counts)[row]
    leading = np.column_stack([stagger[row], linear[row], (whole + stagger[row]) * steps[1]])
    # In strips of drift, so that shapes which follow one another share their pieces while those are in the cache.
    leading = leading[np.lexsort((leading[:, 2], leading[:, 1] // _STRIP))]
    rate, brakings = matching_law(np.array(middle), leading[:, 1], leading[:, 2])
    terms = inspiral_law(rate[:, None], brakings[:, None], _NODES) @ _FIT
    return np.hstack([leading, middle * terms[:, 3:] / terms[:, :1]])


def shapes_of(bank: Bank) -> list[Shapes]:
    """The bank's band in parts narrow enough that one set of shapes serves each."""
    frequency_bin, last = int(bank.band_hz[0] / bank.bin_hz), bank.band_hz[1] / bank.bin_hz
    parts: list[Shapes] = []
    while not parts or frequency_bin < last - CHUNK / 4:
        chunks = max(1, round(min(frequency_bin * (_BAND_RATIO - 1), last - frequency_bin) / CHUNK))
        parts.append(
            Shapes(frequency_bin, chunks, _lattice(bank, frequency_bin, min(frequency_bin + chunks * CHUNK, last)))
        )
        frequency_bin += chunks * CHUNK
    return parts
