"""The one training loop, for one device or for each worker of a distributed run."""

import json
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import safetensors.torch
import torch
import torch.distributed as distributed
from torch import Tensor

from decode_ray.config.settings import Training
from decode_ray.detection.classifier import Classifier
from decode_ray.detection.step import Step, autocast
from decode_ray.errors import RunError
from decode_ray.evaluation.objective import low_fpr_tpr

_CHECKPOINT_SHARE = 0.05  # of the running time, at most


class Loader(Protocol):
    """This worker's rows of a split, on its device."""

    def shuffled(self, batch_size: int, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Whole batches of features and labels."""

    def in_order(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Every row once."""


@dataclass
class Progress:
    """All that a run needs in order to continue."""

    history: list[dict[str, float]] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)  # under network., best. and adam.
    scaler: dict[str, Any] = field(default_factory=dict)

    @property
    def best(self) -> dict[str, float]:
        return max(self.history, key=lambda epoch: (epoch["objective"], -epoch["validation_loss"]))

    def under(self, prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): value for name, value in self.tensors.items() if name.startswith(prefix)}

    def keep(self, prefix: str, tensors: dict[str, Tensor]) -> None:
        self.tensors |= {prefix + name: value.detach().clone() for name, value in tensors.items()}

    def to_bytes(self) -> bytes:
        notes = bytearray(json.dumps({"history": self.history, "scaler": self.scaler}).encode())
        return safetensors.torch.save(self.tensors | {"notes": torch.frombuffer(notes, dtype=torch.uint8)})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Progress":
        tensors = safetensors.torch.load(content)
        return cls(**json.loads(tensors.pop("notes").numpy().tobytes()), tensors=tensors)


def standardise(network: Classifier, noise: np.ndarray, how: str) -> None:
    """Set the network's input scale from rows of noise, (rows, channels, length)."""
    if network.input == "tracks":  # the compressed statistic already means the same in every cell
        network.mean.copy_(torch.from_numpy(noise.mean((0, 2), np.float64)[:, None]))
        return
    if network.input == "inspirals":  # its features are of order 1 already
        return
    axes: tuple[int, ...] = (0,) if how == "bin" else (0, 2)
    axes += (1,) * (network.input == "spectrum")  # the spectra of A and E are alike
    network.mean.copy_(torch.tensor(noise.mean(axes, np.float64, keepdims=True)[0]))
    scatter = noise.std(axes, np.float64, keepdims=True)[0]
    network.scale.copy_(torch.tensor(np.where(scatter > 0, scatter, 1)))


def _snapshot(progress: Progress, network: Classifier, step: Step) -> None:
    progress.keep("network.", network.state_dict())
    for index, state in step.optimiser.state_dict()["state"].items():
        progress.keep(f"adam.{index}.", state)
    progress.scaler = step.scaler.state_dict()


def _restore(progress: Progress, network: Classifier, step: Step) -> None:
    network.load_state_dict(progress.under("network."))
    state = step.optimiser.state_dict()
    state["state"] = {index: progress.under(f"adam.{index}.") for index in state["param_groups"][0]["params"]}
    step.optimiser.load_state_dict(state)
    step.optimiser.param_groups[0]["lr"] = step.rate  # loading puts a copy in its place
    if progress.scaler:
        step.scaler.load_state_dict(progress.scaler)


def _validate(network: Classifier, batches: Iterable[tuple[Tensor, Tensor]], dtype: torch.dtype) -> dict[str, float]:
    network.eval()
    with torch.no_grad(), autocast(network.mean.device, dtype):
        score = network.scorer()
        ours = [torch.stack([score(features), labels]).cpu().numpy() for features, labels in batches]
    everyone: list[Any] = [ours]
    if distributed.is_initialized():
        everyone = [None] * distributed.get_world_size()
        distributed.all_gather_object(everyone, ours)
    scores, labels = np.concatenate([part for parts in everyone for part in parts], axis=1).astype(float)
    if not np.isfinite(scores).all():
        raise RunError("training diverged: the scores are not finite. Lower training.learning_rate")
    return {
        "objective": low_fpr_tpr(scores[labels == 1], scores[labels == 0]),
        "validation_loss": float(np.logaddexp(0, np.where(labels == 1, -scores, scores)).mean()),
        "validation_rows": len(scores),
    }


def fit(
    network: Classifier,
    settings: Training,
    train: Loader,
    train_rows: int,
    validation: Loader,
    progress: Progress,
    checkpoint: Callable[[Progress], None] | None = None,
) -> Iterator[dict[str, float]]:
    """Train on from `progress`, and yield each epoch's record. `progress` holds the best epoch's weights.

    `train_rows` is the size of the whole split, from which every worker works out the same number of steps.
    """
    workers, rank = (distributed.get_world_size(), distributed.get_rank()) if distributed.is_initialized() else (1, 0)
    batch_size = min(math.ceil(settings.batch_size / workers), train_rows // workers)
    steps = train_rows // workers // batch_size
    step = Step(network, settings, distributed=workers > 1)
    if progress.history:
        _restore(progress, network, step)
    next_checkpoint_s, last_s = 0.0, time.perf_counter()
    for epoch in range(len(progress.history), settings.epochs):
        seed = (settings.seed * 100_003 + epoch) * 1009 + rank
        torch.manual_seed(seed)
        network.train()
        total = torch.zeros((), device=network.mean.device)
        for index, batch in enumerate(train.shuffled(batch_size, seed)):
            done = (epoch + index / steps) / settings.epochs
            step.rate.fill_(settings.learning_rate * math.cos(math.pi * done / 2) ** 2)
            total += step(*batch)
        record = {"epoch": epoch + 1, "train_loss": float(total) / steps, "learning_rate": float(step.rate)}
        record |= _validate(network, validation.in_order(), step.dtype)
        progress.history.append(record)
        if progress.best is record:
            progress.keep("best.", network.state_dict())
        record["seconds"] = -last_s + (last_s := time.perf_counter())
        if checkpoint and last_s > next_checkpoint_s and epoch + 1 < settings.epochs:
            _snapshot(progress, network, step)
            checkpoint(progress)
            next_checkpoint_s = last_s + (time.perf_counter() - last_s) / _CHECKPOINT_SHARE
        yield record
