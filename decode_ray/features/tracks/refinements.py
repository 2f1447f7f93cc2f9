"""The steps by which a candidate track is refined, and the small corrections that each step tries."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy.special import ndtri

from decode_ray.config.physics import YEAR_S
from decode_ray.features.tracks.banks import Bank, Refinement
from decode_ray.features.tracks.chirplets import FRAMES_PER_TIME_STEP
from decode_ray.features.tracks.heterodyne import SAMPLES_PER_STEP, TILE
from decode_ray.features.tracks.templates import ORBITAL_SPEED

MODES = 7  # five polynomials, and the two phases of the yearly Doppler shift

_SEED_ERROR = 0.36  # root-mean-square frequency bins in each of a seed's mean, drift and curvature
_REFINED_ERROR = 0.55  # the same after a refinement, times that refinement's coherence
_LAW_ERRORS = (
    0.22,
    0.06,
)  # cubic and quartic frequency bins by which 5PN inspirals depart from the law, at a rate of 0.13
_ROOT = 1.0969815577985598  # of x⁸ = x + 1, whose powers make a sequence that fills seven dimensions evenly


@dataclass(frozen=True)
class Schedule:
    """A bank's refinements as tables. Times count from `before` time steps ahead of a seed's first time step."""

    before: int
    time_steps: int
    refinements: np.ndarray  # (refinements, 6): first time step, steps, coherence, tiles, first trial, first phasor
    gates: np.ndarray  # (refinements,)
    modes: np.ndarray  # (2, MODES, frames): each mode's frequency bins, then its turns
    trials: np.ndarray  # (trials, MODES)
    phasors: np.ndarray  # flat (tiles, samples, 2, TILE) for each refinement in turn


def even_normals(count: int) -> np.ndarray:
    points = ndtri((0.5 + np.arange(count)[:, None] * _ROOT ** -np.arange(1.0, MODES + 1)) % 1)
    return np.clip(points, -3, 3)


def turns_of(bins: np.ndarray) -> np.ndarray:
    """The phase at each frame, in cycles, by the trapezoid rule.

    Frequency bins are 1/(3 Δt) wide, so each adds a third of a cycle in a time step Δt.
    """
    return (bins.cumsum(axis=-1) - bins / 2) / (3 * FRAMES_PER_TIME_STEP)


def _modes(bank: Bank, x: np.ndarray) -> np.ndarray:
    """Independent ways in which a true track differs from a seed, each at its typical size, in frequency bins."""
    middle_hz, half_s = sum(bank.band_hz) / 2, bank.span * bank.time_step_s / 2
    rate = min(0.13, bank.drift_hz_s.fastest_circular * 0.8 * half_s / middle_hz)
    warp = 2.2 * rate  # an inspiral runs faster as it goes, and so does an error in its parameters
    warped = -np.log1p(-warp * x) / warp
    doppler = ORBITAL_SPEED * middle_hz / bank.bin_hz / 2
    angle = 2 * np.pi * x * half_s / YEAR_S
    raw = np.column_stack([legendre.legvander(warped, 4), doppler * np.cos(angle), doppler * np.sin(angle)])
    inside = abs(x) < 1
    q, r = np.linalg.qr(raw[inside, :5])
    polynomials = raw[:, :5] @ np.linalg.inv(r) * np.sqrt(inside.sum())
    # The seed has already absorbed what a parabola can of the Doppler shift.
    shifts = raw[:, 5:] - polynomials[:, :3] @ (q[:, :3].T @ raw[inside, 5:]) / np.sqrt(inside.sum())
    law = np.array(_LAW_ERRORS) * (rate / 0.13) ** 2 / np.sqrt([7, 9])
    return np.column_stack([polynomials * [*[_SEED_ERROR] * 3, *law], shifts]).T


def _extent(refinement: Refinement, span: int, time_steps: int) -> tuple[int, int, int]:
    """A refinement's first time step, counted from the seed's, its number of steps, and the time steps in a step."""
    coherence = max(1, min(refinement.coherence, span // 2))
    reach = (min(round(part * span), time_steps - span) // coherence for part in (refinement.before, refinement.after))
    before, after = reach
    return -before * coherence, before + span // coherence + after, coherence


def schedule_of(bank: Bank, time_steps: int) -> Schedule:
    extents = [_extent(refinement, bank.span, time_steps) for refinement in bank.refinements]
    before = -min(first for first, _, _ in extents)
    length = before + max(first + steps * coherence for first, steps, coherence in extents)
    bins = _modes(bank, (np.arange(length * FRAMES_PER_TIME_STEP) / FRAMES_PER_TIME_STEP - before) * 2 / bank.span - 1)
    turns = turns_of(bins)
    precision = np.eye(MODES)
    rows = []
    trials: list[np.ndarray] = []
    phasors: list[np.ndarray] = []
    for refinement, (first, steps, coherence) in zip(bank.refinements, extents, strict=True):
        frames = slice(
            (before + first) * FRAMES_PER_TIME_STEP, (before + first + steps * coherence) * FRAMES_PER_TIME_STEP
        )
        gram = bins[:, frames] @ bins[:, frames].T / (steps * coherence * FRAMES_PER_TIME_STEP)
        # A Cholesky factor is unique. Eigenvectors are not, and would give other trials on other machines.
        tried = even_normals(refinement.trials) @ np.linalg.cholesky(np.linalg.inv(precision)).T
        angles = 2 * np.pi * tried @ turns[:, frames].reshape(MODES, -1, coherence).mean(axis=2)
        parts = np.stack([np.cos(angles), -np.sin(angles)], axis=2).reshape(-1, TILE, steps * SAMPLES_PER_STEP * 2)
        offsets = sum(map(len, trials)), sum(map(len, phasors))
        rows.append((before + first, steps, coherence, refinement.trials // TILE, *offsets))
        trials.append(tried)
        phasors.append(parts.transpose(0, 2, 1).ravel())
        precision = np.eye(MODES) + gram * (coherence / _REFINED_ERROR) ** 2 * steps * coherence / bank.span
    gates = np.array([refinement.least_evidence for refinement in bank.refinements])
    modes = np.stack([bins, turns])
    return Schedule(before, length, np.array(rows), gates, modes, np.concatenate(trials), np.concatenate(phasors))
