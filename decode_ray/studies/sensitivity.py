"""`sensitivity`: a track model beside two baselines, on the same fresh samples."""

from pathlib import Path
from typing import Any

from decode_ray.commands.models import Model, opened
from decode_ray.config.settings import Settings
from decode_ray.errors import UserError
from decode_ray.features.tracks import loudest_track
from decode_ray.pipelines.injections import Scorer
from decode_ray.reporting.page import picture, render
from decode_ray.reporting.sensitivity import WIDE, sensitivity_sections
from decode_ray.storage.detectors import load_detector
from decode_ray.storage.model import model_folder
from decode_ray.studies import sets

_RANGES = ((25, 60), (50, 120))


def sensitivity(
    out: str | Path,
    model: Model = "pretrained:default",
    signals: int = 2000,
    records: int = 10_000,
    seed: int = 2027,
    settings: Settings | None = None,
) -> dict[str, Any]:
    """Write `report.html`, `results.json` and `sensitivity.png`. Run again after a fault, it goes on where it was."""
    if signals < 2 or records < 2:
        raise UserError("--signals and --records must be at least 2")
    folder, resources = (
        sets.output_folder(out, "Sensitivity of ", "sensitivity.png"),
        (settings or Settings()).resources,
    )
    paper = model_folder("pretrained:paper")
    with opened(model) as ours:
        card = load_detector(ours).card
        scorers = {"This model": sets.model_scorer(ours, resources)}
    if card.network.input != "tracks":
        raise UserError(f"--model {model} does not read tracks: use evaluate")
    recipe = card.recipe.changed({"seed": seed})
    scorers["Loudest track"] = Scorer("tracks", loudest_track, "no learning")
    if not load_detector(paper).card.mismatches(recipe):
        scorers["The paper's network"] = sets.model_scorer(paper, resources)
    tests = {sets.NOISE: sets.noise(recipe, records)}
    tests |= {sets.snr_name(snr): sets.signals(recipe, signals, {"snr": snr}) for snr in _RANGES}
    tests[WIDE] = sets.signals(recipe, max(2, signals // 2), {"snr": (10, 70)})
    tests |= {
        name: sets.signals(recipe, max(2, signals // 10), {"snr": _RANGES[0]}, how)
        for name, how in sets.FAMILIES.items()
    }
    results = sets.score(tests, scorers, folder, resources)

    sections = sensitivity_sections(results, [sets.snr_name(snr) for snr in _RANGES], list(sets.FAMILIES))
    folder.write("report.html", render(f"Sensitivity of {model}", sections).encode())
    folder.write("sensitivity.png", picture(sections[1].figures[0]))
    folder.write_json("results.json", figures := sets.figures(results))
    rates = {label: {name: row["tpr_at_fpr"]["0.01"] for name, row in rows.items()} for label, rows in figures.items()}
    return {"report": str(folder / "report.html"), "tpr_at_1_percent_fpr": rates}
