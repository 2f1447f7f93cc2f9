"""Settings of datasets, networks, training, sweeps and hardware. The defaults are the project's best recipe."""

from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from decode_ray.config import parts
from decode_ray.config.base import Frozen, flatten, setting
from decode_ray.config.disturbances import Disturbances
from decode_ray.config.laws import Laws
from decode_ray.config.physics import Bounds, Positive, Prior, Sampling, Simulation
from decode_ray.config.reading import read_yaml, without_repeats
from decode_ray.config.user_code import Files
from decode_ray.errors import UserError

SPLITS = ("train", "validation", "test")
GRID_LENGTHS = (1024, 2048, 4096)
MOST_ROWS = 10**8
LEAST_DEPTH, MOST_DEPTH = 0.01, 16

Blocks = Annotated[int, Field(ge=1, le=16)]
KernelSize = Annotated[int, Field(ge=2, le=15)]
HiddenSize = Annotated[int, Field(ge=1, le=1024)]
GridLength = Literal[256, 512, 1024, 2048, 4096, 8192]
Dropout = Annotated[float, Field(ge=0, lt=1)]
LearningRate = Annotated[float, Field(gt=0, le=1)]
_TRUTHS = {"true": True, "false": False}
Option = Annotated[
    bool | int | float | str | None, BeforeValidator(lambda value: _TRUTHS.get(str(value).lower(), value))
]


class Features(Frozen):
    welch_segment: Literal[128, 256, 512, 1024, 2048, 4096, 8192] = setting(512, "samples in a Welch segment")
    lowest_hz: Positive = setting(5e-5, "start of the log-frequency grid, which ends at the Nyquist frequency")
    stored_lengths: tuple[GridLength, ...] = setting(
        GRID_LENGTHS,
        "the grids that a dataset holds beside Welch's own bins, from which any other is made as it is read",
    )
    tracks: bool = setting(True, "also search each sample for tracks")
    banks: str | None = setting(None, "a file of template banks for that search; by default, the package's own")
    inspirals: bool = setting(
        False, "also search it for inspirals, as the default model does. generate does, unless the population is paper"
    )
    bank: str | None = setting(None, "a file from fit-bank for that search; by default, the package's own")
    depth: float = setting(1.0, "how much that search spends, over its default", ge=LEAST_DEPTH, le=MOST_DEPTH)
    custom: str | None = setting(None, "your own function of whitened A and E, as FILE.py:name or module:name")
    further: tuple[Annotated[str, parts.one_of(parts.FEATURE_SETS)], ...] = setting((), "further feature sets, by name")

    @property
    def sets(self) -> tuple[str, ...]:
        """The names of the feature sets that each row holds."""
        searches = *["tracks"] * self.tracks, *["inspirals"] * self.inspirals
        chosen = ["spectrum", *searches, *["custom"] * (self.custom is not None), *self.further]
        return tuple(dict.fromkeys(chosen))


class Preprocessing(Frozen):
    """All that turns a whitened record into features."""

    sampling: Sampling
    features: Features
    files: Files = ()  # the banks and the user's code, as they were stored. Without them, those that `features` names.


def _population(text: str) -> str:
    if text not in parts.names(parts.POPULATIONS) and text.isidentifier() and not Path(text).is_file():
        raise ValueError(f"{text!r} is not one of {parts.choices(parts.POPULATIONS)}, or a file")
    return text


