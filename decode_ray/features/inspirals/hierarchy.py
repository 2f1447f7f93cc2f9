"""From a whitened record to its tracks. Each stage spends more on the best few of the one before."""

import functools
import math
import threading

import numpy as np
from scipy.interpolate import BSpline

from decode_ray.compute.device import Array, Device, device_of, to_host
from decode_ray.conditioning.gaps import glitches
from decode_ray.config.physics import DAY_S, YEAR_S, Sampling
from decode_ray.features.inspirals.bank import Bank, parse_bank
from decode_ray.features.inspirals.combs import Track, with_combs
from decode_ray.features.inspirals.curves import Curve, smooth_path
from decode_ray.features.inspirals.exposure import Exposure
from decode_ray.features.inspirals.following import Follower, Stage
from decode_ray.features.inspirals.seeds import DRIFT, FREQUENCY, LOG_PRIOR, MERIT, PRIOR_SHARE, STEP, TIME, Seeder
from decode_ray.features.inspirals.spectrograms import Spectrograms
from decode_ray.features.inspirals.subtraction import Heterodyne
from decode_ray.features.inspirals.templates import choose_templates

LEAST_EVIDENCE = -3.0  # a year of noise has a few such tracks

# What a year costs at a depth of 1: templates, seeds in noise, and tracks at the second and the last stage.
_TEMPLATES, _SEEDS, _SECOND, _LAST = 2.5e8, 6.4e4, 2200, 48
_FAINT = 250  # further tracks, beside which a comb is looked for
_FIRST_STAGE = Stage(particles=16, patience=3, both_ways=False, enough=30)
_SECOND_STAGE = Stage(particles=64, patience=5, both_ways=True, enough=40)
_LAST_STAGE = Stage(particles=384, patience=12, both_ways=True, path_steps=6000)
_FAINT_STAGE = _SECOND_STAGE._replace(path_steps=300)
_BATCH = 6
_MOST_ROUNDS, _MOST_TRACKS = 4, 120  # the tracks are those of one round and one year
_CLEAR_EVIDENCE = 8.0  # far above noise's, at any stage
_FEWEST_STEPS = 4
_FAST_STEP_S, _FAST_RISE = 4 * DAY_S, 0.1  # of the seed and of the track, that lead to a burst
# The most that a step of over a day may gain is the first, plus the second times the median step's gain.
_MOST_GAIN, _MOST_OVER_MEDIAN = 15.0, 4.0
_LEAST_COST = 12.0  # by which any track's evidence falls short of half its SNR²


def _touched(seeds: np.ndarray, curve: Curve) -> np.ndarray:
    """Which seeds the track may have caused, by running along them or across them."""
    step_s, times_s = seeds[:, STEP], seeds[:, TIME].clip(curve.start_s, curve.stop_s)
    frequency_hz = seeds[:, FREQUENCY] + seeds[:, DRIFT] * (times_s - seeds[:, TIME])
    dense_s, dense_hz = curve.path(8 * len(curve.powers))
    apart_hz = abs(np.interp(times_s, dense_s, dense_hz) - frequency_hz)
    crossing = abs(np.interp(times_s, dense_s, np.gradient(dense_hz, dense_s)) - seeds[:, DRIFT])
    per_s = np.interp(times_s, curve.times_s, curve.snr**2 / len(curve.powers) / np.diff(curve.edges_s))
    leak = per_s * step_s / np.hypot(0.6, crossing * step_s**2)  # the SNR² that the seed's chirp picks up
    near = (abs(times_s - seeds[:, TIME]) < step_s) & (apart_hz * step_s < crossing * step_s**2 + 1 + leak**0.25)
    return np.asarray(near & ((leak > 3) | (crossing * step_s**2 < 4)))


def _track(evidence: float, path: np.ndarray, duration_s: float) -> Track:
    """From the particle filter's steps. One that stands far above the rest has only touched another source."""
    times_s, halves_s = path[:, 0], np.diff(path[:, 0]) / 2
    edges_s = np.concatenate([times_s[:1] - halves_s[0], times_s[1:] - halves_s, times_s[-1:] + halves_s[-1]])
    edges_s = np.unique(edges_s.clip(0, duration_s))
    gains = np.bincount(np.searchsorted(edges_s[1:-1], times_s), path[:, 2], len(edges_s) - 1)
    excess = (gains - _MOST_GAIN - _MOST_OVER_MEDIAN * max(np.median(gains), 0)).clip(0) * (np.diff(edges_s) > DAY_S)
    return Track(edges_s, smooth_path(times_s, path[:, 1]), gains - excess, evidence - float(excess.sum()))


