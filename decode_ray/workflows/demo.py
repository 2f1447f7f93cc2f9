"""`demo`: the whole pipeline, on a thousand one-year samples."""

from pathlib import Path
from typing import Any

from decode_ray.config.environment import own_environment
from decode_ray.config.physics import YEAR_S
from decode_ray.config.settings import Settings, load_settings
from decode_ray.console import say
from decode_ray.distributed.connection import connected
from decode_ray.storage.folder import Folder
from decode_ray.tracking.store import how_to_open, open_store
from decode_ray.workflows.detect import detect
from decode_ray.workflows.evaluate import evaluate
from decode_ray.workflows.generate import check_inputs, generate
from decode_ray.workflows.simulate import simulate
from decode_ray.workflows.train import train

SECTIONS = ("recipe", "counts", "network", "training", "resources")
PRESET = "demo"
RESUMES = True

COLUMNS = ("candidates",)

NAME = "decode-demo"
_PLUNGING = {
    "mass_msun": 1e6,
    "compact_mass_msun": 30,
    "spin": 0.9,
    "plunge_years": 0.8,
    "e_plunge": 0.05,
    "x_plunge": 0.6,
}
_PLUNGING |= {"theta_s": 1, "phi_s": 2, "theta_k": 2, "phi_k": 1}
_SHOWN = ("false_alarm_probability", "snr", "plunge_s", "plunge_error_s")


@own_environment()
def demo(out: str | Path = "demo", settings: Settings | None = None) -> dict[str, Any]:
    """Generate, train, register and evaluate, and then find a plunging source, in a few minutes.

    Args:
        out: The folder to write in.
        settings: By default, the preset `demo`.

    Returns:
        The `model`, the `report`, what `evaluate` returns, and the `candidates` in a simulated year.
    """
    settings = (settings or load_settings("demo")).for_drawing()
    check_inputs(settings.recipe)
    folder = Folder.for_output(out)
    open_store()
    with connected(settings.resources):
        generate(str(folder / "data"), settings)
        trained = train(str(folder / "data"), str(folder / "model"), NAME, settings)
    # Any code that the model names is what these settings named.
    result = evaluate(trained["registered"], str(folder / "data"), str(folder / "evaluation"), "test", settings, True)
    simulate(
        file := str(folder / "plunge.h5"), _PLUNGING, 40, settings=load_settings(None, {"waveform.family": "kerr"})
    )
    (verdict,) = detect(file, report=str(folder / "detection"))
    found = [{key: one[key] for key in _SHOWN} for one in verdict["candidates"]]
    say(
        f"{file} holds a source that plunges at {_PLUNGING['plunge_years'] * YEAR_S:.4g} s. "
        f"The pretrained model lists {len(found)}: see {verdict.get('report') or verdict['report_error']}"
    )
    say(f"The report is {result['report']}\nTo open MLflow: {how_to_open()}")
    return (
        {"model": trained["model"], "registered": trained["registered"]}
        | result
        | {"mlflow": how_to_open(), "candidates": found}
    )
