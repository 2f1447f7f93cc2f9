"""`robustness`: the false-alarm rate and the detection rate of `detect`, on disturbed noise."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from decode_ray.commands.models import Model, opened
from decode_ray.config.settings import Settings
from decode_ray.detection.scan import check_resolution
from decode_ray.errors import UserError
from decode_ray.evaluation.rates import proportion
from decode_ray.features.scenarios import SCENARIOS
from decode_ray.pipelines.calibrate import score_records
from decode_ray.pipelines.records import Case
from decode_ray.storage.dataset import digest
from decode_ray.storage.detectors import load_detector
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import read_description
from decode_ray.storage.provenance import PHYSICS_VERSION, library_versions

_SNR = (25, 60)


def robustness(
    model: Model = "pretrained:default",
    records: int = 500,
    signals: int = 500,
    fpr: float = 0.01,
    seed: int = 1,
    settings: Settings | None = None,
    cases: Sequence[str] = tuple(SCENARIOS),
    out: str | Path | None = None,
) -> list[dict[str, Any]]:
    """In each case, the share of noise records and of signals at SNR 25–60 that `detect` calls detections.

    A record that gets no verdict is not a detection. With `out`, the scores are kept, and a later run adds to them.
    """
    if min(records, signals) < 1:
        raise UserError("--records and --signals must be at least 1")
    if unknown := [name for name in cases if name not in SCENARIOS]:
        raise UserError(f"--cases: {unknown[0]} is not one of {', '.join(SCENARIOS)}")
    with opened(model) as folder:
        detector, weights = load_detector(folder), read_description(folder)["weights_sha256"]
    check_resolution(detector, fpr)
    recipe = detector.card.recipe.changed({"seed": seed, "snr": _SNR})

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
    score_records(detector, recipe, missing, (settings or Settings()).resources, "Scoring", save)

    def row(name: str) -> dict[str, Any]:
        noise, sources = ([scores[name, index, kind] for index in range(count)] for kind, count in counts.items())
        rates = {}
        for key, part in (("false_alarms", noise), ("tpr", sources)):
            found = sum(detector.false_alarm_probability(max(one), len(one)) <= fpr for one in part if one)
            rates[key] = proportion(found, len(part))._asdict()
        return {"name": name, "case": SCENARIOS[name].text} | rates | {"no_verdict": (noise + sources).count([])}

    return [row(name) for name in names]
