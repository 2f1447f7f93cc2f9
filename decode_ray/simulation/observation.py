"""One observation in memory: any number of sources, added to noise."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from decode_ray.compute.device import get_device, to_host
from decode_ray.compute.resampling import upsample
from decode_ray.config.environment import own_environment
from decode_ray.config.physics import YEAR_S, Source
from decode_ray.config.settings import Settings
from decode_ray.console import progress
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.engines import make_engine
from decode_ray.physics.populations import Member, typed_source
from decode_ray.physics.signal import Signal
from decode_ray.simulation.noise import Noise
from decode_ray.simulation.own_noise import OwnNoise, check_unit, sampling_of
from decode_ray.simulation.record import Record

type GivenSource = Source | Mapping[str, Any] | Member

_MANY = 10  # sources, for which progress is shown


@dataclass(frozen=True)
class Observation:
    """A simulated record, and the truth behind it.

    Attributes:
        record: What the instrument gives, in fractional frequency or in the unit of the record that was added to.
        signal: The sources' part of it, as a (2, samples) array. None if there are none.
        snr: The SNR of all the sources together, in this record's noise.
        sources: Each source's keys, with the `distance_gpc` that it was put at, its `snr`, and its `plunge_years`,
            which is None if it outlasts the record. A catalogue's row that could not be simulated has its `error`.
        unit: The record's value for a fractional frequency of 1.
        settings: Those that were used, which a record that was added to decides in part.
    """

    record: Record
    signal: np.ndarray | None
    snr: float
    sources: list[dict[str, Any]]
    unit: float
    settings: Settings


def _added(total: Signal | None, signal: Signal) -> Signal:
    """The sum, at the finer of the two rates."""
    if total is None:
        return signal
    unit, decimation = max(total.unit, signal.unit), min(total.decimation, signal.decimation)
    first, second = (
        upsample(s.values, s.decimation // decimation) * np.float32(s.unit / unit) for s in (total, signal)
    )
    return Signal(first + second, unit, max(total.top_frequency_hz, signal.top_frequency_hz), signal.sampling)


def _fitted(settings: Settings, record: Record, unit: float | None) -> tuple[Settings, OwnNoise]:
    """The settings under which a signal can be added to this record, and its noise."""
    if settings.disturbances.flat() != type(settings.disturbances)().flat():
        raise UserError("--onto keeps the record's own noise, so it takes no disturbances")
    check_unit(unit)
    try:
        sampling, noise = sampling_of(record), OwnNoise(record, settings.instrument, unit)
    except UserError as error:
        raise UserError(f"--onto: {error}") from None
    return settings.model_copy(update={"sampling": sampling, "instrument": noise.instrument}), noise


def plunge_years(signal: Signal) -> float | None:
    return signal.plunge_s / YEAR_S if signal.plunge_s < signal.sampling.duration_s else None


def _own_snr(given: GivenSource) -> float | None:
    """The SNR that a source's keys ask for, if they give it no distance."""
    return given.keys.get("snr") if isinstance(given, Member) and not given.has_distance else None


@own_environment()
def observe(
    sources: GivenSource | Sequence[GivenSource] = (),
    snr: float | None = None,
    no_noise: bool = False,
    settings: Settings | None = None,
    onto: Record | None = None,
    unit: float | None = None,
) -> Observation:
    """Simulate one observation in memory, as `simulate` does for a file.

    Args:
        sources: A `Source` or a mapping of its keys, or a list of those. Without any, the record is noise alone.
        snr: The SNR that each source is to have, which sets its distance.
        no_noise: Whether to leave the noise and the disturbances out.
        settings: Those of the sampling, the instrument, the waveform, the engine, the disturbances and the seed.
        onto: A record to add the sources to, in place of simulated noise. Its first sample is their t = 0.
        unit: That record's value for a fractional frequency of 1. By default it is told from the record's noise.
    """
    settings = settings or Settings()
    listed = [sources] if isinstance(sources, Source | Mapping | Member) else sources
    given = [typed_source(one, "source", settings) if isinstance(one, Mapping) else one for one in listed]
    if not given and (no_noise or snr is not None or onto is not None):
        raise UserError("--snr, --no-noise and --onto need a --source")
    if snr is not None and not 0 < snr < 1e12:
        raise UserError(f"--snr must be a positive number, not {snr}")
    if onto is None and unit is not None:
        raise UserError("--unit needs --onto")
    noise: Noise | OwnNoise
    if onto is None:
        noise = Noise(settings.simulation, settings.disturbances, np.random.default_rng(settings.seed))
        unit, samples = 1.0, settings.sampling.samples
    else:
        settings, noise = _fitted(settings, onto, unit)
        unit, samples = noise.unit, onto.channels.shape[1]
    if not given:
        return Observation(noise.record(), None, 0.0, [], unit, settings)

    # One signal takes less time on a CPU than a GPU takes to start, unless FEW and lisa-on-gpu make it.
    engine = make_engine(settings.simulation, get_device("auto" if settings.engine == "reference" else "cpu"))
    channels, total = np.zeros((2, settings.sampling.samples)), None
    rows: list[dict[str, Any]] = []
    with progress("Adding sources", len(given)) if len(given) > _MANY else contextlib.nullcontext(int) as show:
        for number, one in enumerate(given, start=1):
            try:
                signal = engine(source := one.source(settings) if isinstance(one, Member) else one)
                natural, wanted = noise.snr(signal), snr or _own_snr(one)
                if wanted and not natural:
                    raise SourceError("this source's signal lies wholly in gaps")
            except SourceError as error:
                if not isinstance(one, Member):
                    raise (SourceError(f"source {number}: {error}") if len(given) > 1 else error) from None
                keys = {name: value for name, value in one.keys.items() if math.isfinite(value)}
                rows.append(keys | {"snr": None, "error": str(error)})
                continue
            signal = signal.scaled(gain := wanted / natural if wanted else 1.0)
            placed = {"distance_gpc": source.distance_gpc / gain, "snr": wanted or natural}
            rows.append(source.model_dump() | placed | {"plunge_years": plunge_years(signal)})
            channels += signal.channels()
            total = _added(
                total, replace(signal, values=to_host(signal.values)).tapered() if len(given) > 1 else signal
            )
            show(number)
    if total is None:
        raise SourceError(f"none of the {len(rows)} sources can be simulated. The first: {rows[0]['error']}")
    channels = channels[:, :samples] * unit if onto is not None else channels
    start_s = 0.0 if onto is None else onto.start_s
    record = Record(channels, settings.sampling.cadence_s, start_s) if no_noise else noise.record(channels)
    return Observation(record, channels, rows[0]["snr"] if len(rows) == 1 else noise.snr(total), rows, unit, settings)
