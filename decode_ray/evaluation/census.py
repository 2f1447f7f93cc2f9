"""What a campaign says of its population: how many sources are detected, and how far away they could be."""

import numpy as np
from scipy import stats

from decode_ray.evaluation.efficiency import bins
from decode_ray.evaluation.rates import Estimate
from decode_ray.evaluation.selection import Columns, Selection
from decode_ray.physics.cosmology import redshift_at


def number_detected(found: int, tried: int, total: float) -> Estimate:
    """The mean number found, of `total` sources like those that were tried, with Poisson's 95 % interval."""
    low, high = stats.gamma.ppf(0.025, found) if found else 0.0, stats.gamma.ppf(0.975, found + 1)
    return Estimate(*(float(count * total / tried) for count in (found, low, high)))


def horizons(sources: Columns, selection: Selection, cosmology: str) -> list[dict[str, float]]:
    """In bins of redshifted mass, the redshift at which a source would be found half of the time.

    At fixed redshifted masses the SNR falls exactly as the luminosity distance, so no source is simulated again. There
    is none for a source whose threshold lies far outside the SNRs that were injected.
    """
    half, snr = selection.half_snr(sources), sources["snr"]
    known = (half > snr.min() / 2) & (half < 2 * snr.max()) & (snr > 0)
    if not known.any():
        return []
    mass, redshift = sources["mass_msun"][known], redshift_at((sources["distance_gpc"] * snr / half)[known], cosmology)
    return [
        {
            "mass_msun": float(np.median(mass[inside])),
            "sources": int(inside.sum()),
            "half_snr": float(np.median(half[known][inside])),
            "median_redshift": float(np.median(redshift[inside])),
            "greatest_redshift": float(redshift[inside].max()),
        }
        for inside in bins(mass, logarithmic=True)
    ]
