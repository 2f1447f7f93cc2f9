"""Plans for hardware that is not there: nodes that an autoscaler may add, and GPUs that Ray takes on trust."""

import pytest
import ray
import torch

import decode_ray
from cluster.servers import autoscaling_cluster, ray_cluster, wait_until
from decode_ray.config.settings import Resources
from decode_ray.distributed.capacity import YEAR_SAMPLES, Capacity, actor_pool
from decode_ray.distributed.connection import connected
from decode_ray.distributed.internals import autoscaling_limits
from decode_ray.errors import UserError

pytestmark = pytest.mark.slow


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that is not there")
def test_a_gpu_that_cannot_be_driven_is_refused_in_one_line():
    with ray_cluster(head_cpus=1) as cluster:
        cluster.add_node(num_cpus=1, num_gpus=1, object_store_memory=2**27)
        with connected(Resources()):
            Capacity.now(Resources(gpus=0)).check_gpus("torch")
            with pytest.raises(UserError, match=r"^the installed torch cannot drive this GPU .* --gpus 0$"):
                Capacity.now(Resources()).check_gpus("torch")


def test_from_no_workers_the_plan_is_for_all_that_the_autoscaler_may_add():
    with autoscaling_cluster({"CPU": 8, "GPU": 1}, most=8), connected(Resources()):
        wait_until(autoscaling_limits, "the autoscaler", 60)
        assert "CPU" not in ray.cluster_resources()
        assert actor_pool(Resources(), can_use_gpus=False) == (64, 0)
        assert actor_pool(Resources(), can_use_gpus=True) == (48, 0.1666)  # a V100 holds six
        assert actor_pool(Resources(), True, 4 * YEAR_SAMPLES) == (16, 0.5)
        with pytest.raises(UserError, match="--workers is 65, but the cluster has 64"):
            actor_pool(Resources(workers=65), False)


@pytest.mark.long
def test_generate_makes_the_cluster_grow(tmp_path, capfd):
    changes = {"counts": {"train": 64, "validation": 0, "test": 0}, "sampling.duration_years": 0.01}
    settings = decode_ray.load_settings("paper", changes | {"resources.audit_signals": 0})
    with autoscaling_cluster({"CPU": 1}, most=2), connected(Resources()):
        wait_until(autoscaling_limits, "the autoscaler", 60)
        assert decode_ray.generate(tmp_path, settings)["samples"] == 64
        assert ray.cluster_resources()["CPU"] == 2
    assert "with 2 workers" in capfd.readouterr().err
