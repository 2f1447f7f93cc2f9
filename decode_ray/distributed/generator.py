"""What one generation actor does: write a batch of samples as a shard, or audit a signal."""

from collections.abc import Collection
from typing import Any, NamedTuple

from decode_ray.compute.device import get_device
from decode_ray.config.settings import Recipe
from decode_ray.config.user_code import Files
from decode_ray.distributed.samples import make_batch
from decode_ray.distributed.watchdog import Reporter
from decode_ray.features.samples import SampleMaker
from decode_ray.physics.agreement import compare
from decode_ray.physics.engines import make_engine
from decode_ray.simulation.injection import Draw, sample_id
from decode_ray.storage.dataset import PLAN
from decode_ray.storage.folder import Folder
from decode_ray.storage.shards import Shard, write_shard

_SLOWER = 10  # times the timeout, for the stock libraries
_COMPILING_S = 120.0  # more, until the first signal is made


class Audit(NamedTuple):
    split: str
    row: int


class Generator:
    def __init__(
        self,
        folder: Folder,
        recipe: Recipe,
        files: Files,
        on_gpu: bool,
        fatal: Collection[Draw],
        ledger: Any,
        timeout_s: float,
        names_sources: bool,
    ) -> None:
        folder.check_shared(PLAN)  # a node may have joined since the driver looked
        self._folder, self._report, self._names_sources = folder, Reporter(ledger), names_sources
        self._timeout_s = timeout_s * (_SLOWER if recipe.engine == "reference" else 1)
        self._grace_s = _COMPILING_S
        self._announce(None)
        self._maker = SampleMaker(recipe, get_device("gpu" if on_gpu else "cpu"), fatal, self._announce, files)

    def _announce(self, draw: Draw | None) -> None:
        self._report(draw if self._names_sources else None, self._timeout_s + self._grace_s)

    def __call__(self, task: Shard | Audit) -> int | dict[str, Any]:
        """The number of rows written, or the audit's record."""
        result = self._audit(task) if isinstance(task, Audit) else self._write(task)
        self._report(None, None)
        return result

    def _write(self, shard: Shard) -> int:
        table, failures = make_batch(self._maker, shard, self._made)
        write_shard(self._folder, shard, table, {"failures": failures, "device": self._maker.device.name})
        return shard.rows

    def _made(self, row: dict[str, Any]) -> None:
        self._grace_s *= not row["label"]

    def _audit(self, audit: Audit) -> dict[str, Any]:
        recipe, device = self._maker.recipe, self._maker.device
        injection = self._maker.injection(*audit)
        self._report(None, _SLOWER * self._timeout_s + _COMPILING_S)
        device.release()
        reference = make_engine(recipe.simulation.changed({"engine": "reference"}), device)(injection.source)
        agreement = compare(injection.signal, reference, injection.source, recipe.instrument)
        device.release()
        return {"sample_id": sample_id(*audit), "within_bounds": agreement.within_bounds} | vars(agreement)
