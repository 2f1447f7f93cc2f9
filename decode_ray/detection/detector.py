"""A trained network, with all that it needs to turn an observation into a false-alarm probability."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from scipy.special import betaincinv

from decode_ray.config.settings import Preprocessing
from decode_ray.config.user_code import Files
from decode_ray.detection.card import Card
from decode_ray.detection.classifier import Classifier
from decode_ray.errors import UserError

# Positions to score at a time, in the strided form and the dense. A CPU's activations then stay in its cache.
_POSITIONS = {"cpu": (2**15, 2**13), "cuda": (2**20, 2**20)}


def score_in_batches(network: Classifier, features: np.ndarray | torch.Tensor, dense: bool = False) -> np.ndarray:
    device = network.mean.device
    rows = max(1, _POSITIONS[device.type][dense] // network.shape[1])
    features = features if isinstance(features, torch.Tensor) else torch.tensor(features, dtype=torch.float32)
    with torch.no_grad(), torch.nn.utils.parametrize.cached():
        score = functools.partial(network.score, dense=True) if dense else network.scorer()
        scores = [score(part.to(device)) for part in features.split(rows)]
    return torch.cat(scores).cpu().numpy()


@dataclass(frozen=True)
class Detector:
    """A trained and calibrated model, as `load_model` gives it."""

    card: Card
    network: Classifier
    background: np.ndarray  # the scores of noise records that went through the conditioning that `detect` uses
    notes: dict[str, Any] = field(default_factory=dict)  # provenance and measured figures
    files: Files = ()  # the banks and the code that it was trained with

    @property
    def preprocessing(self) -> Preprocessing:
        return self.card.recipe.preprocessing(self.files)

    def score(self, features: np.ndarray) -> np.ndarray:
        """One logit a row, for features of shape (rows, channels, length), or (channels, length) for one row."""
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
