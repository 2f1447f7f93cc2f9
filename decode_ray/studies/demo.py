"""`demo`: the whole pipeline, on a thousand one-year samples."""

from pathlib import Path
from typing import Any

from decode_ray.config.settings import Settings, load_settings
from decode_ray.console import say
from decode_ray.pipelines.connection import connected
from decode_ray.pipelines.evaluate import evaluate
from decode_ray.pipelines.generate import check_inputs, generate
from decode_ray.pipelines.train import train
from decode_ray.storage.folder import Folder
from decode_ray.tracking.store import how_to_open, open_store

NAME = "decode-demo"


def demo(out: str | Path = "demo", settings: Settings | None = None) -> dict[str, Any]:
    settings = settings or load_settings("demo")
    check_inputs(settings.recipe)
    folder = Folder.for_output(out)
    open_store()
    with connected(settings.resources):
        generate(str(folder / "data"), settings)
        trained = train(str(folder / "data"), str(folder / "model"), NAME, settings)
    result = evaluate(trained["registered"], str(folder / "data"), str(folder / "evaluation"), settings=settings)
    say(f"The report is {result['report']}\nTo open MLflow: {how_to_open()}")
    return {"model": trained["model"], "registered": trained["registered"]} | result | {"mlflow": how_to_open()}
