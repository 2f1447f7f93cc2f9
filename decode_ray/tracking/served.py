"""What `mlflow.pyfunc.load_model` and `mlflow models serve` run."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from decode_ray.detection.scan import scan
from decode_ray.errors import UserError
from decode_ray.storage.detectors import load_detector
from decode_ray.storage.folder import Folder
from decode_ray.storage.observations import record_from_columns

_TRUST = "DECODE_RAY_TRUST_CODE"  # set to 1, it stands for --trust-code


class ServedModel:
    def __init__(self, folder: Folder) -> None:
        try:
            self.detector = load_detector(folder, os.environ.get(_TRUST) == "1", name="this model")
        except UserError as error:
            raise UserError(str(error).replace("pass --trust-code", f"set {_TRUST}=1")) from None

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> np.ndarray | pd.DataFrame:
        """Logits for features, or one row with a verdict for a TDI series.

        Features are an array, (rows, channels, length), or a dataset's rows. A series is a table of t with A and E or
        with X, Y and Z.
        """
        card = self.detector.card
        if not isinstance(model_input, pd.DataFrame | Mapping):
            return self.detector.score(np.asarray(model_input, np.float32))
        if card.network.column in model_input:
            rows = [np.reshape(row, card.shape) for row in model_input[card.network.column]]
            return self.detector.score(np.array(rows, np.float32).reshape(-1, *card.shape))
        columns = {str(name): np.asarray(values, float) for name, values in model_input.items()}
        verdict = scan(self.detector, record_from_columns(columns, card.recipe.sampling.cadence_s), fpr=1)
        return pd.DataFrame({"score": [verdict.score], "false_alarm_probability": [verdict.false_alarm_probability]})


def _load_pyfunc(path: str) -> ServedModel:
    return ServedModel(Folder.at(path))
