"""Data loaders for the training loop. Rows are kept on the device if they fit, and streamed if not."""

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

type Blocks = Callable[[int], Iterable[dict[str, np.ndarray]]]  # from a seed to one pass over a split's columns

_NONE = torch.empty(0)  # the rows of a worker that has no validation shard
_SHUFFLED_ROWS = 1024
_SCORED_ROWS = {"cpu": 16, "cuda": 512}


def _tensors(blocks: list[dict[str, np.ndarray]], column: str, device: torch.device) -> tuple[Tensor, Tensor]:
    features, labels = (np.concatenate([block[name] for block in blocks]) for name in (column, "label"))
    return torch.from_numpy(features).to(device), torch.from_numpy(labels).to(device, torch.int64)


def _whole_batches(features: Tensor, labels: Tensor, order: Tensor, size: int) -> Iterator[tuple[Tensor, Tensor]]:
    return ((features[rows], labels[rows]) for rows in order.to(features.device).split(size) if len(rows) == size)


def _pieces(features: Tensor, labels: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    size = _SCORED_ROWS[features.device.type]
    return zip(features.split(size), labels.split(size), strict=True)


class Resident:
    """Reads the rows once. They are put in the order of their indices, so that a run does not depend on timing."""

    def __init__(self, blocks: Blocks, column: str, device: torch.device) -> None:
        parts = [(*_tensors([block], column, device), torch.tensor(block["index"])) for block in blocks(0)]
        self._features, self._labels, indices = (torch.cat([part[k] for part in parts] or [_NONE]) for k in range(3))
        self._sorted = indices.argsort()

    def shuffled(self, batch_size: int, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
        order = self._sorted[torch.from_numpy(np.random.default_rng(seed).permutation(len(self._sorted)))]
        return _whole_batches(self._features, self._labels, order, batch_size)

    def in_order(self) -> Iterator[tuple[Tensor, Tensor]]:
        return _pieces(self._features, self._labels) if len(self._labels) else iter(())


class Streamed:
    """Reads the rows on every pass. They are independent draws, so shuffling a thousand at a time is enough."""

    def __init__(self, blocks: Blocks, column: str, device: torch.device) -> None:
        self._blocks, self._column, self._device = blocks, column, device

    def shuffled(self, batch_size: int, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
        rng = np.random.default_rng(seed)
        held: list[dict[str, np.ndarray]] = []
        for block in itertools.chain(self._blocks(seed), [None]):
            held += [block] if block else []
            rows = sum(len(part["label"]) for part in held)
            if held and (block is None or rows >= max(_SHUFFLED_ROWS, batch_size)):
                features, labels = _tensors(held, self._column, self._device)
                order = torch.from_numpy(rng.permutation(rows))
                yield from _whole_batches(features, labels, order, batch_size)
                rest = order[rows - rows % batch_size :]
                held = [{self._column: features[rest].cpu().numpy(), "label": labels[rest].cpu().numpy()}]

    def in_order(self) -> Iterator[tuple[Tensor, Tensor]]:
        for block in self._blocks(0):
            yield from _pieces(*_tensors([block], self._column, self._device))


def make_loader(
    blocks: Blocks, column: str, size_bytes: int, resident_mb: int, device: torch.device, is_shared: bool = False
) -> Resident | Streamed:
    """On a GPU, rows may also take a fifth of the card's free memory, unless `resident_mb` is 0.

    The workers of a run that `is_shared` among them all choose alike, since each of its passes waits for every one.
    """
    room = resident_mb * 2**20
    if device.type == "cuda" and room:
        room = max(room, torch.cuda.mem_get_info(device)[0] // 5)
    fits = torch.tensor(int(size_bytes <= room), device=device)
    if is_shared and torch.distributed.is_initialized():
        torch.distributed.all_reduce(fits, torch.distributed.ReduceOp.MIN)
    return (Resident if fits else Streamed)(blocks, column, device)
