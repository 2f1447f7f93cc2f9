"""What a source seems to be, from its tracks. Only an EMRI has many harmonics, and a lone track has a chirp mass."""

from collections.abc import Sequence
from enum import StrEnum

from decode_ray.features.inspirals.curves import Curve

# Chirp masses, in solar masses, as a circular binary's drift would give them.
_HEAVIEST_WHITE_DWARFS, _HEAVIEST_STELLAR, _LIGHTEST_MASSIVE = 1.5, 90.0, 1.5e4
_CIRCULAR_BRAKING, _BRAKING_TOLERANCE = 11 / 3, 0.4
_FEWEST_BUSY_STEPS = 3.0
_SURE_TONE_SNR = 15.0  # noise could hide the modulation of a fainter line
CERTAIN_EVIDENCE = 2.0  # that a track needs to count as a further harmonic
_LEAST_HARMONIC_SNR = 0.15  # as a share of the loudest track's


class Kind(StrEnum):
    EMRI = "EMRI"
    GALACTIC_BINARY = "Galactic binary"
    INSTRUMENTAL_LINE = "instrumental line"
    STELLAR_BINARY = "stellar-mass binary"
    MASSIVE_BINARY = "massive binary"
    BURST = "burst"


def is_steady(curve: Curve) -> bool:
    """Whether a pair of white dwarfs could drift as it does."""
    return curve.shape.chirp_mass_msun(-4) < _HEAVIEST_WHITE_DWARFS


def could_be_emri(curve: Curve) -> bool:
    """Whether it may drift as fast as an EMRI's harmonic must at its frequency."""
    return curve.shape.chirp_mass_msun(3) > _HEAVIEST_STELLAR


def _is_another_harmonic(curve: Curve, loudest: Curve) -> bool:
    """And not a piece of the loudest, or what its subtraction left."""
    shared_s = min(curve.stop_s, loudest.stop_s) - max(curve.start_s, loudest.start_s)
    return (
        curve.evidence > CERTAIN_EVIDENCE
        and curve.snr > _LEAST_HARMONIC_SNR * loudest.snr
        and curve.busy_steps > _FEWEST_BUSY_STEPS
        and shared_s > 0.2 * (curve.stop_s - curve.start_s)
        and not (curve.meets(loudest) or loudest.meets(curve))
    )


def kind_of(curves: Sequence[Curve]) -> tuple[Kind, tuple[Kind, ...]]:
    """The likeliest kind, and the others that the data allow. `curves` are one source's tracks, loudest first."""
    loudest, shape = curves[0], curves[0].shape
    if any(curve.has_comb or _is_another_harmonic(curve, loudest) for curve in curves):
        return Kind.EMRI, ()
    if loudest.busy_steps < _FEWEST_BUSY_STEPS:
        return Kind.BURST, (Kind.MASSIVE_BINARY,)
    emri = (Kind.EMRI,) if could_be_emri(loudest) else ()
    if is_steady(loudest) and loudest.is_tone:
        return Kind.INSTRUMENTAL_LINE, (Kind.GALACTIC_BINARY, *emri) if loudest.snr < _SURE_TONE_SNR else emri
    if is_steady(loudest):
        return Kind.GALACTIC_BINARY, emri
    if shape.chirp_mass_msun() < _HEAVIEST_STELLAR:
        return Kind.STELLAR_BINARY, emri
    if loudest.shape_at(0.05).chirp_mass_msun() < _LIGHTEST_MASSIVE:
        return Kind.EMRI, (Kind.STELLAR_BINARY,) * (shape.chirp_mass_msun(-3) < _HEAVIEST_STELLAR)
    is_circular = shape.is_measured(2) and abs(shape.braking_index - _CIRCULAR_BRAKING) < _BRAKING_TOLERANCE
    return Kind.MASSIVE_BINARY, () if is_circular else emri
