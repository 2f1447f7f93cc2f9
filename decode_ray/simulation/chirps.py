"""The chirps of other black-hole binaries, at leading post-Newtonian order: with no spins, and no merger."""

import math

import numpy as np

from decode_ray.compute.device import CPU
from decode_ray.config.physics import Prior, Simulation
from decode_ray.physics.constants import SUN_MASS_S
from decode_ray.physics.engines.fast import FastEngine
from decode_ray.physics.prior import draw_source
from decode_ray.physics.strain.forms import MARGIN_S, ModeSum, fade_s

_LOUDEST_SHARE = 0.7  # of the Nyquist frequency: a stellar-mass binary starts below this


def time_to_merger_s(chirp_mass_s: float, frequency_hz: float) -> float:
    return float(5 / 256 * chirp_mass_s ** (-5 / 3) * (math.pi * frequency_hz) ** (-8 / 3))


def chirp(
    chirp_mass_s: float, merger_s: float, last_hz: float, duration_s: float, tilt: float, phase: float
) -> ModeSum:
    """A circular binary, seen at this cosine of its inclination, until its wave reaches `last_hz`."""
    last_s = time_to_merger_s(chirp_mass_s, last_hz)
    end_s = min(merger_s - last_s, duration_s)
    knots_s = merger_s - np.geomspace(merger_s, merger_s - end_s, 2 + int(8 * math.log(merger_s / (merger_s - end_s))))

    def phases(times_s: np.ndarray) -> np.ndarray:
        left_s = np.maximum(merger_s - times_s, last_s / 2)
        return np.outer([1, 0, 0], phase - (left_s / (5 * chirp_mass_s)) ** 0.625)

    amplitudes = np.outer((1 - knots_s / merger_s) ** -0.25, [(1 + tilt) ** 2, (1 - tilt) ** 2]).astype(np.complex64)
    fading_s = fade_s(2 / last_hz) * (end_s < duration_s)
    return ModeSum(knots_s, phases, np.array([[2, 0, 0], [-2, 0, 0]]), amplitudes, 1e-21, fading_s)


def chirp_series(simulation: Simulation, massive: int, stellar: int, rng: np.random.Generator) -> np.ndarray:
    """A and E of that many binaries, anywhere on the sky. Each ends at its last stable orbit, or leaves the band."""
    engine, sampling = FastEngine(simulation, CPU), simulation.sampling
    channels = np.zeros((2, sampling.samples))
    for is_massive in [True] * massive + [False] * stellar:
        total_s = SUN_MASS_S * (1e5 * 100 ** rng.random() if is_massive else 20 * 7.5 ** rng.random())
        ratio = (10 if is_massive else 2) ** rng.random()
        chirp_mass_s = total_s * (ratio / (1 + ratio) ** 2) ** 0.6
        last_hz = min(6**-1.5 / (math.pi * total_s), 2 * sampling.nyquist_hz)
        if is_massive:
            merger_s = rng.uniform(0.1, 0.95) * sampling.duration_s + time_to_merger_s(chirp_mass_s, last_hz)
        else:
            merger_s = time_to_merger_s(
                chirp_mass_s, min(5e-3 * 5 ** rng.random(), _LOUDEST_SHARE * sampling.nyquist_hz)
            )
        view = rng.uniform(-1, 1), rng.uniform(0, math.tau)
        waveform = chirp(chirp_mass_s, merger_s, last_hz, sampling.duration_s + MARGIN_S, *view)
        signal = engine.respond(waveform, draw_source(Prior(), rng))
        snr = 10 * 100 ** rng.random() if is_massive else 5 * 10 ** rng.random()
        channels += signal.scaled(snr / signal.whitened(simulation.instrument).snr).channels()
    return channels
