"""The few sources at which the kludge's formulae are singular."""

import math

from decode_ray.config.physics import Source

LEAST_SPIN = 1e-6


def regular(source: Source) -> Source:
    """The source, moved just off the points where FEW's formulae divide zero by zero or change convention."""
    theta_s, theta_k = (min(max(theta, 1e-6), math.pi - 1e-6) for theta in (source.theta_s, source.theta_k))
    along_spin = math.cos(theta_s) * math.cos(theta_k)
    along_spin += math.sin(theta_s) * math.sin(theta_k) * math.cos(source.phi_s - source.phi_k)
    if 1 - along_spin**2 < 2e-3**2:  # FEW first makes h₊ and h× on axes tied to the spin's projection on the sky
        theta_k += math.copysign(4e-3, math.pi / 2 - theta_k)
    changes = {"theta_s": theta_s, "theta_k": theta_k, "spin": max(source.spin, LEAST_SPIN)}
    changes["y0"] = max(source.y0, -1 + 1e-9)
    changes["e0"] = source.e0 if source.e0 >= 3e-5 else 0.0  # FEW's frequencies are noisy just above 0
    return source.model_copy(update=changes)
