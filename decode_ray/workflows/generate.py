"""`generate`: make, resume, grow or repair a dataset."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from decode_ray.compute.device import has_cupy
from decode_ray.config.environment import own_environment
from decode_ray.config.settings import Counts, Recipe, Resources, Settings
from decode_ray.console import say
from decode_ray.distributed.capacity import actor_pool, check_inputs_visible, check_visible
from decode_ray.distributed.connection import connected
from decode_ray.distributed.generation import fill
from decode_ray.features.sets import current_files, input_shapes
from decode_ray.physics.noise import noise_psd
from decode_ray.physics.orbits import load_orbits
from decode_ray.physics.populations import check_population
from decode_ray.physics.strain.forms import MARGIN_S
from decode_ray.physics.waveforms import check_family
from decode_ray.storage.dataset import Dataset
from decode_ray.storage.dataset_writer import DatasetWriter
from decode_ray.storage.folder import Folder
from decode_ray.storage.lock import locked

SECTIONS = ("recipe", "counts", "resources")
RESUMES = True


def check_sources(recipe: Recipe) -> None:
    """Refuse, before any work, a population, a waveform or an instrument that cannot serve."""
    check_family(recipe.simulation)
    if recipe.signal_fraction:
        check_population(recipe)
    load_orbits(recipe.instrument, recipe.sampling.duration_s + MARGIN_S)
    noise_psd(np.array([1e-3]), recipe.instrument)


def check_inputs(recipe: Recipe) -> None:
    """As `check_sources`, and features whose files or functions cannot serve."""
    check_sources(recipe)
    input_shapes(recipe.preprocessing(current_files(recipe.features)))


def write_dataset(folder: Folder, recipe: Recipe, counts: Counts, resources: Resources) -> tuple[Dataset, int]:
    """The whole dataset, and how many of its rows are new."""
    with locked(Folder.for_output(folder)):
        writer, new_rows = DatasetWriter(folder, recipe, counts), 0
        if not writer.is_finished():
            with connected(resources):
                actor_pool(resources.changed({"workers": resources.workers or 1}), has_cupy())
                check_visible(folder)
                check_inputs_visible(writer.recipe)
                for name in writer.begin():
                    say(f"{name} was damaged, and will be made again")
                new_rows = sum(gap.rows for gap in writer.gaps())
                writer.finish(fill(writer, resources))
    return Dataset.open(folder), new_rows


@own_environment()
def generate(out: str | Path, settings: Settings | None = None) -> dict[str, Any]:
    """Make, resume or grow a dataset.

    Args:
        out: The dataset's folder, or an `s3://` URI.
        settings: The recipe, the counts and the resources.

    Returns:
        The numbers of `samples` and of `new_samples`, the `seconds` taken, and the worst audit.
    """
    started_s, settings = time.perf_counter(), (settings or Settings()).for_drawing()
    check_inputs(settings.recipe)
    dataset, new_rows = write_dataset(folder := Folder.at(out), settings.recipe, settings.counts, settings.resources)
    manifest = dataset.manifest
    for row, reason in {
        one["catalogue_row"]: one["reason"] for one in manifest["failures"] if "catalogue_row" in one
    }.items():
        say(f"Row {row} of {settings.population} cannot be simulated, and another took its place: {reason}")
    return {
        "data": str(folder),
        "samples": sum(manifest["counts"].values()),
        "new_samples": new_rows,
        "seconds": time.perf_counter() - started_s,
        "counts": manifest["counts"],
        "failures": len(manifest["failures"]),
        "worst_audit_mismatch": max((audit["mismatch"] for audit in manifest["audits"]), default=None),
    }
