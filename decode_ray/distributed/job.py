"""One training run, as a process on one device sees it. `train`'s workers and `tune`'s trials both run this."""

import contextlib
import functools
import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from decode_ray.config.settings import Resources, Settings
from decode_ray.config.user_code import Files
from decode_ray.detection.card import Card
from decode_ray.detection.classifier import Classifier
from decode_ray.detection.loaders import Blocks, Streamed, make_loader
from decode_ray.detection.networks import custom, family_of
from decode_ray.detection.training import Loader, Progress, fit, standardise
from decode_ray.distributed.capacity import Capacity
from decode_ray.distributed.fresh import Generators, fresh_epochs, plan_generators
from decode_ray.errors import UserError
from decode_ray.features.sets import feature_set
from decode_ray.storage.attachments import check_current
from decode_ray.storage.dataset import MANIFEST, Dataset, Reader
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import DESCRIPTION, read_description, write_model
from decode_ray.storage.planned import Planned
from decode_ray.storage.shards import Shard, as_arrays

CHECKPOINT = "checkpoint"
_STATE, _HISTORY = f"{CHECKPOINT}/state.safetensors", f"{CHECKPOINT}/history.json"
_ROWS_TO_STANDARDISE = 2000


def make_card(dataset: Dataset, settings: Settings) -> Card:
    """The card of the model that these settings would train on the dataset, with the network's input decided."""
    for split in ("train", "validation"):
        dataset.require_both_classes(split)
    network, held = settings.network, dataset.recipe.features.sets
    if network.input == "auto":
        network = network.changed(
            {"input": next(name for name in ("custom", "inspirals", "tracks", "spectrum") if name in held)}
        )
    if network.input not in held:
        raise UserError(f"network.input is {network.input}, but the dataset holds only {' and '.join(held)}")
    card = Card(
        network=network,
        training=settings.training,
        recipe=dataset.recipe,
        data_identity=dataset.identity("train", "validation"),
        train_rows=dataset.rows("train"),
        validation_rows=dataset.rows("validation"),
        fresh_rows=isinstance(dataset, Planned),
        custom_shape=dataset.shape("custom") if network.input == "custom" else None,
    )
    if network.input == "spectrum":
        dataset.shape(network.column)  # which a dataset of an earlier release may lack
    if fault := family_of(network).fault(network, card.shape):
        raise UserError(fault)
    return card


def model_files(dataset: Dataset, card: Card) -> Files:
    """What travels with the model: the dataset's file for the features that it reads, and its own network's code."""
    name = card.network.input
    check_current({name: dataset.feature_versions[name]}, dataset.files, dataset.folder, "generate the dataset again")
    read = tuple(file for file in dataset.files if file[0] == feature_set(name).FILE)
    return read + custom.current_files(card.network)


def _blocks(read: Reader, shards: tuple[Shard, ...], column: str) -> Blocks:
    def one_pass(seed: int) -> Iterator[dict[str, np.ndarray]]:
        for position in np.random.default_rng(seed).permutation(len(shards)):
            yield as_arrays(read(shards[position], [column, "label", "index"]))

    return one_pass


@functools.lru_cache(maxsize=2)
def _own_loader(
    read: Reader,
    shards: tuple[Shard, ...],
    column: str,
    row_bytes: int,
    resident_mb: int,
    device: torch.device,
    identity: str,
) -> Loader:
    """Kept for the next trial that this process runs."""
    size_bytes = row_bytes * sum(shard.rows for shard in shards)
    return make_loader(_blocks(read, shards, column), column, size_bytes, resident_mb, device)


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    out: Folder
    card: Card
    files: Files
    resident_mb: int
    threads: int
    begun: tuple[Folder, str]  # a file that the driver wrote, which a node that has joined since must see too
    generators: Generators | None = None  # of each worker, if they make its rows. The dataset then has no others.

    @classmethod
    def planned(
        cls,
        dataset: Dataset,
        out: Folder,
        card: Card,
        files: Files,
        resources: Resources,
        capacity: Capacity,
        trainers: int,
        mark: str,
    ) -> "Job":
        """For so many training processes at once. `mark` is the file in `out` that the driver has written."""
        generators = plan_generators(capacity, trainers, card) if card.fresh_rows else None
        # Threads that wait for one another waste the time that generators take from them, so those have half the cores.
        threads = max(1, capacity.threads(trainers) // (2 if generators else 1))
        return cls(dataset, out, card, files, resources.resident_mb, threads, (out, mark), generators)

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

    def build(self) -> Classifier:
        return family_of(self.card.network).build(self.card.network, self.card.shape, self.files)

    def _new_network(self) -> Classifier:
        torch.manual_seed(self.card.training.seed)
        network, column = self.build(), self.card.network.column
        noise: list[np.ndarray] = []
        for rows in self.dataset.batches("validation" if self.generators else "train", self.columns):
            noise.extend(rows[column][(rows["label"] == 0) & (rows["index"] < _ROWS_TO_STANDARDISE)])
            if rows["index"][-1] >= _ROWS_TO_STANDARDISE:
                break
        standardise(network, np.array(noise), self.card.training.standardisation)
        return network

    def run(
        self, device: torch.device, rank: int = 0, workers: int = 1, train: Blocks | None = None
    ) -> Generator[dict[str, Any]]:
        """Train on from the last checkpoint, yield each epoch, and write the model before yielding the last.

        `train` is this worker's share of the training rows, if it is not to read them all itself.
        """
        self.begun[0].check_shared(self.begun[1])
        self.dataset.folder.check_shared(MANIFEST)
        torch.set_num_threads(self.threads)
        card, column, row_bytes = self.card, self.card.network.column, 4 * math.prod(self.card.shape)

        def own(split: str) -> Loader:
            shards = tuple(self.dataset.shards(split)[rank::workers])
            return _own_loader(
                self.dataset.reader, shards, column, row_bytes, self.resident_mb, device, card.data_identity
            )

        progress = Progress.from_bytes(self.out.read(_STATE)) if self.out.has(_STATE) else Progress()
        with contextlib.ExitStack() as stack:
            loader: Loader
            if self.generators:
                epochs = range(len(progress.history), card.training.epochs)
                rows = stack.enter_context(fresh_epochs(self.dataset, card, self.generators, epochs, rank, workers))
                loader = Streamed(rows, column, device)
            elif train is None:
                loader = own("train")
            else:
                share_bytes = row_bytes * card.train_rows // workers
                loader = make_loader(train, column, share_bytes, self.resident_mb, device, is_shared=True)
            network, checkpoint = self._new_network().to(device), self._checkpoint if rank == 0 else None
            for record in fit(network, card.training, loader, card.train_rows, own("validation"), progress, checkpoint):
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
            write_model(self.out, card.model_dump(mode="json"), notes, weights, self.files)
        yield progress.history[-1]
