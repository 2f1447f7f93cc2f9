"""From a record as an analyst holds it to white noise of unit variance, plus whatever EMRI it contains."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.fft

from decode_ray.compute.device import CPU
from decode_ray.compute.normals import white_noise
from decode_ray.conditioning import bursts, checks, gaps, red_noise
from decode_ray.conditioning.levels import levelled, periods
from decode_ray.conditioning.lines import MANY_LINES, Line, LineRemover
from decode_ray.conditioning.noise_fit import LOWEST_BIN, decorrelate, fit_gain
from decode_ray.config.physics import DAY_S, SHORTEST_YEARS, YEAR_S, Sampling
from decode_ray.errors import NoVerdictError, UserError
from decode_ray.simulation.record import CLEAN_BAND, Record

SHORTEST = 0.24  # of the model's duration: three months of a year
_GLITCH_ROUNDS = 3
_AROUND_INSPIRAL = 2048  # samples
_CYCLE_BINS = 32  # to each side of the line that a cycle in the noise level leaves


@dataclass(frozen=True)
class Conditioned:
    """One window of a record, whitened. Times are seconds from the window's start."""

    white: np.ndarray  # A and E, (2, samples) float32. Their noise is white, with unit variance.
    start_s: float  # on the record's own clock
    weight: np.ndarray  # 1 where `white` is the record, and 0 where it is filler
    gain: np.ndarray  # (2, bins): what the record's Fourier transform was multiplied by, up to a constant
    shelves: list[red_noise.Shelf]  # the filters that came before that
    glitches_s: np.ndarray  # (glitches, 2): start and stop
    lines: list[Line]
    unsteady: bool  # whether the noise was found to change with time
    correlated: bool  # whether A and E were found to be correlated
    fault: str | None  # why `white` is not white, steady and uncorrelated, if it is not
    runs: np.ndarray  # (runs, 2): the first sample and the stop of each stretch that is neither gap nor glitch
    units: np.ndarray  # of A and E: that constant is their inverse
    uncut: np.ndarray | None = None  # for the inspiral search, if there are glitches: the record whitened with them

    def filtered(self, channels: np.ndarray) -> np.ndarray:
        """Any A and E in the record's unit, through the shelves, the gain and the weight.

        That is all of the whitening, unless the noise is `unsteady` or `correlated`.
        """
        samples, flat = len(self.weight), red_noise.flattened(channels, self.runs, self.shelves)
        spectrum = scipy.fft.rfft(gaps.bridged(flat, self.runs, samples, self.units))
        return np.asarray(scipy.fft.irfft(spectrum * self.gain, samples) * self.weight)

    def mostly_cut(self, times_s: np.ndarray) -> bool:
        """Whether most of these times lie in glitches, as a train of pulses may."""
        return bool((np.searchsorted(self.glitches_s.ravel(), times_s) % 2).mean() > 0.5)

    @property
    def listed_lines(self) -> list[Line]:
        """The lines to report: those that noise would not have made, or all of them in a record that has many."""
        certain = [line for line in self.lines if line.is_certain]
        return self.lines if len(certain) >= MANY_LINES else certain


