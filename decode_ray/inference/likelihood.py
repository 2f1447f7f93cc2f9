"""The likelihood of the sources near one, along its harmonics, in about a millisecond."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from decode_ray.config.physics import Source
from decode_ray.config.settings import Settings
from decode_ray.errors import SourceError
from decode_ray.inference import parameters
from decode_ray.inference.inspiral import Inspiral
from decode_ray.inference.maximum import Maximum, log_likelihood, maximise
from decode_ray.inference.model import Model, as_parts
from decode_ray.inference.observed import Observed, simulation_of
from decode_ray.inference.parameters import BOX, THETA, VIEW
from decode_ray.physics.sources import parse_source
from decode_ray.simulation.own_noise import check_unit
from decode_ray.simulation.record import Record

_HARMONICS, _LEFT_OUT = 192, 0.3  # the second is an SNR²


def inner_product(one: np.ndarray, other: np.ndarray) -> float:
    """Of two whitened series."""
    return float(np.einsum("cs,cs->", one, other, dtype=np.float64))


class Likelihood:
    """Call it with the fourteen values of `names` for the log-likelihood ratio of that source against noise alone.

    The first source's whole signal is taken out of the record. Another source differs from it only along the loudest
    harmonics, by a factor that changes slowly, so the residual is summed along those once. That holds for sources
    whose phases stay within some radians of the first's, as all in its posterior do. Gaps and the fitted noise are in
    it. It can be pickled, for a sampler's pool of processes.

    Attributes:
        names: Of the values. Masses are in solar masses and the distance in gigaparsecs, before the natural logarithm.
        start: The first source's values.
        snr: Its SNR in this record.
        reference_s: The time at which the three phases hold.
    """

    names = parameters.NAMES

    def __init__(self, observed: Observed, start: np.ndarray, reference_s: float) -> None:
        self.start, self.reference_s, self._tables = start, reference_s, observed.tables
        white, signal = observed.window.white, observed.whitened(observed.signal(self.source(start)))
        self.snr = math.sqrt(inner_product(signal, signal))
        self.model = Model(observed, start, reference_s, _HARMONICS, _LEFT_OUT / (self.snr**2 + 1))
        self.residual = self.model.blocks.sums(white - signal, observed.window.weight, self.model.numbers)
        self.sums = self.residual + (own := self.model.signal(start))
        self._parts = as_parts(self.sums).reshape(len(own), 4, -1)
        self._offset = inner_product(white, signal) - self.snr**2 / 2 - log_likelihood(own, self.sums)

    def __call__(self, values: np.ndarray) -> float:
        if not math.isfinite(self.log_prior(values := np.asarray(values, float))):
            return -math.inf
        try:
            parts = self.model.parts(values)
        except SourceError:
            return -math.inf
        return self._offset + float(np.einsum("bcj,bcj->b", parts, self._parts - parts / 2).sum(dtype=np.float64))

    def log_prior(self, values: np.ndarray) -> float:
        """Isotropic in the angles, and flat in the other values, up to a constant. It is −∞ outside their range."""
        if not ((values >= BOX.lowest) & (values <= BOX.highest)).all():
            return -math.inf
        return math.log(math.sin(values[THETA]) * math.sin(values[VIEW]))

    def source(self, values: np.ndarray) -> Source:
        """The source that these values stand for, which `simulate` takes with the kerr waveform."""
        return parameters.source_of(np.asarray(values, float), self.reference_s, self._tables)

    def values(self, source: Source) -> np.ndarray:
        """The inverse of `source`, with each angle as near to that of `start` as it can be."""
        return parameters.unwrapped(parameters.values_of(source, self.reference_s, self._tables), self.start)

    @functools.cached_property
    def maximum(self) -> Maximum:
        """The nearest one: its `values`, its `log_likelihood`, and the `covariance` of the Fisher matrix there."""
        best = maximise(self.model, self.sums, self.start)
        return best._replace(log_likelihood=best.log_likelihood + self._offset)


def likelihood_near(
    record: Record, source: Source | Mapping[str, Any], settings: Settings | None = None, unit: float | None = None
) -> Likelihood:
    """The likelihood of the sources near this one, with the kerr waveform, for a sampler of your own.

    Args:
        record: A and E. Its first sample is t = 0 of the source and of the constellation's orbit.
        source: One that fits the record, such as `estimate` gives, or a mapping of its keys.
        settings: Those of the instrument.
        unit: The record's value for a fractional frequency of 1. By default it is told from the record's noise.
    """
    check_unit(unit)
    simulation, unit = simulation_of(record, (settings or Settings()).simulation, unit)
    source = source if isinstance(source, Source) else parse_source(source, "source", simulation)
    observed = Observed.of(record, simulation, unit)
    orbit = Inspiral(parameters.values_of(source, 0, observed.tables), observed.tables)
    reference_s = float(orbit.divided(observed.end_s, 2)[1])
    start = parameters.values_of(source, reference_s, observed.tables).clip(BOX.lowest, BOX.highest)
    return Likelihood(observed.refitted(source), start, reference_s)
