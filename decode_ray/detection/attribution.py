"""Which frequencies a score comes from."""

import numpy as np
import torch

from decode_ray.detection.detector import Detector
from decode_ray.features.sets import feature_set

_STEPS, _BANDS = 32, 64


def influence(detector: Detector, features: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The edges of bands, and each band's part in the score's rise above that of mean noise (integrated gradients).

    None for features whose positions are not frequencies.
    """
    network = detector.network
    centres_hz = feature_set(network.input).frequencies_hz(detector.preprocessing, network.shape[1])
    if centres_hz is None:
        return None
    rise = torch.tensor(features) - network.mean
    path = (network.mean + rise * (torch.arange(_STEPS)[:, None, None] + 0.5) / _STEPS).requires_grad_()
    (gradient,) = torch.autograd.grad(network.score(path).sum(), path)
    parts = (gradient.mean(dim=0) * rise).sum(dim=0).numpy()
    edges = np.arange(0, len(parts), max(1, len(parts) // _BANDS))
    return np.append(centres_hz[edges], centres_hz[-1]), np.add.reduceat(parts, edges)
