"""From a model folder to a detector. Apart from `model.py`, because this imports torch."""

from typing import Any

import numpy as np
import torch

from decode_ray.detection.detector import Card, Detector
from decode_ray.detection.network import TCN
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import DESCRIPTION, read_background, read_description, read_weights

type Packed = tuple[Card, dict[str, np.ndarray], np.ndarray, dict[str, Any]]


def pack(detector: Detector) -> Packed:
    """A form that can be sent to another process, as a network with weight normalisation cannot."""
    weights = {name: value.cpu().numpy() for name, value in detector.network.state_dict().items()}
    return detector.card, weights, detector.background, detector.notes


def unpack(packed: Packed, device: str = "cpu") -> Detector:
    card, weights, background, notes = packed
    network = TCN(card.network, card.shape)
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    return Detector(card, network.to(device).eval(), background, notes)


def load_detector(folder: Folder, to_mend: bool = False) -> Detector:
    description = read_description(folder)
    card = Card.parse(description.get("card"), f"{folder / DESCRIPTION} is damaged: card")
    weights, background = read_weights(folder, description), read_background(folder, to_mend)
    return unpack((card, weights, background, description.get("notes", {})))
