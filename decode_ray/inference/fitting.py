"""One candidate's fit: its guesses are followed a few at a time, until one leaves nothing but noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from decode_ray.config.physics import Source
from decode_ray.features.inspirals import Curve
from decode_ray.inference import steps
from decode_ray.inference.inspiral import Inspiral
from decode_ray.inference.labelling import Guess
from decode_ray.inference.model import Model
from decode_ray.inference.observed import Observed
from decode_ray.inference.parameters import BOX, THETA, VIEW, source_of, unwrapped
from decode_ray.inference.phasing import Phased
from decode_ray.inference.posterior import Chain
from decode_ray.inference.ranges import ranges_of
from decode_ray.inference.residuals import Residuals
from decode_ray.inference.steps import Runner
from decode_ray.inference.track_points import POINTS, track_points

_BATCHES = 8, 16, 24  # of guesses
_MOST_ORBITS, _MOST_MAXIMA = 4, 6  # of a batch, that go on
_ORBIT_LOSS, _ORBIT_SHARE = 10.0, 0.015  # of evidence below the best orbit's, within which another goes on
_SAME_ORBIT = np.array([4e-3, 4e-3, 6e-3, 1e-3, 0.015, 3e3])
_RIVAL_LOSS, _FIRST_LOSS, _FIRST_SHARE = 12.0, 20.0, 0.01  # of log-likelihood, after polishing and before
_SAME_MAXIMUM = 8.0  # χ²
_OTHER_SOURCE, _DOUBT = 0.1, 5.0  # a rival whose masses differ by this share, and that is this near, leaves doubt
_CHAINS, _LEAST_WEIGHT, _SAMPLES = 4, 0.02, 2000


class Solution(NamedTuple):
    values: np.ndarray  # of `parameters.NAMES`
    log_likelihood: float
    precision: np.ndarray
    snr: float
    residuals: Residuals

    @property
    def log_evidence(self) -> float:
        """By Laplace's approximation, up to a constant."""
        isotropy = math.log(math.sin(self.values[THETA]) * math.sin(self.values[VIEW]))
        return self.log_likelihood + isotropy - float(np.linalg.slogdet(self.precision)[1]) / 2

    def is_at(self, values: np.ndarray) -> bool:
        """Whether these values lie on this maximum. Its ridge is bent, so each value is judged by itself."""
        offsets = (unwrapped(values, self.values) - self.values) / BOX.widths
        return bool((offsets**2 / np.diag(np.linalg.inv(self.precision))).max() < _SAME_MAXIMUM)


class Harmonics(NamedTuple):
    numbers: np.ndarray  # (harmonic, 3): m, k and n
    times_s: np.ndarray
    frequencies_hz: np.ndarray  # (harmonic, time)
    snrs: np.ndarray  # that the fit gives each
    matched_snrs: np.ndarray  # that the record has along each, to within 1


def _untried(orbits: list[Phased], tried: list[Phased]) -> list[Phased]:
    """The best orbit that is unlike those tried, and the few that come near it."""
    new: list[Phased] = []
    for orbit in sorted(orbits, key=lambda orbit: -orbit.evidence):
        is_near = not new or orbit.evidence > new[0].evidence * (1 - _ORBIT_SHARE) - _ORBIT_LOSS
        if is_near and not any((abs(orbit.orbit - one.orbit) < _SAME_ORBIT).all() for one in tried + new):
            new.append(orbit)
    return new[:_MOST_ORBITS]


