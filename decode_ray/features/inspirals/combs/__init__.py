"""Combs: the harmonics of an eccentric orbit, which lie a radial frequency apart and may each be too faint to find."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.interpolate import BSpline

from decode_ray.compute.device import Array, device_of
from decode_ray.config.physics import YEAR_S, Sampling
from decode_ray.features.inspirals.bank import DOPPLER
from decode_ray.features.inspirals.combs.comb import Comb
from decode_ray.features.inspirals.combs.sisters import Track, sister_combs
from decode_ray.features.inspirals.combs.spacings import slow_combs
from decode_ray.features.inspirals.curves import CERTAIN_COMB, Curve
from decode_ray.features.inspirals.kinds import CERTAIN_EVIDENCE, is_sure_tone

__all__ = ["Track", "with_combs"]

type Measure = Callable[[np.ndarray, BSpline], np.ndarray]  # from a track's steps and frequency to its SNR² in each

# What a year costs at a depth of 1: the samples that are read beside tracks, and the combs that are summed in phase.
_SAMPLES, _BESIDE_TRACKS, _WITHOUT_TRACKS = 9e6, 8, 36
_UNSEEN_EVIDENCE = -8.0  # that is given to a harmonic which was found only as one of a comb
_LEAST_EVIDENCE = 0.0  # of a track that is listed only for its comb
_SISTERS = 4  # the loudest, which are listed with it
_RATE_RATIO, _MOST_BRAKING = 1.5, 4.0  # between two harmonics of one source, in ḟ / f; and f f̈ / ḟ² between them
_WIDEST = 5.0  # the ratio of their frequencies
_DRIFT_ERROR_BINS = 8.0


def _rates(curve: Curve) -> np.ndarray:
    """The least and the most that its ḟ / f may be."""
    error = _DRIFT_ERROR_BINS / curve.duration_s**2 / curve.frequency_hz + DOPPLER * 2 * math.pi / YEAR_S
    return abs(curve.rise) / curve.duration_s + np.array([-error, error])


def _may_be_one_source(one: Curve, other: Curve) -> bool:
    """Whether their combs overlap, and rise alike when the time between them is allowed for."""
    apart_s = abs(one.start_s + one.stop_s - other.start_s - other.stop_s) / 2
    (lows, highs), ratio = np.transpose([_rates(one), _rates(other)]), one.frequency_hz / other.frequency_hz
    is_alike = lows.max() * (1 - (_MOST_BRAKING - 1) * apart_s * highs.min()) < _RATE_RATIO * highs.min()
    return bool(is_alike and 1 / _WIDEST < ratio < _WIDEST)


def _sisters(comb: Comb, others: Sequence[Curve], measure: Measure) -> tuple[Curve, ...]:
    splines = map(comb.harmonic, comb.numbers[comb.numbers != 0][:_SISTERS].tolist())
    sisters = (Curve(comb.edges_s, spline, _UNSEEN_EVIDENCE, measure(comb.edges_s, spline)) for spline in splines)
    return tuple(sister for sister in sisters if sister.snr and not any(map(sister.meets, others)))


def with_combs(
    curves: Sequence[Curve], faint: Sequence[Track], white: Array, sampling: Sampling, effort: float, measure: Measure
) -> list[Curve]:
    """These curves with the evidence of their combs, and a further curve for each source that only a comb shows.

    Such a comb lies beside one of the `faint` tracks, or beside none. `effort` is the depth times the years.
    """
    spectrum = device_of(white).fft.rfft(white, norm="ortho")
    tracks = [*(Track(one.edges_s, one.spline, one.powers, one.evidence, one.is_tone) for one in curves), *faint]
    most = math.ceil(_BESIDE_TRACKS * max(effort, 1)) + sum(curve.evidence > CERTAIN_EVIDENCE for curve in curves)
    found = [
        (number, comb._replace(evidence=float(np.logaddexp(0, comb.evidence)) - math.log(2)))  # half have no comb
        for number, comb in sister_combs(spectrum, sampling.duration_s, tracks, _SAMPLES * effort, most).items()
    ]
    for comb in slow_combs(spectrum, sampling, effort, math.ceil(_WITHOUT_TRACKS * max(effort, 1))):
        found.append((len(tracks), comb._replace(evidence=comb.evidence - _UNSEEN_EVIDENCE)))
        tracks.append(Track(comb.edges_s, comb.spline, np.empty(0), _UNSEEN_EVIDENCE))

    def precedence(number: int, comb: Comb) -> tuple[bool, float]:
        return tracks[number].evidence > CERTAIN_EVIDENCE, tracks[number].evidence + comb.evidence

    listed = dict(enumerate(curves))
    for number, comb in sorted(found, key=lambda pair: precedence(*pair), reverse=True):
        (edges_s, spline, _, evidence, _), (is_certain, total) = tracks[number], precedence(number, comb)
        if number not in listed and (total < _LEAST_EVIDENCE or comb.evidence < CERTAIN_COMB):
            continue
        curve = listed.get(number) or Curve(edges_s, spline, evidence, measure(edges_s, spline))
        is_first = not any(one.has_comb and _may_be_one_source(curve, one) for one in listed.values())
        sisters = _sisters(comb, curves, measure) if is_first and comb.evidence > CERTAIN_COMB else ()
        is_tone = comb.is_periodic or is_sure_tone(curve) if comb.evidence > CERTAIN_COMB else curve.is_tone
        if is_first or is_certain or comb.is_periodic:
            listed[number] = replace(curve, comb_evidence=comb.evidence, sisters=sisters, is_tone=is_tone)
    return list(listed.values())
