import inspect
import os
from unittest import mock

import ray
import ray.train.torch
from ray._private import ray_constants
from ray._private.node import Node
from ray._private.state import state

from decode_ray.distributed import internals


def test_the_private_parts_of_ray_are_still_there():
    """If this fails after an upgrade, mend `internals.py` before raising Ray's cap."""
    for value in (False, True):
        variables = dict.fromkeys(internals._SWITCHES.values(), str(int(value)))
        with mock.patch.dict(os.environ, variables), internals.switches_reread():
            assert {getattr(ray_constants, name) for name in internals._SWITCHES} == {value}
    assert "ray.get(controller.run.remote())" in inspect.getsource(inspect.getmodule(ray.train.torch.TorchTrainer.fit))
    assert callable(Node.kill_log_monitor)
    assert "allow_graceful" in inspect.signature(Node.kill_all_processes).parameters
    assert callable(state.get_max_resources_from_cluster_config)
    assert all(option in ray.init.__doc__ for option in internals.quiet_head_options("/tmp"))
