"""The strided form's convolutions, with channels last, which is the layout that oneDNN and cuDNN work in."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Filter(NamedTuple):
    weight: Tensor  # (outputs, taps, inputs)
    bias: Tensor

    def convolve(self, x: Tensor, length: int, stride: int = 1) -> Tensor:
        """An undilated causal convolution of (batch, positions, channels), with an output at position `length` − 1.

        Later positions are never read by earlier outputs. They are left on, since cutting them off costs a copy.
        """
        if length == 1:  # oneDNN's bf16 weight gradient is garbage here, at a stride of 2
            return functional.linear(x, self.weight[:, -1], self.bias)
        padding = self.weight.shape[1] - 1 - (length - 1) % stride
        y = functional.conv2d(_image(x), _image(self.weight), self.bias, (1, stride), (0, padding))
        # The gradient of an index, as against a squeeze, is a fresh tensor with its channels first.
        return y.permute(0, 2, 3, 1).squeeze(1)


def _image(x: Tensor) -> Tensor:
    """Of height 1."""
    return x.unsqueeze(1).permute(0, 3, 1, 2)


def prepared(layers: Sequence[Any]) -> list[Filter]:
    """Weight-normalised convolutions of one shape, in the working precision.

    They are normalised, transposed and cast all together. Layer by layer, that is a third of a step's kernels.
    """
    weights = [layer.parametrizations.weight for layer in layers]
    norms, directions = torch.cat([each.original0 for each in weights]), torch.cat([each.original1 for each in weights])
    kind = directions.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else directions.dtype
    weight = torch._weight_norm(directions, norms).transpose(1, 2).contiguous().to(dtype)
    bias = torch.cat([layer.bias for layer in layers]).to(dtype)
    return [Filter(*pair) for pair in zip(weight.chunk(len(layers)), bias.chunk(len(layers)), strict=True)]
