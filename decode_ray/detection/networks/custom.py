"""The user's own network."""

import inspect

import torch
from torch import Tensor, nn

from decode_ray.config.settings import Network
from decode_ray.config.user_code import Files, called, function_of, source_of
from decode_ray.detection.classifier import Classifier
from decode_ray.errors import UserError

SEARCHED, FILE = (), "network.py"
_WHAT = "network.custom"


class Wrapped(Classifier):
    """A module that gives one logit a row, behind the standardisation that every network has."""

    def __init__(self, module: nn.Module, input: str, shape: tuple[int, int]) -> None:
        super().__init__(input, shape)
        self.module = module

    def forward(self, features: Tensor) -> Tensor:
        logit = self.module(self.standardised(features)).reshape(len(features))
        return torch.stack([torch.zeros_like(logit), logit], dim=1)


def current_files(settings: Network) -> Files:
    source = source_of(settings.custom, _WHAT) if settings.custom else None
    return () if source is None else ((FILE, source),)


def fault(settings: Network, shape: tuple[int, int]) -> None:
    return None


def build(settings: Network, shape: tuple[int, int], files: Files) -> Classifier:
    spec = str(settings.custom)
    function = function_of(spec, _WHAT, dict(files).get(FILE))
    needed = [
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind < parameter.VAR_POSITIONAL
        and name not in settings.options
    ]
    module = called(spec, _WHAT, function, *([shape] if len(needed) == 1 else shape), **settings.options)
    if not isinstance(module, nn.Module):
        raise UserError(f"{_WHAT} {spec} must return a torch module, not {type(module).__name__}")
    with torch.no_grad():  # this also gives lazy layers their sizes
        logits = called(spec, _WHAT, module.eval(), torch.zeros(3, *shape))
    if not isinstance(logits, Tensor) or logits.shape not in ((3,), (3, 1)):
        found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise UserError(f"{_WHAT} {spec} must give one logit a row: for 3 rows of {shape}, its module gave {found}")
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise UserError(f"{_WHAT} {spec} has no parameters to train")
    return Wrapped(module, settings.input, shape).train()
