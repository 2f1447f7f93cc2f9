import pytest

import decode_ray
from cluster.servers import ray_cluster
from tests.running import TINY


@pytest.fixture(scope="package")
def cluster():
    """One real head for all these tests. Commands find it through RAY_ADDRESS."""
    with ray_cluster(head_cpus=2, jobs=True) as started:
        yield started


@pytest.fixture(scope="package")
def settings():
    short = {"sampling.duration_years": 0.01, "snr": (100, 200), "resources.audit_signals": 0}
    return decode_ray.load_settings("paper", short | TINY | {"counts": {"train": 200, "validation": 33, "test": 240}})


@pytest.fixture(scope="package")
def data(cluster, settings, tmp_path_factory):
    path = tmp_path_factory.mktemp("data")
    decode_ray.generate(path, settings.changed({"resources.audit_signals": 2}))
    return path
