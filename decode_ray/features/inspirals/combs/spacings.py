"""Combs of slowly rising harmonics, none of which is loud enough to be found as a track.

The harmonics of an eccentric orbit are a radial frequency apart, and all rise at nearly one rate ḟ / f. So their power
is summed over time for each such rate, and the autocorrelation of that spectrum peaks at multiples of the spacing. The
spectrum is then folded at the best spacings, to see where the harmonics lie.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.interpolate import BSpline
from scipy.special import ndtri

from decode_ray.compute.device import Array, device_of, to_host
from decode_ray.compute.kernels import LANE, LANES, ROW, ROWS, at, f32, kernel
from decode_ray.compute.threads import in_parallel
from decode_ray.config.physics import YEAR_S, Sampling
from decode_ray.features.inspirals.bank import DRIFT_UNIT, FASTEST_DRIFT
from decode_ray.features.inspirals.combs.coherent import REACH, Harmonics, coherent_sum
from decode_ray.features.inspirals.combs.comb import Comb
from decode_ray.features.inspirals.curves import drift_hz_s
from decode_ray.features.inspirals.kinds import EMRI_CHIRP_MASSES
from decode_ray.features.inspirals.templates import time_steps_in
from decode_ray.features.tracks.chirplets import DRIFT_STEP, MEAN_POWER, MOST_POWER, Grid, power_of
from decode_ray.features.tracks.significance import OVERLAP
from decode_ray.simulation.record import CLEAN_BAND

_RATE, _BRAKING = 0.99, 1.65  # (ḟ_r / f_r) / (ḟ / f), and f f̈ / ḟ², on an eccentric orbit
_HARMONICS = 4.0, 40.0  # a band's centre over f_r
_CENTRES_HZ, _BAND = 2e-5 * 1.35 ** np.arange(17), 1.55  # a band reaches this factor to either side
# The time step, the bands that have it, and the most that a harmonic rises in bins. The Doppler shift limits the step.
_RESOLUTIONS = (YEAR_S / 4, np.s_[:14], 180.0), (YEAR_S / 8, np.s_[14:], 990.0)
_CLOSEST_BINS = 12  # between two harmonics
_RISE_STEP, _SPACING_STEP = 3.0, 2.5  # in bins: over the record, and at the distance of the band's centre
_HARMONIC_POWER, _MOST_PER_HARMONIC = 10.0, 5.0  # a faint one's SNR², and a cap on its log-likelihood ratio
_ABSENT = 1.3  # minus the logarithm of the chance that one is missing
_LONGEST_LAG = 0.55  # of a band's width
_BROAD_TERMS = 4  # of the spectrum's Fourier transform, which hold the errors of the noise's fit
_MOST_RISE = 1000.0  # in bins. Beyond it, the harmonics of one orbit rise too unevenly.
_RISES, _FOLDS = 45, 300  # the best of a band, which are correlated and folded
_SIGMAS_WEIGHT = 0.25  # of the autocorrelation's square beside the folded spectrum, which holds a part of it too
_TYPICAL = 0.9  # the quantile of a band's merits that they are measured from, so that noise favours no band
_BLOCK = 64
_SPACING_ERROR = 2.4  # in bins, at twice the band's centre
_PATTERN_TURNS, _DOPPLER_TURNS_PER_HZ = 1.8, 1.6e3  # in a year: the root mean square widths of a line
_STEPS_PER_YEAR = 16  # of a track that is found in this way


class _Trial(NamedTuple):
    """Frequencies are for the middle of the record, in the bins of its Fourier transform."""

    merit: float  # a rough log Bayes factor, to rank it by
    log_prior: float
    first: float  # the frequency of one harmonic
    spacing: float
    rise: float  # over the record, at the band's centre
    centre: float
    resolution: float  # the bin of the spectrum that it was found in


_NO_TRIALS = np.empty((0, len(_Trial._fields)))


@kernel
def _summed_ratios(
    power: Array, rises: Array, ratios: Array, held: Array, first: int, centre: float, out: Array
) -> None:
    """Each bin's log-likelihood ratio, by its power along each rise. `first` and `centre` are columns of `power`."""
    steps = power.shape[1]
    for row in range(ROW, len(rises), ROWS):
        bend = rises[row, 1] * _BRAKING / 2
        for start in range(0, out.shape[1], _BLOCK):
            rise = rises[row, 0] + rises[row, 1] * (first + start + _BLOCK / 2 - centre)
            drift = min(int(rise / steps / DRIFT_STEP + 0.5), len(power) - 1)
            for lane in range(LANE, _BLOCK, LANES):
                held[ROW, lane] = 0
            for step in range(steps):
                time = (step + 0.5) / steps - 0.5
                along, place = power[at(drift), step], int(first + start + rise * time * (1 + bend * time) + 0.5)
                for lane in range(LANE, _BLOCK, LANES):
                    held[ROW, lane] += along[at(place + lane)]
            for lane in range(LANE, _BLOCK, LANES):
                out[row, at(start + lane)] = ratios[at(held[ROW, lane])]


