"""Which tracks are harmonics of one source.

Those plunge at the same time, and their frequencies are alike and rise at a like rate ḟ / f. Each likeness gives the
log odds of one source against two. Steady lines have none of that to go by, and are grouped by their spacing.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from decode_ray.conditioning.lines import LOWEST_BINARY_HZ, evenly_spaced
from decode_ray.features.inspirals.curves import Curve
from decode_ray.features.inspirals.kinds import (
    CERTAIN_EVIDENCE,
    SOUND_STEPS,
    could_be_emri,
    has_strayed,
    is_steady,
    is_sure_tone,
    is_well_followed,
)
from decode_ray.features.inspirals.lattice import lattices
from decode_ray.features.inspirals.plunges import Plunge, joint_plunge, plunge_of

# The scatter among one source's harmonics: of ḟ / f as a share of it, and of ln f.
_RATE_SCATTER, _FREQUENCY_SCATTER = 0.13, 0.3
# The density of two unrelated sources, near equality, in the logarithm of their time left, ḟ / f and f. The second
# rate is for two that plunge together.
_CHANCE_PLUNGE, _CHANCE_RATE, _CHANCE_RATE_AT_PLUNGE, _CHANCE_FREQUENCY = 0.5, 0.25, 0.7, 0.45
_SEVERAL, _ODDS_OF_SECOND, _ODDS_OF_MORE = 3, 0.5, 2.0
_REMNANT_RATIO = 5.0  # of the SNR of a track, over that of any piece that it leaves
_LEAST_RISE, _LASTING = 0.05, 0.25  # below the first a track is slow. The second is a share of its duration.
_LAST_SHARE = 0.1  # of a source's life
_COMPARED = 12  # of a group's loudest tracks
_HEAVY_HZ, _SLOW_RISE = 5.5e-4, 0.25  # of the loudest track around about 1e7 solar masses or more
_WIDEST_GAP = 2.5  # between neighbouring steady harmonics, as a ratio of frequencies
_OVERTONE_ERROR = 0.01  # as a share of the ratio 3/2, from the precession and the antenna's modulation
_OVERTONE_BINS = 0.7  # the least by which two unchanging lines miss that ratio, in the inverse of their duration


@dataclass
class Group:
    curves: list[Curve]  # loudest first
    plunges: list[Plunge | None]
    odds: list[float] = field(default_factory=lambda: [0.0])  # that each belongs with the others

    @property
    def snr(self) -> float:
        return math.hypot(*(curve.snr for curve in self.curves))

    @property
    def certain_tracks(self) -> int:
        return sum(curve.evidence > CERTAIN_EVIDENCE for curve in self.curves)

    @property
    def plunge(self) -> Plunge | None:
        return joint_plunge(self.plunges)

    def absorb(self, other: "Group", odds: float) -> None:
        self.curves += other.curves
        self.plunges += other.plunges
        self.odds += [odds if odds < math.inf else 0.0, *other.odds[1:]]


def student_log_density(difference: float, scatter: float) -> float:
    """Student's law with three degrees of freedom."""
    return math.log(0.3676 / scatter) - 2 * math.log1p((difference / scatter) ** 2 / 3)


def _likeness(one: Curve, other: Curve, chance_rate: float) -> float | None:
    """In frequency and in ḟ / f. None for tracks that are never there together."""
    start_s, stop_s = max(one.start_s, other.start_s), min(one.stop_s, other.stop_s)
    if stop_s - start_s < 0.2 * min(one.duration_s, other.duration_s):
        return None
    ends_hz = np.array([curve.spline([start_s, stop_s]) for curve in (one, other)]).clip(1e-9)
    rates = np.log(ends_hz[:, 1] / ends_hz[:, 0]) / (stop_s - start_s)
    errors = [curve.shape.errors[1] / curve.shape.motion[0] for curve in (one, other)]
    scatter = math.hypot(*errors, _RATE_SCATTER * rates.mean())
    in_rate = student_log_density(rates[0] - rates[1], scatter) + math.log(max(*rates, scatter) / chance_rate)
    return (
        in_rate
        + student_log_density(math.log(ends_hz[0, 0] / ends_hz[1, 0]), _FREQUENCY_SCATTER)
        - math.log(_CHANCE_FREQUENCY)
    )


