"""What the cluster has, and whether a request fits it."""

import functools
import math
import uuid
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from decode_ray.compute.trial import gpu_fault, least_gpu_bytes
from decode_ray.config.settings import Recipe, Resources
from decode_ray.distributed.internals import autoscaling_limits
from decode_ray.errors import UserError
from decode_ray.storage.dataset_writer import input_files
from decode_ray.storage.folder import Folder, not_shared

YEAR_SAMPLES = 2**21  # at 15 s
_CONTEXT_BYTES, _YEAR_BYTES = 0.7e9, 1.8e9  # of an actor's GPU memory, with a search and some room for an audit
_ABSENT_GPU_BYTES = 16e9  # a V100's, for cards that an autoscaler has yet to add
_EVERY_GPU = {"runtime_env": {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}}  # even busy ones
_MOST_PLANNED = 512  # CPUs or GPUs, of an autoscaler that has no limit


def on_node(node_id: str) -> dict[str, Any]:
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}


def _nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _gpu_nodes() -> list[str]:
    return [node["NodeID"] for node in _nodes() if node["Resources"].get("GPU")]


@dataclass(frozen=True)
class Capacity:
    cpus: int  # on the nodes that the work will run on, or that an autoscaler may add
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
        gpus = (
            int(min(most_gpus, max(present["GPU"], _MOST_PLANNED))) * can_use_gpus
            if resources.gpus is None
            else resources.gpus
        )
        if gpus > most_gpus:
            raise UserError(f"--gpus is {gpus}, but the cluster has {most_gpus}")
        if gpus and not can_use_gpus:
            raise UserError(f"--gpus is {gpus}, but CuPy is not installed: add the cuda12 or cuda13 extra")
        if not most_cpus:
            raise UserError("the cluster has no CPU: no worker node has joined it")
        cpus = [int(node.get("CPU", 0)) for node in nodes if node.get("GPU") or not gpus]
        added = int(min(most_cpus - present["CPU"], _MOST_PLANNED))
        return cls(max(1, sum(cpus) + added), gpus, max([1, *cpus]), most_cpus, most_gpus if gpus else 0)

    def check(self, workers: int, setting: str, whole_gpus: bool = False) -> None:
        if workers > self.most_cpus:
            raise UserError(f"{setting} is {workers}, but the cluster has {self.most_cpus} CPUs")
        if whole_gpus and self.gpus and workers > self.most_gpus:
            raise UserError(f"{setting} is {workers}, but the cluster has {self.most_gpus} GPUs; --gpus 0 uses CPUs")

    def check_gpus(self, library: str) -> None:
        """Refuse the GPUs of any present node that this library, `torch` or `cupy`, cannot drive."""
        nodes = _gpu_nodes() if self.gpus else []
        if fault := next(filter(None, (_fault_on(node, library) for node in nodes)), None):
            raise UserError(fault)

    def threads(self, workers: int) -> int:
        """For each of `workers` training processes."""
        return 1 if self.gpus else max(1, min(self.cpus // workers, self.cpus_per_node))


@functools.cache
def _fault_on(node_id: str, library: str) -> str | None:
    fault: str | None = ray.get(
        ray.remote(max_calls=1)(gpu_fault).options(**on_node(node_id) | _EVERY_GPU).remote(library)
    )
    return fault


def _gpu_bytes() -> float:
    """The least that any of the cluster's cards has."""
    sizes = ray.get([ray.remote(least_gpu_bytes).options(**on_node(node)).remote() for node in _gpu_nodes()])
    return float(min(sizes, default=_ABSENT_GPU_BYTES))


def gpu_share(workers: int, gpus: int, whole: float = 1.0) -> float:
    """Each worker's, when they share this much of each GPU evenly."""
    return math.floor(1e4 * whole / math.ceil(workers / gpus)) / 1e4 if gpus else 0


def actors_per_gpu(samples: int, share: float = 1.0) -> int:
    """How many fit in this share of a card's memory, when they work on records of so many samples."""
    return max(1, int(share * _gpu_bytes() / (_CONTEXT_BYTES + _YEAR_BYTES * samples / YEAR_SAMPLES)))


def actor_pool(resources: Resources, can_use_gpus: bool, samples: int = YEAR_SAMPLES) -> tuple[int, float]:
    """How many one-core actors to run, and each one's share of a GPU."""
    capacity = Capacity.now(resources, can_use_gpus)
    workers = resources.workers or capacity.cpus
    capacity.check(workers, "--workers")
    capacity.check_gpus("cupy")
    if capacity.gpus and resources.workers is None:
        workers = min(workers, actors_per_gpu(samples) * capacity.gpus)
    return workers, gpu_share(workers, capacity.gpus)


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
