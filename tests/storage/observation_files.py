"""Write one series in every layout that `read_observation` knows.

for layout in LAYOUTS:
    path = write_observation(tmp_path / layout, layout, times, channels)
"""

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

LASER_HZ = 2.816e14

type Columns = dict[str, np.ndarray]


def to_xyz(channels: np.ndarray) -> np.ndarray:
    """X, Y and Z with T = 0."""
    if len(channels) == 3:
        return channels
    a, e = channels[0] / np.sqrt(2), channels[1] / np.sqrt(6)
    return np.stack([e - a, -2 * e, e + a])


def to_ae(channels: np.ndarray) -> np.ndarray:
    if len(channels) == 2:
        return channels
    return np.array([[-1, 0, 1] / np.sqrt(2), [1, -2, 1] / np.sqrt(6)]) @ channels


def _matrix(columns: Columns) -> np.ndarray:
    return np.column_stack(list(columns.values()))


def _compound(columns: Columns) -> np.ndarray:
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


def write_hdf5(path: Path, datasets: Columns) -> Path:
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file[name] = values
    return path


def _spritz(path: Path, columns: Columns) -> None:
    observed = _compound(columns)[:, None]
    decoy = np.zeros_like(observed)
    write_hdf5(path, {"clean/tdi": decoy, "noisefree/tdi": decoy, "obs/tdi": observed, "sky/tdi": decoy})


def write_mojito(path: Path, start_s: float, step_s: float, **datasets: np.ndarray) -> Path:
    """Datasets go by the mojito package's names (x2, a2, eta_12, tdi_flags), in Hz."""
    from mojito import MojitoL1File, writer
    from mojito.sampling import UniformTimeSampling

    sampling = UniformTimeSampling(t0=start_s, dt=step_s, size=len(next(iter(datasets.values()))))
    with MojitoL1File(path, "w") as file:
        writer.write_attrs(file, pipeline_name="test", laser_frequency=LASER_HZ, lolipops_version="0")
        writer.create_tdis(file, sampling, data=SimpleNamespace(**datasets))
    return path


def _mojito(path: Path, columns: Columns) -> None:
    times, *xyz = columns.values()
    gap = np.isnan(xyz).any(axis=0)
    hertz = np.where(gap, 1.0, np.array(xyz) * LASER_HZ)  # only the flags may reveal the gaps
    datasets = dict(zip(["x2", "y2", "z2", "a2", "e2"], [*hertz, *to_ae(hertz)], strict=True))
    write_mojito(path, times[0], (times[-1] - times[0]) / (len(times) - 1), **datasets, tdi_flags=gap)


def _numpy(path: Path, save: Callable, *arrays: np.ndarray, **named: np.ndarray) -> None:
    with path.open("wb") as file:  # given a name, NumPy would add a suffix
        save(file, *arrays, **named)


_WRITERS: dict[str, Callable[[Path, Columns], object]] = {
    "simulate": lambda path, columns: write_hdf5(path, {"obs/tdi": _compound(columns)}),
    "radler": lambda path, columns: write_hdf5(path, {"H5LISA/PreProcess/TDIdata": _matrix(columns)}),
    "sangria": lambda path, columns: write_hdf5(path, {"obs/tdi": _compound(columns)[:, None]}),
    "spritz": _spritz,
    "mojito": _mojito,
    "taiji": lambda path, columns: write_hdf5(path, {"TDIdata": _matrix(columns).T}),
    "hdf5-columns": write_hdf5,
    "npy": lambda path, columns: _numpy(path, np.save, _matrix(columns)),
    "npy-wide": lambda path, columns: _numpy(path, np.save, np.stack(list(columns.values()))),
    "npy-fortran": lambda path, columns: _numpy(path, np.save, np.asfortranarray(_matrix(columns))),
    "npy-compound": lambda path, columns: _numpy(path, np.save, _compound(columns)),
    "npz": lambda path, columns: _numpy(path, np.savez, **columns),
    "npz-compressed": lambda path, columns: _numpy(path, np.savez_compressed, np.stack(list(columns.values()))),
    "parquet": lambda path, columns: pyarrow.parquet.write_table(pa.table(columns), path),
    "csv": lambda path, columns: pyarrow.csv.write_csv(pa.table(columns), path),
    "savetxt": lambda path, columns: np.savetxt(path, _matrix(columns), header=" ".join(columns)),
    "text-headerless": lambda path, columns: np.savetxt(path, _matrix(columns)),
}
LAYOUTS = tuple(_WRITERS)


def write_observation(path: Path, layout: str, times: np.ndarray, channels: np.ndarray) -> Path:
    """`channels` is A, E or X, Y, Z, with NaN in gaps. It is converted where the layout holds the other set."""
    if layout == "simulate":
        channels = to_ae(channels)
    elif layout in ("radler", "sangria", "spritz", "mojito", "taiji"):
        channels = to_xyz(channels)
    _WRITERS[layout](path, dict(zip("tAE" if len(channels) == 2 else "tXYZ", [times, *channels], strict=True)))
    return path
