"""Models in MLflow: logging, versions, and the `champion` alias."""

import contextlib
import hashlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from decode_ray.errors import UserError
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import DESCRIPTION, copy_model, model_files, read_description
from decode_ray.storage.provenance import library_versions
from decode_ray.tracking.runs import Run
from decode_ray.tracking.store import cause, open_store, without_password

CHAMPION = "champion"
_BUNDLE = "detector"
_UNDECIDED = "undecided"  # the tag of a version whose contest with the champion has not ended


@contextlib.contextmanager
def _packaged(model: Folder) -> Iterator[Path]:
    """The model's own files, with `served.py` as their loader. Nothing is pickled or traced."""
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
        yield Path(scratch, "model")


def _versions_of(run: Run) -> list[ModelVersion]:
    return list(run.tracker.client.search_model_versions(f"run_id = '{run.id}'"))


def log_model(run: Run, model: Folder) -> None:
    """Keep the run's latest model as its artifact `model`, unless a registry version is stored there."""
    if not any(
        str(version.source).endswith("/model") for version in run.tracker.attempt(lambda: _versions_of(run)) or []
    ):
        with _packaged(model) as package:
            run.log_folder(package, "model")


@contextlib.contextmanager
def downloaded(uri: str) -> Iterator[Folder]:
    """The model behind a `models:/` or `runs:/` URI, as a temporary folder."""
    store = open_store().tracking_uri
    with tempfile.TemporaryDirectory() as scratch:
        try:
            path = mlflow.artifacts.download_artifacts(uri, dst_path=scratch, tracking_uri=store, registry_uri=store)
        except Exception as error:  # each kind of artifact store, such as S3, has errors of its own
            raise UserError(f"cannot get {uri} from MLflow at {without_password(store)}: {cause(error)}") from None
        folder = Folder.at(path) / "data" / _BUNDLE
        if not folder.has(DESCRIPTION):
            raise UserError(f"{uri} is not a model of decode-ray's")
        yield folder


def _version(run: Run, model: Folder, name: str) -> int:
    """The version of `name` that holds these files. A new one is stored under their checksum, and so never changes."""
    client = run.tracker.client
    with _packaged(model) as package:
        content = b"".join((package / "data" / _BUNDLE / file).read_bytes() for file in model_files(model))
        place = f"versions/{hashlib.sha256(content).hexdigest()[:16]}"
        source = f"{client.get_run(str(run.id)).info.artifact_uri}/{place}"
        stored = [version for version in _versions_of(run) if version.source == source]
        if not stored:
            client.log_artifacts(str(run.id), str(package), place)
    tags = {"weights": read_description(model)["weights_sha256"], _UNDECIDED: "true"}
    same = [version for version in stored if version.name == name]
    return int((same[0] if same else client.create_model_version(name, source, run.id, tags)).version)


def _numbers(client: MlflowClient, name: str, decided_only: bool = False) -> set[int]:
    versions = client.search_model_versions(f"name = '{name}'")
    return {int(version.version) for version in versions if not (decided_only and _UNDECIDED in version.tags)}


def register(run: Run, model: Folder, name: str, beats: Callable[[Folder, Folder], bool]) -> dict[str, object]:
    """Make the model a version of `name`. It becomes the champion if there is none, or if it `beats` that.

    MLflow cannot lock an alias. So each registration also judges those that overlap it, and looks for more after each
    change that it makes. Whichever changes the alias last has then seen them all.
    """
    client = run.tracker.client
    with contextlib.suppress(MlflowException):  # it exists
        client.create_registered_model(name)
    version = _version(run, model, name)
    judged = _numbers(client, name, decided_only=True) - {version}
    holder = client.get_registered_model(name).aliases.get(CHAMPION)
    leader = None if holder is None else int(holder)

    def wins(rival: int) -> bool:
        with downloaded(f"models:/{name}/{rival}") as ours, downloaded(f"models:/{name}/{leader}") as theirs:
            return beats(ours, theirs)

    while waiting := _numbers(client, name) - judged:
        judged.add(rival := min(waiting))
        if leader is None or (rival != leader and wins(rival)):
            client.set_registered_model_alias(name, CHAMPION, str(leader := rival))
    client.delete_model_version_tag(name, str(version), _UNDECIDED)
    return {"registered": f"models:/{name}/{version}", "champion": leader == version}
