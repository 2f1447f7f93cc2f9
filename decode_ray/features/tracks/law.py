"""The course of an inspiral's harmonic, from its frequency, drift and curvature at one time.

With κ = f f̈ / ḟ², the timescale f / ḟ falls at the rate κ − 1. Letting κ rise as the orbit rounds makes the law
hold to about a frequency bin for a whole span before a track starts, and a quarter of one after it ends.
"""

from typing import Any

import numpy as np

from decode_ray.compute.device import Array
from decode_ray.compute.kernels import helper


@helper
def _advance(state: Any, step: float) -> Any:
    """One step of (f, f / ḟ, κ). κ rises as the orbit rounds, at a rate fitted to 5PN inspirals."""
    rise = step / max(state[1] - (state[2] - 1) * step / 2, 2.0)
    excess = state[2] - 2.5
    change = rise * state[2] * (0.428 + excess * (0.061 - 0.156 * excess))
    timescale = max(state[1] - (state[2] + change / 2 - 1) * step, 2.0)
    return state[0] * (1 + rise * (1 + rise / 2)), timescale, min(max(state[2] + change, 1.2), 5.0)


@helper
def _integrate(nodes: Array, state: Any, first: int, middle: int, last: int) -> None:
    nodes[middle] = state[0]
    earlier, later = state, state
    for k in range(1, max(middle - first, last - middle) + 1):
        earlier, later = _advance(earlier, -1.0), _advance(later, 1.0)
        if middle - k >= first:
            nodes[middle - k] = earlier[0]
        if middle + k <= last:
            nodes[middle + k] = later[0]


@helper
def _parabola(nodes: Array, projection: Array, first: int) -> Any:
    mean, linear, quadratic = 0.0, 0.0, 0.0
    for time_step in range(projection.shape[1]):
        frequency_bin = (nodes[first + time_step] + nodes[first + time_step + 1]) / 2
        mean += frequency_bin * projection[0, time_step]
        linear += frequency_bin * projection[1, time_step]
        quadratic += frequency_bin * projection[2, time_step]
    return mean, linear, quadratic


@helper
def lay_track(nodes: Array, turns: Array, seed: Array, projection: Array, before: int) -> None:
    """The frequency and phase at the time steps' edges, along the law that has the seed's mean, drift and curvature."""
    span, last = projection.shape[1], len(nodes) - 1
    mean, linear = max(seed[1], 1.0), max(seed[2], 1e-3)
    bend = 3 * seed[3] * mean / (linear * linear)
    braking, timescale = min(max(bend, 1.3), 4.5), max(mean / linear, 3.0)
    state = mean, (timescale + 0.3 * (braking - 1) * braking / timescale) * span / 2, braking
    for _ in range(2):
        _integrate(nodes, state, before, before + span // 2, before + span)
        fit = _parabola(nodes, projection, before)
        braking = state[2] * bend * fit[1] * fit[1] / max(3 * fit[2] * fit[0], 1e-30)
        stretch = 0.15 + 0.85 * fit[1] / fit[0] * timescale
        state = state[0] * mean / fit[0], state[1] * stretch, min(max(braking, 1.3), 4.5)
    _integrate(nodes, state, np.int64(0), before + span // 2, last)
    fit = _parabola(nodes, projection, before)
    turns[0] = 0.0
    for k in range(last + 1):
        x = 2.0 * (k - before) / span - 1
        nodes[k] += seed[1] - fit[0] + (seed[2] - fit[1]) * x + (seed[3] - fit[2]) * (1.5 * x * x - 0.5)
        if k > 0:
            turns[k] = turns[k - 1] + (nodes[k - 1] + nodes[k]) / 6
