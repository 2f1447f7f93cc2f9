"""`stream`: a split's rows as they are made, with no dataset on disk."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from decode_ray.compute.device import has_cupy
from decode_ray.config.settings import SPLITS, Recipe, Settings
from decode_ray.distributed.capacity import actor_pool, check_inputs_visible
from decode_ray.distributed.connection import stay_connected
from decode_ray.distributed.samples import sample_stream
from decode_ray.errors import UserError
from decode_ray.features.sets import current_files, input_shapes
from decode_ray.features.sets.spectrum import grid_length
from decode_ray.physics.catalogue import read_catalogue
from decode_ray.storage.shards import Shard, as_table
from decode_ray.workflows.generate import check_inputs

if TYPE_CHECKING:
    import ray.data

_CPU_SHARE = 0.5  # which leaves room for the reader's own steps


def _check_columns(columns: Sequence[str], recipe: Recipe) -> None:
    known = as_table([{}], read_catalogue(recipe.catalogue) if recipe.catalogue else None).column_names
    known += input_shapes(recipe.preprocessing(current_files(recipe.features)))
    if wrong := [name for name in columns if name not in known and not grid_length(name)] or [""] * (not columns):
        raise UserError(
            f"columns: {wrong[0]!r} is neither spectrum_N, for N from 256 to 8192, nor one of {', '.join(known)}"
        )


def stream(split: str, settings: Settings | None = None, columns: Sequence[str] | None = None) -> "ray.data.Dataset":
    """A split's rows as a lazy dataset of Ray Data. They are those that `generate` stores, in the same order.

    Unless Ray is running, this joins the cluster at `RAY_ADDRESS` or starts a private one, until the process ends.

    Args:
        split: `train`, `validation` or `test`.
        settings: The recipe, the counts and the resources.
        columns: The only ones to make. They may include `spectrum_N` for any power of two from 256 to 8192.
    """
    settings = (settings or Settings()).for_drawing()
    if split not in SPLITS:
        raise UserError(f"the split {split!r} is not one of {', '.join(SPLITS)}")
    if not (rows := getattr(settings.counts, split)):
        raise UserError(f"counts.{split} is 0, so that split has no rows")
    check_inputs(recipe := settings.recipe)
    if columns is not None:
        _check_columns(columns := [columns] if isinstance(columns, str) else list(dict.fromkeys(columns)), recipe)
    stay_connected(settings.resources)
    check_inputs_visible(recipe)
    workers, gpu_share = actor_pool(settings.resources, has_cupy(), recipe.sampling.samples)
    return sample_stream(
        recipe, current_files(recipe.features), [Shard(split, 0, rows)], columns, workers, _CPU_SHARE, gpu_share
    )
