"""The time of plunge that a track's shape implies, by comparison with the tracks of the bank's population."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from decode_ray.features.inspirals.curves import Curve, Shape

_BLURS = np.array([0.05, 0.06])  # in ln κ and f⃛ ḟ / f̈²: about the gap between the bank's points
_LEAST_ERROR = 0.025  # of the time that is left
_SOUND_STEPS, _SOUND_SNR = 12.0, 9.0
_MOST_MISFIT = 40.0  # χ², from the nearest of those points


class Plunge(NamedTuple):
    time_s: float
    error_s: float  # a standard deviation


def _implied(shape: Shape, points: np.ndarray) -> Plunge | None:
    if not (len(points) and shape.is_measured(1) and shape.is_measured(2)):
        return None
    _, drift, curvature, jerk = shape.motion
    shares = shape.errors[1] / drift, shape.errors[2] / curvature
    measured = np.log(shape.braking_index), jerk * drift / curvature**2
    errors = np.hypot(2 * shares[0], shares[1]), np.hypot(shape.errors[3] * drift / curvature**2, 4 * shares[1])
    misfits = (((points[:, :2] - measured) / np.hypot(errors, _BLURS)) ** 2).sum(axis=1)
    if misfits.min() > _MOST_MISFIT:
        return None
    weights = (1 + misfits / 8) ** -6
    mean = np.average(points[:, 2], weights=weights)
    variance = np.average((points[:, 2] - mean) ** 2, weights=weights) + shares[1] ** 2 + _LEAST_ERROR**2
    left_s = float(np.exp(mean) * drift / curvature)
    return Plunge(shape.time_s + left_s, left_s * float(np.sqrt(variance * max(1, misfits.min() / 4))))


def plunge_of(curve: Curve, points: np.ndarray) -> Plunge | None:
    """From the track's middle or its end, whichever tells more. None if its curvature is not that of an inspiral."""
    implied = (_implied(shape, points) for shape in (curve.shape, curve.shape_at(0.93)))
    if (best := min(filter(None, implied), key=lambda plunge: plunge.error_s, default=None)) is None:
        return None
    # A short or faint track is often followed badly, which its formal errors do not show.
    return best._replace(
        error_s=best.error_s
        * (1 + (_SOUND_STEPS / max(curve.busy_steps, 1)) ** 2 + (_SOUND_SNR / max(curve.snr, 1)) ** 4)
    )


def joint_plunge(plunges: Iterable[Plunge | None]) -> Plunge | None:
    """Their weighted median. One orbit's harmonics err alike, so it is no surer than the surest of them."""
    if not (known := sorted(filter(None, plunges))):
        return None
    times_s, errors_s = np.array(known).T
    so_far = np.cumsum(1 / errors_s)
    middle = int(np.searchsorted(so_far, so_far[-1] / 2))
    return Plunge(float(times_s[middle]), float(errors_s[abs(times_s - times_s[middle]) <= 3 * errors_s].min()))
