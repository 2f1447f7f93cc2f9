"""Instruments. Each module here is one, by its own name.

The settings read an instrument's `DESIGN`, so its module imports nothing heavy until `orbits` is called.
"""

from typing import TYPE_CHECKING, Any, Protocol

from decode_ray.config import parts

if TYPE_CHECKING:
    from decode_ray.config.physics import Instrument
    from decode_ray.physics.orbits import Orbits


class Design(Protocol):
    DESIGN: dict[str, float]  # the defaults of arm_length_m, oms_noise_m and acceleration_noise_m_s2

    def noise_shapes(self, frequency_hz: Any) -> tuple[Any, Any]:
        """The spectra of the metrology's displacement and of a test mass's acceleration, over their levels squared."""

    def orbits(self, instrument: "Instrument", duration_s: float) -> "Orbits":
        """The built-in orbit that `instrument.orbit` names, for at least `duration_s`."""


def design_of(instrument: "Instrument") -> Design:
    design: Design = parts.load(parts.INSTRUMENTS, instrument.name)
    return design
