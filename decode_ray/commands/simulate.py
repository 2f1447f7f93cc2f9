"""`simulate`: one observation, as an HDF5 file."""

import io
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from decode_ray.compute.device import get_device, to_host
from decode_ray.config.disturbances import Disturbances
from decode_ray.config.physics import YEAR_S, Simulation, Source
from decode_ray.config.settings import Settings
from decode_ray.errors import SourceError, UserError
from decode_ray.features.simulated import Noise
from decode_ray.physics.engines import make_engine
from decode_ray.physics.sources import parse_source
from decode_ray.storage.folder import Folder
from decode_ray.storage.provenance import PHYSICS_VERSION, PICTURE_MARK, stamp
from decode_ray.storage.sources import read_sources

type GivenSource = Source | Mapping[str, Any] | str | Path

_PICTURES = ("png", "pdf", "svg")


def _sources(given: GivenSource | Sequence[GivenSource] | None) -> list[Source]:
    if isinstance(given, str | Path):
        return read_sources(given)
    if isinstance(given, Sequence):
        return [source for one in given for source in _sources(one)]
    return [] if given is None else [given if isinstance(given, Source) else parse_source(given)]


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


def _signals(
    sources: list[Source], snr: float | None, simulation: Simulation
) -> tuple[np.ndarray, float, list[dict[str, Any]]]:
    """The sum of the sources' signals, its SNR, and each source at the distance that it was given."""
    # One signal takes less time on a CPU than a GPU takes to start, unless FEW and lisa-on-gpu make it.
    engine = make_engine(simulation, get_device("auto" if simulation.engine == "reference" else "cpu"))
    sampling = simulation.sampling
    rows: list[dict[str, Any]] = []
    total, white = np.zeros((2, sampling.samples)), np.zeros((2, sampling.samples // 2 + 1), complex)
    for number, source in enumerate(sources, start=1):
        try:
            signal = engine(source)
            whitened = signal.whitened(simulation.instrument)
        except SourceError as error:
            raise (SourceError(f"source {number}: {error}") if len(sources) > 1 else error) from None
        gain = 1 if snr is None else snr / whitened.snr
        total += to_host(signal.series()) * np.float64(signal.unit * gain)
        white[:, : whitened.spectrum.shape[1]] += to_host(whitened.spectrum) * np.float64(whitened.unit * gain)
        plunge_years = signal.plunge_s / YEAR_S if signal.plunge_s < sampling.duration_s else None
        placed = {"distance_gpc": source.distance_gpc / gain, "snr": snr or whitened.snr, "plunge_years": plunge_years}
        rows.append(source.model_dump() | placed)
    together = math.sqrt(2 / sampling.samples) * float(np.linalg.norm(white))
    return total, rows[0]["snr"] if len(rows) == 1 else together, rows


def simulate(
    out: str | Path,
    source: GivenSource | Sequence[GivenSource] | None = None,
    snr: float | None = None,
    no_noise: bool = False,
    plot: str | Path | bool | None = None,
    settings: Settings | None = None,
) -> dict[str, Any]:
    """Write `obs/tdi`, with the fields t, A and E. Without a `source` it is noise alone.

    `source` is a `Source`, a mapping of its keys, a JSON file, or a list of those, whose signals are added. `snr` sets
    the distance of each.
    """
    settings = settings or Settings()
    sampling, sources = settings.sampling, _sources(source)
    if not sources and (no_noise or snr is not None):
        raise UserError("--snr and --no-noise need a --source")
    if snr is not None and not 0 < snr < 1e12:
        raise UserError(f"--snr must be a positive number, not {snr}")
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

    clean, total_snr, rows = _signals(sources, snr, settings.simulation) if sources else (None, 0.0, [])
    only = {key: rows[0][key] for key in Source.model_fields} if len(rows) == 1 else None
    truth = {"snr": total_snr, "source": only, "sources": rows}
    if no_noise and clean is not None:
        data = clean
    else:
        data = Noise(settings.simulation, Disturbances(), np.random.default_rng(settings.seed)).series()
        data += 0 if clean is None else clean

    how = {"settings": settings.simulation.model_dump(), "seed": settings.seed, "noise": not no_noise}
    with h5py.File(content := io.BytesIO(), "w") as file:
        file["obs/tdi"] = np.rec.fromarrays([np.arange(sampling.samples) * sampling.cadence_s, *data], names="t,A,E")
        file.attrs["decode_ray"] = json.dumps(stamp() | {"physics_version": PHYSICS_VERSION} | how | truth)
    folder.write(name, content.getbuffer())
    result = {"file": str(folder / name)} | truth
    if picture:
        from decode_ray.reporting import observations, page

        figure = observations.sample_figure(data, clean, sampling, settings.instrument)
        picture_folder.write(picture_name, page.picture(figure, Path(picture_name).suffix[1:].lower()))
        result["plot"] = str(picture_folder / picture_name)
    return result
