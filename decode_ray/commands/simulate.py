"""`simulate`: one observation, as an HDF5 file."""

import json
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from decode_ray.compute.device import get_device, to_host
from decode_ray.compute.normals import white_noise
from decode_ray.config.physics import Source
from decode_ray.config.settings import Settings
from decode_ray.errors import UserError
from decode_ray.physics.engines import make_engine
from decode_ray.physics.noise import instrument_noise
from decode_ray.storage.folder import Folder
from decode_ray.storage.provenance import stamp

_PICTURES = ("png", "pdf", "svg")


def read_source(path: str | Path) -> Source:
    try:
        values = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise UserError(f"cannot read --source {path}: {error.strerror}") from None
    except ValueError as error:
        raise UserError(f"--source {path} is not JSON: {error}") from None
    return Source.parse(values, f"{path}:")


def _target(path: str | Path) -> tuple[Folder, str]:
    parent, _, name = str(path).rpartition("/")
    if not name or Path(path).is_dir():
        raise UserError(f"{path} is a folder: give a file's name")
    return Folder.for_output(parent or ("/" if str(path).startswith("/") else ".")), name


def _is_ours(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return path.stat().st_size == 0
    with h5py.File(path) as file:
        return "decode_ray" in file.attrs


def simulate(
    out: str | Path,
    source: Source | str | Path | None = None,
    snr: float | None = None,
    no_noise: bool = False,
    plot: str | Path | bool | None = None,
    settings: Settings | None = None,
) -> dict[str, Any]:
    """Write `obs/tdi`, with the fields t, A and E. Without a `source` it is noise alone; `snr` sets the distance."""
    settings = settings or Settings()
    sampling, instrument = settings.sampling, settings.instrument
    if source is None and (no_noise or snr is not None):
        raise UserError("--snr and --no-noise need a --source")
    if snr is not None and not 0 < snr < 1e12:
        raise UserError(f"--snr must be a positive number, not {snr}")
    picture = f"{str(out).removesuffix(Path(out).suffix)}.png" if plot is True else plot
    if picture and Path(picture).suffix[1:] not in _PICTURES:
        raise UserError(f"--plot must end in .{', .'.join(_PICTURES)}")
    source = read_source(source) if isinstance(source, str | Path) else source
    folder, name = _target(out)
    if Path(out).is_file() and not _is_ours(Path(out)):
        raise UserError(f"{out} exists and was not written by simulate: choose another --out")

    # One signal takes less time on a CPU than a GPU takes to start, unless FEW and lisa-on-gpu make it.
    device = get_device("auto" if settings.engine == "reference" else "cpu")
    result: dict[str, Any] = {"file": str(folder / name), "snr": 0.0, "source": None}
    clean = None
    if source is not None:
        signal = make_engine(settings.simulation, device)(source)
        natural_snr = signal.whitened(instrument).snr
        gain = 1 if snr is None else snr / natural_snr
        clean = to_host(signal.series()) * np.float64(signal.unit * gain)
        result |= {
            "snr": snr or natural_snr,
            "source": source.model_dump() | {"distance_gpc": source.distance_gpc / gain},
        }
    if no_noise and clean is not None:
        data = clean
    else:
        white = white_noise(np.random.default_rng(settings.seed), sampling.samples, get_device("cpu"))
        data = instrument_noise(white, sampling, instrument) + (0 if clean is None else clean)

    table = np.rec.fromarrays([np.arange(sampling.samples) * sampling.cadence_s, *data], names="t,A,E")
    how = {"settings": settings.simulation.model_dump(), "seed": settings.seed, "noise": not no_noise}
    with tempfile.TemporaryDirectory() as scratch:
        with h5py.File(Path(scratch, "observation.h5"), "w") as file:
            file["obs/tdi"] = table
            file.attrs["decode_ray"] = json.dumps(stamp() | how | {"snr": result["snr"], "source": result["source"]})
        folder.write(name, Path(scratch, "observation.h5").read_bytes())
    if picture:
        from decode_ray.reporting import observations, page

        folder, name = _target(picture)
        figure = observations.sample_figure(data, clean, sampling, instrument)
        folder.write(name, page.picture(figure, Path(name).suffix[1:]))
        result["plot"] = str(folder / name)
    return result
