"""Finding the model that a user names."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from decode_ray.storage.folder import Folder
from decode_ray.storage.model import model_folder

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
