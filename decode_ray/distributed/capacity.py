"""What the cluster has, and whether a request fits it."""

import math
import uuid
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from decode_ray.config.settings import Recipe, Resources
from decode_ray.distributed.internals import autoscaling_limits
from decode_ray.errors import UserError
from decode_ray.storage.dataset_writer import input_files
from decode_ray.storage.folder import Folder, not_shared

_GPU_BYTES_PER_ACTOR = 2.5e9  # with the track search, and some room for an audit


def on_node(node_id: str) -> dict[str, Any]:
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}


def _nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


@dataclass(frozen=True)
class Capacity:
    cpus: int  # on the nodes that the work will run on
    gpus: int  # to be used
    cpus_per_node: int
    most_cpus: float  # with every node that an autoscaler may add
    most_gpus: float

    @classmethod
    def now(cls, resources: Resources, can_use_gpus: bool = True) -> "Capacity":
        nodes = [node["Resources"] for node in _nodes()]
        present = {name: int(sum(node.get(name, 0) for node in nodes)) for name in ("CPU", "GPU")}
        limits = autoscaling_limits()
        most_cpus, most_gpus = (max(present[name], limits.get(name, 0)) for name in ("CPU", "GPU"))
        gpus = present["GPU"] * can_use_gpus if resources.gpus is None else resources.gpus
        if gpus > most_gpus:
            raise UserError(f"--gpus is {gpus}, but the cluster has {most_gpus}")
        if gpus and not can_use_gpus:
            raise UserError(f"--gpus is {gpus}, but CuPy is not installed: add the cuda12 or cuda13 extra")
        if not most_cpus:
            raise UserError("the cluster has no CPU: no worker node has joined it")
        cpus = [int(node.get("CPU", 0)) for node in nodes if node.get("GPU") or not gpus]
        return cls(max(1, sum(cpus)), gpus, max([1, *cpus]), most_cpus, most_gpus if gpus else 0)

    def check(self, workers: int, setting: str, whole_gpus: bool = False) -> None:
        if workers > self.most_cpus:
            raise UserError(f"{setting} is {workers}, but the cluster has {self.most_cpus} CPUs")
        if whole_gpus and self.gpus and workers > self.most_gpus:
            raise UserError(f"{setting} is {workers}, but the cluster has {self.most_gpus} GPUs; --gpus 0 uses CPUs")

    def threads(self, workers: int) -> int:
        """For each of `workers` training processes."""
        return 1 if self.gpus else max(1, min(self.cpus // workers, self.cpus_per_node))


@ray.remote
def _gpu_bytes() -> int:
    import pynvml

    pynvml.nvmlInit()
    return int(pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).total)


def actor_pool(resources: Resources, can_use_gpus: bool) -> tuple[int, float]:
    """How many one-core actors to run, and each one's share of a GPU."""
    capacity = Capacity.now(resources, can_use_gpus)
    workers = resources.workers or capacity.cpus
    capacity.check(workers, "--workers")
    if not capacity.gpus:
        return workers, 0
    if resources.workers is None:
        per_gpu = ray.get(_gpu_bytes.options(num_cpus=0, num_gpus=0.01).remote()) // _GPU_BYTES_PER_ACTOR
        workers = min(workers, max(1, int(per_gpu)) * capacity.gpus)
    return workers, math.floor(1e4 / math.ceil(workers / capacity.gpus)) / 1e4


def shrunk(resources: Resources) -> Resources:
    """The request, cut down to what is left after nodes were lost."""
    left = ray.cluster_resources()
    asked = {"workers": (resources.workers, "CPU"), "gpus": (resources.gpus, "GPU")}
    return resources.changed({key: None for key, (count, name) in asked.items() if (count or 0) > left.get(name, 0)})


@ray.remote
def _sees(folder: Folder, name: str) -> bool:
    return folder.has(name)


def check_visible(folder: Folder, name: str | None = None) -> None:
    """Refuse a folder that some node cannot see. Without the `name` of a file in it, one is written to look for."""
    nodes = _nodes()
    if len(nodes) == 1:
        return
    probe = name or f".probe-{uuid.uuid4().hex}"
    if name is None:
        folder.write(probe, b"")
    try:
        answers = [_sees.options(**on_node(node["NodeID"])).remote(folder, probe) for node in nodes]
        blind = [node["NodeName"] for node, sees in zip(nodes, ray.get(answers), strict=True) if not sees]
    finally:
        if name is None:
            folder.remove(probe)
    if blind:
        raise UserError(not_shared(folder / name if name else folder, ", ".join(blind)))


def check_inputs_visible(recipe: Recipe) -> None:
    for file in input_files(recipe).values():
        check_visible(Folder.at(file.parent), file.name)
