"""One row of a dataset: a source, its signal, the noise around it, and their features."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from decode_ray.compute.normals import white_noise
from decode_ray.conditioning import condition
from decode_ray.config.settings import Recipe
from decode_ray.config.user_code import Files
from decode_ray.errors import NoVerdictError, RunError, UserError
from decode_ray.features.examination import features_of
from decode_ray.features.sets import compute_inputs, current_files, input_shapes
from decode_ray.features.sets.spectrum import grid_length, relative_amplitude
from decode_ray.simulation.injection import Injection, Injector, sample_id, signals_among
from decode_ray.simulation.noise import Noise

type Columns = dict[str, Any]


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

    def _in_ideal_noise(self, injection: Injection | None, rng: np.random.Generator) -> tuple[Columns, Columns]:
        """The features, and the source's columns. Whitened ideal noise is white, so it is drawn as such."""
        source = injection.columns(injection.snr, injection.snr / injection.whitened.snr) if injection else {}
        if not self._columns:
            return {}, source
        white = white_noise(rng, self.recipe.sampling.samples, self.device)
        if injection is not None:
            white += injection.whitened.series(injection.snr)
        return compute_inputs(white, self._preprocessing, self._columns), source

    def _in_a_record(self, injection: Injection | None, rng: np.random.Generator) -> tuple[Columns, Columns]:
        """The same, from coloured and disturbed noise that is conditioned as `detect` does it.

        A row needs no verdict, so it is kept even if it fails the tests of whiteness, as a very loud signal can.
        """
        noise, signals, source = Noise(self.recipe.simulation, self.recipe.disturbances, rng), None, {}
        if injection is not None:
            signal, snr = injection.placed(noise)
            signals, source = signal.channels(), injection.columns(snr, signal.unit / injection.signal.unit)
        if not self._columns:
            return {}, source
        window = condition(noise.record(signals), 0, self.recipe.sampling, self.recipe.features.inspirals)
        return features_of(window, self._preprocessing, self._columns, self.device).features, source

    def row(self, split: str, index: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """The row's columns, and the sources that were given up on the way."""
        row: dict[str, Any] = {"sample_id": sample_id(split, index), "index": index}
        row |= {"label": 0, "snr": 0.0, "relative_amplitude": 0.0}
        injection = self.injection(split, index) if has_signal(index, self.recipe) else None
        self.announce(None)
        observe = self._in_ideal_noise if self.recipe.has_ideal_noise else self._in_a_record
        try:
            inputs, source = observe(injection, self.noise_rng(split, index))
        except NoVerdictError as error:
            raise UserError(f"disturbances: {row['sample_id']} cannot be conditioned: {error}") from None
        if injection is not None:
            row |= source | {"label": 1}
        if injection is not None and "relative_amplitude" in (self.columns or row):
            row["relative_amplitude"] = relative_amplitude(
                injection.whitened, row["snr"], self.recipe.features.welch_segment
            )
        if not all(np.isfinite(values).all() for values in inputs.values()):
            raise RunError(f"{row['sample_id']} has features that are not finite; nothing was stored for it")
        return row | inputs, injection.failures if injection else []
