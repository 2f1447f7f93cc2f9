"""`demo`: the whole pipeline, on a thousand one-year samples."""

from pathlib import Path
from typing import Any

from decode_ray.config.environment import own_environment
from decode_ray.config.settings import Settings, load_settings
from decode_ray.console import say
from decode_ray.distributed.connection import connected
from decode_ray.storage.folder import Folder
from decode_ray.tracking.store import how_to_open, open_store
from decode_ray.workflows.evaluate import evaluate
from decode_ray.workflows.generate import check_inputs, generate
from decode_ray.workflows.train import train

SECTIONS = ("recipe", "counts", "network", "training", "resources")
PRESET = "demo"
RESUMES = True

NAME = "decode-demo"


@own_environment()
def demo(out: str | Path = "demo", settings: Settings | None = None) -> dict[str, Any]:
    """Generate, train, register and evaluate, in a few minutes.

    Args:
        out: The folder to write in.
        settings: By default, the preset `demo`.

    Returns:
        The `model`, the `report`, and what `evaluate` returns.
    """
    settings = settings or load_settings("demo")
    check_inputs(settings.recipe)
    folder = Folder.for_output(out)
    open_store()
    with connected(settings.resources):
        generate(str(folder / "data"), settings)
        trained = train(str(folder / "data"), str(folder / "model"), NAME, settings)
    # Any code that the model names is what these settings named.
    result = evaluate(trained["registered"], str(folder / "data"), str(folder / "evaluation"), "test", settings, True)
    say(f"The report is {result['report']}\nTo open MLflow: {how_to_open()}")
    return {"model": trained["model"], "registered": trained["registered"]} | result | {"mlflow": how_to_open()}
