import atexit
import os
import sys

import pytest
from hypothesis import settings

from decode_ray.compute.device import gpu_available
from decode_ray.config.environment import set_defaults
from decode_ray.physics.kerr.building.solver import pybhpt_fault

set_defaults()
os.environ.pop("RAY_ADDRESS", None)
# Two test processes share the cores. So idle threads must not spin, and Ray's workers must not yield to the other one.
os.environ |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_THREAD_TIMEOUT": "4", "RAY_worker_niceness": "0"}
settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


statuses = []


@atexit.register
def leave_as_the_command_line_does():
    """Without the native destructors, which race with Ray's threads: see `decode_ray.cli.run`."""
    if statuses:
        sys.stdout.flush()
        os._exit(statuses[0])


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests that are marked long")


def pytest_sessionfinish(session):
    statuses.append(int(session.exitstatus))


def starts_ray(item):
    is_process = item.get_closest_marker("slow") and item.path.name in ("test_cli.py", "test_package.py")
    return is_process or item.path.parent.name in ("on_ray", "distributed") or item.path.name == "test_gpu.py"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
        if starts_ray(item):  # one process runs these, one after another, while the other runs the rest
            item.add_marker(pytest.mark.xdist_group("ray"))
        if item.get_closest_marker("long") and not config.getoption("--long"):
            item.add_marker(pytest.mark.skip(reason="needs --long"))
        if item.get_closest_marker("gpu") and not gpu_available():
            item.add_marker(pytest.mark.skip(reason="no GPU"))
        if item.get_closest_marker("pybhpt") and pybhpt_fault():
            item.add_marker(pytest.mark.skip(reason=pybhpt_fault()))


@pytest.fixture(scope="session", autouse=True)
def tracking_store(tmp_path_factory):
    """One SQLite store for the whole session, away from the user's own."""
    uri = f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", uri)
        yield uri
