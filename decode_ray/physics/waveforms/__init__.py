"""Waveform families: from a source to its two polarisations. Each module here is one family, by its own name."""

from typing import Protocol

from decode_ray.config import parts
from decode_ray.config.physics import Simulation, Source
from decode_ray.physics.strain.forms import MARGIN_S, Inspiral, SampledStrain


class Family(Protocol):
    def waveform(self, source: Source, duration_s: float, simulation: Simulation) -> Inspiral | SampledStrain:
        """The waveform from t = 0 to `duration_s` or the plunge. Raises `SourceError` for a source that has none."""


def make_waveform(source: Source, simulation: Simulation) -> Inspiral | SampledStrain:
    """The source's waveform in the family that `simulation` names, for a little longer than the record."""
    family: Family = parts.load(parts.WAVEFORMS, simulation.waveform.family)
    return family.waveform(source, simulation.sampling.duration_s + MARGIN_S, simulation)
