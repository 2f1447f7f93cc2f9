"""`register`: put a saved model in MLflow's registry."""

from typing import Any

from decode_ray.config.environment import own_environment
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import read_description
from decode_ray.tracking.publishing import check_name, publish, training_run
from decode_ray.tracking.runs import Tracker
from decode_ray.workflows.models import Model, opened


@own_environment()
def register(model: Model, register: str, trust_code: bool = False) -> dict[str, Any]:
    """Register a saved model in MLflow, and complete its run if MLflow went away during training.

    Args:
        model: A model folder, `models:/NAME@ALIAS`, `models:/NAME/VERSION`, `pretrained:paper` or `pretrained:default`.
        register: The name to register it under.
        trust_code: Let the champion run the code that it names, if it must be scored on new validation rows.

    Returns:
        The `registered` version's URI, and whether it is the `champion`.
    """
    check_name(register)
    with opened(model) as folder:
        description = read_description(folder)
        notes = description["notes"]
        with training_run(Tracker(), Folder(notes.get("out", folder.uri)), description["card"]).running() as run:
            run.log_curves(notes["history"])
            return {"model": str(model), "run_id": run.id} | publish(run, folder, register, trust_code)
