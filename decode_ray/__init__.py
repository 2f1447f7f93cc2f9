"""Simulate, train and run detectors of extreme-mass-ratio inspirals.

Each command is a function here, such as `generate` or `detect`. `observe`, `condition` and `scan` do the work of
`simulate` and `detect` on arrays in memory, with no file and no Ray. Every name is imported on first use, since many
need Ray, torch or MLflow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors
    from decode_ray.conditioning import Conditioned as Conditioned
    from decode_ray.conditioning import condition as condition
    from decode_ray.config.disturbances import Disturbances as Disturbances
    from decode_ray.config.physics import Instrument as Instrument
    from decode_ray.config.physics import Prior as Prior
    from decode_ray.config.physics import Sampling as Sampling
    from decode_ray.config.physics import Simulation as Simulation
    from decode_ray.config.physics import Source as Source
    from decode_ray.config.settings import Settings as Settings
    from decode_ray.config.settings import load_settings as load_settings
    from decode_ray.detection.candidates import Candidate as Candidate
    from decode_ray.detection.detector import Detector as Detector
    from decode_ray.detection.scan import Verdict as Verdict
    from decode_ray.detection.scan import scan as scan
    from decode_ray.errors import NoVerdictError as NoVerdictError
    from decode_ray.errors import RunError as RunError
    from decode_ray.errors import SourceError as SourceError
    from decode_ray.errors import UserError as UserError
    from decode_ray.features.inspirals import Finding as Finding
    from decode_ray.features.inspirals import search_inspirals as search_inspirals
    from decode_ray.features.tracks import Track as Track
    from decode_ray.features.tracks import search_tracks as search_tracks
    from decode_ray.inference.likelihood import Likelihood as Likelihood
    from decode_ray.inference.likelihood import likelihood_near as likelihood_near
    from decode_ray.physics.kerr.trajectory import Trajectory as Trajectory
    from decode_ray.physics.kerr.trajectory import evolve as evolve
    from decode_ray.physics.sources import parse_source as parse_source
    from decode_ray.simulation.observation import Observation as Observation
    from decode_ray.simulation.observation import observe as observe
    from decode_ray.simulation.record import Record as Record
    from decode_ray.storage.observations import read_observation as read_observation
    from decode_ray.storage.observations import record_from_columns as record_from_columns
    from decode_ray.workflows.benchmark import benchmark as benchmark
    from decode_ray.workflows.calibrate import calibrate as calibrate
    from decode_ray.workflows.campaign import campaign as campaign
    from decode_ray.workflows.demo import demo as demo
    from decode_ray.workflows.detect import detect as detect
    from decode_ray.workflows.estimate import estimate as estimate
    from decode_ray.workflows.evaluate import evaluate as evaluate
    from decode_ray.workflows.fit_bank import fit_bank as fit_bank
    from decode_ray.workflows.generate import generate as generate
    from decode_ray.workflows.inspect import inspect as inspect
    from decode_ray.workflows.models import load_model as load_model
    from decode_ray.workflows.register import register as register
    from decode_ray.workflows.reproduce import reproduce as reproduce
    from decode_ray.workflows.robustness import robustness as robustness
    from decode_ray.workflows.selection import selection_function as selection_function
    from decode_ray.workflows.sensitivity import sensitivity as sensitivity
    from decode_ray.workflows.simulate import simulate as simulate
    from decode_ray.workflows.stream import stream as stream
    from decode_ray.workflows.tabulate import tabulate as tabulate
    from decode_ray.workflows.train import train as train
    from decode_ray.workflows.tune import tune as tune
    from decode_ray.workflows.verify import verify as verify

COMMANDS = (
    "demo",
    "generate",
    "train",
    "tune",
    "evaluate",
    "detect",
    "estimate",
    "simulate",
    "campaign",
    "inspect",
    "register",
    "calibrate",
    "robustness",
    "sensitivity",
    "verify",
    "tabulate",
    "fit_bank",
    "benchmark",
    "reproduce",
)
_HOMES = {name: f"workflows.{name}" for name in COMMANDS} | {
    "Disturbances": "config.disturbances",
    "Instrument": "config.physics",
    "Prior": "config.physics",
    "Sampling": "config.physics",
    "Simulation": "config.physics",
    "Source": "config.physics",
    "Settings": "config.settings",
    "load_settings": "config.settings",
    "Conditioned": "conditioning",
    "condition": "conditioning",
    "Candidate": "detection.candidates",
    "Detector": "detection.detector",
    "Verdict": "detection.scan",
    "scan": "detection.scan",
    "NoVerdictError": "errors",
    "RunError": "errors",
    "SourceError": "errors",
    "UserError": "errors",
    "Finding": "features.inspirals",
    "search_inspirals": "features.inspirals",
    "Track": "features.tracks",
    "search_tracks": "features.tracks",
    "Likelihood": "inference.likelihood",
    "likelihood_near": "inference.likelihood",
    "Trajectory": "physics.kerr.trajectory",
    "evolve": "physics.kerr.trajectory",
    "parse_source": "physics.sources",
    "Observation": "simulation.observation",
    "observe": "simulation.observation",
    "Record": "simulation.record",
    "read_observation": "storage.observations",
    "record_from_columns": "storage.observations",
    "selection_function": "workflows.selection",
    "stream": "workflows.stream",
    "load_model": "workflows.models",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'decode_ray' has no attribute '{name}'")
    from decode_ray.config.environment import own_environment

    with own_environment():  # some libraries set variables as they are imported
        return getattr(importlib.import_module(f"decode_ray.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
