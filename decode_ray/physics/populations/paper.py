"""The paper's population: each parameter is uniform between the bounds in `prior`."""

import numpy as np

from decode_ray.config.physics import Source
from decode_ray.config.settings import Recipe
from decode_ray.physics.prior import check_prior, draw_source


def check(recipe: Recipe) -> None:
    check_prior(recipe.prior, recipe.simulation)


def draw(recipe: Recipe, rng: np.random.Generator, for_training: bool) -> Source:
    prior = recipe.prior
    if rng.random() < recipe.extra_light_holes and for_training:
        low, high = prior.log10_mass_msun
        prior = prior.changed({"log10_mass_msun": (low, low + (high - low) / 3)})
    return draw_source(prior, rng)
