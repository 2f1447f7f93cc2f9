"""Dormand and Prince's method of order 8, for compiled integrators.

A step's dense output is a table of (8, component), for c0 + s(c1 + (1−s)(c2 + s(c3 + ...))) at a share s of the step.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from scipy.integrate import DOP853

from decode_ray.compute.caching import scalar

STAGES, END = 16, 12  # stage 12 is the step's end, and the last three are for the dense output

_WEIGHTS = np.vstack([np.pad(np.vstack([DOP853.A, DOP853.B]), ((0, 0), (0, 4))), DOP853.A_EXTRA])
_DENSE, _ERRORS = np.ascontiguousarray(DOP853.D), np.array([DOP853.E5, DOP853.E3])


@numba.njit(inline="always")  # or numba could not cache its callers, since it takes a function
def take_step(
    slope: Callable[..., None], terms: Any, state: np.ndarray, stages: np.ndarray, size: float, dense: np.ndarray
) -> None:
    """Fill `dense`, and the `stages` after the first. `slope(terms, state, out)` gives the rates of change."""
    trial = np.empty(len(state))
    for stage in range(1, STAGES):
        for place in range(len(state)):
            rise = 0.0
            for earlier in range(stage):
                rise += size * _WEIGHTS[stage, earlier] * stages[earlier, place]
            trial[place] = state[place] + rise
            if stage == END:
                dense[1, place] = rise
        slope(terms, trial, stages[stage])
    for place in range(len(state)):
        first, last, rise = size * stages[0, place], size * stages[END, place], dense[1, place]
        dense[0, place], dense[2, place], dense[3, place] = state[place], first - rise, 2 * rise - first - last
        for term in range(4):
            dense[4 + term, place] = 0.0
            for stage in range(STAGES):
                dense[4 + term, place] += size * _DENSE[term, stage] * stages[stage, place]


@scalar
def advance(state: np.ndarray, stages: np.ndarray, dense: np.ndarray) -> None:
    """Move to the end of the step that was just taken."""
    for place in range(len(state)):
        state[place], stages[0, place] = state[place] + dense[1, place], stages[END, place]


@scalar
def step_error(stages: np.ndarray, size: float) -> float:
    """The root mean square over the components, from the embedded methods of order 5 and 3."""
    fifth = third = 0.0
    for place in range(stages.shape[1]):
        one = other = 0.0
        for stage in range(END + 1):
            one, other = (
                one + _ERRORS[0, stage] * stages[stage, place],
                other + _ERRORS[1, stage] * stages[stage, place],
            )
        fifth, third = fifth + one * one, third + other * other
    return abs(size) * fifth / math.sqrt((fifth + 0.01 * third + 1e-300) * stages.shape[1])


@scalar
def within_step(dense: np.ndarray, place: int, share: float) -> tuple[float, float]:
    """One component of the state part of the way through a step, and its derivative."""
    value, slope = dense[7, place], 0.0
    for term in range(6, -1, -1):
        factor, sign = (1 - share, -1.0) if term % 2 else (share, 1.0)
        value, slope = dense[term, place] + factor * value, sign * value + factor * slope
    return value, slope
