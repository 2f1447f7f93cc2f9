"""From a model folder to a detector. Apart from `model.py`, because this imports torch."""

from typing import Any

import numpy as np
import torch

from decode_ray.config.user_code import Files
from decode_ray.detection.card import Card
from decode_ray.detection.detector import Detector
from decode_ray.detection.networks import family_of
from decode_ray.errors import UserError
from decode_ray.storage.attachments import check_current, read_files, stored_versions
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import DESCRIPTION, read_background, read_description, read_weights

type Packed = tuple[Card, dict[str, np.ndarray], np.ndarray, dict[str, Any], Files]


def pack(detector: Detector) -> Packed:
    """A form that can be sent to another process, as a network with weight normalisation cannot."""
    weights = {name: value.cpu().numpy() for name, value in detector.network.state_dict().items()}
    return detector.card, weights, detector.background, detector.notes, detector.files


def unpack(packed: Packed, device: str = "cpu") -> Detector:
    card, weights, background, notes, files = packed
    with torch.random.fork_rng(devices=[]):  # building a network draws its first weights
        network = family_of(card.network).build(card.network, card.shape, files)
    try:
        network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    except RuntimeError as error:
        raise UserError(f"the model's weights do not fit its network: {' '.join(str(error).split())[:300]}") from None
    return Detector(card, network.to(device).eval(), background, notes, files)


def load_detector(folder: Folder, trust_code: bool = False, to_mend: bool = False, name: object = None) -> Detector:
    """`name` is what the user calls the model. A caller that is `to_mend` its calibration may get one that has none."""
    description = read_description(folder)
    card = Card.parse(description.get("card"), f"{folder / DESCRIPTION} is damaged: card")
    card.check_trust(trust_code, name or folder)
    files = read_files(folder, description)
    versions = stored_versions(description, [card.network.input], files)
    check_current(versions, files, name or folder, "train it again, or use the release that made it")
    weights, background = read_weights(folder, description), read_background(folder, to_mend)
    return unpack((card, weights, background, description.get("notes", {}), files))
