"""Draws from a population's laws."""

import math
from collections.abc import Mapping

import numpy as np

from decode_ray.config.laws import AZIMUTHS, KEYS, POLAR_ANGLES, Law, parse_law
from decode_ray.config.user_code import called, function_of
from decode_ray.errors import UserError
from decode_ray.physics.cosmology import redshift_in_volume

_AT_START, _AT_PLUNGE = ("p0", "e0", "y0", "x0"), ("plunge_years", "e_plunge", "x_plunge")
# A law for one key takes the place of the others that would say the same thing.
_REPLACES = {
    "p0": _AT_PLUNGE,
    "plunge_years": _AT_START,
    "x0": ("y0",),
    "y0": ("x0",),
    "redshift": ("distance_gpc",),
    "distance_gpc": ("redshift",),
    "snr": ("distance_gpc",),
    "mass_msun": ("source_mass_msun",),
    "source_mass_msun": ("mass_msun",),
    "compact_mass_msun": ("source_compact_mass_msun",),
    "source_compact_mass_msun": ("compact_mass_msun",),
}


def _drawn(key: str, law: Law, rng: np.random.Generator, others: dict[str, float], cosmology: str) -> float:
    if law.is_function:
        value = called(law.kind, f"laws.{key}", function_of(law.kind, f"laws.{key}"), rng, dict(others))
        if not isinstance(value, int | float | np.integer | np.floating) or not math.isfinite(value):
            raise UserError(f"laws.{key} {law.kind} must return one finite number, not {str(value)[:60]}")
        return float(value)
    share = rng.random()
    if law.kind == "isotropic":
        return (
            math.tau * share if key in AZIMUTHS else math.acos(2 * share - 1) if key in POLAR_ANGLES else 2 * share - 1
        )
    if law.kind == "volume":
        return redshift_in_volume(law.low, law.high, share, cosmology)
    if law.kind == "log-uniform":
        return float(law.low * (law.high / law.low) ** share)
    return law.low + share * (law.high - law.low)


def with_laws(
    keys: Mapping[str, float], laws: Mapping[str, str | float], rng: np.random.Generator, cosmology: str
) -> dict[str, float]:
    """The keys, with a draw from each law in its place. Functions come last, so that each sees the other draws."""
    replaced = {other for key in laws for other in _REPLACES.get(key, ())}
    values = {key: value for key, value in keys.items() if key not in replaced}
    for key in sorted(laws, key=lambda key: (":" in str(laws[key]), KEYS.index(key))):
        alternatives = parse_law(key, laws[key])
        values[key] = _drawn(key, alternatives[rng.integers(len(alternatives))], rng, values, cosmology)
    return values
