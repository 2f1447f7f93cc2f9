"""Network families. Each module here is one, by its own name."""

from typing import Protocol

from decode_ray.config import parts
from decode_ray.config.settings import Network
from decode_ray.config.user_code import Files
from decode_ray.detection.classifier import Classifier


class Family(Protocol):
    SEARCHED: tuple[str, ...]  # the settings of `network` that a sweep varies, beside its `options`

    def fault(self, settings: Network, shape: tuple[int, int]) -> str | None:
        """Why these settings cannot serve an input of this (channels, length). None if they can."""

    def build(self, settings: Network, shape: tuple[int, int], files: Files) -> Classifier:
        """An untrained network. `files` are those that travel with the model."""


def family_of(settings: Network) -> Family:
    family: Family = parts.load(parts.NETWORKS, settings.kind)
    return family
