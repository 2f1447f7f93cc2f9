"""Training rows that are made while the network learns, and how their generators share the hardware with it.

Every core has a generator, at a lower priority than the trainers, so that those get the time that they need. Both ask
Ray for only a part of a core, and so neither can keep the other from starting.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from decode_ray.compute.device import has_cupy
from decode_ray.detection.card import Card
from decode_ray.detection.loaders import Blocks
from decode_ray.distributed.capacity import Capacity, actors_per_gpu, gpu_share
from decode_ray.distributed.connection import quieten
from decode_ray.distributed.samples import sample_stream
from decode_ray.storage.dataset import Dataset
from decode_ray.storage.shards import Shard, as_arrays

_TRAINER_CPUS, _GENERATOR_CPUS = 0.5, 0.4
_TRAINER_GPUS = 0.6  # over a half, so that two of a run's workers never get the same card


class Generators(NamedTuple):
    """Those of one training process."""

    actors: int
    gpu_share: float


def trainer_needs(gpus: float) -> dict[str, float]:
    """What a training process asks for beside generators, if alone it would take this share of a GPU."""
    return {"CPU": _TRAINER_CPUS} | ({"GPU": int(1e4 * gpus * _TRAINER_GPUS) / 1e4} if gpus else {})


def plan_generators(capacity: Capacity, trainers: int, card: Card) -> Generators:
    count, gpus = max(1, capacity.cpus // trainers), capacity.gpus * has_cupy()
    if gpus:
        capacity.check_gpus("cupy")
        count = max(1, min(count, gpus * actors_per_gpu(card.recipe.sampling.samples, _TRAINER_GPUS) // trainers))
    return Generators(count, gpu_share(count * trainers, gpus, 1 - _TRAINER_GPUS))


@contextlib.contextmanager
def fresh_epochs(
    dataset: Dataset, card: Card, generators: Generators, epochs: range, rank: int, workers: int
) -> Iterator[Blocks]:
    """What gives this worker's rows of each of these epochs in turn.

    Epoch k has the rows from k times `train_rows` on, of the training split of the dataset's recipe. One stream makes
    them all, so its actors stay warm, and go on to the next epoch while this one is validated.
    """
    quieten()
    share, columns = card.train_rows // workers, [card.network.column, "label", "index"]
    ranges = [Shard("train", first := epoch * card.train_rows + rank * share, first + share) for epoch in epochs]
    samples = sample_stream(
        dataset.recipe, dataset.files, ranges, columns, generators.actors, _GENERATOR_CPUS, generators.gpu_share
    )
    batches = iter(samples.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0))

    def one_epoch(seed: int) -> Iterator[dict[str, np.ndarray]]:
        left = share
        while left:
            yield as_arrays(batch := next(batches))
            left -= len(batch)

    try:
        yield one_epoch
    finally:
        batches.close()  # type: ignore[attr-defined]
