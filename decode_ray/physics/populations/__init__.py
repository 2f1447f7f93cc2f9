"""Populations: what sources are drawn from. Each module here is one, by its own name; any other name is a catalogue."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from decode_ray.config import parts
from decode_ray.config.laws import functions_in
from decode_ray.config.physics import Source
from decode_ray.config.settings import SPLITS, Recipe
from decode_ray.config.user_code import function_of
from decode_ray.console import say
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.catalogue import DIRECTIONS, Catalogue, read_catalogue
from decode_ray.physics.laws import with_laws
from decode_ray.physics.sources import our_name, parse_source

_SHARES = (*["train"] * 8, *SPLITS[1:])  # of each ten rows of a catalogue
_PHASES = ("phi_phi0", "phi_theta0", "phi_r0")
_TRIAL_DRAWS = 20


class Population(Protocol):
    def check(self, recipe: Recipe) -> None:
        """Raise `UserError`, before any work, if the recipe's sources cannot be simulated."""

    def draw(self, recipe: Recipe, rng: np.random.Generator, for_training: bool) -> Source | Mapping[str, float]:
        """One source, or its keys. Those `for_training` may favour what is hard to detect.

        It is scaled to the recipe's SNR unless it has a `distance_gpc`, a `redshift` or an `snr` of its own.
        """


class Member(NamedTuple):
    """One source of a population, as it was drawn or listed."""

    keys: dict[str, Any]
    row: int | None = None  # of its catalogue, from 0

    @property
    def has_distance(self) -> bool:
        return bool(self.keys.keys() & {"distance_gpc", "redshift"})

    def source(self, recipe: Recipe) -> Source:
        """At its start. Any fault is this source's alone, and so is a `SourceError`."""
        try:
            if not self.has_distance and not 0 < self.keys.get("snr", 1) < 1e12:
                raise SourceError(f"its snr must be a positive number, not {self.keys['snr']}")
            return parse_source(self.keys, "its", recipe.simulation, recipe.cosmology)
        except UserError as error:
            raise SourceError(str(error).removeprefix("its: ")) from None


def typed_source(values: Mapping[str, Any], origin: str, recipe: Recipe) -> Source | Member:
    """One source that was typed by hand, in which any fault is an error. It is a `Member` if it asks for an SNR."""
    source, named = (
        parse_source(values, origin, recipe.simulation, recipe.cosmology),
        {our_name(k): values[k] for k in values},
    )
    if named.get("snr") is None or Member(named).has_distance:
        return source
    if not isinstance(named["snr"], int | float) or not 0 < named["snr"] < 1e12:
        raise UserError(f"{origin} snr must be a positive number, not {named['snr']}")
    return Member(source.model_dump(exclude={"distance_gpc"}) | {"snr": named["snr"]})


def listed_member(catalogue: Catalogue, row: int, recipe: Recipe) -> Member:
    """A row, with draws for the angles that the catalogue lacks. They depend on the seed and the row alone."""
    missing = (*DIRECTIONS, *(name for name in _PHASES if name not in catalogue.keys)) * catalogue.lacks_directions
    laws = dict.fromkeys(missing, "isotropic") | recipe.laws
    keys = catalogue.row(row)
    return Member(
        with_laws(keys, laws, np.random.default_rng([recipe.seed, row]), recipe.cosmology) if laws else keys, row
    )


def _rows_of(split: str, rows: int, recipe: Recipe) -> range | np.ndarray:
    if not recipe.split_catalogue or rows < len(_SHARES):
        return range(rows)
    return np.flatnonzero(np.resize(np.array(_SHARES) == split, rows))


def draw_member(recipe: Recipe, rng: np.random.Generator, split: str, number: int | None) -> Member:
    """A draw. From a catalogue it is row `number` of the split's share, going round again if need be, or else any."""
    if recipe.catalogue:
        rows = _rows_of(split, len(catalogue := read_catalogue(recipe.catalogue)), recipe)
        place = rng.integers(len(rows)) if number is None else number % len(rows)
        return listed_member(catalogue, int(rows[place]), recipe)
    drawn = parts.load(parts.POPULATIONS, recipe.population).draw(recipe, rng, split == "train")
    keys = drawn.model_dump(exclude_unset=True) if isinstance(drawn, Source) else drawn
    return Member(with_laws(keys, recipe.laws, rng, recipe.cosmology))


def checked_catalogue(file: str, recipe: Recipe) -> Catalogue:
    catalogue = read_catalogue(file)
    catalogue.check(recipe.laws)
    if catalogue.lacks_directions and not recipe.laws.keys() >= set(DIRECTIONS):
        say(f"{file} gives no sky positions or spin directions, so they are drawn isotropically")
    return catalogue


def check_population(recipe: Recipe) -> None:
    """Refuse, before any work, a population that cannot serve."""
    for spec in functions_in(recipe.laws):
        function_of(spec, "laws")
    if recipe.catalogue:
        checked_catalogue(recipe.catalogue, recipe)
        return
    population: Population = parts.load(parts.POPULATIONS, recipe.population)
    population.check(recipe)
    rng = np.random.default_rng(0)
    for left in range(_TRIAL_DRAWS - 1, -1, -1):
        try:
            draw_member(recipe, rng, "test", None).source(recipe)
            return
        except SourceError as error:
            if not left:
                raise UserError(f"laws: none of {_TRIAL_DRAWS} draws is a source. The last: {error}") from None
