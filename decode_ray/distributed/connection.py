"""Joining the cluster at `RAY_ADDRESS`, or starting a private one."""

import atexit
import contextlib
import logging
import os
import secrets
import signal
import socket
import tempfile
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import ray
import ray.data

from decode_ray.config.environment import own_environment
from decode_ray.config.settings import Resources
from decode_ray.distributed import internals
from decode_ray.errors import UserError

_TOKEN = secrets.token_hex(32)  # one a process, since Ray remembers the first that it reads
_LONGEST_SCRATCH = 32  # bytes. A socket's path may have 103, and Ray adds up to 70.
_SHARED_WITH_HOME = (".aws", ".cache", ".config", ".cupy", ".local", ".nv")


def _private_environment(home: Path) -> dict[str, str]:
    """The variables under which a Ray head stays on this machine.

    A head asks the cloud metadata addresses where it is, with no switch to stop it, unless its HOME holds a cluster
    launcher's file. So it gets a HOME of its own, with links to the user's caches and credentials.
    """
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    for name in _SHARED_WITH_HOME:
        if (Path.home() / name).exists():
            (home / name).symlink_to(Path.home() / name)
    loopback = "lo" if "lo" in psutil.net_if_addrs() else "lo0"
    return {
        "HOME": str(home),
        "CUPY_CACHE_DIR": os.environ.get("CUPY_CACHE_DIR", str(Path.home() / ".cupy" / "kernel_cache")),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: listen on loopback, on Linux too
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
    }


def end_processes(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=0.5)


@contextlib.contextmanager
def loopback_only(scratch: str) -> Iterator[None]:
    """A Ray started in this context listens on loopback, wants a token, and contacts nothing outside."""
    with (
        mock.patch.dict(os.environ, _private_environment(Path(scratch, "home"))),
        internals.switches_reread(),
    ):
        yield


def _init(address: str, **options: Any) -> None:
    """`ray.init`, without the SIGTERM handler that it installs, which would exit before any run was closed."""
    if threading.current_thread() is not threading.main_thread():  # Ray installs none from there
        ray.init(address, **options)
        return
    handler = signal.getsignal(signal.SIGTERM)
    # Slurm signals every process of a job. A head of our own inherits this mask, and so outlives the run's cleanup.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM] * (address == "local"))
    try:
        ray.init(address, **options)
    except SystemExit:  # the signal came while Ray's handler stood
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGTERM, handler or signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextlib.contextmanager
def _scratch() -> Iterator[str]:
    """A private folder in `RAY_TMPDIR`. Where its path is too long for Ray's sockets, a short link leads to it."""
    parent = os.environ.get("RAY_TMPDIR") or "/tmp"
    with contextlib.ExitStack() as stack:

        def private(where: str) -> str:
            try:
                Path(where).mkdir(parents=True, exist_ok=True)
                return stack.enter_context(tempfile.TemporaryDirectory("", "ray-", where, ignore_cleanup_errors=True))
            except OSError as error:
                raise UserError(f"cannot write Ray's files in {where}: {error.strerror}; set RAY_TMPDIR") from None

        scratch = private(os.path.abspath(parent))
        if len(os.fsencode(scratch)) > _LONGEST_SCRATCH:
            os.symlink(scratch, scratch := f"{private('/tmp')}/link")
        yield scratch


@contextlib.contextmanager
def _embedded(resources: Resources) -> Iterator[None]:
    earlier, home = set(psutil.Process().children(recursive=True)), str(Path.home())
    with _scratch() as scratch, loopback_only(scratch):
        try:
            _init(
                "local",
                include_dashboard=False,
                object_store_memory=resources.object_store_mb * 2**20,
                logging_level=logging.ERROR,
                log_to_driver=False,
                **internals.quiet_head_options(f"{scratch}/ray"),  # Ray opens it to everyone; its parent stays private
            )
            # With no dashboard, nothing reads metrics or forwarded logs, and their polling stalls a laptop's training.
            internals.end_log_monitor()
            os.environ["HOME"] = home
            yield
        finally:
            started = [child for child in psutil.Process().children(recursive=True) if child not in earlier]
            try:
                internals.shut_down_at_once()
            finally:
                end_processes(started)


@contextlib.contextmanager
def _joined(address: str) -> Iterator[None]:
    if "://" in address:
        raise UserError(f"RAY_ADDRESS is {address}: give the head's HOST:PORT or 'auto', or use ray job submit")
    try:
        if address != "auto":  # Ray would retry a dead address for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        _init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"cannot join Ray at RAY_ADDRESS={address}: {str(error).splitlines()[0]}") from None
    try:
        yield
    finally:
        ray.shutdown()


def has_cluster() -> bool:
    return ray.is_initialized() or os.environ.get("RAY_ADDRESS", "local") not in ("", "local")


def quieten() -> None:
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # no named parameter turns retries off
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    for name in ("ray.data", "ray.train", "ray.tune"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


@contextlib.contextmanager
def connected(resources: Resources) -> Iterator[None]:
    """Be connected to Ray. A connection that is already open is used, and left open."""
    with own_environment(), internals.switches_reread(), contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(_joined(os.environ["RAY_ADDRESS"]) if has_cluster() else _embedded(resources))
        quieten()
        yield


def stay_connected(resources: Resources) -> None:
    """Be connected until the process ends. Left to itself, Ray Data would start a head that is open to the network."""
    if not ray.is_initialized():
        stack = contextlib.ExitStack()
        stack.enter_context(connected(resources))
        atexit.register(stack.close)
