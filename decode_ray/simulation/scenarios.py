"""Named combinations of disturbances, on which a detector is calibrated and that calibration is checked."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from decode_ray.compute.device import CPU, Device
from decode_ray.config.disturbances import Disturbances
from decode_ray.config.settings import Recipe
from decode_ray.physics.signal import Signal
from decode_ray.simulation.injection import Injection, Injector
from decode_ray.simulation.noise import Noise
from decode_ray.simulation.record import Record


class Scenario(NamedTuple):
    text: str
    disturbances: Disturbances = Disturbances()
    changes: Mapping[str, Any] = {}  # to the model's recipe
    length: float = 1.0  # of the record, over the model's duration


_EVERYTHING = Disturbances(
    design_spread=2,
    link_spread=2,
    noisy_test_mass=2,
    correlation=0.2,
    red_noise_hz=1e-4,
    step=1.1,
    loud_week=1.3,
    rise=1.2,
    modulated_foreground=True,
    gaps=0.15,
    glitches=5,
    binaries=50,
)

# A scenario's place in this table seeds its records, so new ones go last.
SCENARIOS = {
    "ideal": Scenario("ideal noise"),
    "levels": Scenario("noise levels from half to twice the design", Disturbances(design_spread=2)),
    "confusion": Scenario("confusion noise that changes over the year", Disturbances(modulated_foreground=True)),
    "gaps": Scenario("15 % of the time lost to gaps", Disturbances(gaps=0.15)),
    "tdi2": Scenario("second-generation TDI", changes={"instrument.tdi": "2.0"}),
    "glitches": Scenario("five glitches of SNR 20 to 2,000", Disturbances(glitches=5)),
    "binaries": Scenario("50 binaries of SNR 7 to 200", Disturbances(binaries=50)),
    "short": Scenario("a quarter of the model's duration", length=0.25),
    "step": Scenario("the amplitude steps by 10 % at mid-record", Disturbances(step=1.1)),
    "week": Scenario("one week is 30 % louder", Disturbances(loud_week=1.3)),
    "long": Scenario("twice the model's duration, with the second half 20 % louder", Disturbances(step=1.2), length=2),
    "rise": Scenario("the amplitude rises evenly by 20 %", Disturbances(rise=1.2)),
    "test-mass": Scenario("one test mass is twice as noisy", Disturbances(noisy_test_mass=2)),
    "correlated": Scenario("A and E are correlated at 0.2", Disturbances(correlation=0.2)),
    "red": Scenario("steep red noise below 0.1 mHz", Disturbances(red_noise_hz=1e-4)),
    "steady-confusion": Scenario("steady confusion noise", changes={"instrument.confusion": True}),
    "links": Scenario("six links, each with half to twice the design's noise", Disturbances(link_spread=2)),
    "everything": Scenario("all disturbances at once", _EVERYTHING, {"instrument.tdi": "2.0"}),
}


OWN = "own"  # the name of the scenario whose disturbances are the recipe's


def scenario_of(name: str, recipe: Recipe) -> Scenario:
    return Scenario("the disturbances in the settings", recipe.disturbances) if name == OWN else SCENARIOS[name]


@functools.lru_cache(maxsize=2)
def injector_for(recipe: str, device: Device) -> Injector:
    """Kept warm, by the recipe's JSON."""
    return Injector(Recipe.model_validate_json(recipe), device)


def scenario_recipe(recipe: Recipe, name: str) -> Recipe:
    return recipe.changed(scenario_of(name, recipe).changes)


class Injected(NamedTuple):
    record: Callable[[], Record]  # made on demand, since a source may turn out to be too faint to be worth it
    signal: Signal | None = None  # as it was added
    snr: float = 0.0  # in the record's own noise
    start_s: float = 0.0  # of the source's t = 0 in the record


def with_source(recipe: Recipe, name: str, index: int, injection: Injection | None) -> Injected:
    """Record `index` of a scenario, with this source in it.

    In a record longer than the recipe's duration, the source is there for that duration, at the end.
    """
    scenario, recipe = scenario_of(name, recipe), scenario_recipe(recipe, name)
    rng = np.random.default_rng([recipe.seed, [*SCENARIOS, OWN].index(name), index, injection is not None])
    sampling = recipe.sampling
    samples = round(scenario.length * sampling.samples)
    whole = recipe.simulation.changed({"sampling.duration_years": sampling.duration_years * max(1, scenario.length)})
    noise = Noise(whole, scenario.disturbances, rng)
    if samples < sampling.samples:
        noise.lost = np.arange(sampling.samples) >= samples
    signal, snr, before = None, 0.0, max(samples - sampling.samples, 0)
    if injection is not None and not before:
        signal, snr = injection.placed(noise)
    elif injection is not None:
        snr = injection.snr
        signal = injection.signal.tapered().scaled(scenario.disturbances.step * snr / injection.whitened.snr)

    def record() -> Record:
        signals = None if signal is None else signal.channels()
        signals = np.pad(signals, [(0, 0), (before, 0)]) if signals is not None and before else signals
        return Record(noise.record(signals).channels[:, :samples], sampling.cadence_s)

    return Injected(record, signal, snr, before * sampling.cadence_s)


def scenario_record(recipe: Recipe, name: str, index: int, with_signal: bool) -> Record:
    """Record `index` of a scenario. Its source is the same in each, and has its SNR in that record's own noise."""
    injection = None
    if with_signal:
        injection = injector_for(scenario_recipe(recipe, name).model_dump_json(), CPU).injection("test", index)
    return with_source(recipe, name, index, injection).record()
