"""A campaign's selection function, for population inference."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from decode_ray.config.environment import own_environment
from decode_ray.config.laws import KEYS
from decode_ray.config.physics import YEAR_S
from decode_ray.config.settings import Recipe
from decode_ray.errors import SourceError, UserError
from decode_ray.evaluation.selection import Selection, fit_selection
from decode_ray.physics.catalogue import DIRECTIONS
from decode_ray.physics.engines import make_engine
from decode_ray.physics.populations import Member
from decode_ray.physics.sources import our_name
from decode_ray.simulation.noise import Noise
from decode_ray.storage.campaign import read_table
from decode_ray.storage.folder import Folder

_NEEDED = ("snr", "mass_msun", "compact_mass_msun", "spin", "e0", "y0", "plunge_years")
_ANY_DIRECTION = dict.fromkeys(DIRECTIONS, 1.0)


def injected(table: pa.Table) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The columns of a campaign's injected sources, and whether each was found."""
    rows = table.filter(pc.field("status") == "injected")
    return {name: rows[name].to_numpy() for name in (*_NEEDED, "distance_gpc")}, rows["found"].to_numpy()


class _Function:
    def __init__(self, selection: Selection, recipe: Recipe) -> None:
        self._selection, self._recipe = selection, recipe

    @functools.cached_property
    def _tools(self) -> tuple[Any, Noise]:
        recipe = self._recipe
        return make_engine(recipe.simulation), Noise(
            recipe.simulation, recipe.disturbances, np.random.default_rng(recipe.seed)
        )

    def _completed(self, keys: dict[str, float]) -> list[float]:
        """What the fit needs. The source is followed back only if it is given at its plunge, and simulated only if it
        has no SNR.
        """
        if "snr" in keys:
            source = Member(_ANY_DIRECTION | keys).source(self._recipe)
        else:
            signal = self._tools[0](source := Member(keys).source(self._recipe))
            keys = {"plunge_years": signal.plunge_s / YEAR_S} | keys | {"snr": self._tools[1].snr(signal)}
        return [({"plunge_years": np.inf} | keys | source.model_dump())[name] for name in _NEEDED]

    def __call__(self, sources: Mapping[str, Any]) -> np.ndarray:
        named = {our_name(name): sources[name] for name in sources if our_name(name) in KEYS}
        try:
            columns = dict(
                zip(named, np.broadcast_arrays(*(np.asarray(v, float) for v in named.values())), strict=True)
            )
        except (TypeError, ValueError):
            raise UserError("the sources' keys must hold numbers, or arrays of one length") from None
        if not columns:
            raise UserError("the sources need keys such as mass_msun, spin and snr")
        shape, columns = next(iter(columns.values())).shape, {name: values.ravel() for name, values in columns.items()}
        if not columns.keys() >= set(_NEEDED):
            rows = []
            for number, values in enumerate(zip(*columns.values(), strict=True), start=1):
                keys = {name: float(value) for name, value in zip(columns, values, strict=True) if not np.isnan(value)}
                try:
                    rows.append(
                        self._completed(
                            {k: v for k, v in keys.items() if "p0" not in keys or k not in ("e_plunge", "x_plunge")}
                        )
                    )
                except SourceError as error:
                    raise SourceError(f"source {number}: {error}") from None
            columns = dict(zip(_NEEDED, np.array(rows).T, strict=True))
        if not np.isfinite([columns[name] for name in _NEEDED[:-1]]).all():
            raise UserError(f"every source needs a finite {', '.join(_NEEDED[:-1])}")
        return np.asarray(self._selection(columns) * (columns["snr"] >= self._recipe.snr_cut)).reshape(shape)


@own_environment()
def selection_function(campaign: str | Path) -> Callable[[Mapping[str, Any]], np.ndarray]:
    """The chance that a source is found, as a function that takes one source's keys, or a table of many.

    With the columns `snr`, `mass_msun`, `compact_mass_msun`, `spin`, `e0`, `y0` and `plunge_years`, it takes a
    microsecond a source. Otherwise each must be a whole source, which is simulated if it has no `snr`.

    Args:
        campaign: The folder that `campaign` wrote.
    """
    table, recipe = read_table(Folder.at(campaign))
    sources, found = injected(table)
    if not len(found):
        raise UserError(f"the campaign in {campaign} injected no source")
    return _Function(fit_selection(sources, found, recipe.sampling.duration_years), recipe)
