"""Every use of a part of Ray that has no public equivalent. pyproject.toml caps Ray's version for their sake."""

import contextlib
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import ray
import yaml
from ray._private import ray_constants
from ray._private.node import Node
from ray._private.state import state

_SWITCHES = {  # constants that Ray reads from the environment once, as it is imported
    "ENABLE_RAY_CLUSTER": "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "RAY_ENABLE_UV_RUN_RUNTIME_ENV",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "RAY_DISABLE_FAILURE_SIGNAL_HANDLER",
}


@contextlib.contextmanager
def switches_reread() -> Iterator[None]:
    """Ray heeds these variables as they are now, whatever they were when it was imported."""
    with contextlib.ExitStack() as stack:
        for constant, variable in _SWITCHES.items():
            if variable in os.environ:
                is_on = os.environ[variable].lower() in ("1", "true")
                stack.enter_context(mock.patch.object(ray_constants, constant, is_on))
        yield


def quiet_head_options(folder: str) -> dict[str, Any]:
    """For `ray.init`: a head that keeps its files in `folder`, and collects no metrics for a dashboard."""
    quiet = {"enable_metrics_collection": False, "task_events_report_interval_ms": 0}
    return {"_temp_dir": folder, "_system_config": quiet}


def end_log_monitor() -> None:
    ray._private.worker.global_worker.node.kill_log_monitor(check_alive=False)


def shut_down_at_once() -> None:
    """`ray.shutdown`, without asking each of the head's processes to stop and waiting a second for it."""
    kill = Node.kill_all_processes
    with mock.patch.object(
        Node, "kill_all_processes", lambda node, **how: kill(node, **how | {"allow_graceful": False})
    ):
        ray.shutdown()


def kill_controller(fitting: threading.Thread) -> None:
    """End the Ray Train run that this thread waits for. Ray keeps its controller's handle in a local variable only."""
    if top := sys._current_frames().get(fitting.ident or 0):
        for frame, _ in traceback.walk_stack(top):
            if isinstance(controller := frame.f_locals.get("controller"), ray.actor.ActorHandle):
                ray.kill(controller)


def _autoscaler_file() -> Path | None:
    """The cluster's configuration, if its autoscaler runs on this machine."""
    port = ray.get_runtime_context().gcs_address.rpartition(":")[2]
    for process in psutil.process_iter(["cmdline"]):
        flags = dict(word.partition("=")[::2] for word in process.info["cmdline"] or ())
        if "--autoscaling-config" in flags and flags.get("--gcs-address", "").endswith(f":{port}"):
            return Path(flags["--autoscaling-config"]).expanduser()
    return None


def autoscaling_limits() -> dict[str, float]:
    """The most CPUs and GPUs that an autoscaler may bring the cluster to. It is empty without one.

    Ray keeps a record for these limits, but its own autoscaler does not fill it in.
    """
    file = _autoscaler_file()
    if file is None or not os.access(file, os.R_OK):
        return dict(state.get_max_resources_from_cluster_config() or {})
    config = yaml.safe_load(file.read_text())
    kinds, most = config.get("available_node_types", {}), config.get("max_workers", 0)
    limits = {}
    for name in ("CPU", "GPU"):
        each = {kind: node.get("resources", {}).get(name, 0) for kind, node in kinds.items()}
        limits[name], left = each.get(config.get("head_node_type"), 0), most
        for kind in sorted(each, key=each.__getitem__, reverse=True):
            count = min(left, kinds[kind].get("max_workers", most))
            limits[name], left = limits[name] + count * each[kind], left - count
    return limits
