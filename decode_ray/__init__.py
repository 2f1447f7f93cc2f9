"""Simulate, train and run detectors of extreme-mass-ratio inspirals.

Each command is a function here, such as `decode_ray.detect`, beside `load_settings`. They are imported on first use,
since most need Ray, torch or MLflow.
"""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    modules = {
        key: command.module for key, command in importlib.import_module("decode_ray.cli.commands").COMMANDS.items()
    }
    modules["load_settings"] = "config.settings"
    if name not in modules:
        raise AttributeError(f"module 'decode_ray' has no attribute '{name}'")
    return getattr(importlib.import_module(f"decode_ray.{modules[name]}"), name)
