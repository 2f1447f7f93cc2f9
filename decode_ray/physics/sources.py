"""A source as a user types it: under our names or FEW's."""

from collections.abc import Mapping
from typing import Any

from decode_ray.config.physics import Source
from decode_ray.errors import SourceError, UserError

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
}
_REPORTED = ("snr", "plunge_years")  # what `simulate` prints beside a source's keys


def _y_of_x(source: Source, x0: float) -> float:
    from decode_ray.physics.few_import import few

    if abs(x0) in (0, 1) or source.spin == 0:
        return x0
    try:
        y0 = float(few.utils.mappings.pn.xI_to_Y(source.spin, source.p0, source.e0, x0))
    except (ArithmeticError, ValueError):
        y0 = float("nan")
    if not abs(y0) <= 1:
        raise SourceError(f"no bound orbit has p0 = {source.p0:g}, e0 = {source.e0:g} and x0 = {x0:g}")
    return y0


def parse_source(values: object, origin: str = "source") -> Source:
    """A source from a mapping of our keys or FEW's, in any letter case.

    `x0`, the cosine of the inclination, may stand in place of `y0`. A negative spin means a retrograde orbit, as it
    does to FEW. `theta_k` and `phi_k` are the direction of the black hole's spin in either case.

    Args:
        values: The keys and their numbers, in the units of `Source`.
        origin: What to call them in the message of a `UserError`.
    """
    if not isinstance(values, Mapping):
        raise UserError(f"{origin} must be an object of keys and numbers, such as mass_msun and spin")
    typed: dict[str, str] = {}
    for key in values:
        name = _FEW_NAMES.get(str(key).strip().lower(), str(key).strip().lower())
        name = "y0" if name == "x0" else name
        if name in typed:
            raise UserError(f"{origin} {typed[name]} and {key} both give {name}: keep one")
        typed[name] = key
    ours: dict[str, Any] = {name: values[key] for name, key in typed.items()}
    if "p0" in ours:
        ours = {name: value for name, value in ours.items() if name not in _REPORTED}
    is_retrograde = str(ours.get("spin")).strip().startswith("-")
    if is_retrograde:
        ours["spin"] = str(ours["spin"]).strip()[1:]
    source = Source.parse(ours, origin)
    cosine = -source.y0 if is_retrograde and source.spin else source.y0
    return source.changed({"y0": cosine if typed["y0"].strip().lower() == "y0" else _y_of_x(source, cosine)})