@kernel
def _sum_lags(correlations: Array, spacings: Array, counts: Array, sums: Array) -> None:
    """The first `counts[j]` spacings have a multiple j + 1 among the lags."""
    for row in range(ROW, len(sums), ROWS):
        lags, total = correlations[row], sums[row]
        for j in range(len(counts)):
            for i in range(LANE, counts[j], LANES):
                total[i] += lags[at(np.int32(f32(j + 1) * spacings[i] + f32(0.5)))]


@kernel
def _fold(ratios: Array, rows: Array, spacings: Array, folded: Array) -> None:
    for fold in range(ROW, len(rows), ROWS):
        spectrum, total, spacing = ratios[at(rows[fold])], folded[fold], spacings[fold]
        for j in range(int(ratios.shape[1] / spacing) + 1):
            start = int(j * spacing + 0.5)
            for i in range(LANE, min(int(spacing) + 1, ratios.shape[1] - start), LANES):
                total[i] += spectrum[at(start + i)]


@functools.cache
def _ratios(steps: int) -> np.ndarray:
    """A harmonic's log-likelihood ratio plus `_ABSENT`, by the sum of its powers."""
    signal = 0.85 * _HARMONIC_POWER / 2 / steps  # in a segment of one channel
    power = np.arange(steps * MOST_POWER + 1) * 2 / MEAN_POWER
    ratio = (power * signal / (1 + signal) - 2 * steps * math.log1p(signal)) / OVERLAP
    ratio = np.logaddexp(0, ratio + math.log(math.expm1(_ABSENT)))
    return np.asarray(np.minimum(ratio, _MOST_PER_HARMONIC + _ABSENT), np.float32)


def _spacing_sigmas(ratios: Array, spacings: np.ndarray) -> Array:
    """(rise, spacing): the autocorrelation at each spacing's multiples, in the standard deviations of noise."""
    device, width = device_of(ratios), ratios.shape[1] // 2
    xp, lags = device.xp, int(_LONGEST_LAG * width)
    pairs = ratios[:, ::2] + ratios[:, 1::2]  # neighbouring bins are much alike
    pairs -= pairs.mean(axis=1, keepdims=True)
    pairs *= xp.asarray(np.sin(np.pi * (np.arange(width) + 0.5) / width) ** 0.5, np.float32)
    length = scipy.fft.next_fast_len(width + lags, real=True)
    terms = device.fft.rfft(pairs, length)
    terms *= terms.conj()
    terms[:, :_BROAD_TERMS] = 0
    correlations, weights = device.fft.irfft(terms, length, overwrite_x=True), 1 - np.arange(lags + 1) / lags
    correlations = correlations[:, : lags + 1] * xp.asarray(weights, np.float32) / (correlations[:, :1] + 1e-9)
    counts = np.searchsorted(spacings / 2, lags / np.arange(1, 2 * lags / spacings[0]))
    sums = xp.zeros((len(ratios), len(spacings)), np.float32)
    _sum_lags(len(sums), correlations, xp.asarray(spacings / 2, np.float32), xp.asarray(counts), sums)
    multiples = 2 * lags / spacings
    variance = (multiples - 1) * (2 * multiples - 1) / 6 / multiples * 1.5 / width
    return sums * xp.asarray(variance**-0.5, np.float32)


def _rises(centre_hz: float, bins_per_drift: float, most: float) -> tuple[np.ndarray, np.ndarray]:
    """In bins over the record, and the logarithm of each one's prior, which is uniform in that of the chirp mass."""
    slowest, fastest = (drift_hz_s(mass, centre_hz) * bins_per_drift for mass in EMRI_CHIRP_MASSES)
    rises = _RISE_STEP * np.arange(round(slowest / _RISE_STEP), round(min(fastest, most) / _RISE_STEP) + 1)
    edges = np.log(np.clip(rises + np.array([[-0.5], [0.5]]) * _RISE_STEP, slowest, fastest))
    return rises, np.log((edges[1] - edges[0]) / math.log(fastest / slowest) + 1e-9)


