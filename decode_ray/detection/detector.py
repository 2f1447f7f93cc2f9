"""A trained network, with all that it needs to turn an observation into a false-alarm probability."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from scipy.special import betaincinv, gammaincinv

from decode_ray.config.settings import LEAST_DEPTH, MOST_DEPTH, Preprocessing
from decode_ray.config.user_code import Files
from decode_ray.detection.card import Card
from decode_ray.detection.classifier import Classifier
from decode_ray.errors import UserError

# Positions to score at a time, in the strided form and the dense. A CPU's activations then stay in its cache.
_POSITIONS = {"cpu": (2**15, 2**13), "cuda": (2**20, 2**20)}
_TAIL, _FEWEST_IN_TAIL = 0.1, 20  # the share of the noise records that an exponential tail is fitted to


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

    def at_depth(self, depth: float | None) -> "Detector":
        """The same model, whose search spends this much. None leaves it as it is."""
        if depth is None:
            return self
        if self.card.network.input != "inspirals":
            raise UserError(f"--depth belongs to the inspiral search, and this model reads {self.card.network.input}")
        if not LEAST_DEPTH <= depth <= MOST_DEPTH:
            raise UserError(f"--depth must be from {LEAST_DEPTH} to {MOST_DEPTH}, not {depth}")
        # A deeper search finds a little more in noise too. This allows for more than was measured.
        rise = max(math.log(depth / self.card.recipe.features.depth), 0) / 4
        return replace(
            self, card=self.card.changed({"recipe.features.depth": depth}), background=self.background + rise
        )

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

        The inspiral search's score is a log Bayes factor, whose tail in noise falls as exp(−score). Above the loudest
        tenth of the background, the limit follows that tail, or a slower one if the background allows it.
        """
        in_tail, fall = int(_TAIL * len(self.background)), 0.0
        if self.card.network.input == "inspirals" and in_tail >= _FEWEST_IN_TAIL:
            loudest = np.sort(self.background)[-in_tail - 1 :].astype(float)
            scale = max((loudest - loudest[0]).sum() / gammaincinv(in_tail, 0.1), 1)
            score, fall = min(score, loudest[0]), min(max(score - loudest[0], 0) / scale, 600)
        louder = np.count_nonzero(self.background >= score)
        if not (quieter := len(self.background) - louder):
            return 1.0
        return -math.expm1(windows * math.log1p(-betaincinv(louder + 1, quieter, 0.9) * math.exp(-fall)))