class _Round:
    """One pass over the record's seeds. Each track that it accepts is taken out of `residual`."""

    def __init__(self, search: "TrackFinder", residual: Array, exposure: Exposure, fast_only: bool = False) -> None:
        self._least_rise = _FAST_RISE if fast_only else -math.inf
        self._exposure = exposure
        self._spectrograms, self._residual, self._effort = search.spectrograms, residual, search.effort
        self._before, planes = residual.copy(), search.spectrograms.planes(residual)
        self._follow = Follower(search.spectrograms, planes, search.spectrograms.exposures(exposure))
        seeds = search.seeder(planes, exposure, _FAST_STEP_S if fast_only else math.inf)
        self._is_crowded = len(seeds) > (most := math.ceil(1.5 * _SEEDS * search.effort))
        seeds = seeds[np.sort(np.argsort(-seeds[:, MERIT], kind="stable")[:most])]
        evidence = self._follow(seeds, _FIRST_STAGE)[0]
        merits = evidence - (1 - PRIOR_SHARE) * seeds[:, LOG_PRIOR]
        order = np.argsort(-merits, kind="stable")[: math.ceil(10 * _SECOND * search.effort)]
        self._seeds, self._first = seeds[order], evidence[order]  # best first
        self._second = np.full(len(order), np.nan)
        self._open, self._explained = np.ones(len(order), bool), np.zeros(len(order), bool)
        self.curves: list[Curve] = []
        self._doubtful: list[tuple[Heterodyne, np.ndarray]] = []

    def _next(self) -> np.ndarray:
        """The best seeds that no track accounts for. Clear ones go first, and spare the second stage their copies."""
        best = np.flatnonzero(self._open)[: math.ceil(_SECOND * self._effort)]
        if (is_clear := self._first[best] > _CLEAR_EVIDENCE).any():
            best = best[np.argsort(~is_clear, kind="stable")[: 10 * _BATCH]]
        if len(fresh := best[np.isnan(self._second[best])]) > len(best) // 20:
            self._second[fresh] = self._follow(self._seeds[fresh], _SECOND_STAGE)[0]
        best = best[~np.isnan(self._second[best])]
        return best[np.argsort(-self._second[best], kind="stable")[:_BATCH]]

    def _judge(self, evidence: float, path: np.ndarray) -> bool:
        """Accept the track if enough of it is left once the others are taken out."""
        if len(path) < _FEWEST_STEPS or (evidence < LEAST_EVIDENCE and self.curves):
            return False
        if path[-1, 1] - path[0, 1] < self._least_rise * abs(path[0, 1]):
            return False
        sampling = self._spectrograms.sampling
        edges_s, spline, gains, evidence, _ = _track(evidence, path, sampling.duration_s)
        track = Heterodyne(edges_s, spline, sampling.cadence_s, self._residual, self._exposure)
        whole = powers = track.powers(sums := track.sums(self._residual))
        if any(curve.may_cross(edges_s, spline) for curve in self.curves):
            # The track loses as large a share of its log-likelihood ratio as of its power.
            whole = track.powers(track.sums(self._before))
            evidence -= max(gains.sum(), 0) * min(max(1 - powers.sum() / max(whole.sum(), 1e-9), 0), 1)
            evidence = min(evidence, powers.sum() / 2 - _LEAST_COST) if powers.sum() > whole.sum() / 4 else -math.inf
        touched = _touched(self._seeds, Curve(edges_s, spline, evidence, whole))
        self._open &= ~touched
        if evidence < LEAST_EVIDENCE and self.curves:
            return False
        self._explained |= touched
        self.curves.append(Curve(edges_s, spline, evidence, powers, track.is_tone(sums)))
        track.subtract(self._residual, sums)
        if evidence < _CLEAR_EVIDENCE:
            self._doubtful.append((track, sums))
        return True

    def _last_stage(self, batch: np.ndarray) -> int:
        """Gives how many of these seeds were followed in vain."""
        (evidence, paths), fruitless = self._follow(self._seeds[batch], _LAST_STAGE), 0
        for i in np.argsort(-evidence, kind="stable"):
            if self._open[batch[i]]:
                fruitless += not self._judge(float(evidence[i]), paths[i])
            self._open[batch[i]] = False
        return fruitless

    def run(self, years: float) -> bool:
        """Gives whether loud tracks may still hide others."""
        fruitless, is_clear = 0, False
        while len(batch := self._next()) and len(self.curves) < _MOST_TRACKS * years:
            is_clear = bool(self._second[batch[0]] > _CLEAR_EVIDENCE)
            if fruitless >= max(_LAST * self._effort, _BATCH) + 3 * len(self.curves) * is_clear:
                break
            fruitless += self._last_stage(batch)
        return (is_clear or self._is_crowded) and any(curve.evidence > _CLEAR_EVIDENCE for curve in self.curves)

    def faint_tracks(self) -> list[Track]:
        """The best of those that were not accepted: their sister harmonics may yet make them significant."""
        seeds = np.flatnonzero(~np.isnan(self._second) & ~self._explained)
        seeds = seeds[np.argsort(-self._second[seeds], kind="stable")[: math.ceil(_FAINT * self._effort)]]
        tracks = (
            _track(float(evidence), path, self._spectrograms.sampling.duration_s)
            for evidence, path in zip(*self._follow(self._seeds[seeds], _FAINT_STAGE), strict=True)
            if len(path) >= _FEWEST_STEPS
        )
        return [track._replace(evidence=min(track.evidence, LEAST_EVIDENCE)) for track in tracks]

    def restore_doubtful(self) -> None:
        """Put back the tracks that noise may have made. They may also be the sisters of others."""
        for track, sums in self._doubtful:
            track.subtract(self._residual, -sums)


