"""One row of a dataset: a source, its signal, the noise around it, and their features."""

import itertools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from decode_ray.compute.batching import Queued, finished, together
from decode_ray.compute.normals import white_noise
from decode_ray.conditioning import condition
from decode_ray.config.settings import Recipe
from decode_ray.config.user_code import Files
from decode_ray.errors import NoVerdictError, RunError, UserError
from decode_ray.features.examination import features_of
from decode_ray.features.sets import computing_inputs, current_files, input_shapes
from decode_ray.features.sets.spectrum import grid_length, relative_amplitude
from decode_ray.simulation.injection import Injection, Injector, sample_id, signals_among
from decode_ray.simulation.noise import Noise

type Columns = dict[str, Any]
type Made = tuple[Columns, list[dict[str, Any]]]  # a row, and the sources that were given up on the way to it

_BATCH_SAMPLES, _MOST_BATCH_ROWS = 2**25, 32  # 16 rows of a year at 15 s
_FOURIER_PLANS = 32  # two for each rate at which a signal may be sampled


def has_signal(index: int, recipe: Recipe) -> bool:
    return signals_among(index + 1, recipe) > signals_among(index, recipe)


@dataclass
class SampleMaker(Injector):
    files: Files | None = None  # the dataset's own banks and code; by default, those that the recipe names
    columns: Collection[str] | None = None  # those that are wanted, so that no others need be made

    def __post_init__(self) -> None:
        super().__post_init__()
        files = current_files(self.recipe.features) if self.files is None else self.files
        self._preprocessing = self.recipe.preprocessing(files)
        stored = input_shapes(self._preprocessing)
        self._columns = [name for name in self.columns or stored if name in stored or grid_length(name)]
        # The searches and the conditioning wait for the card at every step, so a batch would only cost them memory.
        is_batched = self.device.is_gpu and self.recipe.has_ideal_noise and self.recipe.features.sets == ("spectrum",)
        fitting = min(max(_BATCH_SAMPLES // self.recipe.sampling.samples, 1), _MOST_BATCH_ROWS)
        self.batch_rows = fitting if is_batched else 1

    def _in_ideal_noise(self, injection: Injection | None, rng: np.random.Generator) -> Queued[Columns]:
        """The features, and the source's columns. Whitened ideal noise is white, so it is drawn as such."""
        source = injection.columns(injection.snr, injection.snr / injection.whitened.snr) if injection else {}
        if not self._columns:
            return source
        white = white_noise(rng, self.recipe.sampling.samples, self.device)
        if injection is not None:
            white += injection.whitened.series(injection.snr)
        return source | (yield from computing_inputs(white, self._preprocessing, self._columns))

    def _in_a_record(self, injection: Injection | None, rng: np.random.Generator) -> Columns:
        """The same, from coloured and disturbed noise that is conditioned as `detect` does it.

        A row needs no verdict, so it is kept even if it fails the tests of whiteness, as a very loud signal can.
        """
        noise, signals, source = Noise(self.recipe.simulation, self.recipe.disturbances, rng), None, {}
        if injection is not None:
            signal, snr = injection.placed(noise)
            signals, source = signal.channels(), injection.columns(snr, signal.unit / injection.signal.unit)
        if not self._columns:
            return source
        window = condition(noise.record(signals), 0, self.recipe.sampling, self.recipe.features.inspirals)
        return source | features_of(window, self._preprocessing, self._columns, self.device).features

    def _making(self, split: str, index: int) -> Queued[Made]:
        row: Columns = {"sample_id": sample_id(split, index), "index": index}
        row |= {"label": int(has_signal(index, self.recipe)), "snr": 0.0, "relative_amplitude": 0.0}
        injection = (yield from self._injecting(split, index)) if row["label"] else None
        self.announce(None)
        if self.recipe.has_ideal_noise:
            row |= yield from self._in_ideal_noise(injection, self.noise_rng(split, index))
        else:
            try:
                row |= self._in_a_record(injection, self.noise_rng(split, index))
            except NoVerdictError as error:
                raise UserError(f"disturbances: {row['sample_id']} cannot be conditioned: {error}") from None
        if injection is not None and "relative_amplitude" in (self.columns or row):
            segment = self.recipe.features.welch_segment
            row["relative_amplitude"] = yield from relative_amplitude(injection.whitened, row["snr"], segment)
        if not all(np.isfinite(row[name]).all() for name in self._columns):
            raise RunError(f"{row['sample_id']} has features that are not finite; nothing was stored for it")
        return row, injection.failures if injection else []

    def row(self, split: str, index: int) -> Made:
        return finished(self._making(split, index))

    def rows(self, split: str, indices: Iterable[int]) -> Iterator[Made]:
        """The same as `row` gives for each, made `batch_rows` at a time."""
        if self.batch_rows > 1:
            self.device.keep_fourier_plans(_FOURIER_PLANS)
        for batch in itertools.batched(indices, self.batch_rows):
            yield from together(self._making(split, index) for index in batch)
