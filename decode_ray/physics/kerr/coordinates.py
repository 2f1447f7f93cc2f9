"""The range of the tables, and the coordinates in which fluxes and amplitudes are nearly polynomials.

They are the quantities of which a post-Newtonian series is made, and none refers to the separatrix: what a body
radiates depends on where it is, not on whether it is about to plunge. The inclination enters only as a x, so it has no
effect without spin. Each coordinate is scaled to run from about −1 to 1.
"""

import math

from decode_ray.compute.caching import scalar
from decode_ray.physics.kerr.geodesics import Geodesic, Motion

MOST_SPIN, MOST_ECCENTRICITY = 0.998, 0.8
PLUNGE_GAP = 0.002  # an inspiral ends this far above the separatrix in p, as in FEW 2
MOST_DEGREE = 20  # of a series in any one coordinate


@scalar
def spin_coordinate(a: float) -> float:
    return 2 * a * a - 1


@scalar
def flux_coordinates(orbit: Geodesic, means: Motion) -> tuple[float, float, float, float]:
    """Beside the spin's: the speed, a x, and the spread and the skew of 1 / r.

    A flux is an average over the orbit, so it is a smooth function of those moments. They have the same logarithm at
    the separatrix as it has, which p and e have not.
    """
    return 2.2 * math.sqrt(means.inverse_radius) - 1, orbit.a * orbit.x, 3.1 * means.spread - 1, 8 * means.skew + 1


def amplitude_coordinates(a: float, p: float, e: float, x: float) -> tuple[float, float, float]:
    """Beside the spin's: the speed at the pericentre, a x times that, and the eccentricity."""
    speed = math.sqrt((1 + e) / p)
    return 2.1 * speed - 1, (a * x * speed - 0.28) / 0.66, 2 * e / MOST_ECCENTRICITY - 1
