"""LISA, with the noise of the paper's Eq. 4."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from decode_ray.config.physics import Instrument
    from decode_ray.physics.orbits import Orbits

DESIGN = {"arm_length_m": 2.5e9, "oms_noise_m": 15e-12, "acceleration_noise_m_s2": 3e-15}
_SHIPPED_S = 1820 * 86400  # the length of lisatools' equal-arm file


def noise_shapes(frequency_hz: Any) -> tuple[Any, Any]:
    f = frequency_hz
    return 1 + (2e-3 / f) ** 4, (1 + (0.4e-3 / f) ** 2) * (1 + (f / 8e-3) ** 4)


def orbits(instrument: "Instrument", duration_s: float) -> "Orbits":
    from decode_ray.physics.orbits import heliocentric, shipped

    is_shipped = instrument.arm_length_m == DESIGN["arm_length_m"] and duration_s < _SHIPPED_S
    if instrument.orbit == "esa-trailing" or (instrument.orbit == "equal-arm" and is_shipped):
        return shipped(instrument, duration_s)
    return heliocentric(instrument, duration_s, lead=0.0)
