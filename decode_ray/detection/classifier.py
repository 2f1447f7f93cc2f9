"""What every network has in common: a standardised input, two logits, and a score."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode


class Classifier(nn.Module):
    """`forward` takes raw features, (batch, channels, length), to the logits of noise and of signal, (batch, 2)."""

    can_be_recorded = False  # whether a training step may be recorded as a CUDA graph

    def __init__(self, input: str, shape: tuple[int, int]) -> None:
        super().__init__()
        self.input, self.shape = input, shape  # the feature set that it reads, and the (channels, length) of a row
        self.mean: Tensor
        self.scale: Tensor
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))

    def standardised(self, features: Tensor) -> Tensor:
        """In units of the noise's scatter. Past 8 σ it grows as a logarithm, so that no signal is too loud."""
        return 8 * torch.asinh((features - self.mean) / (8 * self.scale))

    def score(self, features: Tensor, **options: object) -> Tensor:
        """The log odds of a signal."""
        logits = self(features, **options).float()
        return logits[:, 1] - logits[:, 0]

    def scorer(self) -> Callable[[Tensor], Tensor]:
        """`score`, for any number of batches while the weights stay as they are."""
        return self.score

    def multiplications(self) -> int:
        """The cost of scoring one sample."""
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            self.eval()(self.mean[None])
        return max(1, counter.get_total_flops() // 2)
