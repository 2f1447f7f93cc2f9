"""`sensitivity`: a track model beside two baselines, on the same fresh samples."""

from pathlib import Path
from typing import Any

from decode_ray.config.environment import own_environment
from decode_ray.config.settings import Settings
from decode_ray.distributed.campaigns import Scorer
from decode_ray.errors import UserError
from decode_ray.features.sets import version
from decode_ray.features.tracks import loudest_track
from decode_ray.reporting.page import picture, render
from decode_ray.reporting.sensitivity import WIDE, sensitivity_sections
from decode_ray.workflows import sets
from decode_ray.workflows.models import Model, load_model

SECTIONS = ("resources",)
RESUMES = True

_RANGES = ((25, 60), (50, 120))


@own_environment()
def sensitivity(
    out: str | Path,
    model: Model = "pretrained:tracks",
    signals: int = 2000,
    records: int = 10_000,
    seed: int = 2027,
    settings: Settings | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Compare a track model with the loudest track and with the paper's network, on the same fresh samples.

    Args:
        out: The folder for `report.html`, `results.json` and `sensitivity.png`. Run again, it resumes.
        model: One that reads tracks: a folder, `models:/NAME@ALIAS`, `models:/NAME/VERSION` or `pretrained:tracks`.
        signals: Signals in each range of SNR.
        records: Noise records.
        seed: The seed of the sources and the noise.
        settings: The resources.
        trust_code: Let the model run the code that it names.

    Returns:
        The `report`, and each detector's `tpr_at_1_percent_fpr` on each set of sources.
    """
    if signals < 2 or records < 2:
        raise UserError("--signals and --records must be at least 2")
    folder, resources = (
        sets.output_folder(out, "Sensitivity of ", "sensitivity.png"),
        (settings or Settings()).resources,
    )
    ours, paper = load_model(model, trust_code), load_model("pretrained:paper")
    card, scorers = ours.card, {"This model": sets.model_scorer(ours, resources)}
    card.check_trust(trust_code, model, makes_signals=True)
    if card.network.input != "tracks":
        raise UserError(f"--model {model} does not read tracks: use campaign or evaluate")
    recipe = card.recipe.changed({"seed": seed, "features.custom": None})
    scorers["Loudest track"] = Scorer("tracks", loudest_track, "no learning")
    if not paper.card.mismatches(paper.files, recipe, {"spectrum": version("spectrum", ())}):
        scorers["The paper's network"] = sets.model_scorer(paper, resources)
    tests = {sets.NOISE: sets.noise(recipe, records)}
    tests |= {sets.snr_name(snr): sets.signals(recipe, signals, {"snr": snr}) for snr in _RANGES}
    tests[WIDE] = sets.signals(recipe, max(2, signals // 2), {"snr": (10, 70)})
    tests |= {
        name: sets.signals(recipe, max(2, signals // 10), {"snr": _RANGES[0]}, how)
        for name, how in sets.FAMILIES.items()
    }
    results = sets.score(
        {name: test._replace(files=ours.files) for name, test in tests.items()}, scorers, folder, resources
    )

    sections = sensitivity_sections(results, [sets.snr_name(snr) for snr in _RANGES], list(sets.FAMILIES))
    folder.write("report.html", render(f"Sensitivity of {model}", sections).encode())
    folder.write("sensitivity.png", picture(sections[1].figures[0]))
    folder.write_json("results.json", figures := sets.figures(results))
    rates = {label: {name: row["tpr_at_fpr"]["0.01"] for name, row in rows.items()} for label, rows in figures.items()}
    return {"report": str(folder / "report.html"), "tpr_at_1_percent_fpr": rates}
