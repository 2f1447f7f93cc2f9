"""Settings of datasets, networks, training, sweeps and hardware. The defaults are the project's best recipe."""

import itertools
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from decode_ray.config.base import Frozen, flatten, setting
from decode_ray.config.physics import Bounds, Positive, Prior, Sampling, Simulation
from decode_ray.config.reading import read_yaml, without_repeats
from decode_ray.errors import UserError

SPLITS = ("train", "validation", "test")
GRID_LENGTHS = (1024, 2048, 4096)
MOST_ROWS = 10**8

Blocks = Annotated[int, Field(ge=1, le=16)]
KernelSize = Annotated[int, Field(ge=2, le=15)]
HiddenSize = Annotated[int, Field(ge=1, le=1024)]
GridLength = Literal[1024, 2048, 4096]
Dropout = Annotated[float, Field(ge=0, lt=1)]
LearningRate = Annotated[float, Field(gt=0, le=1)]
Input = Literal["spectrum", "tracks"]


class Features(Frozen):
    welch_segment: Literal[128, 256, 512, 1024, 2048, 4096, 8192] = setting(512, "samples in a Welch segment")
    lowest_hz: Positive = setting(5e-5, "start of the log-frequency grid, which ends at the Nyquist frequency")
    tracks: bool = setting(True, "also search each sample for tracks")


class Preprocessing(Frozen):
    """What a model and a dataset must have in common."""

    sampling: Sampling
    features: Features


class Recipe(Simulation):
    """All that a dataset's rows depend on."""

    seed: int = setting(0, "seed of the sources and the noise", flag="--seed", ge=0, lt=2**63)
    snr: Bounds[Annotated[float, Field(gt=0, le=1e5)]] = setting((25.0, 60.0), "range of SNR", flag="--snr")
    signal_fraction: float = setting(0.5, "share of the rows that hold a signal", ge=0, le=1)
    extra_light_holes: float = setting(
        0.4, "share of the training signals drawn from the lightest third of the masses alone", ge=0, le=1
    )
    prior: Prior = Prior()
    features: Features = Features()

    @property
    def simulation(self) -> Simulation:
        return self.part(Simulation)

    @model_validator(mode="after")
    def _features_fit_sampling(self) -> Self:
        if self.features.lowest_hz >= self.sampling.nyquist_hz / 2:
            raise ValueError("features.lowest_hz must be under half the Nyquist frequency")
        if self.features.welch_segment * 2 > self.sampling.samples:
            raise ValueError("features.welch_segment must be at most half the observation")
        return self


class Counts(Frozen):
    """Rows of both classes together."""

    train: int = setting(5000, "training rows", flag="--train", ge=0, le=MOST_ROWS)
    validation: int = setting(1000, "validation rows", flag="--validation", ge=0, le=MOST_ROWS)
    test: int = setting(1000, "test rows", flag="--test", ge=0, le=MOST_ROWS)


def receptive_field(blocks: int, kernel_size: int) -> int:
    return 1 + 2 * (kernel_size - 1) * (2**blocks - 1)


def covers(blocks: int, kernel_size: int, length: int) -> bool:
    """Whether the last column sees the input. The paper's net misses 3 of 4,096 bins, which is allowed."""
    return receptive_field(blocks, kernel_size) >= 0.999 * length


class Network(Frozen):
    input: Literal["auto", "spectrum", "tracks"] = setting("auto", "auto is tracks where the dataset has them")
    grid_length: GridLength = setting(2048, "the paper's N, for the spectrum")
    blocks: Blocks = setting(10, "residual blocks")
    kernel_size: KernelSize = setting(3, "kernel size")
    hidden_size: HiddenSize = setting(128, "channels of each block")
    dropout: Dropout = setting(0.1, "dropout rate")

    @property
    def column(self) -> str:
        """The dataset column that the network reads."""
        return "tracks" if self.input == "tracks" else f"spectrum_{self.grid_length}"


