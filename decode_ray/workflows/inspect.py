"""`inspect`: the settings and provenance of a dataset or a model."""

from pathlib import Path
from typing import Any

from decode_ray.config.environment import own_environment
from decode_ray.config.settings import SPLITS
from decode_ray.errors import UserError
from decode_ray.storage.dataset import MANIFEST, PLAN, Dataset
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import DESCRIPTION, read_background, read_description, read_weights
from decode_ray.workflows.models import is_in_mlflow, opened

POSITIONAL = "uri"


@own_environment()
def inspect(uri: str | Path) -> dict[str, Any]:
    """Show how a dataset or a model was made. It runs none of a model's code.

    Args:
        uri: A dataset's folder, or a model.

    Returns:
        Its settings and provenance.
    """
    if not (is_in_mlflow(uri) or str(uri).startswith("pretrained:") or Folder.at(uri).has(DESCRIPTION)):
        if not (Folder.at(uri).has(MANIFEST) or Folder.at(uri).has(PLAN)):
            raise UserError(f"{uri} is neither a dataset nor a finished model")
        dataset = Dataset.open(uri)
        sizes = dataset.manifest["shards"]
        size = {"shards": len(sizes), "bytes": sum(sizes.values())}
        return {"kind": "dataset", "identity": dataset.identity(*SPLITS)} | dataset.manifest | size
    with opened(uri) as folder:
        description = read_description(folder)
        read_weights(folder, description)
        return {"kind": "model"} | description | {"calibration_records": len(read_background(folder))}