def _is_remnant(other: Group, group: Group) -> bool:
    """Whether it is what a louder source left: by subtraction, or in its last days, when its tracks bend sharply."""
    piece, loudest = other.curves[0], group.curves[0]
    louder = [curve for curve in group.curves if curve.snr > _REMNANT_RATIO * piece.snr]
    causes = group.curves if has_strayed(piece) else [] if is_well_followed(piece) else louder
    if other.snr < 2 * piece.snr and any(curve.may_cross(piece.edges_s, piece.spline) for curve in causes):
        return True
    if piece.busy_steps > SOUND_STEPS:
        return False
    peak = int(piece.powers.argmax())
    start_s, stop_s = piece.edges_s[np.clip([peak - 1, peak + 2], 0, len(piece.powers))]
    if any(curve.rise > _SLOW_RISE and start_s < curve.stop_s < stop_s for curve in louder):
        return True  # the end of a loud chirp spills into every frequency
    if not (plunge := group.plunge):
        return False
    last_s = _LAST_SHARE * (plunge.time_s - loudest.start_s) + 2 * plunge.error_s
    is_near = 0.6 < piece.shape.motion[0] / loudest.spline(loudest.stop_s) < 3
    return bool(is_near and abs(piece.shape.time_s - plunge.time_s) < last_s)


def _odds(group: Group, other: Group) -> float:
    """The log odds that the other's tracks are the group's. They are infinite if the two share a track.

    A slow track is compared with lasting ones alone. A short one has errors so wide that it is like any.
    """
    first = other.curves[0]
    if first.rise < _LEAST_RISE:
        lasting = [k for k, one in enumerate(group.curves) if one.evidence > CERTAIN_EVIDENCE or not k]
        if not (lasting := [k for k in lasting if group.curves[k].duration_s > _LASTING * first.duration_s]):
            return -math.inf
        group = Group([group.curves[k] for k in lasting], [group.plunges[k] for k in lasting])
    if any(one.meets(first) or first.meets(one) for one in group.curves):
        return math.inf
    return max(_odds_by_likeness(group, other), 0.0 if _is_remnant(other, group) else -math.inf)


def _is_over_before(group: Group, other: Group) -> bool:
    """No inspiral goes on for as long as f / ḟ."""
    last = max(group.curves[:_COMPARED], key=lambda curve: curve.stop_s)
    pause_s = min(curve.start_s for curve in other.curves) - last.stop_s
    return pause_s > 0 and pause_s * last.drift_hz_s > float(last.spline(last.stop_s))


def _odds_by_likeness(group: Group, other: Group) -> float:
    if _is_over_before(group, other) or _is_over_before(other, group):
        return -math.inf
    pairs = [(one, two) for one in group.curves[:_COMPARED] for two in other.curves[:3]]
    odds, chance_rate = 0.0, _CHANCE_RATE
    if (first := group.plunge) and (second := other.plunge):
        scatter_s = math.hypot(first.error_s, second.error_s)
        left_s = max(max(first.time_s, second.time_s) - other.curves[0].shape.time_s, scatter_s)
        odds = student_log_density(first.time_s - second.time_s, scatter_s) + math.log(left_s / _CHANCE_PLUNGE)
        chance_rate = _CHANCE_RATE_AT_PLUNGE
    elif first and other.curves[0].shape.time_s > first.time_s + 3 * first.error_s:
        return -math.inf
    alike = [value for pair in pairs if (value := _likeness(*pair, chance_rate)) is not None]
    # The best of many pairs flatters, and their mean would reject the far end of a wide comb.
    return odds + (float(np.logaddexp.reduce(alike)) - math.log(len(alike)) if alike else -1.0)