class TrackFinder:
    """A bank's tables for one sampling and depth, on `device`."""

    def __init__(self, bank: Bank, sampling: Sampling, depth: float, device: Device) -> None:
        self._years, self._lock = sampling.duration_s / YEAR_S, threading.Lock()
        self.effort = depth * self._years
        self.spectrograms = Spectrograms(choose_templates(bank, sampling, _TEMPLATES * depth), sampling, device)
        self.seeder = Seeder(self.spectrograms, _SEEDS * depth)

    def _plunges(self, residual: Array, exposure: Exposure) -> tuple[list[Curve], Exposure]:
        """The fast tracks of a record that has loud bursts. Those bursts then become gaps in `residual`.

        A merger's last minutes cannot be subtracted. They would give most of the seeds, and a slow track at every
        frequency.
        """
        if not (bursts := glitches(to_host(residual))).any():
            return [], exposure
        (one := _Round(self, residual, exposure, fast_only=True)).run(max(self._years, 1))
        (exposure := exposure.without(bursts)).empty_gaps(residual)
        return one.curves, exposure

    def __call__(self, white: Array, exposure: Exposure) -> list[Curve]:
        exposure.empty_gaps(residual := white.copy())
        with self._lock:  # the spectrograms' memory serves one record at a time
            curves, searched = self._plunges(residual, exposure)
            for rounds_left in range(_MOST_ROUNDS - 1, -1, -1):
                if not (one := _Round(self, residual, searched)).run(max(self._years, 1)) or not rounds_left:
                    break
                curves += one.curves
            faint = one.faint_tracks()
        one.restore_doubtful()
        exposure.fill_gaps(residual, white)  # the combs take the noise to be the same at all times
        sampling = self.spectrograms.sampling

        def measure(edges_s: np.ndarray, spline: BSpline) -> np.ndarray:
            track = Heterodyne(edges_s, spline, sampling.cadence_s, residual, exposure)
            return track.powers(track.sums(residual))

        curves = with_combs(curves + one.curves, faint, residual, sampling, self.effort, measure)
        curves.sort(key=lambda curve: -curve.evidence)
        return [one for one in curves if one is curves[0] or one.evidence + one.comb_evidence > LEAST_EVIDENCE]


@functools.lru_cache(maxsize=1)
def _finder(bank: str, sampling: Sampling, depth: float, device: Device) -> TrackFinder:
    return TrackFinder(parse_bank(bank), sampling, depth, device)


def find_tracks(
    white: Array, sampling: Sampling, bank: str, depth: float = 1.0, weight: np.ndarray | None = None
) -> list[Curve]:
    """Every track above `LEAST_EVIDENCE`, best first, or else the best one. `bank` is the text of a bank's file."""
    if white.shape != (2, sampling.samples):
        raise ValueError(f"expected two channels of {sampling.samples} samples, not an array of shape {white.shape}")
    device = device_of(white)
    if not device.xp.isfinite(white := device.xp.ascontiguousarray(white, np.float32)).all():
        raise ValueError("the whitened observation holds values that are not finite")
    return _finder(bank, sampling, depth, device)(white, Exposure(sampling.samples, weight))
