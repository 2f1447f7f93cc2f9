"""Tracks whose frequency is a closed form."""

import numpy as np
from scipy.interpolate import make_interp_spline

from decode_ray.config.physics import Sampling
from decode_ray.features.inspirals import Curve

SAMPLING = Sampling(duration_years=0.5, cadence_s=30)
TIMES_S = np.arange(SAMPLING.samples) * SAMPLING.cadence_s
EDGES_S = np.linspace(0, SAMPLING.duration_s, 65)


def binary(start_hz, chirp_mass_msun):
    """The frequency and the turns of a circular binary at leading order, and when it merges."""
    merger_s = 3 / 8 / (5.8e-7 * chirp_mass_msun ** (5 / 3) * start_hz ** (8 / 3))
    left = np.maximum(1 - TIMES_S / merger_s, 1e-3)
    return start_hz * left ** (-3 / 8), 1.6 * start_hz * merger_s * (1 - left ** (5 / 8)), merger_s


def curve(frequencies_hz):
    return Curve(EDGES_S, make_interp_spline(TIMES_S[::999], frequencies_hz[::999]), 10, np.ones(64))


def noise(seed, sampling=SAMPLING):
    return np.random.default_rng(seed).standard_normal((2, sampling.samples), np.float32)


def wave(turns, snr, envelope=1.0):
    channels = envelope * np.array([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)])
    return (snr * channels / np.linalg.norm(channels)).astype(np.float32)
