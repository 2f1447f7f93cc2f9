"""Finding the model that a user names."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from decode_ray.config.environment import own_environment
from decode_ray.errors import UserError
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import model_folder

if TYPE_CHECKING:
    from decode_ray.detection.detector import Detector

type Model = str | Path | Folder


def is_in_mlflow(model: Model) -> bool:
    return str(model).startswith(("models:/", "runs:/"))


@contextlib.contextmanager
def opened(model: Model) -> Iterator[Folder]:
    """The folder of a model given as a path, an s3:// URI, an MLflow URI or a `pretrained:` name."""
    if is_in_mlflow(model):
        from decode_ray.tracking.registry import downloaded

        with downloaded(str(model)) as folder:
            yield folder
    else:
        yield model_folder(model)


@own_environment()
def load_model(model: Model = "pretrained:default", trust_code: bool = False) -> "Detector":
    """A model, ready to score records in memory with `scan`.

    Args:
        model: A model folder, `models:/NAME@ALIAS`, `models:/NAME/VERSION`, `pretrained:paper` or `pretrained:default`.
        trust_code: Let the model run the code that it names. Without this, a model that names any is refused.
    """
    from decode_ray.storage.detectors import load_detector  # which imports torch

    with opened(model) as folder:
        return load_detector(folder, trust_code, name=model)


def check_lists_candidates(detector: "Detector", what: str) -> None:
    if (input := detector.card.network.input) != "inspirals":
        raise UserError(
            f"{what} needs a model that lists candidates, as pretrained:default does. This one reads {input}"
        )
