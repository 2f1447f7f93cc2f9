"""Whether a fit leaves anything but noise: along its own harmonics, and along the tracks that the search found.

A wrong labelling fits the loudest tracks well. But it predicts harmonics that are not there, and misses some that are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decode_ray.conditioning.covariance import gaussian_sigmas
from decode_ray.features.inspirals import Curve
from decode_ray.features.inspirals.exposure import Exposure
from decode_ray.features.inspirals.subtraction import Heterodyne
from decode_ray.inference.likelihood import Likelihood
from decode_ray.inference.observed import Observed

_MOST_SIGMAS = 3.3  # noise passes it in under one fit in a hundred
# The SNR² in a piece, and the sigmas that are forgiven. A fit that is in phase for only a part of the signal comes out
# too faint, so it takes the short pieces to show the power that it leaves.
_PIECES, _MOST_PIECES = ((30.0, 0.0), (1.0, 0.7)), 16
_TOLERANCE = 1e-3  # of SNR², which errors in the fitted noise may leave
_SURE_EVIDENCE, _MOST_LEFT, _MOST_SHARE_LEFT = 8.0, 50.0, 0.1  # of a track, in SNR²
_LEAST_SUPPORT = 25.0  # Two tracks fit many sources, and a fit that is wrong finds about 15 in noise.


class Residuals(NamedTuple):
    sigmas: float  # by which the residual along the fit's harmonics exceeds noise
    tracks_left: int  # of the search's, that the fit does not account for
    support: float  # the log-likelihood ratio of the fit's harmonics other than the best two

    @property
    def fault(self) -> str | None:
        if self.tracks_left:
            return f"it leaves {self.tracks_left} of the candidate's tracks in the residual"
        if self.sigmas > _MOST_SIGMAS:
            return f"the residual along its harmonics exceeds noise by {self.sigmas:.1f} sigma"
        if self.support < _LEAST_SUPPORT:
            return "it rests on one or two harmonics, which other sources have too"
        return None


def _sigmas(signal: np.ndarray, residual: np.ndarray, power_per_piece: float) -> float:
    """The worst of several χ² tests, of the loudest harmonic, the loudest two, the loudest four, and so on.

    Each harmonic is cut into pieces of equal power, and each piece may have its own amplitude and phase in A and in E.
    The harmonics that each doubling adds must also have the right amplitude together.
    """
    power, matches = abs(signal) ** 2, signal.conj() * residual
    order = np.argsort(-(totals := power.sum(axis=(0, 1))))
    squares, counts = [], []
    for j in order:
        pieces = int(np.clip(totals[j] / power_per_piece, 1, _MOST_PIECES))
        so_far = np.cumsum(power[..., j].sum(axis=1)) / (totals[j] + 1e-30)
        firsts = np.unique(np.searchsorted(so_far, np.arange(pieces) / pieces).clip(0, len(so_far) - 1))
        match, held = (np.add.reduceat(values[..., j], firsts) for values in (matches, power))
        squares.append((abs(match) ** 2 / (held + 1e-30)).sum() - _TOLERANCE * totals[j])
        counts.append(match.size)
    firsts = np.append(0, 2 ** np.arange(int(np.log2(len(order) - 0.5)) + 1))
    square, count = (np.add.reduceat(values, firsts).cumsum() for values in (squares, counts))
    match, held = (np.add.reduceat(values[order], firsts) for values in (matches.real.sum(axis=(0, 1)), totals))
    together = abs(match) / np.sqrt(held + _TOLERANCE * held**2 + 1e-30)
    return float(max(gaussian_sigmas(square.clip(0) / (2 * count), count).max(), together.max()))


def residual_sigmas(signal: np.ndarray, residual: np.ndarray) -> float:
    """By how much the residual exceeds noise. Both are sums along harmonics, as (block, 2, harmonic)."""
    return max(_sigmas(signal, residual, power) - margin for power, margin in _PIECES)


def _tracks_left(observed: Observed, residual: np.ndarray, tracks: Sequence[Curve]) -> int:
    exposure, left = Exposure(residual.shape[1], observed.window.weight), 0
    exposure.empty_gaps(residual)
    for number, track in enumerate(tracks):
        if track.evidence > _SURE_EVIDENCE or not number:
            along = Heterodyne(track.edges_s, track.spline, observed.record.cadence_s, residual, exposure)
            left += along.powers(along.sums(residual)).sum() > _MOST_LEFT + _MOST_SHARE_LEFT * track.snr**2
    return int(left)


def residuals_of(observed: Observed, likelihood: Likelihood, tracks: Sequence[Curve]) -> Residuals:
    """Of the source that the likelihood starts from."""
    signal = likelihood.model.signal(likelihood.start)
    residual = observed.window.white - observed.whitened(observed.signal(likelihood.source(likelihood.start)))
    support = np.sort((signal.conj() * (likelihood.sums - signal / 2)).real.sum(axis=(0, 1)))[:-2].sum()
    return Residuals(
        residual_sigmas(signal, likelihood.residual), _tracks_left(observed, residual, tracks), float(support)
    )
