"""The commands, and the flags of each that are not settings."""

from dataclasses import dataclass
from typing import Any

_SIMULATION = ("sampling", "instrument", "waveform", "engine")
_RECIPE = (*_SIMULATION, "seed", "snr", "signal_fraction", "extra_light_holes", "prior", "features")
_MODEL = "a model folder, models:/NAME@ALIAS, models:/NAME/VERSION, pretrained:paper or pretrained:default"


@dataclass(frozen=True)
class Command:
    """A function of the same name in `module`, whose parameters are the `flags`, and `settings` if it has any."""

    help: str
    module: str
    flags: dict[str, dict[str, Any]]
    settings: tuple[str, ...] = ()
    preset: str | None = None
    columns: tuple[str, ...] = ()  # to show, of a result that is a list
    resumes: bool = False  # whether it goes on from where it was interrupted, given the same `--out` or `--model`


def _path(help: str, metavar: str = "URI", required: bool = True) -> dict[str, Any]:
    return {"help": help, "metavar": metavar, "required": required}


def _number(kind: type, help: str) -> dict[str, Any]:
    return {"type": kind, "help": help, "metavar": "N" if kind is int else "X"}


def _switch(help: str) -> dict[str, Any]:
    return {"action": "store_true", "help": help}


_DATA = {"--data": _path("the dataset")}
_REGISTER = {"--register": _path("register the model in MLflow under this name", "NAME", required=False)}
_FPR = {"--fpr": _number(float, "false-alarm probability at which to detect (default: 0.01)")}
_DEFAULT_MODEL = {"--model": _path(f"{_MODEL} (the default)", "MODEL", required=False)}

COMMANDS = {
    "demo": Command(
        "generate, train, register and evaluate, in a few minutes",
        "studies.demo",
        {"--out": _path("where to write (default: demo)", "DIR", required=False)},
        (*_RECIPE, "counts", "network", "training", "resources"),
        preset="demo",
        resumes=True,
    ),
    "generate": Command(
        "make, resume or grow a dataset",
        "pipelines.generate",
        {"--out": _path("the dataset")},
        (*_RECIPE, "counts", "resources"),
        resumes=True,
    ),
    "train": Command(
        "train a network",
        "pipelines.train",
        _DATA | {"--out": _path("the model's folder")} | _REGISTER,
        ("network", "training", "resources"),
        resumes=True,
    ),
    "tune": Command(
        "search the network's shape",
        "pipelines.tune",
        _DATA | {"--out": _path("the sweep's folder")} | _REGISTER,
        ("network", "training", "search", "resources"),
        resumes=True,
    ),
    "evaluate": Command(
        "measure a model's detection rates, and write a report",
        "pipelines.evaluate",
        {"--model": _path(_MODEL, "MODEL")}
        | _DATA
        | {"--out": _path("the report's folder", "DIR"), "--split": _path("default: test", "SPLIT", required=False)},
        ("resources",),
    ),
    "detect": Command(
        "score TDI files",
        "commands.detect",
        {"files": {"nargs": "+", "metavar": "FILE"}}
        | _DEFAULT_MODEL
        | _FPR
        | {"--report": _path("write a page on each file here", "DIR", required=False)}
        | {"--streams": {"nargs": "+", "metavar": "NAME", "help": "the groups to add up, in a file such as Yorsh's"}},
        columns=("file", "score", "false_alarm_probability", "detected", "lines"),
    ),
    "simulate": Command(
        "write one observation",
        "commands.simulate",
        {
            "--out": _path("the HDF5 file", "FILE"),
            "--source": {"nargs": "+", "metavar": "FILE", "help": "JSON; several add up; without one, it is noise"},
            "--snr": _number(float, "set each source's distance so as to give this SNR"),
            "--no-noise": _switch("the signal alone"),
            "--plot": {"nargs": "?", "const": True, "metavar": "FILE", "help": "draw it too (default: beside --out)"},
        },
        (*_SIMULATION, "seed"),
    ),
    "inspect": Command("show how a dataset or a model was made", "commands.inspect", {"uri": {"metavar": "URI"}}),
    "register": Command(
        "register a saved model in MLflow",
        "commands.register",
        {"--model": _path(_MODEL, "MODEL"), "--register": _path("the name", "NAME")},
    ),
    "calibrate": Command(
        "give a model more noise records, so that detect can resolve a lower --fpr",
        "pipelines.calibrate",
        {"--model": _path(_MODEL, "MODEL"), "--records": _number(int, "records in all (default: 1000)")}
        | {"--out": _path("calibrate a copy in this folder, and leave the model as it is", "DIR", required=False)},
        ("resources",),
        resumes=True,
    ),
    "robustness": Command(
        "check detect's false-alarm rate on disturbed noise",
        "pipelines.robustness",
        _DEFAULT_MODEL
        | {"--records": _number(int, "noise records a case (default: 500)")}
        | {"--signals": _number(int, "signals a case (default: 500)")}
        | {"--seed": _number(int, "default: 1")}
        | {"--cases": {"nargs": "+", "metavar": "NAME", "help": "run only these cases"}}
        | {"--out": _path("keep the scores here; run again to resume", "DIR", required=False)}
        | _FPR,
        ("resources",),
        columns=("name", "case", "false_alarms", "tpr", "no_verdict"),
        resumes=True,
    ),
    "sensitivity": Command(
        "compare a track model with the loudest track and the paper's network, on fresh samples",
        "studies.sensitivity",
        {"--out": _path("where to write; run again to resume", "DIR")}
        | _DEFAULT_MODEL
        | {"--signals": _number(int, "signals in each range of SNR (default: 2000)")}
        | {"--records": _number(int, "noise records (default: 10000)")}
        | {"--seed": _number(int, "default: 2027")},
        ("resources",),
        resumes=True,
    ),
    "verify": Command(
        "compare the two engines, on hard sources and on draws from the prior",
        "commands.verify",
        {"--draws": _number(int, "draws from the prior (default: 30)")},
        ("sampling", "instrument", "waveform", "seed", "prior"),
        columns=("source", "mass_msun", "mismatch", "amplitude_error", "above_last_harmonic", "within_bounds"),
    ),
    "benchmark": Command(
        "time each kind of work beside its baseline",
        "studies.benchmark",
        {
            "--only": {"nargs": "+", "metavar": "PART", "help": "run only these parts"},
            "--quick": _switch("small inputs: a check that it runs, and no measurement"),
        },
        columns=("work", "device", "value", "baseline", "unit", "ratio", "target"),
    ),
    "reproduce": Command(
        "run the paper's study, and write one report",
        "studies.reproduce",
        {
            "--out": _path("where to write; run again to resume", "DIR"),
            "--quick": _switch("small and short: a check that it runs, and no measurement"),
        },
        ("seed", "resources"),
        preset="paper",
        resumes=True,
    ),
}
