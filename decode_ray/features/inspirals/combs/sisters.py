"""The comb beside a track: its sister harmonics, each too faint to be found alone.

The record is read at even steps of the radial phase, which rises almost in proportion to the track's, and the track's
own phase is taken out. Its sisters are then steady lines, a radial frequency apart.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.interpolate import BSpline

from decode_ray.compute.device import Array, device_of
from decode_ray.compute.kernels import LANE, LANES, ROW, ROWS, at, cos_sin, f32, kernel, sync, times
from decode_ray.compute.threads import in_parallel
from decode_ray.config.physics import YEAR_S
from decode_ray.features.inspirals.combs.coherent import REACH, Harmonics, coherent_sum
from decode_ray.features.inspirals.combs.comb import Comb
from decode_ray.features.inspirals.kinds import CERTAIN_EVIDENCE

_HARMONICS = 1.8, 32.0  # a track's frequency over f_r
_LAGS = 0.003, 0.4  # 1 − (ḟ_r / f_r) / (ḟ / f), whose prior is uniform in the logarithm. It falls as e nears 1.
_LAG_STEP = 17.0  # between two that are tried, times the track's rise in Fourier bins
_MOST_RISE_BINS, _MOST_RISE, _FEWEST_CYCLES = 3000.0, 0.25, 150  # of the part of a track that is used
_BAND_RATIO, _BAND = 1.5, (0.5, 1.9)  # between the bands that the record is cut into, and their edges over their centre
_USABLE = 0.49  # of a Fourier transform, to either side of the track
_BLOCK, _MOST_PLACES = 64, 32
_SHARES = np.linspace(0, 1, 257)  # of a part's duration, at which its phase is known
_SPACING_STEP = 5.0  # in Fourier bins, at twice the track's frequency
_SLOPE, _OFFSET, _LEAST, _MOST = 0.55, 4.4, -1.0, 6.0  # of a sister's log-likelihood ratio, by its smoothed power
_OVERHEAD = 5000  # of a trial, in samples
_LINE_WIDTH = 1.8  # in Fourier bins: that of the antenna's modulation and of the track's errors


class Track(NamedTuple):
    """One that may have sisters."""

    edges_s: np.ndarray
    spline: BSpline
    gains: np.ndarray  # what each step adds to its evidence, or anything in proportion
    evidence: float
    is_tone: bool = False  # as a curve's


@kernel
def _read(series: Array, places: Array, turns: Array, out: Array) -> None:
    """Interpolate a complex series and turn it back. `places` and `turns` are for every _BLOCK-th sample of `out`."""
    for block in range(ROW, len(places) - 1, ROWS):
        first = int(places[block])
        start, step = f32(places[block] - first), f32((places[block + 1] - places[block]) / _BLOCK)
        phase, rate = f32(np.floor(turns[block]) - turns[block]), f32((turns[block] - turns[block + 1]) / _BLOCK)
        for lane in range(LANE, _BLOCK, LANES):
            turn = cos_sin(phase + rate * f32(np.int32(lane)))
            out[0, block, 2 * lane], out[0, block, 2 * lane + 1] = turn[0], turn[1]
        for lane in range(LANE, _BLOCK, LANES):
            place = start + step * f32(np.int32(lane))
            part, i = place - f32(np.int32(place)), 2 * (first + np.int32(place))
            turn = out[0, block, 2 * lane], out[0, block, 2 * lane + 1]
            for channel in range(2):
                real, imag = series[channel, at(i)], series[channel, at(i + 1)]
                real += part * (series[channel, at(i + 2)] - real)
                imag += part * (series[channel, at(i + 3)] - imag)
                value = times((real, imag), turn)
                out[channel, block, 2 * lane], out[channel, block, 2 * lane + 1] = value[0], value[1]


@kernel
def _sum_sisters(parts: Array, work: Array, spacings: Array, counts: Array, sums: Array) -> None:
    """The log-likelihood ratio of each spacing.

    The first `counts[0, j]` spacings have the sister j + 1, and the first `counts[1, j]` have −j − 1.
    """
    power, ratios, bins = work[0], work[1], work.shape[1]
    for i in range(LANE, bins, LANES):
        a, b, c, d = parts[0, at(2 * i)], parts[0, at(2 * i + 1)], parts[1, at(2 * i)], parts[1, at(2 * i + 1)]
        power[i] = a * a + b * b + c * c + d * d
    sync()
    for i in range(LANE, bins - 4, LANES):
        outer = f32(0.4) * (power[i] + power[at(i + 4)]) + f32(0.8) * (power[at(i + 1)] + power[at(i + 3)])
        ratio = f32(_SLOPE) * (outer + power[at(i + 2)]) - f32(_OFFSET)
        ratios[at(i + 2)] = min(max(ratio, f32(_LEAST)), f32(_MOST))
    sync()
    for side in range(2):
        origin = f32(side * bins + 0.5)
        for j in range(counts.shape[1]):
            number = f32((j + 1) * (1 - 2 * side))
            for i in range(LANE, counts[side, j], LANES):
                sums[i] += ratios[at(np.int32(origin + number * spacings[i]))]


class _Band(NamedTuple):
    """The record's analytic signal in one band, sampled twice as often as it need be."""

    series: Array  # (2, 2 samples) float32
    centre_hz: float
    step_s: float
    duration_s: float