class Recipe(Simulation):
    """All that a dataset's rows depend on."""

    seed: int = setting(0, "seed of the sources and the noise", flag="--seed", ge=0, lt=2**63)
    snr: Bounds[Annotated[float, Field(gt=0, le=1e5)]] = setting((25.0, 60.0), "range of SNR", flag="--snr")
    signal_fraction: float = setting(0.5, "share of the rows that hold a signal", ge=0, le=1)
    extra_light_holes: float = setting(
        0.4, "share of the training signals whose black hole is from the lowest third of the masses", ge=0, le=1
    )
    population: Annotated[str, AfterValidator(_population)] = setting(
        "paper",
        f"what the sources are drawn from: {parts.choices(parts.POPULATIONS)}, or a catalogue's file. "
        "generate and campaign take plunging, unless a prior or a waveform other than kerr is given. "
        "With any but paper, the waveform is kerr unless another is named",
        flag="--population",
    )
    laws: Laws = setting({}, "laws in place of the population's own, as NAME='log-uniform 1e5 1e6'")
    distances: Literal["auto", "snr"] = setting(
        "auto", "auto keeps a source's own distance, redshift or SNR if it has one; snr, or --snr, scales every source"
    )
    snr_cut: float = setting(0.0, "leave out the sources that are fainter than this", flag="--snr-cut", ge=0, le=1e5)
    cosmology: Literal["Planck18", "Planck15", "Planck13", "WMAP9", "WMAP7", "WMAP5"] = setting(
        "Planck18", "astropy's cosmology that relates redshift and distance"
    )
    split_catalogue: bool = setting(True, "keep a tenth of a catalogue's rows for validation, and a tenth for the test")
    prior: Prior = Prior()
    noise: Literal["auto", "ideal", "record"] = setting(
        "auto",
        "ideal is drawn white; record is conditioned as detect does it; auto is record if there are disturbances",
    )
    disturbances: Disturbances = Disturbances()
    features: Features = Features()

    @property
    def has_ideal_noise(self) -> bool:
        return self.noise != "record" and self.disturbances.flat() == Disturbances().flat()

    def preprocessing(self, files: Files = ()) -> Preprocessing:
        return Preprocessing(sampling=self.sampling, features=self.features, files=files)

    @property
    def simulation(self) -> Simulation:
        return self.part(Simulation)

    @property
    def catalogue(self) -> str | None:
        return None if self.population in parts.names(parts.POPULATIONS) else self.population

    @model_validator(mode="before")
    @classmethod
    def _follow_population(cls, values: Any) -> Any:
        """Two defaults that depend on what else is given."""
        if not isinstance(values, dict):
            return values
        is_paper = values.get("population", "paper") == "paper"
        if not is_paper and isinstance(waveform := values.get("waveform", {}), dict):
            values = values | {"waveform": {"family": "kerr"} | waveform}
        return {"distances": "snr"} | values if "snr" in values and (values.get("laws") or not is_paper) else values

    @model_validator(mode="after")
    def _features_fit_sampling(self) -> Self:
        if self.features.lowest_hz >= self.sampling.nyquist_hz / 2:
            raise ValueError("features.lowest_hz must be under half the Nyquist frequency")
        if self.features.welch_segment * 2 > self.sampling.samples:
            raise ValueError("features.welch_segment must be at most half the observation")
        if self.noise == "ideal" and not self.has_ideal_noise:
            raise ValueError("noise is ideal, which has no disturbances: set it to record")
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
    family: Annotated[str, parts.one_of(parts.NETWORKS)] = setting("tcn", f"one of {parts.choices(parts.NETWORKS)}")
    custom: str | None = setting(None, "your own function from (channels, length) to a torch module, as FILE.py:name")
    options: dict[str, Option] = setting({}, "its keyword arguments, as NAME=VALUE")
    input: Annotated[str, parts.one_of(parts.FEATURE_SETS, "auto")] = setting(
        "auto",
        "the feature set to read; auto is the first that the dataset has of custom, inspirals, tracks and spectrum",
    )
    grid_length: GridLength = setting(2048, "the paper's N, for the spectrum: a power of two from 256 to 8192")
    blocks: Blocks = setting(10, "residual blocks")
    kernel_size: KernelSize = setting(3, "kernel size")
    hidden_size: HiddenSize = setting(128, "channels of each block")
    dropout: Dropout = setting(0.1, "dropout rate")

    @property
    def column(self) -> str:
        """The dataset column that the network reads."""
        return f"spectrum_{self.grid_length}" if self.input in ("auto", "spectrum") else self.input

    @property
    def kind(self) -> str:
        """The family that builds the network. Naming a function chooses `custom`."""
        return "custom" if self.custom else self.family

    @model_validator(mode="after")
    def _options_fit_family(self) -> Self:
        if self.family == "custom" and not self.custom:
            raise ValueError("family 'custom' needs the setting 'custom'")
        if self.options and self.kind == "tcn":
            raise ValueError("options are the keyword arguments of a custom network")
        return self


