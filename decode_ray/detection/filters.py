"""The strided form's layers. Channels come last, which is the layout that oneDNN and cuDNN work in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Filter:
    """An undilated causal convolution, then ReLU and dropout. Its weights hold the gain that makes up for dropout."""

    weight: Tensor  # (outputs, taps, inputs)
    bias: Tensor
    dropout: float

    def __call__(self, x: Tensor, length: int, stride: int = 1) -> Tensor:
        """Of (batch, positions, channels), with an output at position `length` − 1.

        Later positions are never read by earlier outputs. They are left on, since cutting them off costs a copy.
        """
        if length == 1:  # oneDNN's bf16 weight gradient is garbage here, at a stride of 2
            y = functional.linear(x[:, 0], self.weight[:, -1], self.bias)
            self._drop(y.detach())
            return y.relu_()[:, None]
        padding = self.weight.shape[1] - 1 - (length - 1) % stride
        convolve = _ByProducts.apply if _has_slow_gradient(x, self.weight) else functional.conv2d
        y = convolve(_image(x), _image(self.weight), self.bias, (1, stride), (0, padding))
        self._drop(y.detach().permute(0, 2, 3, 1))
        return y.relu_().permute(0, 2, 3, 1).squeeze(1)  # an index would give its gradient with the channels first

    def _drop(self, y: Tensor) -> None:
        """Autograd need not see this: the ReLU that follows passes no gradient to a zero."""
        if self.dropout == 0:
            return
        if y.is_cuda:
            y.mul_(torch.empty_like(y).bernoulli_(1 - self.dropout))
        else:  # where torch draws a mask more slowly than the convolution runs
            words = torch.empty(-(-y.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
            y.mul_(words.view(torch.int16)[: y.numel()].view(y.shape).ge_(int((self.dropout - 0.5) * 2**16)))


def _image(x: Tensor) -> Tensor:
    """Of height 1."""
    return x.unsqueeze(1).permute(0, 3, 1, 2)


def _has_slow_gradient(x: Tensor, weight: Tensor) -> bool:
    """Without AVX-512, oneDNN takes three times as long for a weight's gradient as matrix products do."""
    is_avx2 = torch.backends.cpu.get_cpu_capability() == "AVX2"
    return is_avx2 and weight.requires_grad and x.is_cpu and weight.dtype == torch.float32


class _ByProducts(torch.autograd.Function):
    """`conv2d` of an image of height 1, whose weight gets its gradient from one matrix product for each tap."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, stride: Any, padding: Any) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.layout = stride, padding
        return functional.conv2d(x, weight, bias, stride, padding)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (gradient,), (stride, padding) = ctx.saved_tensors, gradients, ctx.layout
        wanted = ctx.needs_input_grad[0], False, False
        of_x = torch.ops.aten.convolution_backward(
            gradient, x, weight, None, stride, padding, (1, 1), False, (0, 0), 1, wanted
        )[0]
        outputs, inputs, taps = gradient[:, :, 0], x[:, :, 0].mT, []
        for tap in range(weight.shape[-1]):
            first = max(-((tap - padding[1]) // stride[1]), 0)  # the earlier outputs read padding at this tap
            read = inputs[:, first * stride[1] + tap - padding[1] :: stride[1]][:, : outputs.shape[-1] - first]
            taps.append((outputs[..., first : first + read.shape[1]] @ read).sum(0))
        return of_x, torch.stack(taps, 1)[:, None].permute(0, 3, 1, 2), gradient.sum((0, 2, 3)), None, None


def prepared(layers: Sequence[Any], dropout: float) -> list[Filter]:
    """From weight-normalised convolutions of one shape, in the working precision.

    They are normalised, transposed and cast all together. Layer by layer, that is a quarter of a step's operations.
    """
    weights = [layer.parametrizations.weight for layer in layers]
    norms = torch.cat([each.original0 for each in weights]) / (1 - dropout)
    directions = torch.cat([each.original1 for each in weights])
    kind = directions.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else directions.dtype
    scaled = directions * (norms / torch.linalg.vector_norm(directions, dim=(1, 2), keepdim=True))
    weight = scaled.transpose(1, 2).contiguous().to(dtype)
    bias = (torch.cat([layer.bias for layer in layers]) / (1 - dropout)).to(dtype)
    return [Filter(*pair, dropout) for pair in zip(weight.chunk(len(layers)), bias.chunk(len(layers)), strict=True)]
