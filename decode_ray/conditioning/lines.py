"""Finds the steady lines of Galactic binaries, and puts noise in their place."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.fft
import scipy.linalg
from scipy.ndimage import uniform_filter1d

from decode_ray.conditioning.covariance import gaussian_sigmas
from decode_ray.conditioning.tones import is_tone
from decode_ray.config.physics import YEAR_S
from decode_ray.errors import NoVerdictError

LOWEST_BINARY_HZ = 3e-4
MOST_LINES = 300
MANY_LINES = 3
_STEADY_EMRI_HZ = 1.6e-3  # above it, every EMRI drifts out of a binary's width
_FAINT_SNR = 20.0  # the side lobes that gaps give such a line are lost in the noise
_THRESHOLD = 4.5  # σ. Noise passes it a few times a year, which is below anything that a detector would act on.
_CERTAIN = 6.0  # σ. Noise passes this about once in a thousand years.
_CERTAIN_IN_PHASE = 6.6  # σ. The same, with each Doppler shift that is tried.
_PATTERN_BINS = 5  # that a binary fills once its Doppler shift is taken out
_DOPPLER = 1e-4
_FASTEST_CHIRP = 1e-14 / 0.01 ** (11 / 3)  # of a heavy pair of white dwarfs, in Hz/s per Hz^(11/3)
_BASEBAND = 4096
_COMB_BAND_HZ, _WIDEST_SPACING_HZ = (2e-5, 1.5e-3), 2.5e-4
_COMBS = ((2.5, 1.5e-3), (16, 1e-4))  # bins and odds. Precession may put each harmonic in another side band.


@dataclass(frozen=True)
class Line:
    frequency_hz: float
    snr: float
    is_certain: bool  # or else noise alone may have made it
    is_tone: bool = False  # whether its frequency, amplitude and phase never change, as no source's do in the sky


def _combs(bins: np.ndarray, duration_s: float, tolerance: float, odds: float) -> set[int]:
    """Which lines are evenly spaced to `tolerance` bins, as chance would place them only at these `odds`.

    Those are the harmonics of an EMRI around a high-mass black hole.
    """
    members = np.flatnonzero(bins < _COMB_BAND_HZ[1] * duration_s)
    lower, upper = np.triu_indices(len(members), 1)
    low, high = np.sort([bins[members[lower]], bins[members[upper]]], axis=0)
    possible = (high - low < _WIDEST_SPACING_HZ * duration_s) & (low < 30 * (high - low))
    possible &= high - low > 2 * tolerance  # or a line would be its own next harmonic
    chance = 2 * tolerance * max(len(members) - 2, 0) / (7e-4 * duration_s)
    kept: set[int] = set()
    for first, second in zip(low[possible], high[possible], strict=True):
        run = [first, second]
        while abs(miss := min(bins - run[-1] - (run[-1] - first) / (len(run) - 1), key=abs)) < tolerance:
            run.append(run[-1] + (run[-1] - first) / (len(run) - 1) + miss)
        if possible.sum() * chance ** (len(run) - 2) < odds:
            spacing = (run[-1] - first) / (len(run) - 1)
            spaced = (abs(abs(bins[:, None] - bins) - spacing) < tolerance).any(axis=1)
            beside = (abs(bins[:, None] - bins[spaced]) < spacing / 4).any(axis=1)  # the side bands of precession
            kept.update(np.flatnonzero(beside).tolist())
    return kept


def evenly_spaced(bins: np.ndarray, duration_s: float, span: float = 1.0) -> set[int]:
    """Which of the lines in these Fourier bins are harmonics of one orbit. The data span this share of `duration_s`."""
    return {k for spread, odds in _COMBS for k in _combs(bins, duration_s, spread / span, odds)}


class LineRemover:
    """Works in place on a spectrum of mean power 1, whose samples had the given `weight`."""

    def __init__(self, spectrum: np.ndarray, weight: np.ndarray, duration_s: float, top_bin: int) -> None:
        self._spectrum, self._duration_s, self._top_bin = spectrum, duration_s, top_bin
        self._duty = float(np.mean(weight**2))
        seen = np.flatnonzero(weight)
        self._first, self._span = seen[0] / len(weight), (seen[-1] + 1 - seen[0]) / len(weight)
        self._size = min(_BASEBAND, 2 ** int(math.log2(top_bin / 8)))
        edges = np.arange(2 * self._size) * len(weight) // (2 * self._size)
        self._coarse_weight = np.add.reduceat(weight, edges) / np.diff(edges, append=len(weight))
        self._rng = np.random.default_rng(1)
        self._basis = np.empty((self._size, 0))
        self._places: list[tuple[int, int]] = []

    def _reach(self, centre: float) -> int:
        """How many bins to either side a binary fills: the Doppler shift, its own chirp and the antenna pattern."""
        chirp = _FASTEST_CHIRP * (centre / self._duration_s) ** (11 / 3) * self._duration_s**2 * self._span
        return round(_DOPPLER * centre + min(chirp / 2, _DOPPLER * centre) + 2.5 / self._span)

    def _significance(self, energy: np.ndarray, bins: int) -> np.ndarray:
        """That of a sum of 2 × `bins` powers, in σ."""
        return gaussian_sigmas(energy / (2 * bins), 2 * max(bins * self._duty, 1))

    def _candidates(self, spectrum: np.ndarray) -> list[tuple[int, float]]:
        """The peaks of the energy in a binary's width, loudest first, each with its significance."""
        total = np.cumsum((spectrum.real**2 + spectrum.imag**2).sum(axis=0), dtype=float)
        start = max(int(_COMB_BAND_HZ[0] * self._duration_s), 8 * self._reach(0))
        peaks: list[tuple[float, int, float]] = []
        while start < (end := self._top_bin - 8 * self._reach(self._top_bin)):
            stop = min(int(1.1 * start) + 1, end)
            reach = self._reach(stop)
            step = max(1, reach // 3)
            energy = total[start + reach : stop + reach : step] - total[start - reach - 1 : stop - reach - 1 : step]
            sigmas = self._significance(energy, 2 * reach + 1)
            loud = np.flatnonzero(sigmas > _THRESHOLD)
            peaks += zip(energy[loud] - 4 * reach, (start + loud * step).tolist(), sigmas[loud].tolist(), strict=True)
            start = stop
        return [(centre, sigmas) for _, centre, sigmas in sorted(peaks, reverse=True)]

    def _excess(self, start: int, stop: int) -> np.ndarray:
        return (abs(self._spectrum[:, max(start, 0) : stop]) ** 2).sum(axis=0) - 2

    def _weight_at(self, size: int) -> np.ndarray:
        """The weight at each of `size` even times."""
        return np.roll(self._coarse_weight, len(self._coarse_weight) // size // 2).reshape(size, -1).mean(axis=1)

    def _around(self, centre: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The offsets from `centre` of `size` bins, in the order of a Fourier transform, and those bins."""
        offsets = scipy.fft.fftfreq(size, 1 / size).astype(int)
        return offsets, np.clip(centre + offsets, 0, self._spectrum.shape[1] - 1)

    def _drifts(self, centre: int, reach: int, energy: float, whole: bool) -> bool:
        """Whether this is a piece of a rising track: it is here only briefly, or de-chirping gathers more of it.

        A line that is not `whole` has lost a part to the removal of its neighbour, and so is brief in any case.
        """
        size = min(2 ** math.ceil(math.log2(32 * reach)), self._size)
        offsets, bins = self._around(centre, size)
        nearby = self._spectrum[:, bins]
        exposure = self._weight_at(size) ** 2 / np.sum(self._weight_at(size) ** 2)
        profile = (abs(scipy.fft.ifft(nearby * (abs(offsets) <= reach), norm="ortho")) ** 2).sum(axis=0)
        so_far = np.interp(np.linspace(0, 1, 33), np.cumsum(exposure), np.cumsum(profile - (4 * reach + 2) * exposure))
        if whole and (so_far[8:] - so_far[:-8]).max() > 0.8 * energy:
            return True

        drifts = np.arange(0, size / 2, reach / 2)  # in bins, over the observed span
        phase = np.pi * self._span * ((np.arange(size) / size - self._first) / self._span - 0.5) ** 2
        series = scipy.fft.ifft(nearby)[:, None] * np.exp(-1j * drifts[:, None] * phase).astype(np.complex64)
        width = 2 * round(0.7 * reach) + 1
        gathered = uniform_filter1d((abs(scipy.fft.fft(series)) ** 2).sum(axis=0) - 2, width, mode="wrap") * width
        best = np.where(abs(offsets) <= drifts[:, None] / 2 + reach, gathered, 0).max(axis=1)
        is_steady = drifts <= reach + 5 / self._span  # the turning antenna pattern can mimic that much
        return bool(best[~is_steady].max(initial=0) > 1.1 * best[is_steady].max() + math.sqrt(2 * width / self._duty))

    def _coherent_sigmas(self, centre: int, reach: int) -> float:
        """The significance of a faint line at the yearly Doppler shift that gathers it best."""
        size = min(2 ** math.ceil(math.log2(4 * reach)), self._size)
        angle = 2 * np.pi * np.arange(size) / size * self._duration_s / YEAR_S
        most = _DOPPLER * centre / self._duration_s * YEAR_S  # radians of phase
        steps = np.linspace(-most, most, 2 * math.ceil(most / 2) + 1)
        shifts = np.array([(x, y) for x in steps for y in steps if math.hypot(x, y) <= most + 1])
        phasors = np.exp(-1j * (shifts @ [np.cos(angle), np.sin(angle)]).astype(np.float32))
        series = scipy.fft.ifft(self._spectrum[:, self._around(centre, size)[1]])[:, None] * phasors
        width = round(_PATTERN_BINS / self._span)
        gathered = uniform_filter1d((abs(scipy.fft.fft(series)) ** 2).sum(axis=0), width, mode="wrap") * width
        return float(self._significance(gathered.max(), width))

    def _is_tone(self, centre: int, reach: int) -> bool:
        size = min(2 ** math.ceil(math.log2(4 * reach)), self._size)
        offsets, bins = self._around(centre, size)
        series, weight = scipy.fft.ifft(self._spectrum[:, bins], norm="ortho"), self._weight_at(size)
        energy = np.sum(abs(self._spectrum[:, bins[abs(offsets) <= reach]]) ** 2 - 1)
        return is_tone(series * weight, weight**2, np.arange(size) / size, energy)

    def _replace(self, centre: int, reach: int) -> None:
        """Fit the line as a slow function of time, seen through the gaps, so that its side lobes go with it."""
        terms = min(int(math.pi * (reach + 1) * self._span) + 10, self._size // 2)
        if terms > self._basis.shape[1]:
            x = np.clip(2 * (np.arange(self._size) / self._size - self._first) / self._span - 1, -1, 1)
            polynomials = np.polynomial.chebyshev.chebvander(x, min(2 * terms, self._size // 2) - 1)
            self._basis = scipy.linalg.qr(polynomials * self._weight_at(self._size)[:, None], mode="economic")[0]
        basis = self._basis[:, :terms]
        _, bins = self._around(centre, self._size)
        series = scipy.fft.ifft(self._spectrum[:, bins], norm="ortho")
        fitted = np.concatenate([series.real, series.imag]) @ basis
        change = (self._rng.normal(0, math.sqrt(0.5 / self._duty), fitted.shape) - fitted) @ basis.T
        self._spectrum[:, bins] += scipy.fft.fft(change[:2] + 1j * change[2:], norm="ortho")

    def _sweep(self, candidates: list[tuple[int, float]]) -> tuple[list[tuple[int, int]], list[Line]]:
        places: list[tuple[int, int]] = []
        lines = []
        drifting = np.zeros(self._top_bin, bool)
        for centre, sigmas in candidates:
            if drifting[centre]:
                continue
            reach = self._reach(centre)
            excess = self._excess(centre - reach, centre + reach + 1)
            energy = float(excess.sum())
            if self._significance(np.array(energy + 2 * len(excess)), len(excess)) < _THRESHOLD:
                continue  # it was the side of a louder line
            whole = all(abs(centre - place) > 2 * width + reach for place, width in places)
            if self._drifts(centre, reach, energy, whole):
                drifting[centre - 2 * reach : centre + 2 * reach + 1] = True
                continue
            middle = centre - reach + np.average(np.arange(len(excess)), weights=np.maximum(excess, 0))
            # A loud line's centre is uncertain by its own width, and its far side bands still matter.
            places.append((round(middle), round(reach * (1.2 + 0.15 * math.log10(energy))) + 1))
            is_certain = sigmas > _CERTAIN or self._coherent_sigmas(round(middle), reach) > _CERTAIN_IN_PHASE
            # Gaps throw a share of the energy into far side lobes, as large as the share of time that they take.
            snr, is_steady = math.sqrt(2 * energy * self._span), self._is_tone(round(middle), reach)
            lines.append(Line(float(middle / self._duration_s), snr, is_certain, is_steady))
            self._replace(*places[-1])
            if sum(line.frequency_hz > LOWEST_BINARY_HZ for line in lines) > MOST_LINES:
                raise NoVerdictError(
                    f"the record is crowded with over {MOST_LINES} steady lines: subtract the Galaxy's binaries first"
                )
        return places, lines

    def remove(self, levelled: np.ndarray, spares_faint: bool = False) -> list[Line]:
        """Remove the binaries, and list them by frequency.

        They are looked for in `levelled`, the same spectrum with the changes of its noise divided out, since unsteady
        noise is lumpy in frequency. They are fitted where their amplitudes are still smooth.

        With `spares_faint`, the lines stay that noise may have made. So do faint ones that may be an EMRI's harmonics,
        in a record that shows no other sign of the Galaxy.
        """
        candidates = self._candidates(levelled)
        if not candidates:
            return []
        original = self._spectrum.copy()
        places, lines = self._sweep(candidates)
        bins = np.array([line.frequency_hz for line in lines]) * self._duration_s
        kept = evenly_spaced(bins, self._duration_s, self._span)
        if spares_faint:
            in_galaxy = any(line.is_certain and line.frequency_hz > _STEADY_EMRI_HZ for line in lines)
            kept |= {
                k for k, line in enumerate(lines) if not (line.is_certain and (in_galaxy or line.snr > _FAINT_SNR))
            }
        binaries = [k for k, line in enumerate(lines) if k not in kept and line.frequency_hz > LOWEST_BINARY_HZ]
        self._places = [places[k] for k in binaries]
        if len(binaries) < len(lines):
            self._spectrum[:] = original
            self.replace_in(self._spectrum)
        return sorted((lines[k] for k in binaries), key=lambda line: line.frequency_hz)

    def replace_in(self, spectrum: np.ndarray) -> None:
        """Put steady noise where the binaries were, in this spectrum too."""
        self._spectrum = spectrum
        for place in self._places:
            self._replace(*place)
