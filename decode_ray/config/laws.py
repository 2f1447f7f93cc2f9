"""The laws that a population's parameters are drawn from, as they are written in settings."""

import math
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from decode_ray.config.physics import Plunge, Source
from decode_ray.config.reading import NUMBER

POLAR_ANGLES = ("theta_s", "theta_k")
AZIMUTHS = ("phi_s", "phi_k", "phi_phi0", "phi_theta0", "phi_r0")
COSINES = ("y0", "x0", "x_plunge")
KEYS = (
    *Source.model_fields,
    "x0",
    *Plunge.model_fields,
    "redshift",
    "source_mass_msun",
    "source_compact_mass_msun",
    "snr",
)
_FORMS = "a number, uniform LOW HIGH, log-uniform LOW HIGH, isotropic, volume LOW HIGH, or FILE.py:name"


class Law(NamedTuple):
    kind: str  # uniform, log-uniform, isotropic or volume; or else the user's function
    low: float = 0.0
    high: float = 0.0

    @property
    def is_function(self) -> bool:
        return ":" in self.kind


def _law(key: str, text: str) -> Law:
    if ":" in text:
        return Law(text.strip())
    words = text.lower().replace("loguniform", "log-uniform").replace(",", " ").split()
    kind, *bounds = ["uniform", *words * 2] if len(words) == 1 and NUMBER.match(words[0]) else words or [""]
    if kind == "isotropic" and not bounds:
        if key not in (*POLAR_ANGLES, *AZIMUTHS, *COSINES):
            raise ValueError(f"{key} is no angle, so it cannot be isotropic")
        return Law(kind)
    if kind not in ("uniform", "log-uniform", "volume") or len(bounds) != 2 or not all(map(NUMBER.match, bounds)):
        raise ValueError(f"{key}: {text!r} is not {_FORMS}")
    low, high = map(float, bounds)
    if not -math.inf < low <= high < math.inf or (kind == "log-uniform" and low <= 0):
        raise ValueError(f"{key}: the bounds of {text!r} must rise, and be above 0 if it is log-uniform")
    if kind == "volume" and not (key == "redshift" and low >= 0 and 0 < high <= 100):
        raise ValueError(f"{key}: volume is a law for a redshift from 0 to 100")
    return Law(kind, low, high)


def parse_law(key: str, written: str | float) -> list[Law]:
    """The alternatives, which are joined by `or` and are equally likely."""
    return [_law(key, text) for text in str(written).split(" or ")]


def functions_in(laws: dict[str, str | float]) -> list[str]:
    return [law.kind for key, written in laws.items() for law in parse_law(key, written) if law.is_function]


def _checked(laws: dict[str, str | float]) -> dict[str, str | float]:
    for key, written in laws.items():
        if key not in KEYS:
            raise ValueError(f"{key} is not one of {', '.join(KEYS)}")
        parse_law(key, written)
    return laws


type Laws = Annotated[dict[str, str | float], AfterValidator(_checked)]
