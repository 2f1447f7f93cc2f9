"""The paper's dilated causal TCN (its Fig. 2).

Only the last column is read, so block i is needed only at every 2^(i+1)-th position from the end. The same weights,
run undilated with a stride of 2, give the same output for a tenth of the arithmetic. The dense form remains for
activation maps, and as the reference.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

from decode_ray.config.settings import Network, covers, receptive_field
from decode_ray.config.user_code import Files
from decode_ray.detection.classifier import Classifier
from decode_ray.detection.filters import Filter, prepared

SEARCHED = ("blocks", "kernel_size", "hidden_size", "dropout")
_PEAKS = 16
_MOST_CORRECTION = 2.0


class Block(nn.Module):
    def __init__(self, inputs: int, settings: Network) -> None:
        super().__init__()
        hidden = settings.hidden_size
        self.first = weight_norm(nn.Conv1d(inputs, hidden, settings.kernel_size))
        self.second = weight_norm(nn.Conv1d(hidden, hidden, settings.kernel_size))
        self.skip = nn.Identity() if inputs == hidden else nn.Linear(inputs, hidden)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, x: Tensor, first: Filter, second: Filter) -> Tensor:
        """(batch, length, channels) to every second position from the end."""
        length = x.shape[1]
        y = second(first(x, length), length, stride=2)
        return (y[:, : (length + 1) // 2] + self.skip(x[:, (length - 1) % 2 :: 2])).relu_()

    def dense(self, x: Tensor, dilation: int) -> Tensor:
        """(batch, channels, length) at every position: Eqs. 5 and 6."""
        y = x
        for layer in (self.first, self.second):
            padded = functional.pad(y, ((layer.kernel_size[0] - 1) * dilation, 0))
            y = self.dropout(functional.conv1d(padded, layer.weight, layer.bias, dilation=dilation).relu())
        if isinstance(self.skip, nn.Linear):
            x = functional.conv1d(x, self.skip.weight[..., None], self.skip.bias)
        return (y + x).relu()


class Peaks(nn.Module):
    """Judges each frequency cell by itself, and adds up the evidence as a likelihood ratio would.

    One loud track is a detection wherever it lies. The TCN would have to learn that afresh for each position.
    """

    def __init__(self, inputs: int, length: int, hidden: int) -> None:
        super().__init__()
        self.position: Tensor
        self.register_buffer("position", torch.linspace(-2, 2, length)[None, :, None], persistent=False)
        self.direct = nn.Linear(inputs + 1, _PEAKS)
        layers = nn.Linear(inputs + 1, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()
        self.judge = nn.Sequential(*layers, nn.Linear(hidden, _PEAKS))
        self.combine = nn.Sequential(nn.Linear(_PEAKS, hidden), nn.ReLU(), nn.Linear(hidden, 2))

    def forward(self, x: Tensor) -> Tensor:
        cells = torch.cat([x.transpose(1, 2), self.position.expand(len(x), -1, -1)], dim=-1)
        evidence = (self.direct(cells) + self.judge(cells)).to(x.dtype)
        return self.combine(evidence.logsumexp(dim=1) - math.log(x.shape[-1]))


class TCN(Classifier):
    can_be_recorded = True

    def __init__(self, settings: Network, shape: tuple[int, int]) -> None:
        super().__init__(settings.input, shape)
        channels, length = shape
        widths = [channels] + [settings.hidden_size] * (settings.blocks - 1)
        self.blocks: Any = nn.ModuleList(Block(width, settings) for width in widths)
        self.head = nn.Linear(settings.hidden_size, 2)
        self.peaks = Peaks(channels, length, settings.hidden_size) if settings.input == "tracks" else None

    def filters(self) -> list[Filter]:
        """Two for each block. They serve any number of batches, until the weights change."""
        layers = [layer for block in self.blocks for layer in (block.first, block.second)]
        dropout = self.blocks[0].dropout.p if self.training else 0
        return prepared(layers[:1], dropout) + prepared(layers[1:], dropout)

    def forward(self, features: Tensor, dense: bool = False, filters: list[Filter] | None = None) -> Tensor:
        x = self.standardised(features)
        if dense:
            last = self._dense_maps(x)[-1][..., -1]
        else:
            y = x.transpose(1, 2).contiguous()
            for block, pair in zip(self.blocks, itertools.batched(filters or self.filters(), 2), strict=True):
                y = block(y, *pair)
            last = y[:, -1]
        logits = self.head(last)
        return logits if self.peaks is None else logits + self.peaks(x)

    def activations(self, features: Tensor) -> list[Tensor]:
        """Each block's output at every position, (batch, hidden, length)."""
        return self._dense_maps(self.standardised(features))

    def _dense_maps(self, x: Tensor) -> list[Tensor]:
        maps = [x]
        for depth, block in enumerate(self.blocks):
            maps.append(block.dense(maps[-1], 2**depth))
        return maps[1:]

    def scorer(self) -> Callable[[Tensor], Tensor]:
        return functools.partial(self.score, filters=self.filters())

    def multiplications(self) -> int:
        length = self.shape[1]
        total = length * sum(weight.numel() for weight in self.peaks.parameters()) if self.peaks else 0
        for block in self.blocks:
            total += length * block.first.weight.numel()
            length = -(-length // 2)
            total += length * block.second.weight.numel()
        return total


class CandidateTCN(TCN):
    """Its score is the search's own statistic, which grows without limit, plus a bounded correction that it learns."""

    def __init__(self, settings: Network, shape: tuple[int, int]) -> None:
        super().__init__(settings, shape)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.offsets = nn.Parameter(torch.tensor([-1.0, -2.0]))

    def score(self, features: Tensor, **options: Any) -> Tensor:
        logits = super().forward(features, **options).float()
        return features[:, 0, 0].float() + _MOST_CORRECTION * torch.tanh(
            (logits[:, 1] - logits[:, 0]) / _MOST_CORRECTION
        )

    def forward(self, features: Tensor, dense: bool = False, filters: list[Filter] | None = None) -> Tensor:
        """A signal that the search missed looks like noise, so the odds of one never fall below their share."""
        odds = torch.logaddexp(self.offsets[0], self.offsets[1] + self.score(features, dense=dense, filters=filters))
        return torch.stack([torch.zeros_like(odds), odds], dim=1)


def fault(settings: Network, shape: tuple[int, int]) -> str | None:
    if covers(settings.blocks, settings.kernel_size, shape[1]):
        return None
    return (
        f"network.blocks {settings.blocks} and network.kernel_size {settings.kernel_size} have a receptive field of "
        f"{receptive_field(settings.blocks, settings.kernel_size)}, short of the input's {shape[1]} bins: raise either"
    )


def build(settings: Network, shape: tuple[int, int], files: Files) -> Classifier:
    return (CandidateTCN if settings.input == "inspirals" else TCN)(settings, shape)
