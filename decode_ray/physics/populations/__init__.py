"""Populations: the laws that a dataset's sources are drawn from. Each module here is one, by its own name."""

from typing import Protocol

import numpy as np

from decode_ray.config import parts
from decode_ray.config.physics import Source
from decode_ray.config.settings import Recipe


class Population(Protocol):
    def check(self, recipe: Recipe) -> None:
        """Raise `UserError`, before any work, if the recipe's sources cannot be simulated."""

    def draw(self, recipe: Recipe, rng: np.random.Generator, for_training: bool) -> Source:
        """One source at 1 Gpc. Those `for_training` may favour what is hard to detect."""


def population_of(recipe: Recipe) -> Population:
    population: Population = parts.load(parts.POPULATIONS, recipe.population)
    return population
