"""What a source seems to be, from its tracks. Only an EMRI has many harmonics, and a lone track has a chirp mass."""

import itertools
import math
from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from decode_ray.config.physics import DAY_S
from decode_ray.features.inspirals.curves import Curve

# Chirp masses, in solar masses, as a circular binary's drift would give them.
_HEAVIEST_WHITE_DWARFS, _HEAVIEST_STELLAR, _LIGHTEST_MASSIVE = 1.5, 90.0, 1.5e4
EMRI_CHIRP_MASSES = _HEAVIEST_STELLAR, _LIGHTEST_MASSIVE
_CIRCULAR_BRAKING, _BRAKING_TOLERANCE, _ECCENTRIC_BRAKING = 11 / 3, 0.4, 2.7
_FEWEST_BUSY_STEPS, _MOST_STEADY_RISE = 3.0, 0.1
_SURE_TONE_SNR = 15.0  # noise could hide the modulation of a fainter line
CERTAIN_EVIDENCE = 2.0  # that a track needs to count as a further harmonic
_LEAST_HARMONIC_SNR, _LEAST_PIECE_SNR = 0.15, 0.03  # as shares of the loudest track's
SOUND_STEPS, _SOUND_EVIDENCE = 12.0, 20.0
_MOST_EVIDENCE = 1.5  # over SNR²
_BRIEF_S = 14 * DAY_S
_LASTING_S = 60 * DAY_S  # two tracks that run side by side for so long need fewer steps
_COMPARED = 12  # of the loudest tracks
_RESOLVED_TURNS, _FEWEST_SHARED_STEPS = 1.0, 4.5  # the first is by how much two tracks part in a step
_LEAST_SEPARATION, _MOST_SEPARATION = 0.1, 1.5  # in the logarithm of their frequencies; the first, over their rise
_SIDE_BAND = 0.02  # the least such separation of the side bands of precession that are told apart
_RISE_SCATTER = 0.1  # between the harmonics of one orbit, in the logarithm of their frequencies


class Kind(StrEnum):
    EMRI = "EMRI"
    GALACTIC_BINARY = "Galactic binary"
    INSTRUMENTAL_LINE = "instrumental line"
    STELLAR_BINARY = "stellar-mass binary"
    MASSIVE_BINARY = "massive binary"
    BURST = "burst"


def is_steady(curve: Curve) -> bool:
    """Whether a pair of white dwarfs could drift as it does. A piece of a fast chirp may have errors that allow it."""
    return curve.shape.chirp_mass_msun(-4) < _HEAVIEST_WHITE_DWARFS and curve.rise < _MOST_STEADY_RISE


def could_be_emri(curve: Curve) -> bool:
    """Whether it may drift as fast as an EMRI's harmonic must at its frequency."""
    return curve.shape.chirp_mass_msun(3) > _HEAVIEST_STELLAR


def is_sure_tone(curve: Curve) -> bool:
    return curve.is_tone and curve.snr >= _SURE_TONE_SNR and is_steady(curve)


def is_well_followed(curve: Curve) -> bool:
    """Such a track is no piece that another left."""
    return curve.busy_steps > SOUND_STEPS and curve.evidence > _SOUND_EVIDENCE


def _loudness(curve: Curve) -> float:
    """Its SNR, before the subtraction of other tracks took any of it."""
    return max(curve.snr, math.sqrt(2 * max(curve.evidence, 0)))


def _run_side_by_side(one: Curve, other: Curve) -> bool:
    """As two harmonics do. A loud chirp's last hours leave many short pieces, which overlap but are not resolved."""
    start_s, stop_s = max(one.start_s, other.start_s), min(one.stop_s, other.stop_s)
    edges_s = np.union1d(one.edges_s, other.edges_s)
    if len(edges_s := edges_s[(edges_s >= start_s) & (edges_s <= stop_s)]) < 2:
        return False
    times_s = (edges_s[1:] + edges_s[:-1]) / 2
    steps_s = np.maximum(*(np.interp(times_s, curve.times_s, np.diff(curve.edges_s)) for curve in (one, other)))
    frequencies_hz = np.array([one.spline(times_s), other.spline(times_s)]).clip(1e-9)
    apart, shares = np.subtract(*frequencies_hz) * steps_s, np.diff(edges_s) / steps_s
    rises = np.log(frequencies_hz[:, -1] / frequencies_hz[:, 0])
    fewest = np.clip(_LASTING_S / steps_s.mean(), _FEWEST_BUSY_STEPS, _FEWEST_SHARED_STEPS)
    is_resolved = max(shares @ (apart > _RESOLVED_TURNS), shares @ (apart < -_RESOLVED_TURNS)) >= fewest
    # A fast chirp is often followed twice, along paths that stray a little from each other. Then one of them is poor.
    least = _LEAST_SEPARATION * rises.max()
    if is_well_followed(one) and is_well_followed(other):
        least = min(least, _SIDE_BAND)
    is_resolved &= least < np.median(abs(np.diff(np.log(frequencies_hz.T)))) < _MOST_SEPARATION
    return bool(is_resolved and np.ptp(rises) < _RISE_SCATTER * (1 + 2 * rises.max()))


