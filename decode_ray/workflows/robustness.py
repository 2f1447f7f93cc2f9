"""`robustness`: the false-alarm rate and the detection rate of `detect`, on disturbed noise."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from decode_ray.config.environment import own_environment
from decode_ray.config.settings import Settings
from decode_ray.detection.scan import check_resolution
from decode_ray.distributed.record_maker import Case
from decode_ray.distributed.records import score_records
from decode_ray.errors import UserError
from decode_ray.evaluation.rates import proportion
from decode_ray.simulation.scenarios import OWN, SCENARIOS, scenario_of
from decode_ray.storage.dataset import digest
from decode_ray.storage.detectors import load_detector
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import read_description
from decode_ray.storage.provenance import PHYSICS_VERSION, library_versions
from decode_ray.workflows.models import Model, opened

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
    with opened(model) as folder:
        detector, weights = load_detector(folder, trust_code, name=model), read_description(folder)["weights_sha256"]
    detector.card.check_trust(trust_code, model, makes_signals=True)
    check_resolution(detector, fpr)
    recipe = detector.card.recipe.changed(
        {"seed": seed, "snr": _SNR, "noise": "auto", "disturbances": settings.disturbances.flat()}
    )

    kept = None if out is None else Folder.for_output(out)
    file = f"scores-{digest([weights, recipe.flat(), PHYSICS_VERSION, library_versions()['decode-ray']])}.json"
    stored = kept.read_json(file)["scores"] if kept and kept.has(file) else []
    scores: dict[Case, list[float]] = {(name, index, kind): windows for name, index, kind, windows in stored}

    def save(new: dict[Case, list[float]]) -> None:
        scores.update(new)
        if kept:
            kept.write_json(file, {"scores": [[*case, windows] for case, windows in scores.items()]})

    counts, names = {False: records, True: signals}, list(dict.fromkeys(cases))
    wanted = [(name, index, kind) for name in names for kind, count in counts.items() for index in range(count)]
    missing = [case for case in wanted if case not in scores]
    score_records(detector, recipe, missing, settings.resources, "Scoring", save)

    def row(name: str) -> dict[str, Any]:
        noise, sources = ([scores[name, index, kind] for index in range(count)] for kind, count in counts.items())
        rates = {}
        for key, part in (("false_alarms", noise), ("tpr", sources)):
            found = sum(detector.false_alarm_probability(max(one), len(one)) <= fpr for one in part if one)
            rates[key] = proportion(found, len(part))._asdict()
        return (
            {"name": name, "case": scenario_of(name, recipe).text} | rates | {"no_verdict": (noise + sources).count([])}
        )

    return [row(name) for name in names]
