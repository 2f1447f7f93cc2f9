"""The sources that LISA expects: they plunge during the record or soon after it, many around a fast spin."""

import numpy as np

from decode_ray.config.laws import AZIMUTHS, POLAR_ANGLES
from decode_ray.config.settings import Recipe
from decode_ray.errors import UserError
from decode_ray.physics.laws import with_laws

LAWS: dict[str, str | float] = {
    "mass_msun": "log-uniform 2e5 5e6",
    "compact_mass_msun": "log-uniform 5 100",
    "spin": "uniform 0 0.9 or uniform 0.9 0.998",
    "x_plunge": "isotropic",
    "e_plunge": "uniform 0 0.2",
    **dict.fromkeys((*POLAR_ANGLES, *AZIMUTHS), "isotropic"),
}


def check(recipe: Recipe) -> None:
    if recipe.prior.flat() != type(recipe.prior)().flat():
        raise UserError("prior belongs to the population paper: change those of plunging with laws")


def draw(recipe: Recipe, rng: np.random.Generator, for_training: bool) -> dict[str, float]:
    plunges = {"plunge_years": f"uniform 0.2 {recipe.sampling.duration_years + 1}"}
    return with_laws({}, LAWS | plunges, rng, recipe.cosmology)
