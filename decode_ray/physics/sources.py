"""A source as a user types it: under our names or FEW's, at its start or at its plunge."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from decode_ray.config.base import Frozen
from decode_ray.config.physics import MOST_ECCENTRICITY, WIDEST_ORBIT, Plunge, Positive, Simulation, Source
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.cosmology import MOST_REDSHIFT, distance_gpc
from decode_ray.physics.inclination import y_of_x
from decode_ray.physics.strain.singularities import regular
from decode_ray.physics.waveforms import Reversible, family_of

_FEW_NAMES = {
    "m1": "mass_msun",
    "m2": "compact_mass_msun",
    "a": "spin",
    "xi0": "x0",
    "dist": "distance_gpc",
    "qs": "theta_s",
    "phis": "phi_s",
    "qk": "theta_k",
    "phik": "phi_k",
    "m": "mass_msun",
    "mu": "compact_mass_msun",
    "z": "redshift",
}
_START = ("p0", "e0", "y0")


class _Redshifted(Frozen):
    redshift: float = Field(gt=0, le=MOST_REDSHIFT)
    source_mass_msun: Positive | None = None
    source_compact_mass_msun: Positive | None = None


def our_name(key: object) -> str:
    name = str(key).strip().lower()
    return _FEW_NAMES.get(name, name)


def _seen_from_here(keys: dict[str, Any], origin: str, cosmology: str) -> dict[str, Any]:
    """With a distance in place of a redshift, and redshifted masses in place of those in the source's frame."""
    given = {name: keys[name] for name in _Redshifted.model_fields if name in keys}
    if not given:
        return keys
    far = _Redshifted.parse(given, origin)
    keys = {name: value for name, value in keys.items() if name not in given}
    for name in ("mass_msun", "compact_mass_msun"):
        if (mass_msun := getattr(far, f"source_{name}")) is not None:
            if name in keys:
                raise UserError(f"{origin} {name} and source_{name} both give that mass: keep one")
            keys[name] = mass_msun * (1 + far.redshift)
    return keys if "distance_gpc" in keys else keys | {"distance_gpc": float(distance_gpc(far.redshift, cosmology))}


def _from_plunge(source: Source, plunge: Plunge, simulation: Simulation) -> Source:
    """The source, with the orbit at t = 0 from which it comes to this plunge in the simulation's family."""
    if not isinstance(family := family_of(simulation), Reversible):
        raise UserError(f"the {simulation.waveform.family} waveform has no orbit to follow back: give p0, e0 and y0")
    last = regular(source.changed({"e0": plunge.e_plunge, "y0": plunge.x_plunge}))
    p0, e0, y0, *later = family.start(last, plunge.changed({"e_plunge": last.e0, "x_plunge": last.y0}), simulation)
    for what, value, most in (("an eccentricity", e0, MOST_ECCENTRICITY), ("a semi-latus rectum", p0, WIDEST_ORBIT)):
        if value > most:
            raise SourceError(
                f"{plunge.plunge_years:g} years before this plunge the orbit has {what} of {value:.5g}, "
                f"and the most is {most:g}: lower plunge_years or e_plunge"
            )
    y0 = -1 if plunge.x_plunge == -1 else min(max(y0, -1), 1)
    return source.changed({"p0": float(p0), "e0": abs(float(e0)), "y0": float(y0), "start_years": sum(later)})


def _typed_keys(values: Mapping[Any, Any], origin: str) -> dict[str, str]:
    """The key that was typed for each of our names."""
    typed: dict[str, str] = {}
    for key in values:
        name = our_name(key)
        name = "y0" if name == "x0" else name
        if name in typed:
            raise UserError(f"{origin} {typed[name]} and {key} both give {name}: keep one")
        typed[name] = key
    at_start, at_plunge = (
        [typed[name] for name in names if name in typed] for names in (_START, ("e_plunge", "x_plunge"))
    )
    if at_start and at_plunge:
        raise UserError(f"{origin} {at_start[0]} gives the orbit at t = 0, and {at_plunge[0]} at the plunge: keep one")
    return typed


def parse_source(
    values: object, origin: str = "source", simulation: Simulation | None = None, cosmology: str = "Planck18"
) -> Source:
    """A source from a mapping of our keys or FEW's, in any letter case.

    `x0`, the cosine of the inclination, may stand in place of `y0`. `plunge_years`, `e_plunge` and `x_plunge` may stand
    in place of `p0`, `e0` and `y0`; the phases are still those of t = 0. A negative spin means a retrograde orbit, as
    it does to FEW. `theta_k` and `phi_k` are the direction of the black hole's spin in either case.

    `redshift` may stand in place of `distance_gpc`. With it, `source_mass_msun` and `source_compact_mass_msun` may
    stand in place of the two redshifted masses.

    Args:
        values: The keys and their numbers, in the units of `Source`.
        origin: What to call them in the message of a `UserError`.
        simulation: Needed for a source that is given at its plunge, which its waveform family follows back to t = 0.
        cosmology: The name of astropy's cosmology that turns a redshift into a distance.
    """
    if not isinstance(values, Mapping):
        raise UserError(f"{origin} must be an object of keys and numbers, such as mass_msun and spin")
    typed = _typed_keys(values, origin)
    ours = _seen_from_here({name: values[key] for name, key in typed.items()}, origin, cosmology)
    ours.pop("snr", None)
    is_negative = str(ours.get("spin")).strip().startswith("-")
    if is_negative:
        ours["spin"] = str(ours["spin"]).strip()[1:]
    plunge = None
    if ours.keys() & Plunge.model_fields and not ours.keys() & _START:
        plunge = Plunge.parse({name: ours.pop(name) for name in Plunge.model_fields if name in ours}, origin)
        ours |= {"p0": WIDEST_ORBIT, "e0": plunge.e_plunge, "y0": plunge.x_plunge}  # until the start is known
    else:
        ours = {name: value for name, value in ours.items() if name != "plunge_years"}  # which `simulate` reports
    source = Source.parse(ours, origin)
    cosine = -source.y0 if is_negative and source.spin else source.y0
    if plunge is None and typed["y0"].strip().lower() == "y0":
        return source.changed({"y0": cosine})
    try:
        if plunge is None:
            return source.changed({"y0": y_of_x(source.spin, source.p0, source.e0, cosine)})
        if simulation is None:
            raise UserError("its start depends on the waveform family, so pass simulation=settings.simulation")
        return _from_plunge(source, plunge.changed({"x_plunge": cosine}), simulation)
    except UserError as error:
        raise type(error)(f"{origin.removesuffix(':')}: {error}") from None
