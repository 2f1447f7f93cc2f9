"""The template bank: which chirps the search tries, and how likely each is. `fit_bank` writes it."""

import functools
import json
from importlib import resources
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from decode_ray.config.base import Frozen
from decode_ray.config.physics import Positive
from decode_ray.errors import UserError

DOPPLER = 1e-4  # the constellation's speed round the Sun, over that of light
FASTEST_DRIFT = 64.0  # ḟ Δt². A frame, which is Δt / 4 long, would smear a faster chirp.
MOST_CURVATURE = 16.0  # f̈ Δt³. Beyond it, a segment would need too many templates of curvature.
CURVATURE_STEP = 4.5  # in f̈ Δt³: halfway between two templates, it loses 5 %
DRIFT_UNIT = 1.5  # in ḟ Δt², between two templates


class Chirp(NamedTuple):
    """One drift and curvature, which is tried at every time step Δt, and wherever in frequency it is likely enough."""

    drift: Annotated[int, Field(ge=-2, le=50)]  # ḟ Δt², in units of DRIFT_UNIT
    curvature: Annotated[float, Field(ge=-50, le=50)]  # f̈ Δt³: the mean of the population's tracks that it serves
    curvature_spread: Positive  # their standard deviation
    probability: Positive  # that a source's loudest harmonics are on it, at any one time
    typical_hz: Positive  # their frequency's geometric mean
    log_spread: Positive  # the standard deviation of its logarithm


class Resolution(Frozen):
    """The chirps that share one length of segment, which is two time steps."""

    time_step_s: Positive
    chirps: tuple[Chirp, ...]


class Bank(Frozen):
    resolutions: tuple[Resolution, ...] = Field(min_length=1)  # the longest time step first
    # Points on the population's tracks: ln κ, f⃛ ḟ / f̈², and the logarithm of the time to the plunge over ḟ / f̈.
    plunges: tuple[tuple[float, float, float], ...] = ()
    notes: dict[str, Any] = Field({})  # what it was fitted to

    def text(self) -> str:
        """JSON, with a line for each chirp."""
        return json.dumps(self.model_dump(mode="json") | {"chirp_columns": Chirp._fields}).replace("], [", "],\n[")


@functools.lru_cache(maxsize=4)
def parse_bank(text: str) -> Bank:
    try:
        values = json.loads(text)
    except ValueError as error:
        raise UserError(f"the bank is not JSON: {error}") from None
    if not isinstance(values, dict) or values.pop("chirp_columns", None) != list(Chirp._fields):
        raise UserError("that file is not a bank that fit-bank wrote")
    return Bank.parse(values, "the bank's")


@functools.cache
def shipped_bank() -> str:
    return (resources.files(__package__) / "bank.json").read_text("utf-8")
