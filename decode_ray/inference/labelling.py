"""Which harmonic each of a candidate's tracks is, and so roughly which inspiral they all belong to.

The first track is given every label, at every node of the table of frequencies. Each further track is then given the
labels that those fits predict for it, or none, and only the likeliest trials go on.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from decode_ray.inference import inspiral
from decode_ray.inference.frequency_table import frequency_table, shapes
from decode_ray.inference.track_fits import (
    LOG_MASS,
    LOG_RATE,
    PLUNGE,
    SKY,
    UNEXPLAINED,
    first_trials,
    fit,
    further_labels,
)
from decode_ray.inference.track_points import POINTS, TrackPoints
from decode_ray.physics.constants import SUN_MASS_S
from decode_ray.physics.kerr.tables import Tables

# The ranges of the population `plunging`: the two masses, and the eccentricity at the plunge. Others are tried too.
_USUAL, _UNUSUAL_COST = np.array([[2e5, 5, 0], [5e6, 100, 0.2]]), 2.5
_MOST_FIRST, _KEPT = 200_000, (30_000, 8000, 4000, 2000)
_LABELS_EACH = 3
_STRAY_COST, _SURE_STRAY_COST, _SURE_EVIDENCE = 17.0, 26.0, 30.0  # of a track that no harmonic explains
_PLACES_APART = 1.2  # from each other, two trials of one labelling are both worth following


class Trials(NamedTuple):
    labels: np.ndarray  # (trial, track, 3): m, k and n
    anchors: np.ndarray
    states: np.ndarray
    evidence: np.ndarray
    factors: np.ndarray
    misfits: np.ndarray

    def taken(self, rows: np.ndarray) -> "Trials":
        return Trials(*(part[rows] for part in self))

    @property
    def orbits(self) -> np.ndarray:
        """(trial, 6): the values of `inspiral.NAMES`."""
        total = np.exp(self.states[:, LOG_MASS].clip(-10, 10)) / SUN_MASS_S
        ratio = np.exp((self.states[:, LOG_MASS] + self.states[:, LOG_RATE]).clip(-30, np.log(0.2)))
        compact = total * 2 * ratio / (1 + np.sqrt(1 - 4 * ratio))
        orbits = np.column_stack(
            [np.log(total - compact), np.log(compact), shapes(self.states[:, :3]), self.states[:, PLUNGE]]
        )
        return np.asarray(orbits.clip(inspiral.LOWEST, inspiral.HIGHEST))


class Guess(NamedTuple):
    orbit: np.ndarray  # the values of `inspiral.NAMES`
    direction: np.ndarray  # of the wave, along the ecliptic's x and y
    labels: np.ndarray  # (track, 3)
    misfits: np.ndarray  # (track, point), in standard deviations
    evidence: float  # of its labelling, beside that of the best


def _fitted(
    table: np.ndarray, points: TrackPoints, labels: np.ndarray, anchors: np.ndarray, states: np.ndarray, rounds: int
) -> Trials:
    """With the prior of the masses and the eccentricity in their evidence, best first."""
    trials = Trials(labels, anchors, states, *fit(table, points, labels, anchors, states, rounds))
    trials = trials.taken(np.isfinite(trials.evidence) & np.isfinite(states).all(axis=1))
    orbits = trials.orbits
    values = np.column_stack([np.exp(orbits[:, :2]), orbits[:, inspiral.ECCENTRICITY]])
    beyond = np.log(np.maximum(values / _USUAL[1], _USUAL[0] / values)).clip(0)
    surety = (points.evidence[: labels.shape[1]] / _SURE_EVIDENCE).clip(0, 1)
    strays = (trials.labels[..., 1] == UNEXPLAINED) @ (_STRAY_COST + surety * (_SURE_STRAY_COST - _STRAY_COST))
    cell = np.log(np.ptp(shapes(trials.anchors[:, :3] + np.array([[[-0.5]], [[0.5]]]))[..., 1], axis=0))
    evidence = trials.evidence + cell - strays - (_UNUSUAL_COST * np.tanh(5 * beyond) + beyond).sum(axis=1)
    return trials._replace(evidence=evidence).taken(np.argsort(-evidence, kind="stable"))


def label_tracks(points: TrackPoints, tables: Tables) -> Trials | None:
    """The trials, best first. There are none if no inspiral bends as the first track does."""
    table = frequency_table(tables)
    limits = np.array([inspiral.LOWEST[:2], inspiral.HIGHEST[:2]]).T.ravel() + np.log(SUN_MASS_S)
    first = first_trials(table, points, limits, _MOST_FIRST)
    labels, anchors = first[:, None, :3].astype(np.int64), first[:, 3:].copy()
    if not len((trials := _fitted(table, points, labels, anchors, anchors.copy(), 4)).labels):
        return None
    for track in range(1, len(points.evidence)):
        trials = trials.taken(np.arange(len(trials.labels))[: _KEPT[min(track - 1, len(_KEPT) - 1)]])
        kept = _KEPT[min(track, len(_KEPT) - 1)]
        labels, gains = further_labels(table, points, track, trials.states, trials.factors, _LABELS_EACH)
        order = np.argsort(-(trials.evidence[:, None] + gains).ravel(), kind="stable")[: 3 * kept // 2]
        order = order[gains.ravel()[order] > -_SURE_STRAY_COST - 10]
        strays = np.arange(len(trials.labels))[: kept // 2]
        parents = trials.taken(np.concatenate([order // _LABELS_EACH, strays]))
        new = np.concatenate([labels.reshape(-1, 3)[order], np.tile([0, UNEXPLAINED, 0], (len(strays), 1))])
        labels = np.concatenate([parents.labels, new[:, None]], axis=1)
        trials = _fitted(table, points, labels, parents.anchors, parents.states, 3)
    return trials


def best_guesses(trials: Trials, count: int) -> list[Guess]:
    """The best trial of each likely labelling, and further ones of it where the tracks leave much room."""
    _, labelling = np.unique(trials.labels.reshape(len(trials.labels), -1), axis=0, return_inverse=True)
    chosen: dict[int, list[int]] = {}
    ranked = []
    for row in range(min(len(labelling), 100 * count)):
        others = chosen.setdefault(labelling[row], [])
        apart = abs(trials.states[others, :3] - trials.states[row, :3]).max(axis=1)
        if (apart > _PLACES_APART).all():
            ranked.append((float(trials.evidence[row]) - np.sqrt(len(others)), row))
            others.append(row)
    orbits, total = trials.orbits, logsumexp(trials.evidence)
    return [
        Guess(
            orbits[row],
            trials.states[row, SKY:],
            trials.labels[row],
            trials.misfits[row].reshape(-1, POINTS),
            score - total,
        )
        for score, row in sorted(ranked, reverse=True)[:count]
    ]
