"""A periodic disturbance of the instrument. Its harmonics are whole multiples of one frequency, as no orbit's are."""

from collections.abc import Sequence

import numpy as np

from decode_ray.features.inspirals.curves import Curve
from decode_ray.features.inspirals.kinds import CERTAIN_EVIDENCE, is_steady, is_sure_tone

_FEWEST_TONES, _MOST_TONES = 4, 24  # the latter are the loudest
_NEARLY_AS_MANY = 0.7  # as a share of the most tones that any spacing fits
_LEAST_POWER_ALONG = 0.7  # the share of a stray path's power that lies along a harmonic
# In bins, which are the inverse of a track's duration: how far a tone, and any other track, may be from a multiple;
# how far such a track may rise; and how far apart the multiples must be for that to mean anything.
_TONE_BINS, _TRACK_BINS, _RISE_BINS, _FEWEST_BINS = 0.4, 1.5, 6.0, 15.0
_STEP_BINS, _FEWEST_STEP_BINS = 0.3, 4.0  # the same for one step of a track, in the inverse of its length


def fundamental_hz(curves: Sequence[Curve]) -> float | None:
    """The frequency of which most tones are multiples, if several are and one of them is surely a tone."""
    tones = [curve for curve in curves if curve.is_tone and curve.evidence > CERTAIN_EVIDENCE and is_steady(curve)]
    if len(tones := sorted(tones, key=lambda tone: -tone.snr)[:_MOST_TONES]) < _FEWEST_TONES:
        return None
    tones_hz, durations_s, are_sure = np.array([(one.middle_hz, one.duration_s, is_sure_tone(one)) for one in tones]).T
    gaps_hz = np.subtract.outer(tones_hz, tones_hz).ravel()
    gaps_hz = gaps_hz[gaps_hz * durations_s.max() > _FEWEST_BINS]
    # A sure tone, divided by the number of gaps in it, gives the spacing far more exactly than a gap does.
    sure_hz = tones_hz[are_sure > 0, None]
    tried_hz = np.unique(sure_hz / np.maximum(np.rint(sure_hz / gaps_hz), 1))[:, None]
    are_multiples = abs(tones_hz - np.rint(tones_hz / tried_hz) * tried_hz) * durations_s < _TONE_BINS
    counts = are_multiples.sum(axis=1)
    # A fraction of the true spacing fits a few more by chance, so the widest that fits nearly as many is taken.
    fitting_hz = tried_hz[counts >= max(_FEWEST_TONES, len(tones) / 2, _NEARLY_AS_MANY * counts.max(initial=0))]
    return float(fitting_hz.max()) if len(fitting_hz) else None


def _is_harmonic(track: Curve, fundamental_hz: float) -> bool:
    spacing, number = fundamental_hz * track.duration_s, track.middle_hz / fundamental_hz
    is_level = abs(track.drift_hz_s) * track.duration_s**2 < _RISE_BINS
    return spacing > _FEWEST_BINS and is_level and abs(number - round(number)) * spacing < _TRACK_BINS


def _has_strayed_onto_one(track: Curve, fundamental_hz: float) -> bool:
    """Such a path has nearly all its power in the steps in which it runs along a harmonic."""
    spacings, numbers = fundamental_hz * np.diff(track.edges_s), track.spline(track.times_s) / fundamental_hz
    is_along = (spacings > _FEWEST_STEP_BINS) & (abs(numbers - np.rint(numbers)) * spacings < _STEP_BINS)
    return bool(track.powers[is_along].sum() > _LEAST_POWER_ALONG * track.powers.clip(0).sum())


def are_harmonics(tracks: Sequence[Curve], fundamental_hz: float) -> bool:
    """Whether most of their power is at its multiples."""
    are_own = [_is_harmonic(one, fundamental_hz) or _has_strayed_onto_one(one, fundamental_hz) for one in tracks]
    return sum(track.snr**2 * (1 if is_own else -1) for track, is_own in zip(tracks, are_own, strict=True)) > 0
