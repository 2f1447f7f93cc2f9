"""`robustness`: the false-alarm rate and the detection rate of `detect`, on disturbed noise."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from decode_ray.config.environment import own_environment
from decode_ray.config.settings import Settings
from decode_ray.detection.scan import check_resolution
from decode_ray.distributed.campaigns import run_studies
from decode_ray.distributed.trials import Study, is_detected
from decode_ray.errors import UserError
from decode_ray.evaluation.rates import proportion
from decode_ray.simulation.scenarios import OWN, SCENARIOS, scenario_of
from decode_ray.storage.folder import Folder
from decode_ray.workflows.models import Model, load_model

SECTIONS = ("disturbances", "resources")
COLUMNS = ("name", "case", "false_alarms", "tpr", "no_verdict")
RESUMES = True

_SNR = (25, 60)


@own_environment()
def robustness(
    model: Model = "pretrained:default",
    records: int = 500,
    signals: int = 500,
    fpr: float = 0.01,
    seed: int = 1,
    settings: Settings | None = None,
    cases: Sequence[str] = (),
    out: str | Path | None = None,
    trust_code: bool = False,
) -> list[dict[str, Any]]:
    """Check detect's false-alarm rate, and its detection rate at an SNR of 25 to 60, on disturbed noise.

    Args:
        model: A model folder, `models:/NAME@ALIAS`, `models:/NAME/VERSION`, `pretrained:paper` or `pretrained:default`.
        records: Noise records in each case.
        signals: Records with a signal in each case.
        fpr: The false-alarm probability at which to detect.
        seed: The seed of the sources and the noise.
        settings: The resources. Disturbances that are set here make a case of their own, called `own`.
        cases: The cases to run. By default, your own if there is one, and otherwise all the others.
        out: A folder in which to keep the scores, so that a later run resumes or adds to them.
        trust_code: Let the model run the code that it names.

    Returns:
        For each case, the `false_alarms` and the `tpr` with 95 % intervals. A record with `no_verdict` is no detection.
    """
    if min(records, signals) < 1:
        raise UserError("--records and --signals must be at least 1")
    settings = settings or Settings()
    cases = cases or (list(SCENARIOS) if settings.has_ideal_noise else [OWN])
    if unknown := [name for name in cases if name not in (*SCENARIOS, OWN)]:
        raise UserError(f"--cases: {unknown[0]} is not one of {', '.join(SCENARIOS)}")
    detector = load_model(model, trust_code)
    detector.card.check_trust(trust_code, model, makes_signals=True)
    check_resolution(detector, fpr)
    recipe = detector.card.recipe.changed(
        {"seed": seed, "snr": _SNR, "distances": "snr", "noise": "auto", "disturbances": settings.disturbances.flat()}
    )
    studies = {name: Study(recipe, name, signals, records) for name in cases}
    outcomes = run_studies(studies, detector, None if out is None else Folder.for_output(out), settings.resources)

    def row(name: str) -> dict[str, Any]:
        sources, noise = outcomes[name]
        rates = {
            key: proportion(sum(is_detected(detector, one, fpr) for one in part), len(part))._asdict()
            for key, part in (("false_alarms", noise), ("tpr", sources))
        }
        unjudged = sum(one["score"] is None for one in sources + noise)
        return {"name": name, "case": scenario_of(name, recipe).text} | rates | {"no_verdict": unjudged}

    return [row(name) for name in studies]
