"""Settings of what a real record has and ideal noise lacks. They combine freely, and each record draws its own."""

from typing import Annotated

from pydantic import Field

from decode_ray.config.base import Frozen, setting

Factor = Annotated[float, Field(ge=0.01, le=100)]
Spread = Annotated[float, Field(ge=1, le=100)]


class Disturbances(Frozen):
    """What a record has beyond ideal noise. The defaults add nothing."""

    design_spread: Spread = setting(1.0, "the two design noise levels each lie within this factor of their value")
    link_spread: Spread = setting(1.0, "each link's metrology and test-mass noise lies within this factor of the rest")
    noisy_test_mass: Factor = setting(1.0, "the noise of one of the six test masses, over that of the others")
    correlation: float = setting(0.0, "correlation of A and E, on top of what unequal links give", ge=-0.99, le=0.99)
    red_noise_hz: float = setting(0.0, "below this, the noise's spectrum rises by a further f^-6", ge=0, le=1e-3)
    step: Factor = setting(1.0, "the noise's amplitude in the second half of the record, over that in the first")
    loud_week: Factor = setting(1.0, "the noise's amplitude in one week, over that in the rest")
    rise: Factor = setting(1.0, "the noise's amplitude at the end over that at the start, changing evenly")
    modulated_foreground: bool = setting(False, "the Galactic foreground, whose level changes twice a year")
    gaps: float = setting(0.0, "share of the time that is lost to gaps", ge=0, le=0.45)
    glitches: int = setting(0, "glitches of SNR 20 to 2,000", ge=0, le=1000)
    binaries: int = setting(0, "Galactic binaries of SNR 7 to 200, at 0.4 to 10 mHz", ge=0, le=250)
    lines: int = setting(0, "instrumental lines of SNR 10 to 200, at 0.1 to 20 mHz", ge=0, le=250)
    massive_binaries: int = setting(0, "chirps of massive black holes that merge, of SNR 10 to 1,000", ge=0, le=250)
    stellar_binaries: int = setting(
        0, "chirps of stellar-mass black holes from 5 to 25 mHz, of SNR 5 to 50", ge=0, le=250
    )
