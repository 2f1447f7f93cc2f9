"""The axes that h₊ and h× refer to, and those that an orbit's angles are measured from."""

import math

import numpy as np

from decode_ray.config.physics import Source


def wave_axes(theta: float, phi: float) -> np.ndarray:
    """The rows u, v and k, for a wave that comes from this ecliptic colatitude and longitude.

    The wave travels along k. The response takes h₊ and h× on the axes u, which lies in the ecliptic, and v.
    """
    cos, sin = math.cos(theta), math.sin(theta)
    x, y = math.cos(phi), math.sin(phi)
    return np.array([[y, -x, 0], [-cos * x, -cos * y, sin], [-sin * x, -sin * y, -cos]])


def spin_frame(source: Source) -> np.ndarray:
    """`wave_axes` in the black hole's frame: z is the spin, and x the line of nodes at a precession angle of 0."""
    black_hole_axes = wave_axes(source.theta_k, source.phi_k) * np.array([[1], [-1], [-1]])
    return np.asarray(wave_axes(source.theta_s, source.phi_s) @ black_hole_axes.T)


def polarisation_vector(source: Source) -> np.ndarray:
    """ε = i (u + i v), such that h₊ + i h× = ε·h·ε / 2 in the ecliptic frame. The first i gives FEW's overall sign.

    Its components are those of `spin_frame`.
    """
    u, v, k = spin_frame(source)
    x, y, z = 1j * (u + 1j * v)
    if source.y0 == 1:  # an equatorial orbit has no nodes, so FEW measures its pericentre from the line of sight
        azimuth = math.atan2(-k[1], -k[0])
        x, y = x * math.cos(azimuth) + y * math.sin(azimuth), y * math.cos(azimuth) - x * math.sin(azimuth)
    return np.array([x, y, z])


def to_ecliptic(source: Source) -> complex:
    """exp(2iψ), which takes h₊ + i h× from axes tied to the spin's projection on the sky to those of the ecliptic."""
    u, v, _ = wave_axes(source.theta_s, source.phi_s)
    spin = -wave_axes(source.theta_k, source.phi_k)[2]
    return complex(np.exp(2j * math.atan2(spin @ v, spin @ u)))
