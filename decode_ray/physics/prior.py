"""Sources drawn from the prior."""

import numpy as np

from decode_ray.config.physics import Prior, Source


def draw_source(prior: Prior, rng: np.random.Generator) -> Source:
    """A source at 1 Gpc."""
    values = {name: rng.uniform(*bounds) for name, bounds in prior}
    return Source(mass_msun=10 ** values.pop("log10_mass_msun"), **values)