def _of_band(power: Array, grid: Grid, duration_s: float, most_rise: float, centre_hz: float) -> np.ndarray:
    """A row for each `_Trial`."""
    xp, per_hz = device_of(power).xp, 3 * duration_s / grid.time_steps
    centre, (rises, log_prior) = centre_hz * per_hz, _rises(centre_hz, per_hz * duration_s, most_rise)
    closest, widest = max(centre / _HARMONICS[1], _CLOSEST_BINS), centre / _HARMONICS[0]
    if widest < 2 * closest or not len(rises):
        return _NO_TRIALS
    first = int(centre / _BAND)
    ratios = xp.empty((len(rises), int(centre * _BAND - first) // _BLOCK * _BLOCK), np.float32)
    tables = xp.asarray(np.outer(rises, [1, _RATE / centre])), xp.asarray(_ratios(grid.time_steps))
    held = xp.empty((len(rises), _BLOCK), np.int32)
    _summed_ratios(len(rises), power, *tables, held, first - grid.first_bin, centre - grid.first_bin, ratios)

    kept = np.sort(np.argsort(-to_host(xp.einsum("rb,rb->r", ratios, ratios)), kind="stable")[:_RISES])
    ratios, rises, log_prior = ratios[xp.asarray(kept)] - np.float32(_ABSENT), rises[kept], log_prior[kept]

    spacings = np.exp(np.arange(math.log(closest), math.log(widest), _SPACING_STEP / centre))
    sigmas = _spacing_sigmas(ratios, spacings).ravel()
    places = xp.flatnonzero(sigmas > -ndtri(min(4 * _FOLDS / len(sigmas), 0.5)))
    sigmas, (rows, columns) = to_host(sigmas[places]), np.divmod(to_host(places), len(spacings))
    best = np.argsort(-(sigmas * abs(sigmas) / 2 + log_prior[rows]), kind="stable")[:_FOLDS]
    if not len(best):
        return _NO_TRIALS
    sigmas, rows, spacing = sigmas[best], rows[best], spacings[columns[best]]
    folded = xp.zeros((len(rows), int(widest) + 1), np.float32)
    _fold(len(rows), ratios, xp.asarray(rows), xp.asarray(spacing), folded)
    log_prior = log_prior[rows] - np.log(len(spacings) * spacing * len(_CENTRES_HZ))
    merit = to_host(folded.max(axis=1)) + log_prior + _SIGMAS_WEIGHT * np.maximum(sigmas, 0) ** 2
    merit -= np.quantile(merit, _TYPICAL)
    in_bins = np.broadcast_arrays(to_host(folded.argmax(axis=1)) + first, spacing, rises[rows], centre, 1)
    return np.column_stack([merit, log_prior, *np.array(in_bins) * grid.time_steps / 3])


def _summed(spectrum: Array, duration_s: float, trial: _Trial) -> Comb:
    lowest, highest = (trial.centre * np.exp([-REACH, REACH]) - trial.first) / trial.spacing
    numbers = np.arange(math.ceil(lowest), highest).astype(int)
    ratios = (bins := trial.first + trial.spacing * numbers) / trial.centre
    rises = trial.rise * (1 + _RATE * (ratios - 1))
    motion = np.array([bins, rises, _BRAKING * rises * trial.rise / trial.centre])
    years = duration_s / YEAR_S
    width = math.hypot(_PATTERN_TURNS, _DOPPLER_TURNS_PER_HZ * trial.centre / duration_s) * max(years, 0.6)
    harmonics = Harmonics(motion, ratios, ratios > 0, _SPACING_ERROR * trial.resolution, width)
    evidence, order, is_tone = coherent_sum(spectrum, harmonics)
    frequency, rise, bend = motion[:, order[0]] / duration_s
    terms = frequency + np.array([-rise / 2 + bend / 8, -bend / 8, rise / 2 + bend / 8])
    spline = BSpline(np.repeat([0, duration_s], 3), terms, 2)
    edges_s = np.linspace(0, duration_s, 1 + round(_STEPS_PER_YEAR * max(years, 1)))
    rates = trial.spacing / duration_s, frequency, _RATE
    is_tone &= not trial.rise
    return Comb(edges_s, spline, *rates, numbers[order] - numbers[order[0]], evidence + trial.log_prior, is_tone)


def slow_combs(spectrum: Array, sampling: Sampling, effort: float, most: int) -> list[Comb]:
    """The `most` likeliest. `spectrum` is the record's Fourier transform, with noise of unit variance."""
    device, duration_s, tables = device_of(spectrum), sampling.duration_s, [_NO_TRIALS]
    in_band_hz = _CENTRES_HZ[_CENTRES_HZ * math.exp(REACH) < CLEAN_BAND * sampling.nyquist_hz]
    unnormalised = spectrum * np.float32(math.sqrt(sampling.samples))
    for step_s, bands, most_rise in _RESOLUTIONS:
        if not len(centres_hz := in_band_hz[bands]):
            continue
        steps = time_steps_in(duration_s, step_s)
        most_rise = min(most_rise * effort, _MOST_RISE, steps * DRIFT_STEP * FASTEST_DRIFT / DRIFT_UNIT / _BAND)
        top = centres_hz[-1] * _BAND * 3 * duration_s / steps + 2 * most_rise
        grid = Grid.covering(steps, (-most_rise, top), (0, _BAND * most_rise / steps))
        power = power_of(unnormalised, grid, sampling.samples)
        tables += in_parallel(functools.partial(_of_band, power, grid, duration_s, most_rise), centres_hz, device)
    table = np.concatenate(tables)
    trials = [_Trial(*row) for row in table[np.argsort(-table[:, 0], kind="stable")[:most]].tolist()]
    return in_parallel(functools.partial(_summed, spectrum, duration_s), trials, device)
