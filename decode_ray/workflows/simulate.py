"""`simulate`: one observation, as an HDF5 file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from decode_ray.config.environment import own_environment
from decode_ray.config.physics import Source
from decode_ray.config.settings import Recipe, Settings
from decode_ray.console import say
from decode_ray.errors import UserError
from decode_ray.physics.populations import Member, typed_source
from decode_ray.simulation.observation import observe
from decode_ray.simulation.record import Record
from decode_ray.storage.folder import Folder
from decode_ray.storage.observations import read_observation
from decode_ray.storage.observations.writer import check_replaceable, write_observation
from decode_ray.storage.provenance import PICTURE_MARK
from decode_ray.storage.sources import read_sources

SECTIONS = ("simulation", "seed", "disturbances", "cosmology")

type Given = Source | Mapping[str, Any] | str | Path

_PICTURES = ("png", "pdf", "svg")


def _sources(given: Given | Sequence[Given] | None, recipe: Recipe) -> list[tuple[Source | Member, dict[str, Any]]]:
    """Each source, and the columns that its catalogue carries through."""
    if isinstance(given, str | Path):
        return read_sources(given, recipe)
    if isinstance(given, Sequence):
        return [source for one in given for source in _sources(one, recipe)]
    return (
        [] if given is None else [(typed_source(given, "source", recipe) if isinstance(given, Mapping) else given, {})]
    )


def _observed(onto: str | Path, settings: Settings, streams: Sequence[str]) -> Record:
    """The user's record, at its own cadence unless the settings name one."""
    named = settings.sampling.model_fields_set
    if "duration_years" in named:
        raise UserError("--onto keeps the record's own length, so it takes no sampling.duration_years")
    try:
        return read_observation(onto, settings.sampling.cadence_s if "cadence_s" in named else None, streams)
    except UserError as error:
        raise UserError(f"--onto {onto}: {error}") from None


def _target(path: str | Path) -> tuple[Folder, str]:
    parent, slash, name = str(path).rpartition("/")
    if name in ("", ".", "..", "~"):
        raise UserError(f"{path} is a folder: give a file's name")
    folder = Folder.for_output(parent or slash or ".")
    if folder.is_local and Path(folder.path(name)).is_dir():
        raise UserError(f"{path} is a folder: give a file's name")
    return folder, name


@own_environment()
def simulate(
    out: str | Path,
    source: Given | Sequence[Given] | None = None,
    snr: float | None = None,
    no_noise: bool = False,
    plot: str | Path | bool | None = None,
    settings: Settings | None = None,
    onto: str | Path | None = None,
    unit: float | None = None,
    streams: Sequence[str] = (),
) -> dict[str, Any]:
    """Write one observation, as the HDF5 dataset `obs/tdi` with the fields t, A and E.

    Args:
        out: The HDF5 file. One that exists is replaced only if `simulate` wrote it.
        source: Files of one source in JSON, or catalogues. All their signals are added. Without any, it is noise alone.
            From Python, a `Source` or a mapping of its keys serves as well as a file.
        snr: The SNR that each source is to have, which sets its distance.
        no_noise: Write the signal alone.
        plot: Draw it too, in this file or else beside the observation.
        settings: The sampling, the instrument, the waveform, the engine, the disturbances and the seed.
        onto: An observation of your own. The sources are added to a copy of its A and E, on its clock and in its unit.
        unit: Its value for a fractional frequency of 1. By default that is told from its noise.
        streams: The groups to add up, if it keeps each source and each noise apart.

    Returns:
        The `file`, the `snr` of all the sources together, and the `sources`, each with its `snr` and `plunge_years`.
        A catalogue's row that cannot be simulated keeps its place there with its `error`, and is counted in `failures`.
    """
    settings = settings or Settings()
    sources = _sources(source, settings)
    picture = f"{str(out).removesuffix(Path(out).suffix)}.png" if plot is True else plot
    if picture and Path(picture).suffix[1:].lower() not in _PICTURES:
        raise UserError(f"--plot must end in .{', .'.join(_PICTURES)}")
    folder, name = _target(out)
    check_replaceable(folder, name)
    if onto is not None and Folder.at(onto) == folder / name:
        raise UserError("--onto and --out name the same file, and the observation would be lost")
    if picture:
        picture_folder, picture_name = _target(picture)
        if (picture_folder, picture_name) == (folder, name):
            raise UserError("--plot and --out name the same file")
        picture_folder.check_replaceable(picture_name, PICTURE_MARK, "--plot")

    own = None if onto is None else _observed(onto, settings, streams)
    observation = observe([one for one, _ in sources], snr, no_noise, settings, own, unit)
    record, settings = observation.record, observation.settings
    rows = [row | extras for row, (_, extras) in zip(observation.sources, sources, strict=True)]
    for number, row in (failed := [pair for pair in enumerate(rows, start=1) if "error" in pair[1]]):
        say(f"Source {number} is not in the record: {row['error']}")
    only = {key: rows[0][key] for key in Source.model_fields} if len(rows) == 1 else None
    truth: dict[str, Any] = {"snr": observation.snr, "source": only, "sources": rows, "failures": len(failed)}
    if onto is not None:
        truth |= {
            "onto": str(onto),
            "start_s": record.start_s,
            "unit": observation.unit,
            "tdi": settings.instrument.tdi,
        }
    how = {"settings": settings.simulation.model_dump(), "seed": settings.seed, "noise": not no_noise}
    how |= {"disturbances": settings.disturbances.model_dump()}
    write_observation(folder, name, record, how | truth)
    result = {"file": str(folder / name)} | truth
    if picture:
        from decode_ray.reporting import observations, page

        missing = [(0, 0), (0, settings.sampling.samples - record.channels.shape[1])]
        data = np.pad(record.channels / observation.unit, missing, constant_values=np.nan)
        signal = None if observation.signal is None else np.pad(observation.signal / observation.unit, missing)
        figure = observations.sample_figure(data, data if no_noise else signal, settings.sampling, settings.instrument)
        picture_folder.write(picture_name, page.picture(figure, Path(picture_name).suffix[1:].lower()))
        result["plot"] = str(picture_folder / picture_name)
    return result
