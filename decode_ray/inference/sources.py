"""Every source of a record: the loudest is fitted and taken out, and what is left is searched again."""

from collections.abc import Callable
from typing import NamedTuple

import threadpoolctl

from decode_ray.config.physics import Simulation, Source
from decode_ray.detection.candidates import Candidate
from decode_ray.detection.detector import Detector
from decode_ray.detection.scan import scan
from decode_ray.errors import UserError
from decode_ray.inference.fitting import Fit
from decode_ray.inference.observed import Observed, simulation_of
from decode_ray.inference.steps import Runner, in_turn
from decode_ray.simulation.record import Record


class OutOfTime(Exception):
    """A runner raises it in place of beginning a further step."""


class Estimated(NamedTuple):
    candidate: Candidate
    fit: Fit

    @property
    def source(self) -> Source | None:
        """The best that was found, even if it has not converged."""
        return self.fit.source(self.fit.solutions[0].values) if self.fit.solutions else None

    @property
    def snr(self) -> float:
        """That of the source, or else of the candidate's tracks."""
        return self.fit.solutions[0].snr if self.fit.converged else self.candidate.finding.snr


def _is_listed(candidate: Candidate, listed: list[Candidate]) -> bool:
    tracks = (track for one in listed for track in one.finding.tracks)
    return any(track.meets(own) for track in tracks for own in candidate.finding.tracks[:2])


def fit_sources[T](
    detector: Detector,
    record: Record,
    simulation: Simulation,
    fpr: float,
    describe: Callable[[Estimated], T],
    unit: float | None = None,
    runner_for: Callable[[int, Candidate], Runner] = lambda *_: in_turn,
) -> tuple[list[T], Record]:
    """What `describe` makes of each source, loudest first, and the record without those that converged.

    The fits themselves are not kept, since each holds several copies of the record.
    """
    listed: list[Candidate] = []
    described: list[tuple[float, T]] = []
    waiting, observed, is_late = list(scan(detector, record, fpr).candidates), None, False
    if waiting:
        try:
            simulation, unit = simulation_of(record, simulation, unit)
        except UserError as error:
            raise UserError(f"it holds a candidate, which cannot be fitted: {error}") from None
    while waiting:
        waiting.remove(candidate := max(waiting, key=lambda one: one.finding.snr))
        listed.append(candidate)
        observed = observed or Observed.of(record, simulation, unit or 1.0)
        one = Estimated(candidate, Fit(observed, candidate.finding.tracks))
        try:
            with threadpoolctl.threadpool_limits(1):  # its matrices are small
                if not is_late:
                    one.fit.run(runner_for(len(listed), candidate))
        except OutOfTime:
            is_late = True
        described.append((one.snr, describe(one)))
        if one.fit.converged and one.source:
            record, observed = observed.without(one.source), None
            del one
            waiting = [other for other in scan(detector, record, fpr).candidates if not _is_listed(other, listed)]
    return [description for _, description in sorted(described, key=lambda pair: -pair[0])], record