class Training(Frozen):
    epochs: int = setting(30, "passes over the training rows", flag="--epochs", ge=1, le=100_000)
    batch_size: int = setting(64, "rows a step, over all workers together", ge=1, le=65536)
    learning_rate: LearningRate = setting(2e-4, "Adam's learning rate, which falls to zero along a cosine")
    noise_mixing: float = setting(0.6, "largest share of a spectrum's variance to swap for fresh noise", ge=0, lt=1)
    standardisation: Literal["bin", "dataset"] = setting("bin", "a spectrum's mean and scale: by bin, or one for all")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = setting("auto", "auto is the fastest that the hardware has")
    seed: int = setting(0, "seed of the weights and the order of rows", flag="--seed", ge=0, lt=2**31)
    calibration_records: int = setting(250, "noise records that calibrate the model for detect", ge=0, le=10**6)


class Space(Frozen):
    """The choices of a sweep. A range that is null keeps the setting of that name."""

    blocks: Bounds[Blocks] = setting((4, 12), "range of residual blocks")
    kernel_size: tuple[KernelSize, ...] = setting((2, 3, 5, 7), "kernel sizes", min_length=1)
    hidden_size: tuple[HiddenSize, ...] = setting((16, 32, 64, 128), "hidden sizes", min_length=1)
    grid_length: tuple[GridLength, ...] = setting(GRID_LENGTHS, "grid lengths, for the spectrum", min_length=1)
    learning_rate: Bounds[LearningRate] | None = setting(None, "range of learning rates, searched in the logarithm")
    dropout: Bounds[Dropout] | None = setting(None, "range of dropout rates")

    def shapes(self, lengths: tuple[int, ...]) -> list[tuple[int, int, int]]:
        """Each (length, kernel size, blocks) that sees the whole of its input."""
        every = itertools.product(lengths, self.kernel_size, range(self.blocks[0], self.blocks[1] + 1))
        return [(length, kernel, blocks) for length, kernel, blocks in every if covers(blocks, kernel, length)]


class Search(Frozen):
    trials: int = setting(16, "trials in all, counting those of earlier runs", flag="--trials", ge=1, le=10_000)
    space: Space = Space()
    grace_epochs: int = setting(2, "epochs before ASHA may first stop a trial", ge=1)
    reduction_factor: int = setting(3, "ASHA lets one trial in this many go on at each rung", ge=2)
    workers_per_trial: int = setting(1, "above 1, each trial is a Ray Train run", ge=1)


class Resources(Frozen):
    """Nothing here changes a dataset's rows."""

    workers: int | None = setting(None, "parallel workers; by default, what the hardware holds", flag="--workers", ge=1)
    gpus: int | None = setting(None, "GPUs to use; by default, all", flag="--gpus", ge=0)
    audit_signals: int = setting(2, "signals that each run rebuilds with FEW and lisa-on-gpu", ge=0, le=1000)
    sample_timeout_s: Positive = setting(90.0, "an actor that spends longer on a one-year sample is taken to hang")
    resident_mb: int = setting(256, "a split up to this size stays in a training worker's memory", ge=0)
    object_store_mb: int = setting(1024, "size of the embedded Ray's object store", ge=80)


class Settings(Recipe):
    counts: Counts = Counts()
    network: Network = Network()
    training: Training = Training()
    search: Search = Search()
    resources: Resources = Resources()

    @property
    def recipe(self) -> Recipe:
        return self.part(Recipe)


def presets() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in (resources.files(__package__) / "presets").iterdir())


def load_settings(config: str | Path | None = None, changes: dict[str, Any] | None = None) -> Settings:
    """The settings of a preset or a YAML file, with `changes` by dotted path, such as `{"counts.train": 100}`.

    A file may start from a preset by naming it under the key `preset`.
    """
    values: Any = {}
    if config is not None:
        shipped = resources.files(__package__) / "presets" / f"{config}.yaml"
        try:
            values = read_yaml((shipped if config in presets() else Path(config).expanduser()).read_bytes()) or {}
            if not isinstance(values, dict):
                raise UserError("it must hold a mapping of settings")
            without_repeats(flatten(values))
        except OSError:
            raise UserError(f"--config {config} is neither a file nor a preset ({', '.join(presets())})") from None
        except UserError as error:
            raise UserError(f"{config}: {error}") from None
    preset = values.pop("preset", None)
    if preset is not None and preset not in presets():
        raise UserError(f"{config}: preset {preset} is not one of {', '.join(presets())}")
    return (Settings() if preset is None else load_settings(preset)).changed(values, changes or {})
