"""Which of a bank's templates to try on one record: the likeliest, and a few for loud sources anywhere."""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.optimize import brentq

from decode_ray.config.physics import YEAR_S, Sampling
from decode_ray.features.inspirals.bank import Bank, Chirp
from decode_ray.simulation.record import CLEAN_BAND

_FEWEST_STEPS = 4
_TEMPLATES_PER_HZ_S = 3  # for each chirp: frequency bins are 1 / (3 Δt) wide
# A loud source may lie anywhere. So a few chirps span the whole band, at time steps that are this far apart.
_ANYWHERE_RATIO, _ANYWHERE_DRIFTS, _ANYWHERE_PROBABILITY = 4, 9, 2e-5
_SHORTEST_STEP_SAMPLES = 200


class Templates(NamedTuple):
    """Those of one resolution."""

    time_steps: int  # in the record
    chirps: tuple[Chirp, ...]
    bands_hz: np.ndarray  # (chirp, 2)
    fitted: int  # how many of the chirps are the bank's. The rest span the whole band, and are straight.


def time_steps_in(duration_s: float, time_step_s: float) -> int:
    """The nearest number of them whose Fourier transform is quick."""
    exact = max(duration_s / time_step_s, _FEWEST_STEPS)
    quick = scipy.fft.prev_fast_len(math.floor(exact)), scipy.fft.next_fast_len(math.ceil(exact))
    return min(quick, key=lambda steps: abs(steps - exact))


def _likeliest_bands(chirps: list[Chirp], top_hz: float, per_year: float) -> np.ndarray:
    """Each chirp's band, such that a template at any edge is as likely as at any other. It is empty for some."""
    *_, probability, typical_hz, spread = np.array(chirps).T
    mode_hz = typical_hz * np.exp(-(spread**2))  # of the log-normal law
    log_peak = np.log(probability / spread / typical_hz) + spread**2 / 2

    def bands(log_density: float) -> np.ndarray:
        reach = spread * np.sqrt(2 * np.maximum(log_peak - log_density, 0))
        return np.minimum(mode_hz[:, None] * np.exp(np.outer(reach, [-1, 1])), top_hz)

    def surplus(log_density: float) -> float:
        return float(np.diff(bands(log_density)).sum() * _TEMPLATES_PER_HZ_S * YEAR_S - per_year)

    lowest = log_peak.max() - 25
    return bands(brentq(surplus, lowest, log_peak.max()) if surplus(lowest) > 0 else lowest)


def choose_templates(bank: Bank, sampling: Sampling, per_year: float) -> list[Templates]:
    """About `per_year` of the bank's templates for each year of the record, the longest time step first."""
    top_hz, duration_s = CLEAN_BAND * sampling.nyquist_hz, sampling.duration_s
    chosen: dict[int, list[tuple[Chirp, tuple[float, float]]]] = {}
    fitted = [(one.time_step_s, chirp) for one in bank.resolutions for chirp in one.chirps]
    if fitted := [(step_s, chirp) for step_s, chirp in fitted if step_s * _FEWEST_STEPS < 1.1 * duration_s]:
        bands_hz = _likeliest_bands([chirp for _, chirp in fitted], top_hz, per_year).tolist()
        for (step_s, chirp), (low_hz, high_hz) in zip(fitted, bands_hz, strict=True):
            if high_hz > low_hz:
                chosen.setdefault(time_steps_in(duration_s, step_s), []).append((chirp, (low_hz, high_hz)))
    counts = {steps: len(chirps) for steps, chirps in chosen.items()}
    step_s, slowest = min(bank.resolutions[0].time_step_s, duration_s / _FEWEST_STEPS), 0
    while step_s > _SHORTEST_STEP_SAMPLES * sampling.cadence_s or not slowest:
        for drift in range(slowest, _ANYWHERE_DRIFTS):
            chirp = Chirp(drift, 0, 0.02 + drift / 10, _ANYWHERE_PROBABILITY, top_hz / 10, 2)
            chosen.setdefault(time_steps_in(duration_s, step_s), []).append((chirp, (0, top_hz)))
        step_s, slowest = step_s / _ANYWHERE_RATIO, 1
    return [
        Templates(steps, tuple(one for one, _ in pairs), np.array([band for _, band in pairs]), counts.get(steps, 0))
        for steps, pairs in sorted(chosen.items())
    ]
