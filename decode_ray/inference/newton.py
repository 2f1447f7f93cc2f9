"""Gauss–Newton steps within bounds, for phases that are known to a part in a million and are far from linear."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

type Function = Callable[[np.ndarray], np.ndarray]

_SETTLED = 0.05  # the fall in χ² that a step is to promise


class Box(NamedTuple):
    lowest: np.ndarray
    highest: np.ndarray
    steps: np.ndarray  # of finite differences
    widths: np.ndarray  # how far each value may go where nothing else holds it

    def joined(self, other: "Box") -> "Box":
        return Box(*map(np.concatenate, zip(self, other, strict=True)))


def slopes(function: Function, values: np.ndarray, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """The function, and its derivatives along a last axis, in units of the widths."""
    here, steps = function(values), np.where(values + box.steps > box.highest, -box.steps, box.steps)
    rises = [function(values + step) - here for step in np.diag(steps)]
    return here, np.stack(rises, -1) * (box.widths / steps)


def bounded_step(precision: np.ndarray, gradient: np.ndarray, values: np.ndarray, box: Box) -> np.ndarray:
    """Newton's step, in units of the widths. A value that would pass a bound stops there, and the others make up."""
    low, high = (box.lowest - values) / box.widths, (box.highest - values) / box.widths
    step, is_free = np.zeros(len(values)), np.ones(len(values), bool)
    while is_free.any():
        pull = gradient - precision @ (step * ~is_free)
        step[is_free] = np.linalg.solve(precision[np.ix_(is_free, is_free)], pull[is_free])
        excess = np.maximum(step - high, low - step) * is_free
        if excess.max() <= 0:
            break
        is_free[worst := excess.argmax()] = False
        step[worst] = step[worst].clip(low[worst], high[worst])
    return step


def least_squares(residuals: Function, start: np.ndarray, box: Box, rounds: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """The values that make the residuals least, near `start`, and their precision in units of the widths.

    A step along a curved valley leaves its floor, and the next one returns. So every step is taken, and the best kept.
    """
    values = start = start.clip(box.lowest, box.highest)
    best = np.inf, values, np.eye(len(values))
    for _ in range(rounds):
        misfits, jacobian = slopes(residuals, values, box)
        offsets, precision = (values - start) / box.widths, jacobian.T @ jacobian + np.eye(len(values))
        if (cost := misfits @ misfits + offsets @ offsets) < best[0]:
            best = cost, values, precision
        step = bounded_step(precision, -jacobian.T @ misfits - offsets, values, box)
        if step @ precision @ step < _SETTLED:
            break
        values = (values + step * box.widths / max(abs(step).max() / 2, 1)).clip(box.lowest, box.highest)
    return best[1:]


def with_phases(phases: Function, wanted: np.ndarray, metric: np.ndarray, start: np.ndarray, box: Box) -> np.ndarray:
    """The values near `start` whose (3, block) phases are those wanted. `metric`, (block, 3, 3), weighs an error."""
    sizes, axes = np.linalg.eigh(metric)
    roots = axes * np.sqrt(sizes.clip(0))[:, None]
    return least_squares(lambda values: np.einsum("ib,bik->bk", phases(values) - wanted, roots).ravel(), start, box)[0]