def _prior_odds(group: Group, other: Group, duration_s: float) -> float:
    """A loud source has more faint harmonics, and one that shows several already is likely to show more.

    Two brief sources are also unlikely to be there at the same time.
    """
    odds = _ODDS_OF_MORE if group.certain_tracks >= _SEVERAL else _ODDS_OF_SECOND
    starts_s, stops_s = np.array([one.curves[0].edges_s[[0, -1]] for one in (group, other)]).T
    if starts_s.max() < stops_s.min():
        odds += math.log(duration_s / (stops_s.max() - starts_s.min()))
    return odds + math.log(max(group.snr, 1) / max(other.snr, 1))


def _merged(groups: list[Group], duration_s: float) -> list[Group]:
    """Each in turn, loudest first, joins the likeliest of those before it."""
    kept: list[Group] = []
    for group in sorted(groups, key=lambda group: -group.snr):
        odds = [_odds(other, group) for other in kept]
        totals = [value + _prior_odds(other, group, duration_s) for value, other in zip(odds, kept, strict=True)]
        if kept and max(totals) > 0:
            kept[best := int(np.argmax(totals))].absorb(group, odds[best])
        else:
            kept.append(group)
    return kept


def _split(group: Group) -> list[Group]:
    """Two sources that evolve alike are still told apart if each has enough tracks to show its own lattice."""
    plunges = dict(zip(group.curves, group.plunges, strict=True))
    found = lattices(sorted(group.curves, key=lambda curve: -curve.snr))
    parts: list[Group] = []
    for curves in sorted(found, key=len, reverse=True):
        if all(_likeness(curves[0], part.curves[0], 1) is not None for part in parts):
            parts.append(Group(curves, [plunges[curve] for curve in curves], [0.0] * len(curves)))
    if len(parts) < 2:
        return [group]
    for curve in [curve for curve in group.curves if not any(curve in part.curves for part in parts)]:
        odds = [_odds(part, rest := Group([curve], [plunges[curve]])) for part in parts]
        parts[int(np.argmax(odds))].absorb(rest, max(odds))
    shares_track = any(_odds(*pair) == math.inf for pair in itertools.permutations(parts, 2))
    return [group] if shares_track else parts


def _light_split(group: Group) -> list[Group]:
    """Tracks that all drift too slowly for an EMRI are so many stellar-mass binaries, unless they form a lattice."""
    certain = [curve for curve in group.curves if curve.evidence > CERTAIN_EVIDENCE]
    least_s = _LASTING * group.curves[0].duration_s  # a piece of a merger may have joined them
    lasting = [curve for curve in certain if curve.duration_s > least_s]
    if len(certain) < 2 or any(could_be_emri(curve) or curve.has_comb for curve in lasting) or lattices(certain):
        return [group]
    parts: list[Group] = []
    for curve, plunge in zip(group.curves, group.plunges, strict=True):
        piece = Group([curve], [plunge])
        if own := next((part for part in parts if _is_piece(curve, part.curves[0])), None):
            own.absorb(piece, 0.0)
        else:
            parts.append(piece)
    return parts


def _is_piece(curve: Curve, other: Curve) -> bool:
    return curve.meets(other) or other.meets(curve) or _likeness(curve, other, 1) is None


