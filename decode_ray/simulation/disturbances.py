"""What real data have and the paper's do not: gaps, glitches, lines, a modulated foreground and Galactic binaries."""

import numpy as np

from decode_ray.compute.device import CPU
from decode_ray.compute.resampling import upsample
from decode_ray.config.physics import DAY_S, YEAR_S, Instrument, Prior, Sampling, Simulation
from decode_ray.physics.constants import C_M_S
from decode_ray.physics.engines.fast import FastEngine
from decode_ray.physics.noise import NOISE_UNIT, noise_psd
from decode_ray.physics.prior import draw_source
from decode_ray.physics.strain.forms import MARGIN_S, Inspiral, OrbitState

_GLITCH_SPAN_S = 245_760.0  # forty times the longest τ to each side


def gap_mask(sampling: Sampling, lost: float, rng: np.random.Generator) -> np.ndarray:
    """True where data are lost: 7 hours in every fortnight, and outages of 1 to 5 days until `lost` of the time is.

    The last outage is cut short, so that a short record does not lose much more than its share.
    """
    mask, per_day = np.zeros(sampling.samples, bool), DAY_S / sampling.cadence_s
    for start in np.arange(-rng.uniform(0, 14), len(mask) / per_day, 14) * per_day:
        mask[max(round(start), 0) : max(round(start + 7 / 24 * per_day), 0)] = True
    while (missing := round(lost * len(mask)) - int(np.count_nonzero(mask))) > 0:
        start = int(rng.integers(len(mask)))
        mask[start : start + min(round(rng.uniform(1, 5) * per_day), missing)] = True
    return mask


def glitch_series(sampling: Sampling, instrument: Instrument, snrs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Kicks to a test mass, of the kind that LISA Pathfinder saw: an acceleration t exp(−t/τ), with τ up to an hour."""
    length = min(2 * round(_GLITCH_SPAN_S / sampling.cadence_s / 2), sampling.samples)
    frequency_hz = np.fft.rfftfreq(length, sampling.cadence_s)
    frequency_hz[0] = 1e-3 * frequency_hz[1]
    s, psd = 2j * np.pi * frequency_hz, noise_psd(frequency_hz, instrument)
    round_trip = np.exp(-2 * s * instrument.arm_length_m / C_M_S)
    through_tdi = (1 - round_trip**2) * (1 - round_trip**4 if instrument.tdi == "2.0" else 1) / s
    series = np.zeros((2, sampling.samples))
    for snr in snrs:
        shape = through_tdi / (1 + s * 10 ** rng.uniform(1, 3.5)) ** 2
        shape *= snr / np.sqrt(4 * np.sum(abs(shape) ** 2 / psd) * sampling.cadence_s / length)
        whole, part = divmod(rng.uniform(0.02, 0.98) * sampling.samples, 1)
        kick = np.fft.irfft(shape * np.exp(-s * (length // 2 + part) * sampling.cadence_s), length)
        angle = rng.uniform(0, 2 * np.pi)
        where = (int(whole) - length // 2 + np.arange(length)) % sampling.samples
        series[:, where] += np.array([[np.cos(angle)], [np.sin(angle)]]) * kick
    return series


def line_series(
    sampling: Sampling, instrument: Instrument, frequencies_hz: np.ndarray, snrs: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Tones of the instrument's own, each in a fixed mixture of A and E."""
    series, times_s = np.zeros((2, sampling.samples)), np.arange(sampling.samples) * sampling.cadence_s
    sizes = snrs * np.sqrt(noise_psd(frequencies_hz, instrument) / sampling.duration_s)
    for frequency_hz, size in zip(frequencies_hz, sizes, strict=True):
        angle, phase = rng.uniform(0, 2 * np.pi, 2)
        series += np.outer([np.cos(angle), np.sin(angle)], size * np.cos(2 * np.pi * frequency_hz * times_s + phase))
    return series


def foreground_modulation(sampling: Sampling, rng: np.random.Generator) -> np.ndarray:
    """The amplitude of the foreground in A and E, (2, samples). Its power changes by a factor of five, twice a year."""
    years = np.arange(sampling.samples, dtype=np.float32) * (sampling.cadence_s / YEAR_S) + rng.uniform()
    phase = 2 * np.pi * years
    return np.sqrt(1 + 0.6 * np.cos(2 * phase + np.array([[0], [0.5]], np.float32)) + 0.15 * np.cos(phase))


def binary_series(
    simulation: Simulation, frequencies_hz: np.ndarray, snrs: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A and E of circular pairs of white dwarfs, anywhere on the sky."""
    engine, sampling, instrument = FastEngine(simulation, CPU), simulation.sampling, simulation.instrument
    by_rate: dict[int, np.ndarray] = {}
    for snr, frequency_hz in zip(snrs, frequencies_hz, strict=True):
        chirp_hz_s = 5.8e-7 * rng.uniform(0.2, 0.6) ** (5 / 3) * frequency_hz ** (11 / 3)

        def state(t: np.ndarray, f: float = frequency_hz, chirp: float = chirp_hz_s) -> OrbitState:
            only_anomaly = np.array([[np.pi], [0], [0]])
            return OrbitState(
                0 * t, 0.5 + 0 * t, 1 + 0 * t, only_anomaly * (f + chirp * t / 2) * t, only_anomaly * (f + chirp * t)
            )

        orbit = Inspiral(np.array([0, sampling.duration_s + MARGIN_S]), state, harmonics=2, plunges=False)
        signal = engine.respond(orbit, draw_source(Prior(), rng))
        values = signal.values * np.float32(signal.unit / NOISE_UNIT * snr / signal.whitened(instrument).snr)
        by_rate[signal.decimation] = by_rate.get(signal.decimation, 0) + values
    total = sum(upsample(values, decimation) for decimation, values in by_rate.items())
    return np.asarray(total, float) * NOISE_UNIT
