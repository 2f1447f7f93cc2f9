"""Taiji: longer arms than LISA's, and less metrology noise."""

import math
from typing import TYPE_CHECKING

from decode_ray.physics.instruments import lisa

if TYPE_CHECKING:
    from decode_ray.config.physics import Instrument
    from decode_ray.physics.orbits import Orbits

DESIGN = {"arm_length_m": 3e9, "oms_noise_m": 8e-12, "acceleration_noise_m_s2": 3e-15}
_LEAD = math.radians(40)  # Taiji flies 20° ahead of the Earth, and LISA 20° behind

noise_shapes = lisa.noise_shapes


def orbits(instrument: "Instrument", duration_s: float) -> "Orbits":
    from decode_ray.physics.orbits import heliocentric, shipped

    if instrument.orbit == "esa-trailing":
        return shipped(instrument, duration_s)
    return heliocentric(instrument, duration_s, _LEAD)
