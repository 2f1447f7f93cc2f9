"""A source's angles as the kerr waveform uses them, and back again."""

import math
from typing import NamedTuple

import numpy as np

from decode_ray.config.physics import Source
from decode_ray.physics.frames import spin_frame, wave_axes


class View(NamedTuple):
    theta: float  # between the black hole's spin and the direction in which the wave travels
    polarisation: float  # ψ: h₊ + i h× turns by 2ψ from the spin's axes to the ecliptic's
    phases: np.ndarray  # at the start: of the line of nodes from the line of sight, and of the polar and radial motion


def view_of(source: Source) -> View:
    u, v, k = spin_frame(source)
    azimuth = math.atan2(k[1], k[0])
    east = np.array([-math.sin(azimuth), math.cos(azimuth), 0])
    # The kludge's phases are those of the ascending node, which is a quarter turn past the orbit's lowest point.
    polar = source.phi_theta0 + math.pi / 2
    phases = np.array([source.phi_phi0 - polar - azimuth, polar, source.phi_r0])
    return View(math.acos(min(max(k[2], -1), 1)), math.atan2(v @ east, u @ east), phases)


def angles_of(view: View, theta_s: float, phi_s: float) -> dict[str, float]:
    """The keys of the source that is seen so, from this place in the sky."""
    u, v, k = wave_axes(theta_s, phi_s)
    east = u * math.cos(view.polarisation) + v * math.sin(view.polarisation)
    spin = math.cos(view.theta) * k + math.sin(view.theta) * np.cross(k, east)
    theta_k, phi_k = math.acos(min(max(spin[2], -1), 1)), math.atan2(spin[1], spin[0])
    x, y, _ = wave_axes(theta_k, phi_k) @ k
    nodes, polar, radial = view.phases.tolist()
    turned = {"phi_s": phi_s, "phi_k": phi_k, "phi_phi0": nodes + polar + math.atan2(-y, x)}
    turned |= {"phi_theta0": polar - math.pi / 2, "phi_r0": radial}
    return {"theta_s": theta_s, "theta_k": theta_k} | {name: angle % math.tau for name, angle in turned.items()}
