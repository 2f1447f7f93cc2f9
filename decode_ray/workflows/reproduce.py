"""`reproduce`: the paper's study, with our figures beside its own."""

import math
from pathlib import Path
from typing import Any

import torch

from decode_ray.config.environment import own_environment
from decode_ray.config.settings import GRID_LENGTHS, Recipe, Settings, load_settings
from decode_ray.detection.networks.tcn import TCN
from decode_ray.distributed.connection import connected
from decode_ray.distributed.trials import Study
from decode_ray.features.samples import SampleMaker
from decode_ray.features.sets.spectrum import log_grid_hz
from decode_ray.reporting import paper
from decode_ray.reporting.observations import activation_figure, sample_figure
from decode_ray.reporting.page import Figure, Section, picture, render, settings_table
from decode_ray.simulation.observation import observe
from decode_ray.storage.detectors import load_detector
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import DESCRIPTION
from decode_ray.workflows import sets
from decode_ray.workflows.generate import generate
from decode_ray.workflows.train import train

SECTIONS = ("seed", "resources")
PRESET = "paper"
RESUMES = True

_RANGES = ((50, 120), (70, 170), (100, 240))
_MOST_STEPS = 2  # times those of the paper's run, which a larger dataset gets in fewer epochs
_SPIN_SNRS = (50, 70, 100)
_INSTRUMENTS: dict[str, dict[str, Any]] = {
    "TDI 2.0": {"instrument.tdi": "2.0"},
    "Keplerian orbits": {"instrument.orbit": "keplerian"},
    "ESA's trailing orbits": {"instrument.orbit": "esa-trailing"},
    "Taiji": {"instrument": {"name": "taiji"}},
    "Galactic confusion noise": {"instrument.confusion": True},
}
_QUICK = {
    "sampling.duration_years": 1 / 64,
    "counts": {"train": 64, "validation": 32},
    "network.hidden_size": 8,
    "training.epochs": 2,
    "resources.audit_signals": 0,
}


def _train_all(out: Folder, settings: Settings, sizes: list[int]) -> dict[str, Folder]:
    """One dataset grows through every size, and a network is trained at each: three at the paper's own."""
    models, data, paper_rows = {}, str(out / "data"), settings.counts.train
    for rows in sizes:
        for length in GRID_LENGTHS if rows == paper_rows else [settings.network.grid_length]:
            model = models[paper.model_name(length, rows)] = out / f"models/{length}-{rows}"
            if not model.has(DESCRIPTION):
                step = settings.changed({"counts": {"train": rows, "test": 0}, "network.grid_length": length})
                generate(data, step)
                epochs = min(step.training.epochs, math.ceil(_MOST_STEPS * step.training.epochs * paper_rows / rows))
                train(
                    data, str(model), settings=step.changed({"training": {"epochs": epochs, "calibration_records": 0}})
                )
    return models


def _test_sets(recipe: Recipe, quick: bool) -> dict[str, Study]:
    many, some, few = (100, 20, 6) if quick else (5000, 2000, 500)
    tests = {sets.NOISE: sets.noise(recipe, 2 * many)}
    tests |= {
        sets.snr_name(snr): sets.signals(recipe, many if snr == _RANGES[0] else some, {"snr": snr}) for snr in _RANGES
    }
    tests[paper.WIDE] = sets.signals(recipe, some, {"snr": (20, 120)})
    for snr in _SPIN_SNRS:
        tests[f"{paper.FIXED_MASS}{snr}"] = sets.signals(
            recipe, few, {"snr": (snr, snr), "prior.log10_mass_msun": (6, 6)}
        )
    return tests | {
        name: sets.signals(recipe, few, changes) for name, changes in (sets.FAMILIES | _INSTRUMENTS).items()
    }


def _showcase(recipe: Recipe, model: Folder) -> tuple[Figure, Figure]:
    """Figs. 1 and 5, of one typical source at an SNR of 70."""
    recipe = recipe.changed({"snr": (70, 70), "prior": {"log10_mass_msun": (6, 6), "e0": (0.4, 0.4), "p0": (16, 16)}})
    maker, detector, sampling = SampleMaker(recipe), load_detector(model), recipe.sampling
    observation = observe(maker.injection("test", 0).source, 70, settings=Settings(**recipe.model_dump()))
    assert isinstance(detector.network, TCN)
    inputs = [maker.row("test", index)[0][detector.card.network.column] for index in (0, 1)]
    with torch.no_grad():
        maps = [[block[0].numpy() for block in detector.network.activations(torch.tensor(row)[None])] for row in inputs]
    grid_hz = log_grid_hz(detector.card.shape[1], recipe.features, sampling)
    return sample_figure(
        observation.record.channels, observation.signal, sampling, recipe.instrument
    ), activation_figure(maps, inputs, grid_hz)


@own_environment()
def reproduce(out: str | Path, quick: bool = False, settings: Settings | None = None) -> dict[str, Any]:
    """Run the paper's study, and write one report. Run again after a fault, it goes on where it was.

    Args:
        out: The folder for `report.html`, `results.json` and `roc.png`.
        quick: Make it small and short: a check that it runs, and no measurement.
        settings: By default, the preset `paper`.

    Returns:
        The `report`, the `model`, and its `tpr_at_1_percent_fpr` in each range of SNR.
    """
    settings = (settings or load_settings("paper")).changed(_QUICK if quick else {})
    folder, rows = sets.output_folder(out, "The paper", "roc.png"), settings.counts.train
    sizes = [rows, 2 * rows] if quick else sorted({1000, rows, 15_000, 50_000})
    with connected(settings.resources):
        models = _train_all(folder, settings, sizes)
        scorers = {name: sets.model_scorer(load_detector(model), settings.resources) for name, model in models.items()}
        results = sets.score(_test_sets(settings.recipe, quick), scorers, folder, settings.resources)

    main = paper.model_name(settings.network.grid_length, rows)
    by_length = {length: results[paper.model_name(length, rows)] for length in GRID_LENGTHS}
    by_size = {size: results[paper.model_name(settings.network.grid_length, size)] for size in sizes}
    ranges = [sets.snr_name(snr) for snr in _RANGES]
    sample, activations = _showcase(settings.recipe, models[main])
    roc = paper.roc_figure(by_length, ranges)
    sections = [
        paper.comparison(by_length, ranges),
        Section("Fig. 1: a sample", "A source of a million solar masses at an SNR of 70.", figures=[sample]),
        Section("Fig. 3: ROC", figures=[roc]),
        *paper.efficiency(results[main], main),
        Section(
            "Fig. 5: activation maps", f"Of the network with {main}, for the source of Fig. 1.", figures=[activations]
        ),
        paper.generalisation(results[main], [ranges[0], *sets.FAMILIES, *_INSTRUMENTS]),
        paper.scale(by_size, ranges[0]),
        Section("Settings", table=settings_table(settings.flat())),
    ]
    title = "The paper's study" + (", in its quick form: these figures mean nothing" if quick else "")
    folder.write("report.html", render(title, sections).encode())
    folder.write("roc.png", picture(roc))
    folder.write_json("results.json", figures := sets.figures(results))
    headline = {name: figures[main][name]["tpr_at_fpr"]["0.01"] for name in ranges}
    return {"report": str(folder / "report.html"), "model": str(models[main]), "tpr_at_1_percent_fpr": headline}
