"""From a population's harmonics to the chirps that cover them."""

import math
from collections.abc import Sequence

import numpy as np

from decode_ray.config.physics import YEAR_S
from decode_ray.features.inspirals.bank import (
    CURVATURE_STEP,
    DOPPLER,
    DRIFT_UNIT,
    FASTEST_DRIFT,
    MOST_CURVATURE,
    Chirp,
    Resolution,
)
from decode_ray.physics.harmonics import Harmonics

_STEP_RATIO = math.sqrt(2)
_LONGEST_STEP_S = YEAR_S / 8  # the antenna pattern would change too much within a longer segment
_SHORTEST_STEP_S = 5e3
_HARMONICS = 3  # of each source: any of these may be the one that is found first
_POINTS, _PLUNGE_POINTS = 4_000_000, 2000
_FREQUENCY_BLUR, _TIME_BLUR, _STEP_BLUR = 0.08, 0.2, 0.05  # in the logarithm
_LEFT_OUT = 5e-3  # the share of the population's tracks that is not worth its templates


def _points(sources: Sequence[Harmonics], duration_s: float) -> tuple[np.ndarray, np.ndarray]:
    """(f, ḟ, f̈) at points along the loudest harmonics, and the chance of each at any one time."""
    motions, chances = [], []
    for source in sources:
        shares = source.shares[:_HARMONICS]
        part = (source.times_s[1] - source.times_s[0]) / duration_s
        motions.append(source.motion[:3, :_HARMONICS].reshape(3, -1))
        chances.append((part / len(sources) * shares.shape[1] * shares / shares.sum()).ravel())
    motion, chance = np.concatenate(motions, axis=1), np.concatenate(chances)
    return motion[:, motion[0] > 0], chance[motion[0] > 0]


def _blurred(motion: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The tracks of neighbouring sources, with a Doppler shift. The two masses only stretch frequency and time."""
    count, omega = motion.shape[1], 2 * np.pi / YEAR_S
    pace = np.exp(_TIME_BLUR * rng.standard_normal(count))
    motion = motion * np.exp(_FREQUENCY_BLUR * rng.standard_normal(count)) * pace ** np.arange(3)[:, None]
    swing = DOPPLER * motion[0] * np.sqrt(1 - rng.random(count) ** 2) * np.exp(2j * np.pi * rng.random(count))
    return motion + np.array([0 * swing.real, omega * swing.real, omega**2 * swing.imag])


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def fit_resolutions(sources: Sequence[Harmonics], duration_s: float, top_hz: float) -> tuple[Resolution, ...]:
    """Each point of each track goes to the longest segment that can follow it."""
    rng, (motion, chance) = np.random.default_rng(0), _points(sources, duration_s)
    frequency, drift, curvature = _blurred(motion[:, rng.choice(len(chance), _POINTS, p=chance / chance.sum())], rng)
    longest_s = min(_LONGEST_STEP_S, duration_s / 4)
    wanted_s = np.minimum(np.sqrt(FASTEST_DRIFT / abs(drift)), np.cbrt(MOST_CURVATURE / abs(curvature)))
    wanted_s *= np.exp(_STEP_BLUR * rng.standard_normal(_POINTS).clip(-1.5, 1.5))
    level = np.ceil(np.log(longest_s / wanted_s) / math.log(_STEP_RATIO)).clip(0).astype(int)
    step_s = longest_s / _STEP_RATIO**level
    drift, curvature = np.rint(drift * step_s**2 / DRIFT_UNIT).astype(int), curvature * step_s**3
    usable = (step_s >= _SHORTEST_STEP_S) & (drift >= -1) & (frequency < top_hz)
    places = np.array([level, drift + 1, np.rint(curvature / CURVATURE_STEP).clip(0).astype(int)])[:, usable]
    keys, chirp, counts = np.unique(
        np.ravel_multi_index(tuple(places), shape := places.max(axis=1) + 1), return_inverse=True, return_counts=True
    )

    def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = np.bincount(chirp, values[usable]) / counts
        return mean, np.sqrt(np.bincount(chirp, (values[usable] - mean[chirp]) ** 2) / counts)

    (log_hz, log_spread), (bend, bend_spread) = moments(np.log(frequency)), moments(curvature)
    log_spread = np.hypot(log_spread, _FREQUENCY_BLUR)
    worth = np.argsort(counts / np.exp(log_hz) / log_spread, kind="stable")
    kept = np.sort(worth[np.cumsum(counts[worth]) > _LEFT_OUT * counts.sum()])
    levels, drifts, _ = np.unravel_index(keys, shape)
    table = bend, bend_spread + 1e-3, counts * chance.sum() / _POINTS, np.exp(log_hz), log_spread
    return tuple(
        Resolution(
            time_step_s=round(longest_s / _STEP_RATIO**level),
            chirps=tuple(
                Chirp(int(drifts[i]) - 1, *(_rounded(column[i]) for column in table))
                for i in kept[levels[kept] == level]
            ),
        )
        for level in np.unique(levels[kept]).tolist()
    )


def fit_plunges(sources: Sequence[Harmonics]) -> tuple[tuple[float, ...], ...]:
    """How long before the plunge a track has each shape, at points drawn by their share of SNR²."""
    rows, shares = [np.empty((3, 0))], [np.empty(0)]
    for source in sources:
        rises = (source.motion[:3] > 0).all(axis=0) & math.isfinite(source.plunge_s)
        left_s = np.broadcast_to(source.plunge_s - source.times_s, rises.shape)[rises]
        frequency, drift, curvature, jerk = source.motion[:, rises]
        shape = np.log(frequency * curvature / drift**2), jerk * drift / curvature**2
        rows.append(np.array([*shape, np.log(left_s * curvature / drift)]))
        shares.append(source.shares[rises])
    if not (share := np.concatenate(shares)).any():
        return ()
    drawn = np.random.default_rng(0).choice(len(share), _PLUNGE_POINTS, p=share / share.sum())
    return tuple(map(tuple, np.concatenate(rows, axis=1)[:, drawn].T.round(3).tolist()))
