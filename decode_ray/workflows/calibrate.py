"""`calibrate`: the noise scores behind a model's false-alarm probabilities."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from decode_ray.config.environment import own_environment
from decode_ray.config.settings import Settings
from decode_ray.distributed.records import extend_calibration
from decode_ray.errors import UserError
from decode_ray.storage.detectors import load_detector
from decode_ray.storage.folder import Folder
from decode_ray.storage.lock import locked
from decode_ray.storage.model import copy_to_extend, model_folder
from decode_ray.workflows.models import Model, is_in_mlflow, opened

SECTIONS = ("resources",)
RESUMES = True


@contextlib.contextmanager
def _to_calibrate(model: Model, out: str | Path | None, trust_code: bool) -> Iterator[Folder]:
    """The model's own folder, or a copy of it in `out`, locked."""
    if out is None:
        if is_in_mlflow(model) or str(model).startswith("pretrained:"):
            raise UserError(f"--model {model} cannot be changed: give --out, a folder for a calibrated copy")
        with locked(folder := model_folder(model)):
            yield folder
        return
    with opened(model) as source:
        load_detector(source, trust_code, to_mend=True, name=model)  # a model that is refused leaves no copy
        with locked(folder := Folder.for_output(out)):
            copy_to_extend(source, folder)
            yield folder


@own_environment()
def calibrate(
    model: Model,
    records: int = 1000,
    settings: Settings | None = None,
    out: str | Path | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Give a model more noise records, so that detect can resolve a lower false-alarm probability.

    Args:
        model: A model's folder. With `out`, any model.
        records: How many noise records it is to have in all.
        settings: The resources.
        out: A folder for a calibrated copy. The model itself is then left as it is.
        trust_code: Let the model run the code that it names.

    Returns:
        The `model`, its `records`, and the `lowest_false_alarm_probability` that they resolve.
    """
    if not 0 < records <= 10**6:
        raise UserError(f"--records must be from 1 to 1000000, not {records}")
    with _to_calibrate(model, out, trust_code) as folder:
        extend_calibration(folder, records, (settings or Settings()).resources, trust_code)
        detector = load_detector(folder, trust_code)
    floor = detector.false_alarm_probability(np.inf)
    return {"model": str(out or model), "records": len(detector.background), "lowest_false_alarm_probability": floor}
