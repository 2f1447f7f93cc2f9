"""Sources drawn from the prior."""

import math

import numpy as np

from decode_ray.config.physics import Prior, Simulation, Source
from decode_ray.errors import UserError
from decode_ray.physics.constants import SUN_MASS_S

_SLOWEST_ORBIT_HZ = 2.5e-7  # below this the TDI signal is so small a difference that lisa-on-gpu's rounding shows
# The most, in Nyquist frequencies, at which a circular orbit may start to radiate. Beyond the first figure, little but
# the filters' leakage is left in the band. The second lets the paper's masses through at the longest cadence.
_FASTEST_HARMONIC, _FASTEST_OF_THE_PAPER = 0.7, 1.35


def check_prior(prior: Prior, simulation: Simulation) -> None:
    """Refuse a prior that holds orbits outside the band in which the two engines agree."""
    if simulation.waveform.family == "custom":
        return
    slowest_hz, fastest_hz = (
        1 / (math.tau * 10 ** prior.log10_mass_msun[end] * SUN_MASS_S * prior.p0[end] ** 1.5) for end in (1, 0)
    )
    if slowest_hz < _SLOWEST_ORBIT_HZ:
        most = prior.log10_mass_msun[1] + math.log10(slowest_hz / _SLOWEST_ORBIT_HZ)
        raise UserError(
            f"prior.log10_mass_msun: its slowest orbit, at {slowest_hz:.2g} Hz, is below the {_SLOWEST_ORBIT_HZ:g} Hz "
            f"that can be simulated: end it at {math.floor(100 * most) / 100:g}, or lower prior.p0"
        )
    limit = _FASTEST_HARMONIC if prior.log10_mass_msun[0] < Prior().log10_mass_msun[0] else _FASTEST_OF_THE_PAPER
    if (excess := 2 * fastest_hz / simulation.sampling.nyquist_hz / limit) > 1:
        least = prior.log10_mass_msun[0] + math.log10(excess)
        raise UserError(
            f"prior.log10_mass_msun: its fastest orbit radiates at {2 * fastest_hz:.2g} Hz, too high for the Nyquist "
            f"frequency of {simulation.sampling.nyquist_hz:.2g} Hz: start it at {math.ceil(100 * least) / 100:g}, "
            "raise prior.p0, or shorten sampling.cadence_s"
        )


def draw_source(prior: Prior, rng: np.random.Generator) -> Source:
    """A source at 1 Gpc, with each parameter uniform between its bounds in `prior`."""
    values = {name: rng.uniform(*bounds) for name, bounds in prior}
    return Source(mass_msun=10 ** values.pop("log10_mass_msun"), **values)
