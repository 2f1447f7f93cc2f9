"""Models in MLflow: logging, versions, and the `champion` alias."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import mlflow
from mlflow.exceptions import MlflowException

from decode_ray.errors import UserError
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import DESCRIPTION, copy_model, read_description
from decode_ray.storage.provenance import library_versions
from decode_ray.tracking.runs import Run
from decode_ray.tracking.store import STORE_ERRORS, cause, open_store, without_password

CHAMPION = "champion"
_BUNDLE = "detector"


def log_model(run: Run, model: Folder) -> None:
    """Log the model's own files, with `served.py` as their loader. Nothing is pickled or traced."""
    with tempfile.TemporaryDirectory() as scratch:
        copy_model(model, Folder.at(scratch) / _BUNDLE)
        mlflow.pyfunc.save_model(
            f"{scratch}/model",
            loader_module="decode_ray.tracking.served",
            data_path=f"{scratch}/{_BUNDLE}",
            # Not decode-ray itself: pip would look for that name on PyPI, where it is not this project's.
            conda_env={"name": "decode-ray", "dependencies": ["pip", {"pip": [f"mlflow=={mlflow.__version__}"]}]},
            metadata=library_versions(),
        )
        run.log_folder(Path(scratch, "model"), "model")


@contextlib.contextmanager
def downloaded(uri: str) -> Iterator[Folder]:
    """The model behind a `models:/` or `runs:/` URI, as a temporary folder."""
    store = open_store().tracking_uri
    with tempfile.TemporaryDirectory() as scratch:
        try:
            path = mlflow.artifacts.download_artifacts(uri, dst_path=scratch, tracking_uri=store, registry_uri=store)
        except STORE_ERRORS as error:
            raise UserError(f"cannot get {uri} from MLflow at {without_password(store)}: {cause(error)}") from None
        folder = Folder.at(path) / "data" / _BUNDLE
        if not folder.has(DESCRIPTION):
            raise UserError(f"{uri} is not a model of decode-ray's")
        yield folder


def register(run: Run, model: Folder, name: str, beats: Callable[[Folder], bool]) -> dict[str, object]:
    """Make the run's model a version of `name`. It becomes the champion if there is none, or if it `beats` that."""
    client, checksum = run.tracker.client, read_description(model)["weights_sha256"]
    with contextlib.suppress(MlflowException):  # it exists
        client.create_registered_model(name)
    versions = client.search_model_versions(f"run_id = '{run.id}'")
    same = [version for version in versions if version.name == name and version.tags.get("weights") == checksum]
    source = f"{client.get_run(str(run.id)).info.artifact_uri}/model"
    version = str(
        (same[0] if same else client.create_model_version(name, source, run.id, {"weights": checksum})).version
    )
    holder = client.get_registered_model(name).aliases.get(CHAMPION)
    wins = holder is None or str(holder) == version
    if not wins:
        with downloaded(f"models:/{name}/{holder}") as champion:
            wins = beats(champion)
    if wins:
        client.set_registered_model_alias(name, CHAMPION, version)
    return {"registered": f"models:/{name}/{version}", "champion": wins}
