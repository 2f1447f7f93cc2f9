"""A detector's scores on a dataset's split, a shard at a time."""

import functools
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import torch

from decode_ray.compute.trial import gpu_fault
from decode_ray.config.settings import Resources
from decode_ray.console import progress
from decode_ray.detection.detector import Detector
from decode_ray.distributed.capacity import Capacity, check_visible
from decode_ray.distributed.connection import connected, has_cluster
from decode_ray.distributed.pool import stream
from decode_ray.errors import UserError
from decode_ray.storage.dataset import MANIFEST, Dataset, Reader
from decode_ray.storage.detectors import pack, unpack
from decode_ray.storage.shards import SCALARS, Shard, as_arrays


class _Scorer:
    def __init__(self, packed: Any, read: Reader, on_gpu: bool) -> None:
        self._detector, self._read = unpack(packed, "cuda" if on_gpu else "cpu"), read

    def __call__(self, shard: Shard) -> pa.Table:
        column = self._detector.card.network.column
        rows = self._read(shard, [*SCALARS.names, column])
        scores = self._detector.score(as_arrays(rows.select([column]))[column])
        return rows.drop_columns(column).append_column("score", pa.array(scores))


def _gather(parts: Iterable[pa.Table], total: int) -> pa.Table:
    kept, done = [], 0
    with progress("Scoring", total) as show:
        for part in parts:
            kept.append(part)
            show(done := done + len(part))
    return pa.concat_tables(kept).sort_by("index")


def score_split(detector: Detector, dataset: Dataset, split: str, resources: Resources) -> pa.Table:
    """Each row's `score`, beside its source. It runs on a cluster's actors, or else here, which is quicker than Ray."""
    shards, rows = dataset.shards(split), dataset.rows(split)
    if not has_cluster():
        if (resources.gpus or 0) > torch.cuda.device_count():
            raise UserError(f"--gpus is {resources.gpus}, but this machine has {torch.cuda.device_count()}")
        on_gpu = torch.cuda.is_available() and resources.gpus != 0
        if on_gpu and (fault := gpu_fault("torch")):
            raise UserError(fault)
        return _gather(map(_Scorer(pack(detector), dataset.reader, on_gpu), shards), rows)
    with connected(resources):
        capacity = Capacity.now(resources)
        workers = resources.workers or capacity.gpus or min(capacity.cpus, 1 + rows // 2000)
        capacity.check(workers, "--workers", whole_gpus=True)
        capacity.check_gpus("torch")
        check_visible(dataset.folder, MANIFEST)
        factory = functools.partial(_Scorer, pack(detector), dataset.reader, capacity.gpus > 0)
        return _gather((part for _, part in stream(factory, shards, workers, min(capacity.gpus, 1))), rows)
