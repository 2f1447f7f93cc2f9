"""TianQin: a triangle about the Earth, whose plane stays fixed (Luo et al. 2016)."""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from decode_ray.config.physics import Instrument
    from decode_ray.physics.orbits import Orbits

DESIGN = {"arm_length_m": math.sqrt(3) * 1e8, "oms_noise_m": 1e-12, "acceleration_noise_m_s2": 1e-15}
_NORMAL = math.radians(90 + 4.7), math.radians(120.5)  # its ecliptic colatitude and longitude


def noise_shapes(frequency_hz: Any) -> tuple[Any, Any]:
    return 1 + 0 * frequency_hz, 1 + 1e-4 / frequency_hz


def orbits(instrument: "Instrument", duration_s: float) -> "Orbits":
    from decode_ray.errors import UserError
    from decode_ray.physics.orbits import geocentric

    if instrument.orbit != "equal-arm":
        raise UserError(f"instrument.orbit: TianQin's is equal-arm or a file, not {instrument.orbit}")
    return geocentric(instrument, duration_s, *_NORMAL)