class Training(Frozen):
    epochs: int = setting(30, "passes over the training rows", flag="--epochs", ge=1, le=100_000)
    batch_size: int = setting(64, "rows a step, over all workers together", ge=1, le=65536)
    learning_rate: LearningRate = setting(2e-4, "Adam's learning rate, which falls to zero along a cosine")
    noise_mixing: float = setting(0.6, "largest share of a spectrum's variance to swap for fresh noise", ge=0, lt=1)
    standardisation: Literal["bin", "dataset"] = setting("bin", "a spectrum's mean and scale: by bin, or one for all")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = setting("auto", "auto is the fastest that the hardware has")
    seed: int = setting(0, "seed of the weights and the order of rows", flag="--seed", ge=0, lt=2**31)
    calibration_records: int = setting(250, "noise records that calibrate the model for detect", ge=0, le=10**6)


class Range(Frozen):
    """Numbers between two bounds, which are whole numbers if both bounds are."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must be at most high, and above 0 for a logarithmic range")
        return self


class Space(Frozen):
    """The choices of a sweep. A range that is null keeps the setting of that name."""

    blocks: Bounds[Blocks] = setting((4, 12), "range of residual blocks")
    kernel_size: tuple[KernelSize, ...] = setting((2, 3, 5, 7), "kernel sizes", min_length=1)
    hidden_size: tuple[HiddenSize, ...] = setting((16, 32, 64, 128), "hidden sizes", min_length=1)
    grid_length: tuple[GridLength, ...] = setting(GRID_LENGTHS, "grid lengths, for the spectrum", min_length=1)
    learning_rate: Bounds[LearningRate] | None = setting(None, "range of learning rates, searched in the logarithm")
    dropout: Bounds[Dropout] | None = setting(None, "range of dropout rates")
    options: dict[str, Annotated[tuple[Option, ...], Field(min_length=1)] | Range] = setting(
        {}, "choices for a custom network's keyword arguments, as NAME=A,B,C"
    )


class Search(Frozen):
    trials: int = setting(16, "trials in all, counting those of earlier runs", flag="--trials", ge=1, le=10_000)
    space: Space = Space()
    grace_epochs: int = setting(2, "epochs before ASHA may first stop a trial", ge=1)
    reduction_factor: int = setting(3, "ASHA lets one trial in this many go on at each of its checks", ge=2)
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
    """Every setting of every command. `load_settings` makes one, and `changed` a copy with other values."""

    counts: Counts = Counts()
    network: Network = Network()
    training: Training = Training()
    search: Search = Search()
    resources: Resources = Resources()

    @property
    def recipe(self) -> Recipe:
        return self.part(Recipe)

    def for_drawing(self) -> "Settings":
        """With the defaults of the commands that draw a population: plunging sources, and the search for them.

        Stored recipes, and `simulate`, keep those of the fields themselves.
        """
        given = self.model_dump(exclude_unset=True)
        is_chosen = given.keys() & {"population", "prior", "extra_light_holes"}
        is_kerr = given.get("waveform", {}).get("family", "kerr") == "kerr" and not self.waveform.custom
        settings = self.changed({"population": "plunging"}) if is_kerr and not is_chosen else self
        if "inspirals" in given.get("features", {}) or settings.population == "paper":
            return settings
        return settings.changed({"features.inspirals": self.features.tracks})


def presets() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in (resources.files(__package__) / "presets").iterdir())


def load_settings(config: str | Path | None = None, changes: dict[str, Any] | None = None) -> Settings:
    """Validated settings. A wrong key or value raises `UserError`.

    Args:
        config: A preset's name or a YAML file, which may start from a preset by naming it under the key `preset`.
            Without one, the settings are the defaults.
        changes: Values to set on top, by dotted path, such as `{"counts.train": 100}`.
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