@dataclass
class Fit:
    """What is known of one candidate so far. `run` fills it in, and may be stopped at any step."""

    observed: Observed
    tracks: Sequence[Curve]
    reference_s: float = 0.0
    ranges: np.ndarray = field(default_factory=lambda: ranges_of(None))
    solutions: list[Solution] = field(default_factory=list)  # the best, and then its rivals
    posterior: Chain | None = None
    is_labelled: bool = False  # whether the ranges are those of its tracks
    is_finished: bool = False

    @property
    def _is_cut_out(self) -> bool:
        return not self.solutions and all(self.observed.window.mostly_cut(track.edges_s) for track in self.tracks)

    @property
    def fault(self) -> str | None:
        """Why it has not converged."""
        if self._is_cut_out:
            return "its tracks lie in bursts that were cut out as glitches"
        if not self.solutions:
            return "no inspiral was found that has its tracks"
        best, *rivals = self.solutions
        for rival in rivals:
            is_other = abs(rival.values - best.values)[:2].max() > _OTHER_SOURCE
            if is_other and rival.log_likelihood > best.log_likelihood - _DOUBT and not best.residuals.fault:
                return "a source of other masses fits as well"
        return best.residuals.fault

    @property
    def converged(self) -> bool:
        return self.posterior is not None

    @property
    def statistic(self) -> float | None:
        """The best solution's log Bayes factor against noise, up to a constant."""
        return self.solutions[0].log_evidence if self.solutions else None

    def loudest_harmonics(self, count: int) -> Harmonics:
        """Those of the best solution."""
        values, window = self.solutions[0].values, self.observed.window
        model = Model(self.observed, values, self.reference_s, count, 0)
        frequencies_hz = Inspiral(values, self.observed.tables).frequencies_hz(model.blocks.times_s)
        signal, sums = model.signal(values), model.blocks.sums(window.white, window.weight, model.numbers)
        snrs = np.linalg.norm(signal, axis=(0, 1)) + 1e-30
        matches = (signal.conj() * sums).real.sum(axis=(0, 1))
        return Harmonics(model.numbers, model.blocks.times_s, model.numbers @ frequencies_hz, snrs, matches / snrs)

    def source(self, values: np.ndarray) -> Source:
        return source_of(values, self.reference_s, self.observed.tables)

    def _polish(self, runner: Runner, starts: Sequence[np.ndarray]) -> None:
        results = runner(steps.polish, self.observed, [(values, self.reference_s, self.tracks) for values in starts])
        found = [
            Solution(values, float(height), precision, float(snr), Residuals(left[0], int(left[1]), left[2]))
            for values, height, precision, snr, left in filter(None, results)
        ]
        ranked, self.solutions = sorted(self.solutions + found, key=lambda one: -one.log_likelihood), []
        for one in ranked:
            is_new = not any(other.is_at(one.values) for other in self.solutions)
            if is_new and one.log_likelihood > ranked[0].log_likelihood - _RIVAL_LOSS:
                self.solutions.append(one)

    def _starts(self, runner: Runner, observed: Observed, orbits: list[Phased]) -> list[tuple[float, np.ndarray]]:
        """The distinct maxima that these orbits lead to, best first."""
        results = runner(steps.maxima, observed, [(orbit, self.reference_s) for orbit in orbits])
        found = [
            pair for values, heights in filter(None, results) for pair in zip(heights.tolist(), values, strict=True)
        ]
        starts: list[tuple[float, np.ndarray]] = []
        for height, values in sorted(found, key=lambda pair: -pair[0]):
            if all((abs(unwrapped(values, other) - other) / BOX.widths).max() > 0.05 for _, other in starts):
                starts.append((height, values))
        return starts

    def _search(self, runner: Runner) -> None:
        first, points = self.observed, track_points(self.tracks, self.observed.response)
        self.reference_s = float(points.times_s[0, POINTS // 2])
        self.ranges, *columns = runner(steps.label, first, [(points, sum(_BATCHES))])[0] or [self.ranges]
        guesses = list(map(Guess._make, zip(*columns, strict=True)))
        self.is_labelled = bool(guesses)
        orbits: list[Phased] = []
        tried: list[Phased] = []
        highest = -math.inf
        for batch in np.split(np.arange(len(guesses)), np.cumsum(_BATCHES[:-1])):
            results = runner(steps.phase, first, [(points, guesses[i], self.reference_s) for i in batch])
            orbits += map(Phased._make, filter(None, results))
            tried += (new := _untried(orbits, tried))
            if not (starts := self._starts(runner, first, new)):
                continue
            if starts[0][0] > highest + _FIRST_LOSS:  # so the noise is fitted afresh, and earlier fits cannot compete
                self.observed, self.solutions = first.refitted(self.source(starts[0][1])), []
            highest = max(highest, starts[0][0])
            least = highest * (1 - _FIRST_SHARE) - _FIRST_LOSS
            self._polish(runner, [values for height, values in starts[:_MOST_MAXIMA] if height > least])
            if not self.fault:
                return

    def _sample(self, runner: Runner) -> None:
        """Each maximum has its own chains, and as many of the samples as its evidence earns."""
        weights = np.array([one.log_evidence for one in self.solutions])
        weights = np.exp(weights - weights.max())
        weights *= weights > _LEAST_WEIGHT * weights.sum()
        counts = np.ceil(_CHAINS * weights / weights.sum() - 1e-9).astype(int)
        owners = np.repeat(np.arange(len(weights)), counts)
        arguments = [(self.solutions[owner].values, self.reference_s, seed) for seed, owner in enumerate(owners)]
        results = runner(steps.chain, self.observed, arguments)
        if not (
            chains := [
                (weights[i] / counts[i], Chain._make(one)) for i, one in zip(owners, results, strict=True) if one
            ]
        ):
            return
        shares = np.array([share for share, _ in chains]) / sum(share for share, _ in chains)
        rng, parts = np.random.default_rng(0), []
        for share, (_, one) in zip(shares, chains, strict=True):
            parts.append(rng.permutation(np.column_stack(one[:2]))[: round(share * _SAMPLES)])
        drawn = rng.permutation(np.concatenate(parts))
        effective = 1 / sum(
            share**2 / min(one.effective, len(one.samples)) for share, (_, one) in zip(shares, chains, strict=True)
        )
        self.posterior = Chain(unwrapped(drawn[:, :-1], self.solutions[0].values), drawn[:, -1], float(effective))

    def run(self, runner: Runner = steps.in_turn) -> None:
        if not self._is_cut_out:
            self._search(runner)
        if not self.fault:
            self._sample(runner)
        self.is_finished = True
