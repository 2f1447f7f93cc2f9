"""Samples of the posterior about one maximum, from emcee, in coordinates in which it is nearly a standard normal."""

import itertools
from typing import NamedTuple

import emcee
import numpy as np

from decode_ray.inference.likelihood import Likelihood
from decode_ray.inference.maximum import phase_metric
from decode_ray.inference.parameters import BOX

_WALKERS, _FIRST_STEPS, _STEPS, _THINNING = 32, 50, 110, 5
_SOFT, _BENDING_DRAWS = 3, 48
_TERMS = [list(term) for degree in (2, 3) for term in itertools.combinations_with_replacement(range(_SOFT), degree)]
_POWERS = np.array([np.bincount(term, minlength=_SOFT) for term in _TERMS])
_TAILS = 8  # the degrees of freedom of the Student's law that proposes independent points


class Chain(NamedTuple):
    samples: np.ndarray  # (sample, value)
    log_likelihoods: np.ndarray
    effective: float  # the number of independent samples, for the value that has fewest


class _Coordinates:
    """The orbit's three least certain combinations come first. Along them the posterior is a thin, bent ridge.

    So the other coordinates are shifted by a cubic in those three, which keeps the phases on a straight line. Such a
    shift changes no volume.
    """

    def __init__(self, likelihood: Likelihood, rng: np.random.Generator) -> None:
        model, best = likelihood.model, likelihood.maximum
        covariance, turn = np.linalg.inv(best.precision), np.eye(len(best.values))
        turn[:6, :6] = np.linalg.eigh(covariance[:6, :6])[1][:, ::-1]
        # By the precision's own factor, since the covariance is too thin to be factored.
        factor = np.linalg.cholesky((turn.T @ best.precision @ turn)[::-1, ::-1])
        root = turn @ np.linalg.inv(factor.T)[::-1, ::-1]
        self._centre, self._root = best.values, BOX.widths[:, None] * root
        signal, _, slopes = model.linearised(best.values)
        slopes, here = slopes @ root, model.phases(best.values)
        pulls = np.einsum("bik,kbu->ibu", phase_metric(signal, model.numbers), slopes[..., _SOFT:])
        pulls = pulls @ np.linalg.inv(
            np.tensordot(pulls, slopes[..., _SOFT:], ((0, 1), (0, 1))) + 0.01 * np.eye(pulls.shape[2])
        )
        softs, shifts = [np.zeros(_SOFT)], [np.zeros(len(root) - _SOFT)]
        for soft in 1.5 * rng.standard_normal((_BENDING_DRAWS, _SOFT)):
            shift = shifts[0]
            for _ in range(4):
                if not np.isfinite(likelihood.log_prior(values := self._centre + self._root @ np.append(soft, shift))):
                    break
                shift = shift - np.tensordot(
                    model.phases(values) - here - slopes @ np.append(soft, 0 * shift), pulls, 2
                )
            else:
                softs, shifts = [*softs, soft], [*shifts, shift]
        self._cubic = np.linalg.lstsq((np.array(softs)[:, None] ** _POWERS).prod(axis=2), np.array(shifts), 1e-3)[0]

    def __call__(self, point: np.ndarray) -> np.ndarray:
        shift = (point[:_SOFT] ** _POWERS).prod(axis=1) @ self._cubic
        return np.asarray(self._centre + self._root @ point + self._root[:, _SOFT:] @ shift)


def _moves(centre: np.ndarray, root: np.ndarray) -> list[tuple[emcee.moves.Move, float]]:
    """Independent draws about `centre`, which cross a Gaussian posterior at once, and moves that suit any other."""

    def log_density(points: np.ndarray) -> np.ndarray:
        return (
            -(_TAILS + len(centre))
            / 2
            * np.log1p((np.linalg.solve(root, (points - centre).T) ** 2).sum(axis=0) / _TAILS)
        )

    def propose(points: np.ndarray, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
        draws = random.standard_normal(points.shape) / np.sqrt(random.chisquare(_TAILS, (len(points), 1)) / _TAILS)
        return (new := centre + draws @ root.T), log_density(points) - log_density(new)

    return [(emcee.moves.MHMove(propose), 0.55), (emcee.moves.DEMove(), 0.45)]


def sample(likelihood: Likelihood, seed: int) -> Chain:
    rng = np.random.default_rng(seed)
    coordinates, size = _Coordinates(likelihood, rng), len(likelihood.names)

    def log_posterior(point: np.ndarray) -> float:
        return likelihood(values := coordinates(point)) + likelihood.log_prior(values)

    def run(state: emcee.State, centre: np.ndarray, root: np.ndarray, steps: int) -> emcee.EnsembleSampler:
        sampler = emcee.EnsembleSampler(_WALKERS, size, log_posterior, moves=_moves(centre, root))
        sampler.run_mcmc(state, steps, skip_initial_state_check=True)
        return sampler

    # The likeliest of a first few draws begin it, since some fall outside the prior, or off the ridge.
    points = rng.standard_normal((4 * _WALKERS, size)) * rng.uniform(0.3, 1, (4 * _WALKERS, 1))
    merits = np.array([log_posterior(point) + point @ point / 2 for point in points])
    state = emcee.State(points[np.argsort(-merits)[:_WALKERS]], random_state=np.random.RandomState(seed).get_state())
    first = run(state, np.zeros(size), 0.9 * np.eye(size), _FIRST_STEPS)
    seen = first.get_chain(discard=_FIRST_STEPS // 3, flat=True)
    root = np.linalg.cholesky(0.7 * np.cov(seen.T) + 0.2 * np.eye(size))
    last = run(first.get_last_sample(), seen.mean(axis=0), root, _STEPS)
    samples = np.array([coordinates(point) for point in last.get_chain(thin=_THINNING, flat=True)])
    priors = np.array([likelihood.log_prior(values) for values in samples])
    # Walkers that mix well have means that scatter as those of so many independent samples do.
    steps = last.get_chain()
    effective = _WALKERS * float((steps.var(axis=(0, 1)) / steps.mean(axis=0).var(axis=0, ddof=1)).min())
    return Chain(samples, last.get_log_prob(thin=_THINNING, flat=True) - priors, effective)
