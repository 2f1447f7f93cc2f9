"""Commands that start their own Ray."""

import functools
import ipaddress
import os
import re
import shutil
import signal
import subprocess

import psutil
import pytest

import decode_ray
from cluster.servers import wait_until
from tests.running import SHORT, TINY, finish, flags, start, when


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


def test_ray_listens_on_loopback_wants_a_token_and_is_gone_after_ctrl_c(tmp_path):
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
