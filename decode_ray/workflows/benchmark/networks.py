"""Training and inference."""

import copy
import statistics
import time
from collections.abc import Callable, Iterator

import torch

import decode_ray
from decode_ray.config.settings import GRID_LENGTHS, Network, Training
from decode_ray.detection.detector import score_in_batches
from decode_ray.detection.loaders import Resident
from decode_ray.detection.networks.tcn import TCN
from decode_ray.detection.step import Step
from decode_ray.detection.training import Progress, fit
from decode_ray.storage.dataset import Dataset
from decode_ray.workflows.benchmark.generation import make_rows
from decode_ray.workflows.benchmark.harness import CORES, Bench, Row, command, processes

_COLUMN = "spectrum_2048"


def _device(bench: Bench) -> torch.device:
    torch.set_num_threads(CORES)
    return torch.device("cuda" if bench.device == "gpu" else "cpu")


def _network(bench: Bench, length: int) -> TCN:
    return TCN(Network(input="spectrum", hidden_size=bench.size(128, 8)), (2, length)).to(_device(bench))


def _seconds(action: Callable[[], object], warm_up: int, repeats: int) -> float:
    marks = []
    for count in (warm_up, repeats):
        for _ in range(count):
            action()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        marks.append(time.perf_counter())
    return (marks[1] - marks[0]) / repeats


def _target(bench: Bench) -> str:
    return "5×" if bench.device == "gpu" else "9×"


def step(bench: Bench) -> Iterator[Row]:
    warm_up, repeats = (6, 40) if bench.device == "gpu" else (2, bench.size(3, 1))
    for length in GRID_LENGTHS:
        network = _network(bench, length)
        batch = torch.randn(64, 2, length, device=_device(bench)), torch.arange(64, device=_device(bench)) % 2
        steps = (Step(copy.deepcopy(network), Training(), dense=dense) for dense in (False, True))
        strided, dense = (_seconds(lambda step=step, batch=batch: step(*batch), warm_up, repeats) for step in steps)  # type: ignore[misc]
        yield bench.row(f"a training step, N = {length}", 1e3 * strided, "ms", 1e3 * dense, _target(bench))


def inference(bench: Bench) -> Iterator[Row]:
    network, rows = _network(bench, 2048).eval(), bench.size(2000, 32)
    features = torch.randn(rows, 2, 2048, device=_device(bench))
    seconds = []
    for dense in (False, True):
        score_in_batches(network, features if bench.device == "gpu" else features[:16], dense)
        seconds.append(_seconds(lambda dense=dense: score_in_batches(network, features, dense), 0, 1))  # type: ignore[misc]
    yield bench.row(f"inference on {rows} samples, N = 2048", seconds[0], "s", seconds[1], _target(bench))


def _short_dataset(bench: Bench, name: str, rows: int, *flags: object) -> list[object]:
    """Rows are the same size at any duration, so short observations stand in for a year's."""
    return bench.generate(name, rows, "--sampling.duration_years", 0.01, "--resources.audit_signals", 0, *flags)


def _epoch_seconds(history: list[dict[str, float]]) -> float:
    return statistics.mean(record["seconds"] for record in history[1:])


