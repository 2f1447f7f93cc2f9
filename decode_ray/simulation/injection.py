"""The source, the SNR and the noise of a dataset's row, from the seed, its split and its index alone."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from decode_ray.compute.batching import Queued, finished
from decode_ray.compute.device import CPU, Device
from decode_ray.config.physics import Source
from decode_ray.config.settings import SPLITS, Recipe
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.engines import make_engine
from decode_ray.physics.populations import Member, draw_member
from decode_ray.physics.signal import Signal, WhitenedSignal
from decode_ray.simulation.noise import Noise

MOST_DRAWS = 20  # in a row that have no waveform
_MOST_FAINT_DRAWS = 2000
_NOISE, _SNR, _FIRST_SOURCE = range(3)

type Draw = tuple[str, int, int]  # split, index, and how many sources were given up before this one


def sample_id(split: str, index: int) -> str:
    return f"{split}-{index:09d}"


def signals_among(rows: int, recipe: Recipe) -> int:
    """How many of a split's first `rows` rows hold a signal. The classes alternate, so any count is balanced."""
    return math.ceil(rows * recipe.signal_fraction - 1e-9)


@dataclass(frozen=True)
class Injection:
    member: Member
    source: Source
    signal: Signal  # at the source's own distance
    whitened: WhitenedSignal
    snr: float  # that it is to have, or that it has in the instrument's own noise if it `keeps_distance`
    keeps_distance: bool
    failures: list[dict[str, Any]] = field(default_factory=list)

    def placed(self, noise: Noise) -> tuple[Signal, float]:
        """The signal as it is to be added to this noise, and its SNR there."""
        if self.keeps_distance:
            return self.signal, noise.snr(self.signal)
        return noise.at_snr(self.signal, self.snr), self.snr

    def columns(self, snr: float, gain: float) -> dict[str, Any]:
        """The source's keys, when its signal has been multiplied by `gain` and has this SNR."""
        listed = {} if self.member.row is None else {"catalogue_row": self.member.row + 1}
        return self.source.model_dump() | {"snr": snr, "distance_gpc": self.source.distance_gpc / gain} | listed


@dataclass
class Injector:
    """A warmed engine and a recipe."""

    recipe: Recipe
    device: Device = CPU
    fatal: Collection[Draw] = ()  # sources known to crash or hang a process
    announce: Callable[[Draw | None], None] = field(default=lambda draw: None)  # told as an engine starts and ends

    def __post_init__(self) -> None:
        self.engine = make_engine(self.recipe.simulation, self.device)

    def _rng(self, split: str, index: int, stream: int) -> np.random.Generator:
        key = SPLITS.index(split), index, stream
        return np.random.default_rng(np.random.SeedSequence(self.recipe.seed, spawn_key=key))

    def noise_rng(self, split: str, index: int) -> np.random.Generator:
        return self._rng(split, index, _NOISE)

    def member(self, split: str, index: int, attempt: int = 0) -> Member:
        number = None if attempt else signals_among(index, self.recipe)
        return draw_member(self.recipe, self._rng(split, index, _FIRST_SOURCE + attempt), split, number)

    def simulated(self, member: Member, split: str, index: int) -> Injection:
        """This very source, or a `SourceError`."""
        return finished(self._simulating(member, split, index))

    def _simulating(self, member: Member, split: str, index: int) -> Queued[Injection]:
        signal = self.engine(source := member.source(self.recipe))
        self.announce(None)
        whitened, is_own = (yield from signal.whitening(self.recipe.instrument)), self.recipe.distances == "auto"
        if is_own and member.has_distance:
            return Injection(member, source, signal, whitened, whitened.snr, True)
        drawn = self._rng(split, index, _SNR).uniform(*self.recipe.snr)
        return Injection(member, source, signal, whitened, member.keys.get("snr", drawn) if is_own else drawn, False)

    def injection(self, split: str, index: int) -> Injection:
        """The row's signal. A source that has none is listed. It, or one below the cut, gives way to the next draw."""
        return finished(self._injecting(split, index))

    def _injecting(self, split: str, index: int) -> Queued[Injection]:
        failures: list[dict[str, Any]] = []
        in_a_row = 0
        for attempt in range(_MOST_FAINT_DRAWS):
            member = self.member(split, index, attempt)
            try:
                if (split, index, attempt) in self.fatal:
                    raise SourceError("it crashes or hangs its process every time")
                self.announce((split, index, attempt))
                injection, in_a_row = (yield from self._simulating(member, split, index)), 0
                if injection.snr >= self.recipe.snr_cut:
                    return replace(injection, failures=failures)
            except SourceError as error:
                listed = {} if member.row is None else {"catalogue_row": member.row + 1}
                keys = {name: value for name, value in member.keys.items() if math.isfinite(value)}
                failures.append({"sample_id": sample_id(split, index), "source": keys, "reason": str(error)} | listed)
                if (in_a_row := in_a_row + 1) == MOST_DRAWS:
                    what = "prior" if self.recipe.population == "paper" else self.recipe.population
                    raise UserError(
                        f"{what}: {MOST_DRAWS} sources in a row have no waveform. The last: {error}"
                    ) from None
        raise UserError(f"--snr-cut: none of {_MOST_FAINT_DRAWS} sources in a row reaches {self.recipe.snr_cut:g}")
