"""Waveform families: from a source to its two polarisations. Each module here is one family, by its own name."""

from typing import Protocol, runtime_checkable

from decode_ray.config import parts
from decode_ray.config.physics import Plunge, Simulation, Source
from decode_ray.errors import SourceError
from decode_ray.physics.strain.forms import MARGIN_S, Strain

# p, e and Y. A family that `STARTS_LATE` may add the `start_years` at which the source has them.
type Orbit = tuple[float, ...]


class Family(Protocol):
    def waveform(self, source: Source, duration_s: float, simulation: Simulation) -> Strain:
        """The waveform from t = 0 to `duration_s` or the plunge. Raises `SourceError` for a source that has none."""


@runtime_checkable
class Reversible(Protocol):
    """A family that can take a source at its plunge."""

    def start(self, source: Source, plunge: Plunge, simulation: Simulation) -> Orbit:
        """The orbit at t = 0 from which the source's masses and spin come to this plunge."""


@runtime_checkable
class NeedsInputs(Protocol):
    """A family that depends on the user's files or code."""

    def check(self, simulation: Simulation) -> None:
        """Raise `UserError` if they cannot serve."""


def family_of(simulation: Simulation) -> Family:
    family: Family = parts.load(parts.WAVEFORMS, simulation.waveform.family.partition(":")[0])
    return family


def check_family(simulation: Simulation) -> None:
    """Refuse, before any work, a family whose files or code cannot serve."""
    if isinstance(family := family_of(simulation), NeedsInputs):
        family.check(simulation)


def make_waveform(source: Source, simulation: Simulation) -> Strain:
    """The source's waveform in the family that `simulation` names, for a little longer than the record."""
    family = family_of(simulation)
    if source.start_years and not getattr(family, "STARTS_LATE", False):
        raise SourceError(f"the {simulation.waveform.family} waveform starts at t = 0, so start_years must be 0")
    return family.waveform(source, simulation.sampling.duration_s + MARGIN_S, simulation)
