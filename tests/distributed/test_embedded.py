"""Commands that start their own Ray."""

import contextlib
import functools
import ipaddress
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import decode_ray
from cluster.servers import wait_until
from decode_ray.config.physics import Prior
from decode_ray.config.settings import Counts
from decode_ray.features.samples import SampleMaker
from decode_ray.physics.prior import draw_source
from decode_ray.storage.dataset_writer import DatasetWriter
from decode_ray.storage.folder import Folder
from decode_ray.storage.shards import as_table, write_shard
from decode_ray.tracking.store import experiment_id, open_store
from tests.running import SHORT, TINY, finish, flags, start, when

pytestmark = pytest.mark.slow


def is_loopback(address):
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


@pytest.mark.skipif(shutil.which("strace") is None, reason="needs strace")
def test_the_demo_runs_on_loopback_alone(tmp_path):
    trace = tmp_path / "trace"
    strace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,bind,sendto,sendmmsg",
        "-e",
        "signal=none",
        "-s",
        0,
    ]
    small = [*SHORT, *flags(TINY), "--train", 200, "--validation", 40, "--test", 40, "--workers", 2, "--epochs", 5]
    quiet = ("RAY_USAGE_STATS_ENABLED", "MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK", "AWS_EC2_METADATA_DISABLED")
    hints = ("MLFLOW_TRACKING_URI", "CI", "PYTEST_CURRENT_TEST")  # MLflow keeps quiet by itself under the last two
    plain = {name: value for name, value in os.environ.items() if name not in quiet + hints}
    result = finish(start("demo", "--out", "out", *small, prefix=[*strace, "-o", trace], cwd=tmp_path, env=plain))
    assert result["auc"] > 0.9
    assert [one["plunge_s"] for one in result["candidates"]] == pytest.approx([0.8 * 31_558_150], rel=0.02)
    assert result["report"] == str(tmp_path / "out/evaluation/report.html")
    assert str(tmp_path / "mlflow.db") in result["mlflow"]

    found = [
        re.search(r'(\w+)\(.*(?:inet_addr\(|AF_INET6, )"([^"]+)"', line) for line in trace.read_text().splitlines()
    ]
    calls = {match.groups() for match in found if match}
    assert len(calls) >= 2
    # Libraries bind the wildcard address for a moment to find a free port. The next test looks at what listens.
    assert not [
        call for call in calls if not is_loopback(call[1]) and call not in (("bind", "0.0.0.0"), ("bind", "::"))
    ]


def test_ray_listens_on_loopback_wants_a_token_and_is_gone_after_ctrl_c(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(scratch := tmp_path_factory.mktemp("ray") / ("long" * 30)))
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    driver = start("generate", "--out", tmp_path, *SHORT, "--train", 10**5, start_new_session=True, preexec_fn=heed)
    when(driver, lambda: list(tmp_path.glob("train/*.parquet")))
    family = driver.children(recursive=True)
    pids = {process.pid for process in (driver, *family)}
    listening = [link.laddr.ip for link in psutil.net_connections() if link.status == "LISTEN" and link.pid in pids]
    assert len(listening) > 5
    assert all(map(is_loopback, listening))
    (head,) = (process for process in family if process.is_running() and process.name() == "gcs_server")
    assert head.environ()["RAY_AUTH_MODE"] == "token"
    os.killpg(driver.pid, signal.SIGINT)
    assert "Interrupted" in finish(driver, status=130)
    wait_until(lambda: all(not p.is_running() or p.status() == "zombie" for p in family), "Ray's processes to end", 20)
    assert not any(process.is_running() and process.status() != "zombie" for process in family)
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("whole_job", [False, True], ids=["the driver", "every process, as Slurm does"])
@pytest.mark.long
def test_sigterm_ends_a_run_as_ctrl_c_does(tmp_path, whole_job):
    """The dataset is made by hand, since that takes less time than starting another Ray."""
    settings = decode_ray.load_settings("paper", {"sampling.duration_years": 0.01})
    writer = DatasetWriter(
        Folder.for_output(tmp_path / "data"), settings.recipe, Counts(train=16, validation=16, test=0)
    )
    for shard in writer.gaps():
        rows = [SampleMaker(settings.recipe).row(shard.split, index)[0] for index in range(16)]
        write_shard(writer.folder, shard, as_table(rows), {"failures": [], "device": "cpu"})
    writer.finish([])
    out = tmp_path / f"stopped-{whole_job}"
    driver = start("train", "--data", tmp_path / "data", "--out", out, *flags(TINY), "--epochs", 10**5)
    when(driver, (out / "checkpoint/history.json").exists)
    for process in [driver, *driver.children(recursive=True) * whole_job]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.terminate()
    message = finish(driver, status=130)
    assert (message.splitlines()[-1][:11], "SIGTERM" in message) == ("Interrupted", False), message
    client = open_store()
    (run,) = client.search_runs([experiment_id(client)], f"attributes.run_name = 'train {out.name}'")
    assert run.info.status == "KILLED"


@pytest.mark.long
def test_it_runs_where_neither_the_installation_nor_home_can_be_written(tmp_path):
    places = [Path(decode_ray.__file__).parent, sys.prefix, tmp_path / "home"]
    (tmp_path / "home").mkdir()
    (tmp_path / "source.json").write_text(json.dumps(draw_source(Prior(), np.random.default_rng(0)).model_dump()))
    mounts = "".join(f"mount --bind -o ro {shlex.quote(str(place))} {shlex.quote(str(place))} && " for place in places)
    prefix = ["unshare", "--mount", "sh", "-c", f'{mounts}exec "$@"', "sh"]
    if shutil.which("unshare") is None or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to mount")
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "NUMBA_", "MPL"))}
    command = ["simulate", "--out", "out.h5", "--source", "source.json", "--snr", 9, "--plot", *SHORT[:4]]
    places = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    assert finish(start(*command, prefix=prefix, cwd=tmp_path, env=plain | places))["snr"] == 9
    assert list(tmp_path.glob("decode-ray-cache-*/**/*.nbc"))


@pytest.mark.long
def test_a_full_disk_is_named_and_the_run_resumes_when_there_is_room(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    try:
        command = ["generate", "--out", tmp_path, *SHORT, "--train", 60, "--validation", 0, "--test", 0, "--workers", 1]
        assert "No space left on device" in finish(start(*command), status=1)
        subprocess.run(["mount", "-o", "remount,size=20m", tmp_path], check=True)
        assert 0 < finish(start(*command))["new_samples"] < 60
        assert decode_ray.inspect(tmp_path)["counts"]["train"] == 60
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
