"""One row of a dataset, from the seed, its split and its index alone."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from decode_ray.compute.device import CPU, Device
from decode_ray.compute.normals import white_noise
from decode_ray.config.physics import Source
from decode_ray.config.settings import SPLITS, Preprocessing, Recipe
from decode_ray.errors import RunError, SourceError, UserError
from decode_ray.features.inputs import compute_inputs, input_shapes
from decode_ray.features.spectrum import relative_amplitude
from decode_ray.physics.engines import make_engine
from decode_ray.physics.prior import draw_source
from decode_ray.physics.signal import Signal, WhitenedSignal

MOST_DRAWS = 20
_NOISE, _SNR, _FIRST_SOURCE = range(3)

type Draw = tuple[str, int, int]  # split, index, and how many sources were given up before this one


def sample_id(split: str, index: int) -> str:
    return f"{split}-{index:09d}"


def signals_among(rows: int, recipe: Recipe) -> int:
    """How many of a split's first `rows` rows hold a signal. The classes alternate, so any count is balanced."""
    return math.ceil(rows * recipe.signal_fraction - 1e-9)


def has_signal(index: int, recipe: Recipe) -> bool:
    return signals_among(index + 1, recipe) > signals_among(index, recipe)


@dataclass(frozen=True)
class Injection:
    source: Source  # at 1 Gpc
    snr: float
    signal: Signal
    whitened: WhitenedSignal
    failures: list[dict[str, Any]]


@dataclass
class SampleMaker:
    """A warmed engine and a recipe."""

    recipe: Recipe
    device: Device = CPU
    fatal: Collection[Draw] = ()  # sources known to crash or hang a process
    announce: Callable[[Draw | None], None] = field(default=lambda draw: None)  # told as an engine starts and ends

    def __post_init__(self) -> None:
        self.engine = make_engine(self.recipe.simulation, self.device)
        self._preprocessing = self.recipe.part(Preprocessing)

    def rng(self, split: str, index: int, stream: int) -> np.random.Generator:
        key = SPLITS.index(split), index, stream
        return np.random.default_rng(np.random.SeedSequence(self.recipe.seed, spawn_key=key))

    def _source(self, split: str, index: int, attempt: int) -> Source:
        rng, prior = self.rng(split, index, _FIRST_SOURCE + attempt), self.recipe.prior
        if rng.random() < self.recipe.extra_light_holes and split == "train":
            low, high = prior.log10_mass_msun
            prior = prior.changed({"log10_mass_msun": (low, low + (high - low) / 3)})
        return draw_source(prior, rng)

    def injection(self, split: str, index: int) -> Injection:
        """The row's signal. A source that has none is listed, and replaced by the next draw."""
        failures: list[dict[str, Any]] = []
        for attempt in range(MOST_DRAWS):
            source = self._source(split, index, attempt)
            try:
                if (split, index, attempt) in self.fatal:
                    raise SourceError("it crashes or hangs its process every time")
                self.announce((split, index, attempt))
                signal = self.engine(source)
                whitened = signal.whitened(self.recipe.instrument)
                snr = self.rng(split, index, _SNR).uniform(*self.recipe.snr)
                return Injection(source, snr, signal, whitened, failures)
            except SourceError as error:
                row = sample_id(split, index)
                failures.append({"sample_id": row, "source": source.model_dump(), "reason": str(error)})
        raise UserError(f"prior: {MOST_DRAWS} sources in a row have no waveform. The last: {failures[-1]['reason']}")

    def row(self, split: str, index: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """The row's columns, and the sources that were given up on the way."""
        row: dict[str, Any] = {"sample_id": sample_id(split, index), "index": index}
        row |= {"label": 0, "snr": 0.0, "relative_amplitude": 0.0}
        injection = self.injection(split, index) if has_signal(index, self.recipe) else None
        self.announce(None)
        white = white_noise(self.rng(split, index, _NOISE), self.recipe.sampling.samples, self.device)
        if injection is not None:
            signal, snr = injection.whitened, injection.snr
            white += signal.series(snr)
            row |= injection.source.model_dump() | {"label": 1, "snr": snr, "distance_gpc": signal.snr / snr}
            row["relative_amplitude"] = relative_amplitude(signal, snr, self.recipe.features.welch_segment)
        inputs = compute_inputs(white, self._preprocessing, input_shapes(self.recipe.features))
        if not all(np.isfinite(values).all() for values in inputs.values()):
            raise RunError(f"{row['sample_id']} has features that are not finite; nothing was stored for it")
        return row | inputs, injection.failures if injection else []