def _is_transient(curve: Curve) -> bool:
    """An inspiral that is seen so briefly rises. A line does this where the noise was levelled round a merger."""
    return curve.duration_s < _BRIEF_S and curve.rise < _MOST_STEADY_RISE and not is_steady(curve)


def has_strayed(curve: Curve) -> bool:
    """Such a path has far less power along it than its evidence implies."""
    return curve.evidence >= _MOST_EVIDENCE * curve.snr**2


def _is_sound(curve: Curve) -> bool:
    return curve.evidence > CERTAIN_EVIDENCE and not has_strayed(curve) and curve.busy_steps > _FEWEST_BUSY_STEPS


def _has_harmonics(curves: Sequence[Curve]) -> bool:
    """Tracks that are far fainter than the loudest may be what its subtraction left."""
    least = _LEAST_HARMONIC_SNR * max(map(_loudness, curves))
    loud = [curve for curve in curves if _loudness(curve) >= least and not _is_transient(curve)]
    pairs = itertools.combinations(list(filter(_is_sound, loud))[:_COMPARED], 2)
    return any(curve.has_comb for curve in loud) or any(itertools.starmap(_run_side_by_side, pairs))


def _best_followed(curves: Sequence[Curve]) -> Curve:
    """Of the pieces of one track. The loudest may be the last, which is too short to show a shape."""
    pieces = [
        curve for curve in curves if curve.snr > _LEAST_PIECE_SNR * curves[0].snr and curve.evidence > _SOUND_EVIDENCE
    ]
    return (
        curves[0] if curves[0].busy_steps > SOUND_STEPS else max([curves[0], *pieces], key=lambda one: one.busy_steps)
    )


def _is_massive(track: Curve) -> bool:
    """An EMRI seems heavier as it nears its plunge. But a faint track may begin in noise, where it does not rise."""
    early = next((one for one in map(track.shape_at, (0.05, 0.25)) if one.is_measured(1)), track.shape)
    return early.chirp_mass_msun() >= _LIGHTEST_MASSIVE


def kind_of(curves: Sequence[Curve]) -> tuple[Kind, tuple[Kind, ...]]:
    """The likeliest kind, and the others that the data allow. `curves` are one source's tracks, loudest first."""
    shape = (track := _best_followed(curves)).shape
    if (combed := max(curves, key=lambda curve: curve.comb_evidence)).has_comb and combed.is_tone:
        return Kind.INSTRUMENTAL_LINE, ()
    if _has_harmonics(curves):  # an unequal massive binary has a few too, and two may merge within days of each other
        return Kind.EMRI, (Kind.MASSIVE_BINARY,) * _is_massive(track)
    if track.busy_steps < _FEWEST_BUSY_STEPS or _is_transient(track):
        return Kind.BURST, (Kind.MASSIVE_BINARY,)
    emri = (Kind.EMRI,) if could_be_emri(track) else ()
    if is_steady(track) and track.is_tone:
        return Kind.INSTRUMENTAL_LINE, (Kind.GALACTIC_BINARY, *emri) if track.snr < _SURE_TONE_SNR else emri
    if is_steady(track):
        return Kind.GALACTIC_BINARY, emri
    if shape.chirp_mass_msun() < _HEAVIEST_STELLAR:
        return Kind.STELLAR_BINARY, emri
    if not _is_massive(track):
        return Kind.EMRI, (Kind.STELLAR_BINARY,) * (shape.chirp_mass_msun(-3) < _HEAVIEST_STELLAR)
    if (
        len(curves) == 1
        and is_well_followed(track)
        and shape.is_measured(2)
        and shape.braking_index < _ECCENTRIC_BRAKING
    ):
        return Kind.EMRI, (Kind.MASSIVE_BINARY,)
    early = track.shape_at(0.25)  # later the track bends so much that its braking index comes out low
    is_circular = early.is_measured(2) and abs(early.braking_index - _CIRCULAR_BRAKING) < _BRAKING_TOLERANCE
    return Kind.MASSIVE_BINARY, () if is_circular else emri