def _band(spectrum: Array, duration_s: float, number: int) -> _Band:
    device, (low, high) = device_of(spectrum), (round(edge * _BAND_RATIO**number * duration_s) for edge in _BAND)
    length, held = scipy.fft.next_fast_len(2 * (high - low)), spectrum[:, low:high]
    shares = (device.xp.arange(held.shape[1], dtype=np.float32) - (half := (high - low) // 2)) / length
    band = device.xp.zeros((2, length), np.complex64)
    band[:, : held.shape[1]] = held * device.xp.sinc(shares) ** -2  # which the interpolation undoes
    band = device.xp.roll(band, -half, axis=1)
    series = device.fft.ifft(band, norm="forward", overwrite_x=True)
    series = device.xp.concatenate([series, series[:, :2]], axis=1)  # the last sample has a neighbour too
    return _Band(series.view(np.float32), (low + half) / duration_s, duration_s / length, duration_s)


def _best_steps(track: Track) -> tuple[int, int] | None:
    """The edges between which a track has most of its evidence, and is short enough to place its sisters."""
    steps = len(track.gains)
    places = np.arange(min(steps, _MOST_PLACES) + 1) * steps // min(steps, _MOST_PLACES)
    edges_s, so_far = track.edges_s[places], np.append(0, track.gains).cumsum()[places]
    edges_hz = track.spline(edges_s)
    spans_s, rises_hz, gains = (x - x[:, None] for x in (edges_s, edges_hz, so_far))
    is_usable = (spans_s > 0) & (spans_s < 1.01 * YEAR_S) & (spans_s * edges_hz > _FEWEST_CYCLES)
    is_usable &= (abs(rises_hz) * spans_s < _MOST_RISE_BINS) & (abs(rises_hz) < _MOST_RISE * edges_hz)
    merits = np.where(is_usable, gains + spans_s * abs(so_far[-1]) / spans_s[0, -1], -np.inf)
    first, last = divmod(int(merits.argmax()), len(places))
    return (places[first], places[last]) if is_usable[first, last] else None


class _Part:
    """The part of a track between two of its edges."""

    def __init__(self, track: Track, first: int, last: int) -> None:
        self.track, self.edges_s = track, track.edges_s[first : last + 1]
        self.span_s = float(self.edges_s[-1] - self.edges_s[0])
        self.times_s = self.edges_s[0] + self.span_s * _SHARES
        middles_s = self.times_s[1:] - self.span_s * _SHARES[1] / 2
        middles_hz = track.spline(middles_s).clip(_FEWEST_CYCLES / 2 / self.span_s)  # a path that strayed may fall
        self.turns = np.append(0, middles_hz * self.span_s * _SHARES[1]).cumsum()
        self.cycles, self.rise_bins = float(self.turns[-1]), abs(middles_hz[-1] - middles_hz[0]) * self.span_s
        self.band = round(math.log(self.cycles / self.span_s, _BAND_RATIO))
        samples = 1.1 * (_BAND[1] - _BAND[0]) * _BAND_RATIO**self.band * self.span_s
        self.blocks: int = scipy.fft.next_fast_len(math.ceil(samples / _BLOCK), real=True)

    def rates(self) -> tuple[np.ndarray, np.ndarray]:
        """The values of (ḟ_r / f_r) / (ḟ / f) to try, and the logarithm of each one's prior."""
        edges = np.linspace(*_LAGS, 1 + math.ceil((_LAGS[1] - _LAGS[0]) * self.rise_bins / _LAG_STEP + 1e-9))
        return 1 - (edges[1:] + 2 * edges[:-1]) / 3, np.log(np.diff(np.log(edges)) / math.log(_LAGS[1] / _LAGS[0]))

    def spectrum(self, band: _Band, rate: float) -> Array:
        """The Fourier transform of A and E, in which the track is at bin 0."""
        device, blocks = device_of(band.series), self.blocks
        radial = (1 - rate) * _SHARES + rate * self.turns / self.cycles
        times_s, turns = (np.interp(np.arange(blocks + 1) / blocks, radial, x) for x in (self.times_s, self.turns))
        out = device.xp.empty((2, blocks, 2 * _BLOCK), np.float32)
        tables = times_s / band.step_s, turns - band.centre_hz * times_s
        _read(blocks, band.series, *map(device.xp.asarray, tables), out)
        spectrum = device.fft.fft(out.view(np.complex64).reshape(2, -1), overwrite_x=True)
        spectrum *= np.float32(math.sqrt(self.span_s / band.duration_s) / (blocks * _BLOCK))
        return spectrum


def _best_spacing(spectrum: Array, cycles: float) -> tuple[float, float, float]:
    """In Fourier bins; then its log-likelihood ratio, from the sisters' power alone, and the logarithm of its prior."""
    xp = device_of(spectrum).xp
    shares = np.exp(np.arange(-math.log(_HARMONICS[1]), -math.log(_HARMONICS[0]), _SPACING_STEP / cycles))
    shares = shares.astype(np.float32)
    reaches = np.minimum(abs(np.expm1([[REACH], [-REACH]])), _USABLE * spectrum.shape[1] / cycles)
    counts = np.searchsorted(shares, (reaches / np.arange(1, _HARMONICS[1] * reaches.max())).astype(np.float32))
    work, sums = xp.zeros((2, spectrum.shape[1]), np.float32), xp.zeros(len(shares), np.float32)
    _sum_sisters(1, spectrum.view(np.float32), work, xp.asarray(shares * np.float32(cycles)), xp.asarray(counts), sums)
    best = int(sums.argmax())
    return float(shares[best] * cycles), float(sums[best]), -math.log(len(shares))


class _Trial(NamedTuple):
    track: int
    rate: float
    log_prior: float
    spacing: float = 0.0
    merit: float = 0.0


def _chosen(parts: dict[int, _Part], budget: float) -> list[_Trial]:
    """The likeliest trials for their cost, until they have read `budget` samples.

    All certain tracks are alike in this, or the loudest would take the whole budget.
    """
    rows = [np.empty((0, 5))]
    for number, part in parts.items():
        (rates, log_priors), cost = part.rates(), part.blocks * _BLOCK + _OVERHEAD
        worths = log_priors + min(part.track.evidence, CERTAIN_EVIDENCE) - math.log(cost)
        rows.append(np.column_stack(np.broadcast_arrays(number, rates, log_priors, worths, cost)))
    table = np.concatenate(rows)
    table = table[np.argsort(-table[:, 3], kind="stable")]
    return [_Trial(int(row[0]), *row[1:3]) for row in table[np.cumsum(table[:, 4]) < budget].tolist()]


def _comb(part: _Part, spectrum: Array, trial: _Trial) -> Comb:
    low, high = (np.expm1([-REACH, REACH]) * part.cycles).clip(*np.array([-1, 1]) * _USABLE * spectrum.shape[1])
    numbers = np.arange(math.ceil(low / trial.spacing), high / trial.spacing).astype(int)
    motion, ratios = np.outer([trial.spacing, 0, 0], numbers), 1 + numbers * trial.spacing / part.cycles
    summed = coherent_sum(spectrum, Harmonics(motion, ratios, numbers != 0, _SPACING_STEP, _LINE_WIDTH))
    return Comb(
        part.edges_s,
        part.track.spline,
        trial.spacing / part.span_s,
        part.cycles / part.span_s,
        trial.rate,
        numbers[summed.order],
        summed.evidence + trial.log_prior,
        summed.is_tone and part.track.is_tone,
    )


def sister_combs(
    spectrum: Array, duration_s: float, tracks: Sequence[Track], budget: float, most: int
) -> dict[int, Comb]:
    """The combs of the `most` likeliest tracks, by their places in `tracks`. A comb's evidence is what it adds.

    `spectrum` is the record's Fourier transform, with noise of unit variance.
    """
    device = device_of(spectrum)
    parts = {number: _Part(track, *steps) for number, track in enumerate(tracks) if (steps := _best_steps(track))}
    trials = _chosen(parts, budget)
    numbers = sorted({parts[trial.track].band for trial in trials})
    bands = dict(in_parallel(lambda number: (number, _band(spectrum, duration_s, number)), numbers, device))

    def tried(trial: _Trial) -> _Trial:
        part = parts[trial.track]
        spacing, ratio, log_prior = _best_spacing(part.spectrum(bands[part.band], trial.rate), part.cycles)
        log_prior += trial.log_prior
        merit = ratio + log_prior + min(part.track.evidence, CERTAIN_EVIDENCE)
        return trial._replace(log_prior=log_prior, spacing=spacing, merit=merit)

    def summed(trial: _Trial) -> Comb:
        """Half the true spacing holds all the sisters' power too, so twice this one is tried as well."""
        lines = (part := parts[trial.track]).spectrum(bands[part.band], trial.rate)
        spacings = [one for one in (trial.spacing, 2 * trial.spacing) if one <= part.cycles / _HARMONICS[0]]
        combs = [_comb(part, lines, trial._replace(spacing=one)) for one in spacings or [trial.spacing]]
        return max(combs, key=lambda comb: comb.evidence)

    best: dict[int, _Trial] = {}
    for trial in sorted(in_parallel(tried, trials, device), key=lambda trial: -trial.merit):
        best.setdefault(trial.track, trial)
    return dict(zip(best, in_parallel(summed, list(best.values())[:most], device), strict=False))
