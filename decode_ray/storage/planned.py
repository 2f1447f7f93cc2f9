"""The rows that a training run makes for itself. Only their validation split is ever stored."""

import functools

from decode_ray.config.settings import Counts, Recipe
from decode_ray.config.user_code import Files
from decode_ray.errors import UserError
from decode_ray.features.sets import current_files, input_shapes
from decode_ray.features.sets.spectrum import grid_length
from decode_ray.simulation.injection import signals_among
from decode_ray.storage.dataset import Dataset, digest
from decode_ray.storage.dataset_writer import description, input_digests
from decode_ray.storage.folder import Folder


class Planned(Dataset):
    """It answers what a model's card asks of a dataset, before any row exists. `folder` is for the validation rows."""

    @classmethod
    def of(cls, folder: Folder, recipe: Recipe, counts: Counts) -> "Planned":
        return cls(
            folder, description(recipe, counts, input_digests(recipe), current_files(recipe.features)), recipe, counts
        )

    @functools.cached_property
    def files(self) -> Files:
        return current_files(self.recipe.features)

    def shape(self, column: str) -> tuple[int, int]:
        length = grid_length(column)
        return (2, length) if length else input_shapes(self.recipe.preprocessing(self.files))[column]

    def require_both_classes(self, split: str) -> None:
        if not 0 < signals_among(rows := self.rows(split), self.recipe) < rows:
            raise UserError(f"--{split} is {rows}, but that split needs both signals and noise")

    def identity(self, *splits: str) -> str:
        return digest([super().identity(*splits), "fresh"])
