"""`generate`: make, resume, grow or repair a dataset."""

import time
from pathlib import Path
from typing import Any

from decode_ray.compute.device import has_cupy
from decode_ray.config.environment import own_environment
from decode_ray.config.settings import Recipe, Settings
from decode_ray.console import say
from decode_ray.distributed.capacity import actor_pool, check_visible
from decode_ray.distributed.connection import connected
from decode_ray.distributed.generation import fill
from decode_ray.features.sets import current_files, input_shapes
from decode_ray.physics.orbits import load_orbits
from decode_ray.physics.populations import population_of
from decode_ray.physics.strain.forms import MARGIN_S
from decode_ray.physics.waveforms import check_family
from decode_ray.storage.dataset import Dataset
from decode_ray.storage.dataset_writer import DatasetWriter, input_files
from decode_ray.storage.folder import Folder
from decode_ray.storage.lock import locked

SECTIONS = ("recipe", "counts", "resources")
RESUMES = True


def check_inputs(recipe: Recipe) -> None:
    """Refuse, before any work, a recipe whose sources, files or functions cannot serve."""
    if recipe.signal_fraction:
        population_of(recipe).check(recipe)
    input_shapes(recipe.preprocessing(current_files(recipe.features)))
    load_orbits(recipe.instrument, recipe.sampling.duration_s + MARGIN_S)
    check_family(recipe.simulation)


@own_environment()
def generate(out: str | Path, settings: Settings | None = None) -> dict[str, Any]:
    """Make, resume or grow a dataset.

    Args:
        out: The dataset's folder, or an `s3://` URI.
        settings: The recipe, the counts and the resources.

    Returns:
        The numbers of `samples` and of `new_samples`, the `seconds` taken, and the worst audit.
    """
    started_s, settings = time.perf_counter(), settings or Settings()
    check_inputs(settings.recipe)
    with locked(folder := Folder.for_output(out)):
        writer = DatasetWriter(folder, settings.recipe, settings.counts)
        new_rows = 0
        if not writer.is_finished():
            with connected(settings.resources):
                actor_pool(settings.resources.changed({"workers": settings.resources.workers or 1}), has_cupy())
                check_visible(folder)
                for file in input_files(writer.recipe).values():
                    check_visible(Folder.at(file.parent), file.name)
                for name in writer.begin():
                    say(f"{name} was damaged, and will be made again")
                new_rows = sum(gap.rows for gap in writer.gaps())
                writer.finish(fill(writer, settings.resources))
    manifest = Dataset.open(folder).manifest
    return {
        "data": str(folder),
        "samples": sum(manifest["counts"].values()),
        "new_samples": new_rows,
        "seconds": time.perf_counter() - started_s,
        "counts": manifest["counts"],
        "failures": len(manifest["failures"]),
        "worst_audit_mismatch": max((audit["mismatch"] for audit in manifest["audits"]), default=None),
    }
