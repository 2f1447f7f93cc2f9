"""One training run, as a process on one device sees it. `train`'s workers and `tune`'s trials both run this."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from decode_ray.config.settings import Settings
from decode_ray.detection.detector import Card, resolve_network
from decode_ray.detection.feeds import Blocks, make_feed
from decode_ray.detection.network import TCN
from decode_ray.detection.training import Feed, Progress, fit, standardise
from decode_ray.storage.dataset import MANIFEST, Dataset
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import DESCRIPTION, read_description, write_model
from decode_ray.storage.shards import Shard, as_arrays, read_shard

CHECKPOINT = "checkpoint"
_STATE, _HISTORY = f"{CHECKPOINT}/state.safetensors", f"{CHECKPOINT}/history.json"
_ROWS_TO_STANDARDISE = 2000


def make_card(dataset: Dataset, settings: Settings) -> Card:
    for split in ("train", "validation"):
        dataset.require_both_classes(split)
    return Card(
        network=resolve_network(settings.network, dataset.recipe),
        training=settings.training,
        recipe=dataset.recipe,
        data_identity=dataset.identity("train", "validation"),
        train_rows=dataset.rows("train"),
        validation_rows=dataset.rows("validation"),
    )


def _blocks(folder: Folder, shards: tuple[Shard, ...], column: str) -> Blocks:
    def one_pass(seed: int) -> Iterator[dict[str, np.ndarray]]:
        for position in np.random.default_rng(seed).permutation(len(shards)):
            yield as_arrays(read_shard(folder, shards[position], [column, "label", "index"]))

    return one_pass


@functools.lru_cache(maxsize=2)
def _own_feed(
    folder: Folder,
    shards: tuple[Shard, ...],
    column: str,
    row_bytes: int,
    resident_mb: int,
    device: torch.device,
    identity: str,
) -> Feed:
    """Kept for the next trial that this process runs."""
    size_bytes = row_bytes * sum(shard.rows for shard in shards)
    return make_feed(_blocks(folder, shards, column), column, size_bytes, resident_mb, device)


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    out: Folder
    card: Card
    resident_mb: int
    threads: int
    begun: tuple[Folder, str]  # a file that the driver wrote, which a node that has joined since must see too

    @property
    def columns(self) -> list[str]:
        return [self.card.network.column, "label", "index"]

    def history(self) -> list[dict[str, float]]:
        """The epochs that are safely stored."""
        if self.out.has(DESCRIPTION):
            return list(read_description(self.out)["notes"]["history"])
        return list(self.out.read_json(_HISTORY)["epochs"]) if self.out.has(_HISTORY) else []

    def _checkpoint(self, progress: Progress) -> None:
        self.out.write(_STATE, progress.to_bytes())
        self.out.write_json(_HISTORY, {"epochs": progress.history})

    def _new_network(self) -> TCN:
        torch.manual_seed(self.card.training.seed)
        network, column = TCN(self.card.network, self.card.shape), self.card.network.column
        noise: list[np.ndarray] = []
        for rows in self.dataset.batches("train", self.columns):
            noise.extend(rows[column][(rows["label"] == 0) & (rows["index"] < _ROWS_TO_STANDARDISE)])
            if rows["index"][-1] >= _ROWS_TO_STANDARDISE:
                break
        standardise(network, np.array(noise), self.card.training.standardisation)
        return network

    def run(
        self, device: torch.device, rank: int = 0, workers: int = 1, train: Blocks | None = None
    ) -> Iterator[dict[str, Any]]:
        """Train on from the last checkpoint, yield each epoch, and write the model before yielding the last.

        `train` is this worker's share of the training rows, if it is not to read them all itself.
        """
        self.begun[0].check_shared(self.begun[1])
        self.dataset.folder.check_shared(MANIFEST)
        torch.set_num_threads(self.threads)
        card, column, row_bytes = self.card, self.card.network.column, 4 * math.prod(self.card.shape)

        def own(split: str) -> Feed:
            shards = tuple(self.dataset.shards(split)[rank::workers])
            return _own_feed(
                self.dataset.folder, shards, column, row_bytes, self.resident_mb, device, card.data_identity
            )

        share_bytes = row_bytes * card.train_rows // workers
        feed = own("train") if train is None else make_feed(train, column, share_bytes, self.resident_mb, device)
        progress = Progress.from_bytes(self.out.read(_STATE)) if self.out.has(_STATE) else Progress()
        network, checkpoint = self._new_network().to(device), self._checkpoint if rank == 0 else None
        for record in fit(network, card.training, feed, card.train_rows, own("validation"), progress, checkpoint):
            if record["epoch"] < card.training.epochs:
                yield record
        if rank == 0:
            notes = progress.best | {
                "history": progress.history,
                "validation_identity": self.dataset.identity("validation"),
                "data": str(self.dataset.folder),
                "out": str(self.out),
                "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
                "workers": workers,
            }
            weights = {name: value.cpu().numpy() for name, value in progress.under("best.").items()}
            write_model(self.out, card.model_dump(mode="json"), notes, weights)
        yield progress.history[-1]
