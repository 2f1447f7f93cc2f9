"""`fit-bank`: the inspiral search's template bank, for a population, an instrument and a duration."""

import time
from pathlib import Path
from typing import Any

from decode_ray.config.environment import own_environment
from decode_ray.config.settings import Settings
from decode_ray.distributed.harmonics import harmonics_of
from decode_ray.errors import UserError
from decode_ray.evaluation.ceiling import population_ceiling
from decode_ray.features.inspirals.bank import Bank
from decode_ray.features.inspirals.bank_fitting import fit_plunges, fit_resolutions
from decode_ray.simulation.record import CLEAN_BAND
from decode_ray.storage.folder import Folder
from decode_ray.workflows.generate import check_sources

SECTIONS = ("simulation", "population", "laws", "prior", "snr", "cosmology", "seed", "resources")
COLUMNS = ("ceiling",)

FILE = "bank.json"
_FEWEST_SOURCES, _MOST_SOURCES = 10, 100_000


@own_environment()
def fit_bank(
    out: str | Path, sources: int = 1600, paper_share: float = 0.25, settings: Settings | None = None
) -> dict[str, Any]:
    """Fit the inspiral search's template bank to a population.

    Args:
        out: The folder for `bank.json`, which `generate --features.bank` takes.
        sources: How many to draw.
        paper_share: The share of them that come from the paper's prior, so that slow inspirals are covered too.
        settings: The population, the instrument, the duration, the seed and the resources.

    Returns:
        The `bank`'s file, its `resolutions` and `chirps`, and the `ceiling`: the share of each population that a search
        could find, if a track needed so much SNR².
    """
    started_s, settings = time.perf_counter(), (settings or Settings()).for_drawing()
    if not (_FEWEST_SOURCES <= sources <= _MOST_SOURCES and 0 <= paper_share < 1):
        raise UserError(
            f"--sources must be {_FEWEST_SOURCES} to {_MOST_SOURCES:,}, and --paper-share from 0 to under 1"
        )
    recipe = settings.recipe.changed({"signal_fraction": 1, "waveform.family": "kerr"})
    paper = Settings().changed(recipe.simulation.flat(), {"seed": recipe.seed, "signal_fraction": 1}).recipe
    check_sources(recipe)
    (folder := Folder.for_output(out)).check_replaceable(FILE, "chirp_columns")
    slow = int(paper_share * sources)
    own, others = harmonics_of([recipe, paper], [sources - slow, slow], settings.resources)
    if len(own) < (sources - slow) / 2:
        raise UserError(f"only {len(own)} of {sources - slow} sources of {recipe.population} have a kerr waveform")

    drawn, sampling = own + others, recipe.sampling
    resolutions = fit_resolutions(drawn, sampling.duration_s, CLEAN_BAND * sampling.nyquist_hz)
    fitted_to = recipe.model_dump(mode="json", include={"sampling", "instrument", "population", "laws", "seed"})
    notes = fitted_to | {"sources": sources, "paper_share": paper_share}
    folder.write(FILE, Bank(resolutions=resolutions, plunges=fit_plunges(drawn), notes=notes).text().encode())
    return {
        "bank": str(folder / FILE),
        "resolutions": len(resolutions),
        "chirps": sum(len(resolution.chirps) for resolution in resolutions),
        "ceiling": [
            {"population": name} | row
            for name, part in ((recipe.population, own), ("paper", others))
            for row in population_ceiling(part, recipe.snr)
        ],
        "seconds": time.perf_counter() - started_s,
    }
