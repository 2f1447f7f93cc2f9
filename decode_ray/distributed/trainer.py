"""A job on Ray Train's workers, with DDP, fed by Ray Data."""

import concurrent.futures
import datetime
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Generator, Iterator
from typing import Any

import pyarrow as pa
import ray.data
import ray.train
import ray.train.torch
import torch.distributed
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero

from decode_ray.compute.memory import keep_freed_memory
from decode_ray.distributed import internals
from decode_ray.distributed.connection import quieten
from decode_ray.distributed.failures import explained
from decode_ray.distributed.fresh import trainer_needs
from decode_ray.distributed.job import CHECKPOINT, Job
from decode_ray.storage.model import DESCRIPTION
from decode_ray.storage.shards import Shard, as_arrays

_RESTARTS = 3
_FAILURES: dict[str, Any] = {"max_failures": _RESTARTS, "controller_failure_limit": _RESTARTS}
_SHARDS_PER_READ = 4
_STOPPING_S = 15
_PATIENCE = datetime.timedelta(minutes=10)


class _NoProcessGroup(Backend):
    share_cuda_visible_devices = True


class _OwnProcessGroup(ray.train.torch.TorchConfig):
    """Ray would have torch's rendezvous listen on every address of the machine. `_join` makes a narrower one."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _NoProcessGroup


def _rendezvous(rank: int, workers: int) -> torch.distributed.Store:
    """On one node a file will do. torch's network store would look its own address up in the DNS."""
    if broadcast_from_rank_zero(sum(node["Alive"] for node in ray.nodes())) == 1:
        name = broadcast_from_rank_zero(f"{tempfile.gettempdir()}/rendezvous-{uuid.uuid4().hex}")
        return torch.distributed.FileStore(name, workers)
    listener = socket.create_server((ray.util.get_node_ip_address(), 0)) if rank == 0 else None
    host, port = broadcast_from_rank_zero(listener and listener.getsockname())
    descriptor = listener.detach() if listener else None
    return torch.distributed.TCPStore(host, port, workers, rank == 0, _PATIENCE, master_listen_fd=descriptor)


def _join(rank: int, workers: int, device: torch.device) -> None:
    store = _rendezvous(rank, workers)
    backend = "nccl" if device.type == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=workers, timeout=_PATIENCE)


def _work(config: dict[str, Job]) -> None:
    keep_freed_memory()
    context, device = ray.train.get_context(), ray.train.torch.get_device()
    rank, workers = context.get_world_rank(), context.get_world_size()
    if workers > 1:
        _join(rank, workers, device)

    def blocks(seed: int) -> Iterator[dict[str, Any]]:
        share = ray.train.get_dataset_shard("train")
        return map(as_arrays, share.iter_batches(batch_size=None, batch_format="pyarrow"))

    for _ in config["job"].run(device, rank, workers, blocks):
        pass
    if workers > 1:
        torch.distributed.destroy_process_group()


def _training_rows(job: Job) -> ray.data.Dataset:
    reader, columns, shards = job.dataset.reader, job.columns, job.dataset.shards("train")

    def read(batch: pa.Table) -> pa.Table:
        return pa.concat_tables(reader(Shard(**shard), columns) for shard in batch.to_pylist())

    groups = [shards[first : first + _SHARDS_PER_READ] for first in range(0, len(shards), _SHARDS_PER_READ)]
    names = ray.data.from_blocks([pa.Table.from_pylist([shard._asdict() for shard in group]) for group in groups])
    pool = ray.data.TaskPoolStrategy(size=max(2, job.threads // 2))
    return names.randomize_block_order().map_batches(
        read, batch_size=None, batch_format="pyarrow", num_cpus=0.2, compute=pool
    )


def run_on_workers(job: Job, workers: int, on_gpus: bool) -> Generator[dict[str, float]]:
    """Yield each epoch once it is stored. Workers that die are replaced, and go on from the last checkpoint.

    Closing the generator ends the run.
    """
    quieten()
    # Less than the cores that a worker uses, or Ray Data would have none left to read with.
    needs = trainer_needs(on_gpus) if job.generators else {"CPU": max(0.6, job.threads - 1)}
    trainer = ray.train.torch.TorchTrainer(
        _work,
        train_loop_config={"job": job},
        torch_config=_OwnProcessGroup(),
        scaling_config=ray.train.ScalingConfig(num_workers=workers, use_gpu=on_gpus, resources_per_worker=needs),
        run_config=ray.train.RunConfig(
            name=f"ray-{uuid.uuid4().hex[:8]}",
            storage_path=job.out.path(CHECKPOINT),
            storage_filesystem=job.out.filesystem,
            failure_config=ray.train.FailureConfig(**_FAILURES),
        ),
        datasets=None if job.generators else {"train": _training_rows(job)},
    )
    outcome: concurrent.futures.Future[None] = concurrent.futures.Future()

    def fit() -> None:
        try:
            trainer.fit()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    (fitting := threading.Thread(target=fit, daemon=True)).start()
    seen, finished = 0, False
    try:
        while not finished:
            finished = bool(concurrent.futures.wait([outcome], timeout=0.5).done)
            if finished and not outcome.exception():
                job.out.wait_for(DESCRIPTION)
            history = job.history()
            yield from history[seen:]
            seen = max(seen, len(history))
    finally:
        # Left alone, the workers would train on, and a thread that waits on Ray crashes the process as Ray shuts down.
        deadline_s = time.monotonic() + _STOPPING_S
        while not outcome.done() and time.monotonic() < deadline_s:
            internals.kill_controller(fitting)
            fitting.join(0.2)
    if error := outcome.exception():
        raise explained(error, "training") from error
