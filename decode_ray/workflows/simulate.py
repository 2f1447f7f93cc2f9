"""`simulate`: one observation, as an HDF5 file."""

import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from decode_ray.config.environment import own_environment
from decode_ray.config.physics import Simulation, Source
from decode_ray.config.settings import Settings
from decode_ray.errors import UserError
from decode_ray.physics.sources import parse_source
from decode_ray.simulation.observation import observe
from decode_ray.storage.folder import Folder
from decode_ray.storage.provenance import PHYSICS_VERSION, PICTURE_MARK, stamp
from decode_ray.storage.sources import read_sources

SECTIONS = ("simulation", "seed", "disturbances")

type GivenSource = Source | Mapping[str, Any] | str | Path

_PICTURES = ("png", "pdf", "svg")


def _sources(given: GivenSource | Sequence[GivenSource] | None, simulation: Simulation) -> list[Source]:
    if isinstance(given, str | Path):
        return read_sources(given, simulation)
    if isinstance(given, Sequence):
        return [source for one in given for source in _sources(one, simulation)]
    return [] if given is None else [given if isinstance(given, Source) else parse_source(given, "source", simulation)]


def _target(path: str | Path) -> tuple[Folder, str]:
    parent, slash, name = str(path).rpartition("/")
    if name in ("", ".", "..", "~"):
        raise UserError(f"{path} is a folder: give a file's name")
    folder = Folder.for_output(parent or slash or ".")
    if folder.is_local and Path(folder.path(name)).is_dir():
        raise UserError(f"{path} is a folder: give a file's name")
    return folder, name


def _is_ours(folder: Folder, name: str) -> bool:
    try:
        with folder.filesystem.open_input_file(folder.path(name)) as stream:
            return stream.size() == 0 or "decode_ray" in h5py.File(stream).attrs
    except OSError:
        return False


@own_environment()
def simulate(
    out: str | Path,
    source: GivenSource | Sequence[GivenSource] | None = None,
    snr: float | None = None,
    no_noise: bool = False,
    plot: str | Path | bool | None = None,
    settings: Settings | None = None,
) -> dict[str, Any]:
    """Write one observation, as the HDF5 dataset `obs/tdi` with the fields t, A and E.

    Args:
        out: The HDF5 file. One that exists is replaced only if `simulate` wrote it.
        source: JSON files of one source or a list of them, whose signals are added. Without any, it is noise alone.
            From Python, a `Source` or a mapping of its keys serves as well as a file.
        snr: The SNR that each source is to have, which sets its distance.
        no_noise: Write the signal alone.
        plot: Draw it too, in this file or else beside the observation.
        settings: The sampling, the instrument, the waveform, the engine, the disturbances and the seed.

    Returns:
        The `file`, the `snr` of all the sources together, and the `sources`, each with its `snr` and `plunge_years`.
    """
    settings = settings or Settings()
    sampling, sources = settings.sampling, _sources(source, settings.simulation)
    picture = f"{str(out).removesuffix(Path(out).suffix)}.png" if plot is True else plot
    if picture and Path(picture).suffix[1:].lower() not in _PICTURES:
        raise UserError(f"--plot must end in .{', .'.join(_PICTURES)}")
    folder, name = _target(out)
    if folder.has(name) and not _is_ours(folder, name):
        raise UserError(f"{out} exists and was not written by simulate: choose another --out")
    if picture:
        picture_folder, picture_name = _target(picture)
        if (picture_folder, picture_name) == (folder, name):
            raise UserError("--plot and --out name the same file")
        picture_folder.check_replaceable(picture_name, PICTURE_MARK, "--plot")

    observation = observe(sources, snr, no_noise, settings)
    data, rows = observation.record.channels, observation.sources
    only = {key: rows[0][key] for key in Source.model_fields} if len(rows) == 1 else None
    truth = {"snr": observation.snr, "source": only, "sources": rows}
    how = {"settings": settings.simulation.model_dump(), "seed": settings.seed, "noise": not no_noise}
    how |= {"disturbances": settings.disturbances.model_dump()}
    with h5py.File(content := io.BytesIO(), "w") as file:
        file["obs/tdi"] = np.rec.fromarrays([np.arange(sampling.samples) * sampling.cadence_s, *data], names="t,A,E")
        file.attrs["decode_ray"] = json.dumps(stamp() | {"physics_version": PHYSICS_VERSION} | how | truth)
    folder.write(name, content.getbuffer())
    result = {"file": str(folder / name)} | truth
    if picture:
        from decode_ray.reporting import observations, page

        figure = observations.sample_figure(data, observation.signal, sampling, settings.instrument)
        picture_folder.write(picture_name, page.picture(figure, Path(picture_name).suffix[1:].lower()))
        result["plot"] = str(picture_folder / picture_name)
    return result
