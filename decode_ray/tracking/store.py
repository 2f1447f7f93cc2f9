"""Which MLflow store to use, and how to open it."""

import contextlib
import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

import filelock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from decode_ray.errors import UserError
from decode_ray.storage.folder import Folder, in_ray_scratch

STORE_ERRORS = (MlflowException, SQLAlchemyError, OSError)
_SQLITE = "sqlite:///"


def tracking_uri() -> str:
    """`MLFLOW_TRACKING_URI`, or else `mlflow.db` in the working directory, which is MLflow's own default.

    A submitted job's working directory is deleted afterwards, so there the default is `~/decode-ray/mlflow.db`.
    """
    home = Path.home() / "decode-ray" if in_ray_scratch(Path.cwd()) else Path.cwd()
    uri = os.environ.get("MLFLOW_TRACKING_URI") or _SQLITE + quote(str(home / "mlflow.db"))
    if (file := sqlite_file(uri)) is None:
        return uri
    return _SQLITE + quote(f"{Folder.for_output(file.parent)}/{file.name}") + "".join(uri.partition("?")[1:])


def without_password(text: object) -> str:
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1:***@", str(text))


def cause(error: Exception) -> str:
    return (without_password(error).splitlines() or [type(error).__name__])[0][:200]


def sqlite_file(uri: str) -> Path | None:
    return Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])) if uri.startswith(_SQLITE) else None


def open_store() -> MlflowClient:
    """A client of a store that answers. Processes that create one SQLite file at once race on its migrations."""
    uri = tracking_uri()
    file = sqlite_file(uri)
    try:
        with filelock.FileLock(f"{file}.lock") if file else contextlib.nullcontext():
            client = MlflowClient(uri, registry_uri=uri)
            client.search_registered_models(max_results=1)
    except STORE_ERRORS as error:
        raise UserError(
            f"cannot open MLflow at {without_password(uri)} (MLFLOW_TRACKING_URI): {cause(error)}"
        ) from None
    return client


def experiment_id(client: MlflowClient) -> str:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "decode-ray"
    if client.get_experiment_by_name(name) is None:
        file = sqlite_file(client.tracking_uri)
        artifacts = file and Path(os.environ.get("DECODE_RAY_ARTIFACTS") or file.parent / "mlflow-artifacts").resolve()
        with contextlib.suppress(MlflowException):  # another run has just made it
            return str(client.create_experiment(name, artifacts.as_uri() if artifacts else None))
    return str(client.get_experiment_by_name(name).experiment_id)  # type: ignore[union-attr]


def how_to_open() -> str:
    uri = without_password(tracking_uri())
    return uri if uri.startswith("http") else f"MLFLOW_DISABLE_TELEMETRY=true mlflow ui --backend-store-uri '{uri}'"