@functools.lru_cache(maxsize=2)
def _filler(samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Noise for the gaps, and for the frequencies that a record cannot be trusted at. It is always the same, so that
    one observation always gets one score."""
    rng = np.random.default_rng(0)
    return white_noise(rng, samples, CPU), scipy.fft.rfft(white_noise(rng, samples, CPU))


@functools.lru_cache(maxsize=1)
def _gap_filler(runs: tuple[tuple[int, int], ...], samples: int) -> np.ndarray:
    """The Fourier transform of the noise that makes up for what these runs of data leave out."""
    spectrum: np.ndarray = scipy.fft.rfft(_filler(samples)[0] * np.sqrt(1 - gaps.trust(np.array(runs), samples) ** 2))
    return spectrum


def _check_cadence(record: Record, sampling: Sampling) -> None:
    if record.cadence_s != sampling.cadence_s:
        raise UserError(
            f"the record's cadence is {record.cadence_s:g} s, but {sampling.cadence_s:g} s is needed: "
            "read_observation and record_from_columns resample to the cadence_s that they are given"
        )


def window_starts(record: Record, sampling: Sampling) -> list[int]:
    """Where each window starts. They overlap by half or more, and those that hold too little data are left out."""
    _check_cadence(record, sampling)
    good = ~np.isnan(record.channels[0])
    least, length = SHORTEST * sampling.samples, len(good)
    days = sampling.cadence_s / DAY_S
    if length < least:
        raise NoVerdictError(f"too short: {length * days:.3g} days, and the model needs {least * days:.3g}")
    good = gaps.trust(gaps.usable(good), length) > 0
    spare = length - sampling.samples
    count = 1 if spare < sampling.samples / 50 else 1 + math.ceil(2 * spare / sampling.samples - 0.04)
    every = np.linspace(0, max(spare, 0), count).astype(int)
    starts = [int(start) for start in every if good[start : start + sampling.samples].sum() >= 0.8 * least]
    if good.mean() < 0.5 or not starts:
        raise NoVerdictError(f"mostly gaps: only {good.sum() * days:.3g} of its {length * days:.3g} days can be used")
    return starts


def _rough_whitening(
    channels: np.ndarray, sampling: Sampling, top_bin: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, list[red_noise.Shelf], np.ndarray]:
    """Whiten each channel alone, and cut out glitches.

    Gives the series, its runs of data, its weight, the record's units, both filters, and what was cut.
    """
    samples = sampling.samples
    good = ~np.isnan(channels[0])
    glitched = np.zeros(len(good), bool)
    for attempt in range(_GLITCH_ROUNDS + 1):
        runs = gaps.usable(good & ~glitched)
        if not len(runs):
            raise NoVerdictError("nothing is left of the record once its glitches are removed")
        weight = gaps.trust(runs, samples)
        duty = float(np.mean(weight**2))
        shelves = red_noise.shelves_for(channels, runs, sampling.cadence_s)
        units = gaps.scatter(flat := red_noise.flattened(channels, runs, shelves), runs)
        spectrum = scipy.fft.rfft(gaps.bridged(flat, runs, samples, units))
        gain = fit_gain(spectrum, top_bin, duty, rough=True)
        spectrum *= gain
        white = scipy.fft.irfft(spectrum, samples)
        white *= weight * np.float32(math.sqrt(samples * duty))
        if not np.isfinite(white).all():
            raise NoVerdictError("its values span too wide a range to be whitened")
        found = gaps.glitches(white)[: len(good)]
        if not found.any() or attempt == _GLITCH_ROUNDS:
            break
        glitched |= found
    return white, runs, weight, units, gain, shelves, glitched


def _with_inspirals(
    window: Conditioned, channels: np.ndarray, glitched: np.ndarray, cadence_s: float, remover: LineRemover
) -> Conditioned:
    """The window with those glitches put back that rise in frequency.

    The days before each are taken afresh too, since the inspiral passed for a rise of the noise there.
    """
    samples, good = len(window.weight), ~np.isnan(channels[0])

    def with_runs(is_data: np.ndarray) -> Conditioned:
        return replace(window, runs=(runs := gaps.usable(is_data)), weight=gaps.trust(runs, samples))

    uncut = with_runs(good).filtered(channels)
    window = replace(window, uncut=uncut)
    if not (spared := bursts.of_inspirals(uncut, gaps.stretches(glitched), cadence_s)):
        return window
    glitched, is_fresh = glitched.copy(), np.zeros(samples, bool)
    for start, stop in spared:
        before, after = 8 * (stop - start) + _AROUND_INSPIRAL, stop - start + _AROUND_INSPIRAL
        glitched[max(start - before // 4, 0) : stop + after] = (
            False  # its other harmonics may have been cut apart from it
        )
        is_fresh[max(start - before, 0) : stop + after] = True
    mended = with_runs(good & ~glitched)
    fresh = mended.filtered(channels)
    if window.lines:
        remover.replace_in(spectrum := scipy.fft.rfft(fresh, norm="ortho"))
        fresh = scipy.fft.irfft(spectrum, samples, norm="ortho")
    fresh += _filler(samples)[0] * np.sqrt(1 - mended.weight**2)
    return replace(
        mended, white=np.where(is_fresh, fresh, window.white), glitches_s=gaps.stretches(glitched) * cadence_s
    )


def condition(
    record: Record, start: int = 0, sampling: Sampling | None = None, for_inspirals: bool = False
) -> Conditioned:
    """Whiten one window of a record by its own noise, and put noise in the place of gaps, glitches and binaries.

    Args:
        record: A and E, in any unit.
        start: The sample at which the window begins.
        sampling: The window's length, at the record's cadence. By default, that of the rest of the record.
        for_inspirals: Leave in what the inspiral search tells apart by itself: the lines that may be noise or an
            EMRI's, and the bursts of a plunge.
    """
    if sampling is None:
        years = (record.channels.shape[1] - start + 0.5) * record.cadence_s / YEAR_S
        if years * 64 / 63 > SHORTEST_YEARS:  # the shortest record is rounded down, as any other is
            years = max(years, SHORTEST_YEARS)
        sampling = Sampling.parse({"duration_years": years, "cadence_s": record.cadence_s}, "the record's")
    _check_cadence(record, sampling)
    samples, cadence_s = sampling.samples, sampling.cadence_s
    channels = record.channels[:, start : start + samples]
    top_bin = int(CLEAN_BAND * samples / 2)
    white, runs, weight, units, gain, shelves, glitched = _rough_whitening(channels, sampling, top_bin)

    duty = float(np.mean(weight**2))
    scale = np.float32(math.sqrt(samples * duty))
    spectrum = scipy.fft.rfft(white)
    spectrum.view(np.float32)[:] /= scale  # a complex division takes several times as long
    correlated = decorrelate(spectrum, top_bin, duty)
    steady = levelled(spectrum, weight, cadence_s)
    remover = LineRemover(spectrum, weight, sampling.duration_s, top_bin)
    lines = remover.remove(steady, for_inspirals)
    if lines and steady is not spectrum:
        steady = levelled(spectrum, weight, cadence_s)
        remover.replace_in(steady)
    unsteady, spectrum = steady is not spectrum, steady
    if unsteady or (correlated and lines):
        correlated |= decorrelate(spectrum, top_bin, duty)
    correction = fit_gain(spectrum, top_bin, duty, rough=False)

    spectrum *= correction * scale
    spectrum += _gap_filler(tuple(map(tuple, runs.tolist())), samples)
    cycles: list[int] = periods(white, weight).tolist() if unsteady else []
    for band in (np.s_[:LOWEST_BIN], np.s_[top_bin:], *(np.s_[k - _CYCLE_BINS : k + _CYCLE_BINS] for k in cycles)):
        spectrum[:, band] = _filler(samples)[1][:, band]
    white = scipy.fft.irfft(spectrum, samples)
    start_s, glitches_s = record.start_s + start * cadence_s, gaps.stretches(glitched) * cadence_s
    found = glitches_s, lines, unsteady, correlated, checks.fault(white, spectrum, cadence_s)
    window = Conditioned(white, start_s, weight, gain * correction, shelves, *found, runs, units / scale)
    has_cuts = for_inspirals and glitched.any()
    return _with_inspirals(window, channels, glitched, cadence_s, remover) if has_cuts else window


def without_lines(window: Conditioned, paths_hz: list[tuple[np.ndarray, bool]], sampling: Sampling) -> Conditioned:
    """The window with noise in the place of further lines, which are too faint to have side lobes.

    Each is given as its path in hertz, and whether it is certain.
    """
    spectrum, lines = scipy.fft.rfft(window.white), list(window.lines)
    for path_hz, is_certain in paths_hz:
        frequency_hz = float(path_hz.mean())
        centre = round(frequency_hz * sampling.duration_s)
        reach = round(1.5e-4 * centre + np.ptp(path_hz) / 2 * sampling.duration_s) + 4
        band = slice(centre - reach, centre + reach + 1)
        excess = np.sum(abs(spectrum[:, band]) ** 2 / sampling.samples - 1)
        lines.append(Line(frequency_hz, math.sqrt(2 * max(excess, 0)), is_certain))
        spectrum[:, band] = _filler(sampling.samples)[1][:, band]
    lines.sort(key=lambda line: line.frequency_hz)
    return replace(window, white=scipy.fft.irfft(spectrum, sampling.samples), lines=lines)
