"""A finished dataset: its manifest, and the shards that it lists."""

import functools
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from decode_ray.config.base import flatten
from decode_ray.config.settings import GRID_LENGTHS, Counts, Preprocessing, Recipe
from decode_ray.config.user_code import Files
from decode_ray.errors import UserError
from decode_ray.features.sets import spectrum
from decode_ray.simulation.injection import signals_among
from decode_ray.storage.attachments import read_files, stored_versions
from decode_ray.storage.folder import Folder
from decode_ray.storage.provenance import check_format
from decode_ray.storage.shards import Shard, as_arrays, as_tensors, read_shard

MANIFEST, PLAN = "manifest.json", "plan.json"


def digest(values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def read_description(folder: Folder, name: str) -> tuple[dict[str, Any], Recipe, Counts]:
    """A manifest or a plan, with its settings and counts."""
    document = check_format(folder.read_json(name), folder / name)
    recipe = Recipe.parse(document.get("settings"), f"{folder / name} is damaged: settings")
    return document, recipe, Counts.parse(document.get("counts"), f"{folder / name} is damaged: counts")


@dataclass(frozen=True)
class Reader:
    """Of a dataset's shards. A spectrum on a grid that they lack is made from Welch's bins."""

    folder: Folder
    preprocessing: Preprocessing

    def __call__(self, shard: Shard, columns: Sequence[str]) -> pa.Table:
        """Those of `columns` that the shard has, or that can be made."""
        table, how = read_shard(self.folder, shard, columns), (self.preprocessing.features, self.preprocessing.sampling)
        for column in columns:
            if column not in table.column_names and (length := spectrum.grid_length(column)):
                if not (bins := as_arrays(read_shard(self.folder, shard, [spectrum.BINS]))):
                    raise UserError(
                        f"network.grid_length is {length}, but {self.folder} is of an earlier release, and holds only "
                        f"{', '.join(map(str, GRID_LENGTHS))}: take one of those, or generate it again"
                    )
                table = table.append_column(column, as_tensors(spectrum.on_log_grid(bins[spectrum.BINS], length, *how)))
        return table


@dataclass(frozen=True)
class Dataset:
    folder: Folder
    manifest: dict[str, Any]
    recipe: Recipe
    counts: Counts

    @classmethod
    def open(cls, uri: str | Path | Folder) -> "Dataset":
        """Open a dataset, having checked that every shard is there at its full size."""
        folder = Folder.at(uri)
        if not folder.has(MANIFEST):
            if folder.has(PLAN):
                raise UserError(f"the dataset {folder} is half-written: run the same generate command to finish it")
            raise UserError(f"{folder} is not a dataset: it has no {MANIFEST}")
        dataset = cls(folder, *read_description(folder, MANIFEST))
        sizes, listed = folder.sizes(), dataset.manifest.get("shards", {})
        for name, size in listed.items():
            if sizes.get(name) != size:
                fault = f"is truncated or altered ({sizes[name]} bytes, not {size})" if name in sizes else "is missing"
                raise UserError(f"{folder / name} {fault}: run the same generate command to rebuild it")
        if any(sum(shard.rows for shard in dataset.shards(split)) != rows for split, rows in dataset.counts):
            raise UserError(f"{folder / MANIFEST} is damaged: its shards do not add up to its counts")
        return dataset

    @functools.cached_property
    def files(self) -> Files:
        """The banks and the code that its features were made with."""
        return read_files(self.folder, self.manifest)

    @property
    def feature_versions(self) -> dict[str, str]:
        return stored_versions(self.manifest, self.recipe.features.sets, self.files)

    @property
    def reader(self) -> Reader:
        return Reader(self.folder, self.recipe.preprocessing())

    def shape(self, column: str) -> tuple[int, int]:
        """The (channels, length) of a column of features."""
        first = Shard.named(next(iter(self.manifest["shards"])))
        assert first is not None
        channels, length = self.reader(first, [column])[column].type.shape
        return channels, length

    def shards(self, split: str) -> list[Shard]:
        named = map(Shard.named, self.manifest.get("shards", {}))
        return sorted(shard for shard in named if shard and shard.split == split)

    def rows(self, split: str) -> int:
        return int(getattr(self.counts, split))

    def require_both_classes(self, split: str) -> None:
        rows = self.rows(split)
        if not 0 < signals_among(rows, self.recipe) < rows:
            raise UserError(f"the {split} split of {self.folder} has {rows} rows, but needs both signals and noise")

    def identity(self, *splits: str) -> str:
        """The same for two datasets exactly when these splits hold the same rows, wherever they are stored."""
        # The settings as they were stored, so that a release which adds one leaves every identity as it was.
        settings, rows = dict(flatten(self.manifest["settings"])), [(split, self.rows(split)) for split in splits]
        versions = [self.manifest[key] for key in ("physics_version", "feature_versions") if key in self.manifest]
        return digest([settings, self.manifest.get("inputs"), rows, *versions])

    def batches(self, split: str, columns: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
        """One shard at a time, in order."""
        return (as_arrays(self.reader(shard, columns)) for shard in self.shards(split))
