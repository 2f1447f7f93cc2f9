"""How a model was made, and which datasets and code it goes with."""

from decode_ray.config.base import Frozen
from decode_ray.config.laws import functions_in
from decode_ray.config.settings import Network, Recipe, Training
from decode_ray.config.user_code import Files, names_function
from decode_ray.errors import UserError
from decode_ray.features.sets import feature_set, version


class Card(Frozen):
    """How a model was made."""

    network: Network
    training: Training
    recipe: Recipe  # of the dataset that it was trained on
    data_identity: str
    train_rows: int
    validation_rows: int
    fresh_rows: bool = False  # whether each epoch had `train_rows` rows of its own
    custom_shape: tuple[int, int] | None = None  # of a custom feature, which only running its function would tell

    @property
    def shape(self) -> tuple[int, int]:
        """The (channels, length) of the network's input."""
        if self.network.input == "spectrum":
            return 2, self.network.grid_length
        return (
            self.custom_shape
            or feature_set(self.network.input).shapes(self.recipe.preprocessing())[self.network.column]
        )

    def check_trust(self, trust_code: bool, model: object, makes_signals: bool = False) -> None:
        """Refuse a model that names code of its maker's, which using it would run, unless that code is trusted."""
        waveform = self.recipe.waveform.custom
        named = [self.network.custom, self.recipe.features.custom if self.network.input == "custom" else None]
        named += [waveform] if makes_signals and waveform and names_function(waveform) else []
        named += functions_in(self.recipe.laws) if makes_signals else []
        if not trust_code and (code := [spec for spec in named if spec]):
            raise UserError(f"{model} runs the code {' and '.join(code)}: if you trust it, pass --trust-code")

    def mismatches(self, files: Files, recipe: Recipe, versions: dict[str, str]) -> list[str]:
        """Why a dataset, of this recipe and these versions of its feature sets, is not what this model reads."""
        name, ours, theirs = self.network.input, self.recipe.preprocessing(), recipe.preprocessing()
        reads = ("sampling.", "features.welch_segment", "features.lowest_hz") if name == "spectrum" else ("sampling.",)
        faults = [text for text in ours.differences(theirs, "the model", "the dataset") if text.startswith(reads)]
        if name not in versions:
            return [*faults, f"the dataset has no {name} features"]
        if versions[name] != version(name, files):
            faults.append(
                f"the {name} features are version {version(name, files)} in the model "
                f"but {versions[name]} in the dataset"
            )
        if name == "custom" and len({str(one.features.custom).rpartition(":")[2] for one in (ours, theirs)}) > 1:
            faults.append(
                f"features.custom is {ours.features.custom} in the model but {theirs.features.custom} in the dataset"
            )
        return faults

    def cautions(self, recipe: Recipe, split: str, rows: int) -> list[str]:
        """Why the scores of a split's `rows` rows are no fair test of this model, or no test on its own instrument."""
        trained = self.train_rows * (self.training.epochs if self.fresh_rows else 1)
        used = {"train": (trained, "trained"), "validation": (self.validation_rows, "chosen")}
        cautions = []
        if (
            split in used and recipe.seed == self.recipe.seed
        ):  # a row's noise depends on its seed, split and index alone
            count, how = used[split]
            same = "are rows" if not recipe.differences(self.recipe, "", "") else "have the noise of rows"
            cautions.append(
                f"{min(count, rows)} of these {rows} rows {same} that the model was {how} on, so its rates here are "
                "too good. Use the test split, or another seed."
            )
        if differences := self.recipe.instrument.differences(recipe.instrument, "the model", "the dataset"):
            cautions.append(f"The model was trained for another instrument: {'; '.join(differences)}.")
        return cautions
