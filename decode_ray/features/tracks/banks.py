"""The template banks: which chirps are searched for, how far each is followed up, and what noise makes of them.

They are read from a file, which travels with each dataset and model.
"""

import functools
import json
import math
from importlib import resources
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from decode_ray.config.base import Frozen
from decode_ray.config.physics import Bounds, Positive, Sampling
from decode_ray.errors import UserError
from decode_ray.simulation.record import CLEAN_BAND

DRIFT_CLASSES = ("slow", "steady", "fast")
_FEWEST_TIME_STEPS = 4
_MOST_SPANS = 2.5  # that a track may be extended to: what the kernels' working memory holds

Count = Annotated[int, Field(ge=2, le=10_000)]
NotNegative = Annotated[float, Field(ge=0)]


class Refinement(Frozen):
    """One step of a track's follow-up in phase."""

    coherence: Literal[2, 4, 8]  # segments are this many times longer than the bank's
    before: NotNegative  # how far the track is extended each way, in its own lengths
    after: NotNegative
    trials: int = Field(ge=256, le=8192, multiple_of=256)  # corrections to its phase
    least_evidence: float  # that a track needs to go on to the next step
    noise_offset: float  # how much more evidence noise reaches here than at the first step


class Drifts(Frozen):
    """The mean drifts that a bank covers, in Hz/s."""

    slowest: NotNegative
    fastest_circular: NotNegative  # beyond it only eccentric orbits' shapes are tried: the others are louder
    fastest: NotNegative


class Followed(Frozen):
    """How many of a bank's best tracks go on to each later stage."""

    coherent: Count
    comb: Count
    harmonic_sum: Count


class ByStage(Frozen):
    power_sum: float
    coherent: float
    comb: float
    harmonic_sum: float


class Ridge(Frozen):
    """Where faint tracks are likely: near `frequency_hz` × (drift / `drift_hz_s`) ^ `exponent`."""

    frequency_hz: Positive
    drift_hz_s: Positive
    exponent: Positive
    log_width: Positive  # in the logarithm of frequency
    least_braking: Positive  # the least κ = f f̈ / ḟ² among them


class Bank(Frozen):
    """Tracks of `span` time steps, whose mean frequency lies in `band_hz` and whose mean drift lies in `drift_hz_s`.

    Power is measured in segments that are two time steps long, and start one step apart. The faster a chirp, the more
    shapes it can take, and so the shorter are the segments and tracks that can be afforded.
    """

    drift_class: Literal["slow", "steady", "fast"]  # which of the features' channels its tracks count in
    time_step_s: Positive
    span: Literal[4, 8, 16, 32, 64]
    band_hz: Bounds[NotNegative]
    drift_hz_s: Drifts
    braking_spread: Positive  # of κ above its least value, among faint tracks
    highest_harmonic: int = Field(ge=4, le=64)  # that such a track is likely to be
    most_precession: float = Field(gt=0.3, lt=2)  # twice the precession frequency over the radial one
    refinements: tuple[Refinement, ...] = Field(min_length=1)
    followed: Followed
    noise_peaks: ByStage  # noise's likeliest best evidence at each stage, less the logarithm of the templates' number
    tail_widths: ByStage  # in noise, each stage's best evidence has the upper tail of a Gumbel law of this width
    ridge: Ridge

    @property
    def bin_hz(self) -> float:
        """The width of a frequency bin, 1/(3 Δt). An error of one bin adds a third of a cycle in each time step Δt."""
        return 1 / (3 * self.time_step_s)

    @model_validator(mode="after")
    def _fits_the_kernels(self) -> Self:
        if (
            1 + max(step.before for step in self.refinements) + max(step.after for step in self.refinements)
            > _MOST_SPANS
        ):
            raise ValueError(f"a track may be extended to at most {_MOST_SPANS} times its length")
        if not self.followed.coherent >= self.followed.comb >= self.followed.harmonic_sum:
            raise ValueError("each stage must follow at most as many tracks as the one before it")
        return self


class Banks(Frozen):
    description: str
    duration_s: Positive  # of the records that they were fitted to
    log_trials: float  # all the banks and stages together pass a score as often as exp(log_trials) independent ones
    banks: tuple[Bank, ...] = Field(min_length=1)

    def fitted_to(self, sampling: Sampling) -> list[Bank]:
        """The banks with a power of two of time steps in the record, and bands that end below the anti-alias filter."""
        top_hz, share = CLEAN_BAND * sampling.nyquist_hz, min(1.0, sampling.duration_s / self.duration_s)
        fitted = []
        for bank in self.banks:
            steps = max(_FEWEST_TIME_STEPS, 2 ** math.ceil(math.log2(sampling.duration_s / bank.time_step_s) - 0.2))
            changes = {
                "time_step_s": sampling.duration_s / steps,
                "span": min(bank.span, steps),
                "band_hz": (min(bank.band_hz[0], top_hz / 2), min(bank.band_hz[1], top_hz)),
                "followed": {stage: max(2, round(count * share)) for stage, count in bank.followed},
            }
            fitted.append(bank.changed(changes))
        return fitted


@functools.cache
def shipped_banks(version: int = 1) -> str:
    """The text of the package's own file. Version 1 is that of every dataset and model that names no other."""
    return (resources.files(__package__) / f"banks_{version}.json").read_text("utf-8")


@functools.lru_cache(maxsize=4)
def parse_banks(text: str) -> Banks:
    """The banks in a file's text. Its `ridge` and `tail_widths` hold for each bank that has none of its own."""
    try:
        values = json.loads(text)
        shared = {name: values.pop(name) for name in ("ridge", "tail_widths") if name in values}
        values["banks"] = [shared | bank for bank in values["banks"]]
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise UserError(f"features.banks is not a JSON object with a list of banks: {error}") from None
    return Banks.parse(values, "features.banks:")
