"""A Ray cluster, an MLflow server and an S3 server, all on loopback, each stopped when its context ends."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import pyarrow.fs

from decode_ray.distributed.connection import end_processes, loopback_only

BIN = Path(sys.executable).parent


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until(ready: Callable[[], object], what: str, timeout_s: float = 180) -> None:
    deadline_s = time.monotonic() + timeout_s
    while time.monotonic() < deadline_s:
        with contextlib.suppress(OSError):
            if ready():
                return
        time.sleep(0.1)
    raise TimeoutError(f"gave up waiting for {what}")


def end_tree(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        end_processes([process, *process.children(recursive=True)])


@contextlib.contextmanager
def _serving(command: list[Any], port: int, log: Path, variables: dict[str, str]) -> Iterator[psutil.Process]:
    with log.open("a") as output, mock.patch.dict(os.environ, variables):
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, cwd=log.parent)
        try:
            wait_until(
                lambda: socket.create_connection(("127.0.0.1", port), 1).close() or True, f"{command[0]} ({log})"
            )
            yield process
        finally:
            end_tree(process)


def mlflow_server(folder: Path, port: int) -> contextlib.AbstractContextManager[psutil.Process]:
    """Sets `MLFLOW_TRACKING_URI`."""
    stores = ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db", "--artifacts-destination", folder / "artifacts"]
    command = [BIN / "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1, *stores]
    variables = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return _serving(command, port, folder / "mlflow.log", variables)


@contextlib.contextmanager
def s3_server(folder: Path) -> Iterator[str]:
    """SeaweedFS, with one bucket, whose URI this yields. Sets the `AWS_` variables."""
    key, secret, port = secrets.token_hex(8), secrets.token_hex(16), free_port()
    identity = {"name": "user", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    flags = ports | {"s3.port": port, "s3.port.iceberg": 0, "s3.config": folder / "s3.json", "dir": folder}
    flags |= {"ip": "127.0.0.1", "master.telemetry": "false", "master.volumeSizeLimitMB": 256, "volume.max": 50}
    endpoint = f"http://127.0.0.1:{port}"
    variables = {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}
    with _serving(
        ["weed", "server", "-s3", *(f"-{k}={v}" for k, v in flags.items())], port, folder / "s3.log", variables
    ):
        s3 = pyarrow.fs.S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True)
        wait_until(lambda: s3.create_dir("decode/ready") or True, "the bucket")
        yield "s3://decode"


@contextlib.contextmanager
def ray_cluster(head_cpus: int, jobs: bool = False) -> Iterator[Any]:
    """A `ray.cluster_utils.Cluster`, whose head takes `jobs` if asked to. Sets `RAY_ADDRESS`."""
    import ray
    from ray.cluster_utils import Cluster

    with (
        tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as scratch,
        loopback_only(scratch),
    ):
        earlier = set(psutil.Process().children(recursive=True))
        os.environ["RAY_TMPDIR"], port = scratch, free_port()
        head = {"num_cpus": head_cpus, "object_store_memory": 2**28}
        cluster = Cluster(True, head_node_args=head | {"include_dashboard": jobs, "dashboard_port": port})
        cluster.jobs_address = f"http://127.0.0.1:{port}"
        os.environ["RAY_ADDRESS"] = cluster.address
        try:
            yield cluster
        finally:
            started = [child for child in psutil.Process().children(recursive=True) if child not in earlier]
            ray.shutdown()  # a lazy dataset leaves its driver connected
            cluster.shutdown()
            end_processes(started)


@contextlib.contextmanager
def autoscaling_cluster(worker: dict[str, int], most: int) -> Iterator[None]:
    """A head with no CPU, to which Ray's fake provider adds up to so many nodes of these resources. Sets `RAY_ADDRESS`.

    Ray's own `AutoscalingCluster` would begin by ending every Ray on the machine.
    """
    import ray
    from ray.autoscaler._private.fake_multi_node import node_provider

    # Named as an external provider: under its own name it wants a file of defaults that Ray's wheel leaves out.
    provider: dict[str, Any] = {"type": "external", "module": f"{node_provider.__name__}.FakeMultiNodeProvider"}
    head, address = node_provider.FAKE_HEAD_NODE_ID, f"127.0.0.1:{(port := free_port())}"
    provider |= {"launch_multiple": True, "head_node_id": head, "gcs_address": address}
    provider |= dict.fromkeys(("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"), True)
    nodes = {"ray.head.default": ({"CPU": 0}, 0), "worker": (worker | {"object_store_memory": 2**27}, most)}
    config = {"cluster_name": "fake", "provider": provider, "auth": {}, "max_workers": most}
    config["available_node_types"] = {
        name: {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": count}
        for name, (resources, count) in nodes.items()
    }
    config |= {
        "head_node_type": "ray.head.default",
        "idle_timeout_minutes": 5,
        "upscaling_speed": 10,
        "cluster_synced_files": [],
    }
    config |= {"file_mounts": {}, "initialization_commands": [], "setup_commands": []}
    config |= {f"{kind}_{step}_commands": [] for kind in ("head", "worker") for step in ("setup", "start_ray")}
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        (file := Path(scratch, "cluster.json")).write_text(json.dumps(config))
        flags = f"--port={port}", f"--autoscaling-config={file}", f"--temp-dir={scratch}/ray"
        flags += "--num-cpus=0", f"--object-store-memory={2**27}", "--include-dashboard=false"
        variables = {"RAY_ADDRESS": address, "RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
        variables |= {"RAY_enable_autoscaler_v2": "1", "RAY_CLOUD_INSTANCE_ID": head, "RAY_TMPDIR": scratch}
        command = ["env", f"RAY_OVERRIDE_NODE_ID_FOR_TESTING={head}", BIN / "ray", "start", "--head", "--block"]
        command += [f"--ray-client-server-port={free_port()}", *flags]
        with loopback_only(scratch), _serving(command, port, log := Path(scratch, "head.log"), variables):
            wait_until(lambda: "Ray runtime started" in log.read_text(), "the head")
            try:
                yield
            finally:
                ray.shutdown()


def submit(cluster: Any, script: str, *flags: object) -> psutil.Popen:
    """Start `ray job submit` for a script of `jobs/`."""
    folder = Path(__file__).parent.parent / "jobs"
    command = [BIN / "ray", "job", "submit", "--address", cluster.jobs_address, "--working-dir", folder, "--"]
    words = [*command, sys.executable, f"{script}.py", *flags]
    return psutil.Popen(list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
