"""The environment variables that the libraries are run under, without changing those of a program that calls us."""

import atexit
import contextlib
import functools
import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

DEFAULTS = {
    # Nothing is sent to, or asked of, an outside address.
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",  # set it to false to use an EC2 instance's role
    # Ray starts fewer processes, says less, and leaves signals to us.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` builds a second environment for the workers
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it would answer SIGTERM with a native stack dump
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.3",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints a banner even when told to be silent
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # MLflow does not wait minutes for a server that has gone away.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
}

_lock = threading.Lock()
_saved: list[dict[str, str]] = []  # one entry for each open context; the first is the caller's own environment


@functools.cache
def spare_folder() -> str:
    """A folder of this user's alone, for caches when neither the installation nor HOME can be written."""
    path = Path(tempfile.gettempdir(), f"decode-ray-cache-{os.getuid()}")
    path.mkdir(0o700, exist_ok=True)
    status = path.lstat()
    if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077:
        return str(path)
    # Someone else could have put code there, so this process compiles for itself.
    atexit.register(shutil.rmtree, private := tempfile.mkdtemp(), ignore_errors=True)
    return private


def set_defaults() -> None:
    """Set the defaults for good, in a process that is our own. A variable that the user has set is kept."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    if not os.access(os.path.expanduser("~"), os.W_OK):
        for name in ("CUPY_CACHE_DIR", "MPLCONFIGDIR"):
            os.environ.setdefault(name, f"{spare_folder()}/{name}")


@contextlib.contextmanager
def own_environment() -> Iterator[None]:
    """The defaults, for as long as the context or the decorated call lasts. Then the environment is as it was."""
    with _lock:
        _saved.append(dict(os.environ))
        set_defaults()
    try:
        yield
    finally:
        with _lock:
            before = _saved.pop()
            if not _saved:
                for name in os.environ.keys() - before.keys():
                    del os.environ[name]
                os.environ.update(before)
