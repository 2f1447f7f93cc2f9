"""Recover the even grid behind time stamps that may be rounded, and may skip rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from decode_ray.errors import UserError
from decode_ray.storage.observations.limits import MAX_DURATION_S, check_sampling
from decode_ray.tabular.table import check_rows

_SLACK = 0.01  # of a step: how far any stamp may lie from the grid. Farther ones must be explained by rounding.
_SKIP = 1.55  # steps. Rounding alone stretches a step by half at most, as when 2.5 s is written as 2 and 3.


@dataclass(frozen=True)
class Grid:
    start_s: float
    step_s: float
    size: int  # missing rows included

    def locate(self, times: np.ndarray, after: int) -> np.ndarray:
        """The grid index of each stamp. `after` is that of the stamp before them."""
        position = (times - self.start_s) / self.step_s
        index = np.rint(position)
        error = np.abs(position - index)
        wrong = error > _SLACK
        if wrong.any():
            wrong[wrong] = ~self._is_rounded(times[wrong], error[wrong] * self.step_s)
        wrong |= np.diff(index, prepend=after) < 1
        if wrong.any():
            raise UserError(f"uneven times: t = {times[wrong.argmax()]:.15g} is off the grid of {self.step_s:.8g} s")
        return index.astype(np.int64)

    def _is_rounded(self, times: np.ndarray, error_s: np.ndarray) -> np.ndarray:
        """Whether stamps have so few digits, in decimal or as float32, that rounding explains their error."""
        digit_s = 10.0 ** np.ceil(np.log10(0.99 * error_s))
        decimal = (np.abs(times / digit_s - np.rint(times / digit_s)) < 1e-3) & (digit_s < self.step_s / 2)
        single = times.astype(np.float32)
        spacing_s = np.spacing(np.maximum(np.abs(single), np.float32(abs(self.start_s))))
        return decimal | ((single == times) & (error_s <= spacing_s) & (spacing_s < self.step_s / 2))


def fit_grid(chunks: Iterable[np.ndarray], rows: int | None, cadence_s: float) -> Grid:
    """The grid that joins the first stamp to the last. `Grid.locate` checks the ones between."""
    first = last = typical = np.nan
    count, total_s, shortest, longest = 0, 0.0, np.inf, 0.0
    skips = []
    for chunk in chunks:
        times = chunk[~np.isnan(chunk)]
        if not times.size:
            continue
        if np.isinf(times).any():
            raise UserError("the times hold infinite values")
        if np.isnan(first):
            first, last, times = times[0], times[0], times[1:]
            if not times.size:
                continue
        steps, last = np.diff(times, prepend=last), times[-1]
        _check_forward(times, steps)
        if np.isnan(typical):
            typical = np.quantile(steps, 0.25, method="lower")
            if rows and rows * steps.min() > MAX_DURATION_S:  # no need to read on
                check_sampling(steps.min(), rows, cadence_s)
        if (skipped := steps > _SKIP * typical).any():
            skips.append(steps[skipped])
            steps = steps[~skipped]
        count, total_s = count + steps.size, total_s + steps.sum()
        shortest, longest = steps.min(initial=shortest), steps.max(initial=longest)
        check_rows(count)
    if not count:
        raise UserError("empty: it holds no samples" if np.isnan(first) else "it holds only one sample")
    intervals = count + sum(np.rint(skip * count / total_s).sum() for skip in skips)
    if not np.isfinite(intervals):
        raise UserError(f"the times are evidently not in seconds: they reach {last:.3g}")
    step_s = (last - first) / intervals
    # Each end of the span is uncertain by the rounding that the steps show.
    doubt_s = max(min(longest - shortest, step_s / 2), _SLACK * step_s / 2)
    return Grid(float(first), _simplest(step_s, 1.001 * doubt_s / intervals), int(intervals) + 1)


def _check_forward(times: np.ndarray, steps: np.ndarray) -> None:
    at = steps.argmin()
    if steps[at] < 0:
        raise UserError(f"the times run backward, from {times[at] - steps[at]:.15g} to {times[at]:.15g}")
    if steps[at] == 0:
        raise UserError(f"uneven times: t = {times[at]:.15g} is repeated; were they saved with too few digits?")


def _simplest(value: float, tolerance: float) -> float:
    """The simplest fraction this close, so that a step of 0.333333 s is taken for the 1/3 s that it was."""
    fractions = (float(Fraction(value).limit_denominator(10**digits)) for digits in range(4))
    return next((fraction for fraction in fractions if abs(fraction - value) <= tolerance), float(value))
