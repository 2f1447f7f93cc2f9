"""A candidate's tracks, as a few measured frequencies on each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decode_ray.features.inspirals import Curve
from decode_ray.features.inspirals.hierarchy import LEAST_EVIDENCE
from decode_ray.physics.response import Response

POINTS = 10
_ENOUGH_TRACKS, _MOST_TRACKS = 3, 9
_SHARES = np.linspace(0.05, 0.93, POINTS)  # of a track's power, before each point
# In turns a step. The particle filter lags behind a track, most of all at its end.
_ERRORS, _LAG = np.array([0.06, *[0.05] * (POINTS - 3), 0.06, 0.11]), 0.02
_STEPS_PER_POINT = 4  # with fewer, neighbouring points err together


class TrackPoints(NamedTuple):
    """Each array is (track, point), with the surest track first."""

    times_s: np.ndarray
    frequencies_hz: np.ndarray
    errors_hz: np.ndarray
    doppler_hz: np.ndarray  # (track, point, 2): the shift, for a wave that travels along the ecliptic's x or y
    evidence: np.ndarray  # (track,)
    snrs: np.ndarray  # (track,)


def track_points(tracks: Sequence[Curve], response: Response) -> TrackPoints:
    """A track that is known only as one of a comb is placed less well, and is used only if the others are too few."""
    followed = [track for track in tracks if track.evidence >= LEAST_EVIDENCE]
    tracks = followed if len(followed) >= _ENOUGH_TRACKS else tracks
    tracks = sorted(tracks, key=lambda track: -min(track.evidence, track.snr**2 / 2))[:_MOST_TRACKS]
    rows = []
    for track in tracks:
        so_far = np.cumsum([0, *(track.powers.clip(0) + 0.3 * track.powers.clip(1e-9).mean())])
        times_s = np.interp(_SHARES * so_far[-1], so_far, track.edges_s)
        steps_s = np.interp(times_s, track.times_s, np.diff(track.edges_s))
        errors = _ERRORS * np.sqrt(max(POINTS * _STEPS_PER_POINT / len(track.powers), 1))
        rows.append((times_s, track.spline(times_s) + _LAG / steps_s, errors / steps_s, track.spline(times_s, 1)))
    times_s, frequencies_hz, errors_hz, drifts = np.array(rows).swapaxes(0, 1).copy()
    places_s, velocities = (response.centre_s(times_s, derivative)[..., :2] for derivative in (0, 1))
    doppler_hz = -frequencies_hz[..., None] * velocities - drifts[..., None] * places_s
    evidence, snrs = np.array([(track.evidence, track.snr) for track in tracks]).T.copy()
    return TrackPoints(times_s, frequencies_hz, errors_hz, doppler_hz, evidence, snrs)
