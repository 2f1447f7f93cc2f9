"""A trained network, with all that it needs to turn an observation into a false-alarm probability."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from scipy.special import betaincinv

from decode_ray.config.base import Frozen
from decode_ray.config.settings import Network, Preprocessing, Recipe, Training, covers, receptive_field
from decode_ray.detection.network import TCN
from decode_ray.errors import UserError
from decode_ray.features.inputs import input_shapes

# Positions to score at a time, in the strided form and the dense. A CPU's activations then stay in its cache.
_POSITIONS = {"cpu": (2**15, 2**13), "cuda": (2**20, 2**20)}


class Card(Frozen):
    """How a model was made."""

    network: Network
    training: Training
    recipe: Recipe  # of the dataset that it was trained on
    data_identity: str
    train_rows: int
    validation_rows: int

    @property
    def preprocessing(self) -> Preprocessing:
        return self.recipe.part(Preprocessing)

    @property
    def shape(self) -> tuple[int, int]:
        return input_shapes(self.recipe.features)[self.network.column]

    def mismatches(self, recipe: Recipe) -> list[str]:
        """Why a dataset's features are not the ones that this model reads."""
        differences = self.preprocessing.differences(recipe.part(Preprocessing), "the model", "the dataset")
        reads = ("sampling.", "features.tracks") if self.network.input == "tracks" else ("sampling.", "features.")
        ignored = () if self.network.input == "tracks" else ("features.tracks",)
        return [text for text in differences if text.startswith(reads) and not text.startswith(ignored)]

    def cautions(self, recipe: Recipe, split: str, rows: int) -> list[str]:
        """Why the scores of a split's `rows` rows are no fair test of this model, or no test on its own instrument."""
        used = {"train": (self.train_rows, "trained"), "validation": (self.validation_rows, "chosen")}
        cautions = []
        if (
            split in used and recipe.seed == self.recipe.seed
        ):  # a row's noise depends on its seed, split and index alone
            count, how = used[split]
            same = "are rows" if not recipe.differences(self.recipe, "", "") else "have the noise of rows"
            cautions.append(
                f"{min(count, rows)} of these {rows} rows {same} that the model was {how} on, so its rates here are "
                "too good. Use the test split, or another seed."
            )
        if differences := self.recipe.instrument.differences(recipe.instrument, "the model", "the dataset"):
            cautions.append(f"The model was trained for another instrument: {'; '.join(differences)}.")
        return cautions


def resolve_network(network: Network, recipe: Recipe) -> Network:
    """The network with its input decided, checked against what a dataset of `recipe` holds."""
    if network.input == "auto":
        network = network.changed({"input": "tracks" if recipe.features.tracks else "spectrum"})
    if network.input == "tracks" and not recipe.features.tracks:
        raise UserError("network.input is tracks, but the dataset was made with features.tracks false")
    length = input_shapes(recipe.features)[network.column][1]
    if not covers(network.blocks, network.kernel_size, length):
        raise UserError(
            f"network.blocks {network.blocks} and network.kernel_size {network.kernel_size} see "
            f"{receptive_field(network.blocks, network.kernel_size)} of the input's {length} bins: raise either"
        )
    return network


def score_in_batches(network: TCN, features: np.ndarray | torch.Tensor, dense: bool = False) -> np.ndarray:
    device = network.mean.device
    rows = max(1, _POSITIONS[device.type][dense] // network.shape[1])
    features = features if isinstance(features, torch.Tensor) else torch.tensor(features, dtype=torch.float32)
    with torch.no_grad(), torch.nn.utils.parametrize.cached():
        filters = None if dense else network.filters()
        scores = [network.score(part.to(device), dense, filters) for part in features.split(rows)]
    return torch.cat(scores).cpu().numpy()


@dataclass(frozen=True)
class Detector:
    card: Card
    network: TCN
    background: np.ndarray  # the scores of noise records that went through the conditioning that `detect` uses
    notes: dict[str, Any] = field(default_factory=dict)  # provenance and measured figures

    def score(self, features: np.ndarray) -> np.ndarray:
        """Logits, for (rows, channels, length) features or for one row."""
        features = np.asarray(features)
        features = features[None] if features.ndim == 2 else features
        if features.shape[1:] != self.network.shape:
            raise UserError(
                f"the model reads {self.card.network.column}, of shape {self.network.shape}, not {features.shape[1:]}"
            )
        if not np.isfinite(features).all():
            raise UserError("the features hold values that are not finite")
        return score_in_batches(self.network.eval(), features) if len(features) else np.empty(0, np.float32)

    def false_alarm_probability(self, score: float, windows: int = 1) -> float:
        """The chance that noise scores as high in any of `windows` windows.

        It is the 90 % upper limit that `background` sets, so that a lucky calibration does not raise the rate of false
        alarms. It is therefore never zero.
        """
        louder = np.count_nonzero(self.background >= score)
        quieter = len(self.background) - louder
        single = betaincinv(louder + 1, quieter, 0.9) if quieter else 1.0
        return float(1 - (1 - single) ** windows)