def _bare_epoch_seconds(bench: Bench, dataset: Dataset, rows: int, epochs: int) -> float:
    """Of the plain loop, on the dataset's validation rows, repeated to make up so many."""
    held = list(dataset.batches("validation", [_COLUMN, "label", "index"]))
    train, validation = (
        Resident(lambda _, blocks=blocks: iter(blocks), _COLUMN, _device(bench))  # type: ignore[misc]
        for blocks in (held * (rows // dataset.rows("validation")), held)
    )
    return _epoch_seconds(
        list(fit(_network(bench, 2048), Training(epochs=epochs), train, rows, validation, Progress()))
    )


def _trained(bench: Bench, name: str, epochs: int, *flags: object) -> list[dict[str, float]]:
    """The history of the paper's network, through `train`."""
    flags += "--epochs", epochs, "--network.hidden_size", bench.size(128, 8), "--training.calibration_records", 0
    command(bench, "train", "--out", bench.scratch / name, "--workers", 1, *bench.hardware, *flags)
    return list(decode_ray.inspect(bench.scratch / name)["notes"]["history"])


def epoch(bench: Bench) -> Iterator[Row]:
    rows, epochs, data = bench.size(5000, 125), 40 if bench.device == "gpu" else 3, bench.scratch / "epoch data"
    command(bench, *_short_dataset(bench, data.name, rows, "--validation", rows // 5))
    through_train = _epoch_seconds(_trained(bench, "epoch model", epochs, "--data", data))
    bare = _bare_epoch_seconds(bench, Dataset.open(data), rows, epochs)
    yield bench.row(
        f"an epoch of {rows} rows through train, against the bare loop", through_train, "s", bare, "over 0.83×"
    )


def fresh(bench: Bench) -> Iterator[Row]:
    """`train` without a dataset, beside making an epoch's rows and then taking its steps, each on every core."""
    rows, recipe = bench.size(1536, 128), ["--config", "paper", "--seed", bench.seed, "--resources.audit_signals", 0]
    counts = ["--train", rows, "--validation", rows // 8, "--sampling.duration_years", bench.years]
    # Every epoch counts, the generators' start included, since they work ahead for later ones.
    through_train = statistics.mean(record["seconds"] for record in _trained(bench, "fresh", 3, *recipe, *counts))
    with processes(CORES) as pool:
        settings = (bench.settings().changed({"seed": bench.seed + core}) for core in range(CORES))
        parts = [pool.submit(make_rows, one, "cpu", [4, rows // CORES], [_COLUMN]) for one in settings]
        generation = statistics.mean(part.result()[1][0] for part in parts) * rows / CORES
    steps = _bare_epoch_seconds(bench, Dataset.open(bench.scratch / "fresh/validation-data"), rows, 2)
    yield bench.row(f"making {rows} rows on {CORES} cores", generation, "s")
    work = f"an epoch of {rows} fresh rows, against making them and then the bare loop"
    yield bench.row(work, through_train, "s", generation + steps, "over 0.83×")
    small = ["--network.hidden_size", 8, "--training.calibration_records", 0, "--sampling.duration_years", 0.01]
    flags = [*recipe, *small, "--epochs", 1, "--validation", 64, *bench.hardware]
    few, many = (
        command(bench, "train", "--out", bench.scratch / f"fresh {count}", "--train", count, *flags, weigh=True).peak_gb
        for count in (rows, 10 * rows)
    )
    yield bench.row(f"memory with {10 * rows} fresh rows, against {rows}", many, "GB", few, "flat")


def memory(bench: Bench) -> Iterator[Row]:
    """Training streams at both sizes, from an object store that holds a quarter of the larger dataset's column."""
    peaks = []
    for rows in (sizes := (bench.size(5000, 64), bench.size(50_000, 128))):
        data, model = bench.scratch / f"{rows} rows", bench.scratch / f"{rows} model"
        small = ["--network.hidden_size", 8, "--training.calibration_records", 0, "--epochs", 1]
        streaming = ["--resources.resident_mb", 0, "--resources.object_store_mb", 200]
        commands = [
            _short_dataset(bench, data.name, rows, "--validation", 64),
            ["train", "--data", data, "--out", model, *bench.hardware, *small, *streaming],
            ["evaluate", "--model", model, "--data", data, "--out", model / "report", "--split", "train"],
        ]
        peaks.append({words[0]: command(bench, *words, weigh=True).peak_gb for words in commands})
    for name, peak_gb in peaks[1].items():
        yield bench.row(
            f"memory of {name} at {sizes[1]} rows, against {sizes[0]}", peak_gb, "GB", peaks[0][name], "flat"
        )


def sweep(bench: Bench) -> Iterator[Row]:
    """The time that further trials add, less the time that they spend in their epochs."""
    command(bench, *_short_dataset(bench, "sweep data", 64, "--validation", 32))
    flags = ["--data", bench.scratch / "sweep data", "--epochs", 2, "--workers", 1, "--training.calibration_records", 0]
    small = ["--network.hidden_size", 8, "--search.space.hidden_size", 4, 8, "--search.grace_epochs", 2]
    out, trials = bench.scratch / "sweep", bench.size(12, 3)
    command(bench, "tune", "--out", out, "--trials", trials, *flags, *small, *bench.hardware)
    models = [out / "trials" / str(number) for number in range(trials)]
    training_s = sum(
        record["seconds"] for model in models[1:] for record in decode_ray.inspect(model)["notes"]["history"]
    )
    first_s, last_s = ((model / "model.json").stat().st_mtime for model in (models[0], models[-1]))
    yield bench.row(
        "overhead of a trial after the first", (last_s - first_s - training_s) / (trials - 1), "s", target="3 s"
    )
