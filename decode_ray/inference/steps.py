"""The steps of a fit, each a second or a few of one core. They give arrays, so they can be shared out and stored."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from decode_ray.errors import SourceError
from decode_ray.features.inspirals import Curve
from decode_ray.inference import labelling, posterior
from decode_ray.inference.labelling import Guess
from decode_ray.inference.likelihood import Likelihood, inner_product
from decode_ray.inference.maximum import Maximum, log_likelihood, maximise, maximise_outwards
from decode_ray.inference.model import Model
from decode_ray.inference.observed import Observed
from decode_ray.inference.orientation import orient
from decode_ray.inference.parameters import PHASE, source_of
from decode_ray.inference.phasing import Phased, follow_phases
from decode_ray.inference.ranges import ranges_of
from decode_ray.inference.residuals import residuals_of
from decode_ray.inference.track_points import TrackPoints

type Step = Callable[..., Sequence[Any]]  # from an `Observed` and further arguments, to arrays and numbers

_FIRST_HARMONICS, _FIRST_LEFT_OUT = 48, 0.02
_MOST_POLISHES, _POLISHED = 4, 0.1
_LEAST_START = 0.8  # of the first maximum's log-likelihood
_HOPELESS_LOSS, _HOPELESS_SHARE = 25.0, 0.01  # of log-likelihood, below the best maximum of one orbit


class Runner(Protocol):
    def __call__(self, step: Step, observed: Observed, arguments: Sequence[tuple[Any, ...]]) -> list[list[np.ndarray]]:
        """What the step gives for each of the arguments, in order."""


def run_step(step: Step, observed: Observed, arguments: tuple[Any, ...]) -> list[np.ndarray]:
    """It gives nothing if it strays to an orbit that the waveform does not hold."""
    try:
        return [np.asarray(part) for part in step(observed, *arguments)]
    except (SourceError, np.linalg.LinAlgError):
        return []


def in_turn(step: Step, observed: Observed, arguments: Sequence[tuple[Any, ...]]) -> list[list[np.ndarray]]:
    return [run_step(step, observed, one) for one in arguments]


def label(observed: Observed, points: TrackPoints, count: int) -> Sequence[Any]:
    """The ranges, and then each field of the guesses."""
    trials = labelling.label_tracks(points, observed.tables)
    return ranges_of(trials), *zip(*(labelling.best_guesses(trials, count) if trials else []), strict=True)


def phase(observed: Observed, points: TrackPoints, guess: Guess, reference_s: float) -> Sequence[Any]:
    return follow_phases(observed, points, guess, reference_s)


def maxima(observed: Observed, phased: Phased, reference_s: float) -> Sequence[Any]:
    """The values of the maxima that this orbit leads to, and their log-likelihoods."""
    found: list[Maximum] = []
    highest = -np.inf
    for values in orient(observed, phased, reference_s):
        model = Model(observed, values, reference_s, _FIRST_HARMONICS, _FIRST_LEFT_OUT)
        sums = model.blocks.sums(observed.window.white, observed.window.weight, model.numbers)
        if found and log_likelihood(model.signal(values), sums) < _LEAST_START * found[0].log_likelihood:
            break
        found.append(best := maximise(model, sums, values))
        # Half a polar cycle changes only the harmonics of odd k, which may be too faint to tell on the grid.
        turned = best.values + np.pi * np.eye(len(values))[PHASE + 1]
        found.append(maximise(model, sums, turned, rounds=2))
        if (leader := max(found, key=lambda one: one.log_likelihood)).log_likelihood > highest + _HOPELESS_LOSS:
            found.append(maximise_outwards(model, sums, leader.values))
            highest = max(leader.log_likelihood, found[-1].log_likelihood)
    least = max(one.log_likelihood for one in found) * (1 - _HOPELESS_SHARE) - _HOPELESS_LOSS
    kept = [one.values for one in found if one.log_likelihood > least]
    signals = (observed.whitened(observed.signal(source_of(values, reference_s, observed.tables))) for values in kept)
    return kept, [inner_product(signal, observed.window.white - signal / 2) for signal in signals]


def polish(observed: Observed, values: np.ndarray, reference_s: float, tracks: Sequence[Curve]) -> Sequence[Any]:
    """The maximum of the whole signal's likelihood: its values, height and precision, its SNR, and its residuals."""
    for rounds_left in range(_MOST_POLISHES - 1, -1, -1):
        likelihood = Likelihood(observed, values, reference_s)
        if likelihood.maximum.log_likelihood < likelihood(values) + _POLISHED or not rounds_left:
            break
        values = likelihood.maximum.values
    return (
        values,
        likelihood(values),
        likelihood.maximum.precision,
        likelihood.snr,
        residuals_of(observed, likelihood, tracks),
    )


def chain(observed: Observed, values: np.ndarray, reference_s: float, seed: int) -> Sequence[Any]:
    return posterior.sample(Likelihood(observed, values, reference_s), seed)