def _steady_groups(curves: list[Curve], duration_s: float) -> list[Group]:
    """Neighbouring lines are one source if they are evenly spaced, or if Galactic binaries are unlikely there."""
    curves = sorted(curves, key=lambda curve: curve.frequency_hz)
    sure = [curve for curve in curves if curve.evidence > CERTAIN_EVIDENCE and not curve.is_tone]
    in_galaxy = any(not could_be_emri(curve) for curve in sure)
    combs = [sure[k] for k in evenly_spaced(np.array([one.shape.motion[0] for one in sure]) * duration_s, duration_s)]
    linked = [
        curve
        for curve in curves
        if curve.frequency_hz < LOWEST_BINARY_HZ
        or curve.has_comb
        or curve in combs
        or (could_be_emri(curve) and not in_galaxy)
    ]
    runs = [[curve] for curve in curves if curve not in linked]
    for number, curve in enumerate(linked):
        if number and curve.frequency_hz < _WIDEST_GAP * linked[number - 1].frequency_hz:
            runs[-1].append(curve)
        else:
            runs.append([curve])
    groups = []
    for run in runs:
        certain = [curve for curve in run if curve.evidence > CERTAIN_EVIDENCE]
        is_one = len(certain) >= 3 or (len(certain) == 2 and certain[0].frequency_hz < LOWEST_BINARY_HZ)
        is_one |= any(curve.has_comb for curve in run)
        for members in [sorted(run, key=lambda curve: -curve.snr)] if is_one else [[curve] for curve in run]:
            groups.append(Group(members, [None] * len(members), [0.0] * len(members)))
    return groups


def _is_of_heavy_hole(group: Group) -> bool:
    loudest = max(group.curves, key=lambda curve: curve.snr)
    highest_hz = _HEAVY_HZ if len(group.curves) > 1 else LOWEST_BINARY_HZ
    return loudest.frequency_hz < highest_hz and loudest.rise < _SLOW_RISE


def _heavy_merged(groups: list[Group]) -> list[Group]:
    """Around a very heavy black hole, harmonics drift too little and too unevenly to be matched by their shapes.

    Such sources are rare. So those that are there together, at neighbouring frequencies, are taken for one.
    """
    kept: list[Group] = []
    for group in sorted(groups, key=lambda group: -group.certain_tracks):
        hosts = (one for one in kept if one.certain_tracks >= _SEVERAL and _is_of_heavy_hole(one))
        near = (
            host
            for host in hosts
            if any(
                _likeness(curve, group.curves[0], 1) is not None
                and 1 / _WIDEST_GAP < curve.frequency_hz / group.curves[0].frequency_hz < _WIDEST_GAP
                for curve in host.curves
            )
        )
        if _is_of_heavy_hole(group) and (host := next(near, None)):
            host.absorb(group, 0.0)
        else:
            kept.append(group)
    return kept


def _are_of_circular_orbit(one: Curve, other: Curve) -> bool:
    """Whether two slow lines are as 2 to 3. Seen from near a pole of the ecliptic, neither may show any modulation.

    An instrument's harmonics have that ratio exactly. Precession and the turning antenna move an orbit's off it.
    """
    low_hz, high_hz = sorted([one.middle_hz, other.middle_hz])
    least_hz = _OVERTONE_BINS / min(one.duration_s, other.duration_s) if one.is_tone and other.is_tone else 0
    return high_hz < LOWEST_BINARY_HZ and least_hz <= abs(high_hz - 1.5 * low_hz) < _OVERTONE_ERROR * 1.5 * low_hz


def group_tracks(curves: Sequence[Curve], points: np.ndarray, duration_s: float) -> list[Group]:
    """`points` are the bank's `plunges`."""
    lines = [curve for curve in curves if curve.evidence > CERTAIN_EVIDENCE and is_steady(curve)]
    of_instrument = [
        tone for tone in filter(is_sure_tone, curves) if not any(_are_of_circular_orbit(tone, one) for one in lines)
    ]
    tones = [Group([curve], [None]) for curve in of_instrument]
    curves = [curve for curve in curves if curve not in of_instrument]
    groups = [Group([curve], [plunge_of(curve, points)]) for curve in curves if not is_steady(curve)]
    groups = _merged(_merged(groups, duration_s), duration_s)  # a group is a surer match than its first track was
    groups, alone = [one for group in groups for part in _split(group) for one in _light_split(part)], []
    for curve in filter(is_steady, curves):
        line = Group([curve], [None])
        odds = [_odds(group, line) if could_be_emri(curve) else -math.inf for group in groups]
        if groups and max(odds) > 0:
            groups[int(np.argmax(odds))].absorb(line, max(odds))
        else:
            alone.append(curve)
    return _heavy_merged(groups + _steady_groups(alone, duration_s)) + tones
