"""The source, the SNR and the noise of a dataset's row, from the seed, its split and its index alone."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from decode_ray.compute.device import CPU, Device
from decode_ray.config.physics import Source
from decode_ray.config.settings import SPLITS, Recipe
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.engines import make_engine
from decode_ray.physics.populations import population_of
from decode_ray.physics.signal import Signal, WhitenedSignal

MOST_DRAWS = 20
_NOISE, _SNR, _FIRST_SOURCE = range(3)

type Draw = tuple[str, int, int]  # split, index, and how many sources were given up before this one


def sample_id(split: str, index: int) -> str:
    return f"{split}-{index:09d}"


@dataclass(frozen=True)
class Injection:
    source: Source  # at 1 Gpc
    snr: float  # that it is to have
    signal: Signal  # at 1 Gpc
    whitened: WhitenedSignal
    failures: list[dict[str, Any]]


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

    def source(self, split: str, index: int, attempt: int = 0) -> Source:
        rng = self._rng(split, index, _FIRST_SOURCE + attempt)
        return population_of(self.recipe).draw(self.recipe, rng, split == "train")

    def injection(self, split: str, index: int) -> Injection:
        """The row's signal. A source that has none is listed, and replaced by the next draw."""
        failures: list[dict[str, Any]] = []
        for attempt in range(MOST_DRAWS):
            source = self.source(split, index, attempt)
            try:
                if (split, index, attempt) in self.fatal:
                    raise SourceError("it crashes or hangs its process every time")
                self.announce((split, index, attempt))
                signal = self.engine(source)
                whitened = signal.whitened(self.recipe.instrument)
                snr = self._rng(split, index, _SNR).uniform(*self.recipe.snr)
                return Injection(source, snr, signal, whitened, failures)
            except SourceError as error:
                row = sample_id(split, index)
                failures.append({"sample_id": row, "source": source.model_dump(), "reason": str(error)})
        raise UserError(f"prior: {MOST_DRAWS} sources in a row have no waveform. The last: {failures[-1]['reason']}")
