"""A dataset that is being written, resumed, grown or repaired. All four are the same thing: make what is missing."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from decode_ray.config.laws import functions_in
from decode_ray.config.physics import BUILT_IN_ORBITS
from decode_ray.config.settings import Counts, Recipe
from decode_ray.config.user_code import Files
from decode_ray.errors import RunError, UserError
from decode_ray.features.sets import current_files
from decode_ray.storage.attachments import check_current, described, read_files, stored_versions, write_files
from decode_ray.storage.dataset import MANIFEST, PLAN, read_description
from decode_ray.storage.folder import Folder
from decode_ray.storage.provenance import PHYSICS_VERSION, stamp
from decode_ray.storage.shards import Shard, read_notes


def input_files(recipe: Recipe) -> dict[str, Path]:
    """The user's own files that the rows depend on, by setting."""
    custom, orbit = recipe.waveform.custom or "", recipe.instrument.orbit
    named = [("waveform.custom", custom), ("waveform.custom", custom.rpartition(":")[0])]
    named += [("waveform.kerr_tables", recipe.waveform.kerr_tables or ""), ("population", recipe.catalogue or "")]
    named += [("instrument.noise_file", recipe.instrument.noise_file or "")]
    named += [(f"laws {spec}", spec.rpartition(":")[0]) for spec in functions_in(recipe.laws)]
    named += [] if orbit in BUILT_IN_ORBITS else [("instrument.orbit", orbit)]
    return {setting: file for setting, path in named if (file := Path(path).expanduser()).is_file()}


def input_digests(recipe: Recipe) -> dict[str, str]:
    return {setting: hashlib.sha256(path.read_bytes()).hexdigest() for setting, path in input_files(recipe).items()}


def description(recipe: Recipe, counts: Counts, inputs: dict[str, str], files: Files) -> dict[str, Any]:
    rows = {"settings": recipe.model_dump(mode="json"), "inputs": inputs, "counts": counts.model_dump()}
    return stamp() | {"physics_version": PHYSICS_VERSION} | rows | described(recipe.features.sets, files)


class DatasetWriter:
    """Hold the folder's lock for as long as this is in use."""

    def __init__(self, folder: Folder, recipe: Recipe, counts: Counts) -> None:
        self.folder, self.recipe, self.counts = folder, recipe, counts
        self._inputs, self.files = input_digests(recipe), current_files(recipe.features)
        self.finished = Counts(train=0, validation=0, test=0)  # what the last manifest vouches for
        self._manifest: dict[str, Any] = {}
        if folder.has(MANIFEST):
            self._manifest, _, self.finished = read_description(folder, MANIFEST)
        earlier = PLAN if folder.has(PLAN) else MANIFEST if self._manifest else None
        if earlier:
            document, its_recipe, its_counts = read_description(folder, earlier)
            self._continue(document, its_recipe, its_counts)
            if document.get("physics_version", 1) != PHYSICS_VERSION and not self.is_finished():
                raise UserError(
                    f"{folder} holds signals of physics version {document.get('physics_version', 1)}, and this release "
                    f"makes those of version {PHYSICS_VERSION}. It can be read, but not grown, resumed or repaired: "
                    "run this command with a new --out"
                )
            self._keep_features(document)
        elif folder.sizes():
            raise UserError(f"{folder} is not empty, and is not a dataset: choose another --out")
        if not any(rows for _, rows in self.counts):
            raise UserError("--train, --validation and --test are all 0")

    def _continue(self, document: dict[str, Any], recipe: Recipe, counts: Counts) -> None:
        differences = recipe.differences(self.recipe, "the dataset", "this run")
        if not differences and document.get("inputs") != self._inputs:
            differences = [f"the file behind {' or '.join(self._inputs)} has changed"]
        if differences:
            raise UserError(f"{self.folder} was made with other settings: {'; '.join(differences)}")
        # A count that is not given stays as it is, so that growing one split never grows another by accident.
        self.counts = counts.changed(self.counts.model_dump(exclude_unset=True))
        for shard in sorted(self._present(), key=lambda shard: -shard.stop):
            if shard.stop > (asked := getattr(self.counts, shard.split)):
                raise UserError(
                    f"--{shard.split} is {asked}, but {self.folder} already has {shard.stop} such rows: "
                    "a dataset can only grow"
                )

    def _keep_features(self, document: dict[str, Any]) -> None:
        """Go on with the dataset's own files, even if this release ships other banks. A user's must be unchanged."""
        features, named = self.recipe.features, self.files
        self.files = read_files(self.folder, document, named)
        theirs = {"bank.json": features.bank, "banks.json": features.banks, "features.py": features.custom}
        for name, text in named:
            if theirs.get(name) and text != dict(self.files).get(name):
                raise UserError(
                    f"{self.folder} was made with other settings: the file behind {theirs[name]} has changed"
                )
        if not self.is_finished():
            versions = stored_versions(document, features.sets, self.files)
            check_current(versions, self.files, self.folder, "run this command with a new --out")

    def _present(self) -> dict[Shard, int]:
        return {shard: size for name, size in self.folder.sizes().items() if (shard := Shard.named(name))}

    def _description(self) -> dict[str, Any]:
        return description(self.recipe, self.counts, self._inputs, self.files)

    def begin(self) -> list[str]:
        """Record what is to be made. Remove damaged shards, so that they are made again, and return their names."""
        self.folder.sweep()
        listed = self._manifest.get("shards", {})
        damaged = [
            shard.name
            for shard, size in self._present().items()
            if not (listed[shard.name] == size if shard.name in listed else self._is_readable(shard))
        ]
        for name in damaged:
            self.folder.remove(name)
        if not self.is_finished():
            self.folder.write_json(PLAN, self._description())
            write_files(self.folder, self.files)
        return damaged

    def _is_readable(self, shard: Shard) -> bool:
        try:
            read_notes(self.folder, shard)
        except UserError:
            return False
        return True

    def is_finished(self) -> bool:
        present = {shard.name: size for shard, size in self._present().items()}
        return self.counts.flat() == self.finished.flat() and present == self._manifest.get("shards")

    def gaps(self) -> Iterator[Shard]:
        """The ranges of rows that no shard holds yet."""
        present = sorted(self._present())
        for split, rows in self.counts:
            reached = 0
            for shard in [*(shard for shard in present if shard.split == split), Shard(split, rows, rows)]:
                if shard.start < reached:
                    raise RunError(f"{self.folder / shard.name} overlaps the shard before it: delete one of the two")
                if shard.start > reached:
                    yield Shard(split, reached, shard.start)
                reached = shard.stop

    def finish(self, audits: list[dict[str, Any]]) -> dict[str, Any]:
        """Write the manifest, which marks the dataset as whole."""
        assert next(self.gaps(), None) is None
        present = dict(sorted(self._present().items()))
        with ThreadPoolExecutor(16) as pool:
            notes = list(pool.map(lambda shard: read_notes(self.folder, shard), present))
        manifest = self._description() | {
            "devices": sorted({note["device"] for note in notes}),
            "failures": [failure for note in notes for failure in note["failures"]],
            "audits": self._manifest.get("audits", []) + audits,
            "shards": {shard.name: size for shard, size in present.items()},
        }
        self.folder.write_json(MANIFEST, manifest)
        self.folder.remove(PLAN)
        return manifest
