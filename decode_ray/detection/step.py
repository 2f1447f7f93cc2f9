"""One step of the optimiser, in the precision that suits the hardware."""

import llvmlite.binding
import torch
from torch import Tensor, nn
from torch.nn import functional

from decode_ray.config.settings import Training
from decode_ray.detection.classifier import Classifier

_WARM_UP_STEPS = 3


def working_precision(precision: str, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]
    if device.type == "cuda":  # a V100, of capability 7.0, has fp16 but no bf16
        return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
    return torch.bfloat16 if llvmlite.binding.get_host_cpu_features().get("avx512bf16") else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False)


def remixed(features: Tensor, labels: Tensor, mean: Tensor, most: float) -> Tensor:
    """New spectra from old: A and E swapped at random, and part of each row's scatter swapped for a noise row's.

    A Welch spectrum is its mean, plus the signal's excess, plus nearly Gaussian scatter. So a remixed row is a fair
    sample of a somewhat weaker signal in other noise, and 5,000 rows are no longer learned by heart.
    """
    rows, device = len(features), features.device
    scatter = features - mean
    scatter = torch.where(torch.rand(rows, 1, 1, device=device) < 0.5, scatter, scatter.flip(1))
    odds = torch.rand(rows, rows, device=device) * (labels == 0) * (1 - torch.eye(rows, device=device))
    best, partner = odds.max(dim=1)
    share = (most * torch.rand(rows, device=device) * (best > 0))[:, None, None]
    sign = torch.where(torch.rand(rows, 1, 1, device=device) < 0.5, 1.0, -1.0)
    return mean + (1 - share).sqrt() * scatter + sign * share.sqrt() * scatter[partner]


class Step:
    """On one GPU the whole step is replayed as a CUDA graph, since launching its small kernels takes longer than
    running them. Every batch must therefore have one shape."""

    def __init__(self, network: Classifier, settings: Training, distributed: bool = False, dense: bool = False) -> None:
        self._network, self._options = network, {"dense": True} if dense else {}
        self._device = device = network.mean.device
        self.dtype = working_precision(settings.precision, device)
        self._mixing = settings.noise_mixing if network.input == "spectrum" else 0
        self._model: nn.Module = network
        if distributed:
            self._model = nn.parallel.DistributedDataParallel(network, broadcast_buffers=False)
        self._graphed = device.type == "cuda" and network.can_be_recorded and not distributed and not dense
        self.rate = torch.tensor(settings.learning_rate, device=device)
        self.optimiser = torch.optim.Adam(network.parameters(), self.rate, fused=True, capturable=self._graphed)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self._calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def _run(self, features: Tensor, labels: Tensor) -> Tensor:
        if self._mixing:
            features = remixed(features, labels, self._network.mean, self._mixing)
        self.optimiser.zero_grad()
        with autocast(self._device, self.dtype):
            logits = self._model(features, **self._options)
        loss = functional.cross_entropy(logits.float(), labels)  # Eq. 7
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return loss.detach()

    def __call__(self, features: Tensor, labels: Tensor) -> Tensor:
        """The batch's loss, which the next call may overwrite."""
        self._calls += 1
        if not self._graphed:
            return self._run(features, labels)
        if self._calls <= _WARM_UP_STEPS:
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                loss = self._run(features, labels)
            torch.cuda.current_stream().wait_stream(side)
            return loss
        if self._graph is None:
            self._graph, self._features, self._labels = torch.cuda.CUDAGraph(), features.clone(), labels.clone()
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._loss = self._run(self._features, self._labels)
        self._features.copy_(features)
        self._labels.copy_(labels)
        self._graph.replay()
        return self._loss
