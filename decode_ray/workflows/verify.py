"""`verify`: the fast engine against FEW and lisa-on-gpu."""

import json
from importlib import resources
from typing import Any

import numpy as np

from decode_ray.compute.device import get_device
from decode_ray.config.environment import own_environment
from decode_ray.config.physics import Source
from decode_ray.config.settings import Settings
from decode_ray.console import progress
from decode_ray.physics.agreement import compare, share_above_last_harmonic
from decode_ray.physics.engines import make_engine
from decode_ray.physics.prior import check_prior, draw_source

SECTIONS = ("sampling", "instrument", "waveform", "seed", "prior")
COLUMNS = ("source", "mass_msun", "mismatch", "amplitude_error", "above_last_harmonic", "within_bounds")

_MOST_ABOVE = 1e-3


def hard_sources() -> dict[str, Source]:
    """Sources at which FEW or lisa-on-gpu, used plainly, is wrong or fails, by what is hard about them."""
    listed = json.loads((resources.files("decode_ray.physics") / "hard_sources.json").read_bytes())
    return {why: Source(**values) for why, values in listed.items()}


@own_environment()
def verify(draws: int = 30, settings: Settings | None = None) -> list[dict[str, Any]]:
    """Compare the two engines, on hard sources and on draws from the prior.

    Args:
        draws: How many sources to draw from the prior.
        settings: The sampling, the instrument, the waveform, the seed and the prior.

    Returns:
        For each source, the `mismatch`, the `amplitude_error`, and whether they are `within_bounds`.
    """
    settings = settings or Settings()
    check_prior(settings.prior, settings.simulation)
    rng, instrument = np.random.default_rng(settings.seed), settings.instrument
    sources = hard_sources() | {f"draw {number}": draw_source(settings.prior, rng) for number in range(draws)}
    engines = [
        make_engine(settings.simulation.changed({"engine": name}), get_device()) for name in ("fast", "reference")
    ]
    rows: list[dict[str, Any]] = []
    with progress("Comparing", len(sources)) as show:
        for name, source in sources.items():
            fast, reference = (engine(source) for engine in engines)
            agreement = compare(fast, reference, source, instrument)
            above = max(share_above_last_harmonic(signal, instrument) for signal in (fast, reference))
            verdict = {"above_last_harmonic": above, "within_bounds": agreement.within_bounds and above < _MOST_ABOVE}
            rows.append({"source": name, "mass_msun": source.mass_msun} | vars(agreement) | verdict)
            show(len(rows))
    return rows
