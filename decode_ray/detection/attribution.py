"""Which frequencies a score comes from."""

import numpy as np
import torch

from decode_ray.detection.detector import Detector
from decode_ray.features.spectrum import log_grid_hz

_STEPS, _BANDS = 32, 64


def influence(detector: Detector, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges of bands, and each band's part in the score's rise above that of mean noise (integrated gradients)."""
    network, recipe = detector.network, detector.card.recipe
    rise = torch.tensor(features) - network.mean
    path = (network.mean + rise * (torch.arange(_STEPS)[:, None, None] + 0.5) / _STEPS).requires_grad_()
    (gradient,) = torch.autograd.grad(network.score(path).sum(), path)
    parts = (gradient.mean(dim=0) * rise).sum(dim=0).numpy()
    if detector.card.network.input == "tracks":
        from decode_ray.features.tracks import cell_frequencies_hz

        centres_hz = cell_frequencies_hz(recipe.sampling)
    else:
        centres_hz = log_grid_hz(len(parts), recipe.features, recipe.sampling)
    return np.append(centres_hz[:: len(parts) // _BANDS], centres_hz[-1]), parts.reshape(_BANDS, -1).sum(axis=1)
