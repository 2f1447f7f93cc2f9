"""An exact test that tracks are one orbit's: its harmonics are whole combinations of three frequencies.

So two pairs of them are often the same distance apart, at every time. The Doppler shift does not spoil that.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from decode_ray.features.inspirals.curves import Curve

_MOST_TRACKS, _TIMES, _FEWEST_TIMES = 32, 24, 6
_TOLERANCE_TURNS = 0.1  # in the shortest step of the four tracks
_APART = 10  # tolerances, within which two tracks are pieces of one
_LEAST_SHARE = 0.7  # of the times that they have in common


def lattices(curves: Sequence[Curve]) -> list[list[Curve]]:
    """The sets of the first few of these tracks that equal distances tie together."""
    if len(curves := curves[:_MOST_TRACKS]) < 3:
        return []
    times_s = np.quantile(np.concatenate([curve.path(16)[0] for curve in curves]), (np.arange(_TIMES) + 0.5) / _TIMES)
    inside = np.array([(curve.start_s < times_s) & (times_s < curve.stop_s) for curve in curves])
    frequencies_hz = np.where(inside, [curve.spline(times_s) for curve in curves], np.nan)
    errors_hz = np.array(
        [_TOLERANCE_TURNS / np.interp(times_s, curve.times_s, np.diff(curve.edges_s)) for curve in curves]
    )
    pairs = np.array(np.triu_indices(len(curves), 1))
    gaps_hz, errors_hz = abs(np.subtract(*frequencies_hz[pairs])), errors_hz[pairs].max(axis=0)
    gaps_hz[gaps_hz < _APART * errors_hz] = np.nan  # or two pieces of one track would match any other two
    lower_hz = frequencies_hz[pairs].min(axis=0)
    ties = []
    for one in range(len(gaps_hz)):
        tolerances_hz = np.maximum(errors_hz[one + 1 :], errors_hz[one])
        misses = abs(gaps_hz[one + 1 :] - gaps_hz[one]) / tolerances_hz
        # Two pieces of one track are also the same distance from any third.
        misses[abs(lower_hz[one + 1 :] - lower_hz[one]) < _APART * tolerances_hz] = np.nan
        needed = np.maximum(_LEAST_SHARE * np.isfinite(misses).sum(axis=1), _FEWEST_TIMES)
        for other in one + 1 + np.flatnonzero((misses < 1).sum(axis=1) >= needed):
            ties += [(pairs[0, one], track) for track in (pairs[1, one], *pairs[:, other])]
    if not ties:
        return []
    labels = connected_components(
        coo_array((np.ones(len(ties)), np.array(ties).T), (len(curves),) * 2), directed=False
    )[1]
    tied = np.flatnonzero(np.bincount(labels) > 1)
    return [[curve for curve, own in zip(curves, labels, strict=True) if own == label] for label in tied]
