import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import special

from decode_ray.config.physics import Source
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.waveforms.custom import check_custom, custom_strain

SOURCE = Source(mass_msun=1e6, spin=0.5, p0=20, e0=0.3, y0=0.5, theta_s=1, phi_s=2, theta_k=0.5, phi_k=4)
T = 10.0 * np.arange(3000)
HP, HX = 1e-21 * np.cos(0.01 * T), 5e-22 * np.sin(0.01 * T)
TABLE = np.column_stack([T, HP, HX])


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def function(tmp_path, body):
    path = tmp_path / "model.py"
    path.write_text(f"import numpy as np\n\ndef strain(source, t):\n    {body}\n")
    return f"{path}:strain"


def top_frequency_hz(tmp_path, values, dtype=float):
    path = tmp_path / "h.npz"
    np.savez(path, t=np.arange(len(values)), hp=values.real.astype(dtype), hc=values.imag.astype(dtype))
    return custom_strain(str(path), SOURCE, len(values), 15).top_frequency_hz


GOOD_FILES = {
    "columns.npy": lambda path: np.save(path, TABLE),
    "rows.npy": lambda path: np.save(path, TABLE.T),
    "record.npy": lambda path: np.save(path, np.rec.fromarrays([HX, T, HP], names="hx,t,hp")),
    "named.npz": lambda path: np.savez(path, h_cross=HX, h_plus=HP, times_s=T, mass=1e6),
    "unnamed.npz": lambda path: np.savez(path, T, HP, HX),
    "group.h5": lambda path: write_hdf5(path, **{"wave/time": T, "wave/hplus": HP, "wave/hcross": HX}),
    "table.hdf5": lambda path: write_hdf5(path, strain=TABLE),
    "plain.txt": lambda path: np.savetxt(path, TABLE, header="my own model"),
    "comment.dat": lambda path: np.savetxt(path, TABLE[:, ::-1], header="a model\nhx h+ t [s]"),
    "german.csv": lambda path: path.write_text(
        "2035 run;;\n;;\nT;HP;HC\n" + "".join(f"{t};{p};{c}\r\n;;\n".replace(".", ",") for t, p, c in TABLE)
    ),
    "tabs.tsv": lambda path: np.savetxt(path, TABLE, delimiter="\t", header="Time [s]\th+\thx", comments=""),
    "header.csv": lambda path: np.savetxt(path, TABLE[:, ::-1], delimiter=",", header="Hc, Hp, Time (s)", comments=""),
    "pandas.csv": lambda path: pd.DataFrame({"hx": HX, "t": T, "hp": HP, "note": "my model"}).to_csv(path),
    "pandas_unnamed.csv": lambda path: pd.DataFrame(TABLE).to_csv(path),
    "signs.txt": lambda path: np.savetxt(path, TABLE, fmt="%+30.17e", header="Strain of model 3", comments="% "),
    "empty_rows.csv": lambda path: np.savetxt(path, TABLE, delimiter=",", newline="\n,,\n"),
    "empty_column.csv": lambda path: path.write_text(
        "t,hc,hp,note\n" + "\n".join(f"{t},{c},{p}," for t, p, c in TABLE)
    ),
    "late_start.npy": lambda path: np.save(path, TABLE + np.array([1e4, 0, 0])),
}


@pytest.mark.parametrize("name", GOOD_FILES)
def test_every_layout_gives_the_same_strain(tmp_path, name):
    GOOD_FILES[name](tmp_path / name)
    check_custom(str(tmp_path / name))
    strain = custom_strain(str(tmp_path / name), SOURCE, 1e6, 15)
    np.testing.assert_array_equal(strain.values, HP + 1j * HX)
    assert strain.cadence_s == 10


BAD_FILES = {
    "absent.npy": (lambda path: None, "no such file"),
    "model.py": (lambda path: path.touch(), "name the function"),
    "empty.csv": (lambda path: path.touch(), "is empty"),
    "text.npy": (lambda path: path.write_text("0 1 2"), "fewer than two"),
    "cut.npz": (lambda path: path.write_bytes(b"PK\x03\x04 cut short"), "zip"),
    "text.h5": (lambda path: path.write_bytes(b"\x89HDF cut short"), "damaged"),
    "objects.npy": (lambda path: np.save(path, TABLE.astype(object)), "pickled"),
    "two.txt": (lambda path: np.savetxt(path, TABLE[:, :2]), "2 unnamed columns"),
    "one_row.txt": (lambda path: np.savetxt(path, TABLE[:1]), "fewer than two"),
    "hole.csv": (lambda path: path.write_text("0,1,2\n1,,3\n2,1,1"), "not finite"),
    "blank.csv": (lambda path: path.write_text("t,hc,hp,a,b\n0,1,2\n1,2,3"), "header names 5"),
    "cut.csv": (lambda path: path.write_text("t,hp,hx\n0,1e-21,2e-21\n1,2e-21,1e-21\n2,1e-21,3e-2"), "truncated"),
    "sheet.csv": (lambda path: path.write_text("t,hp,hx\n#DIV/0!,1,2\n1,2,3\n2,1,1\n"), "not finite"),
    "parts.txt": (lambda path: np.savetxt(path, TABLE, header="t real imaginary"), "one column for h"),
    "days.csv": (lambda path: path.write_text("t (days),hp,hx\n0,1,2\n1,2,3"), "one column for t"),
    "no_cross.npz": (lambda path: np.savez(path, t=T, hp=HP), "one column for hx"),
    "ragged.npz": (lambda path: np.savez(path, t=T, hp=HP, hx=HX[1:]), "lengths differ"),
    "complex.npy": (lambda path: np.save(path, TABLE + 0j), "complex"),
    "uneven.npy": (lambda path: np.save(path, np.delete(TABLE, 7, axis=0)), "even steps"),
    "falling.npy": (lambda path: np.save(path, TABLE[::-1]), "even steps"),
    "nan.npy": (lambda path: np.save(path, TABLE * [1, np.nan, 1]), "not finite"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name):
    write, cause = BAD_FILES[name]
    write(tmp_path / name)
    with pytest.raises(UserError, match=f"{name}.*{cause}") as caught:
        check_custom(str(tmp_path / name))
    assert not isinstance(caught.value, SourceError)


def test_a_file_is_cut_to_the_duration_and_read_again_only_when_it_changes(tmp_path, monkeypatch):
    path = tmp_path / "h.npy"
    np.save(path, TABLE)
    custom_strain(str(path), SOURCE, 1000, 15).values[:] = 0
    with monkeypatch.context() as patch:
        patch.delattr(np, "load")
        np.testing.assert_array_equal(custom_strain(str(path), SOURCE, 1000, 15).values.real, HP[:101])
    np.save(path, TABLE[:50])
    assert len(custom_strain(str(path), SOURCE, 1000, 15).values) == 50


def test_a_function_gets_the_source_and_twice_the_detectors_rate(tmp_path, monkeypatch):
    by_file = function(tmp_path, "return source.spin * np.cos(0.3 * t), np.sin(0.3 * t)")
    (tmp_path / "a_users_waveform.py").write_text((tmp_path / "model.py").read_text())
    monkeypatch.syspath_prepend(tmp_path)
    phase = 0.3 * 7.5 * np.arange(4001)
    for spec in (by_file, "a_users_waveform:strain"):
        strain = custom_strain(spec, SOURCE, 30_000, 15)
        assert strain.cadence_s == 7.5
        np.testing.assert_allclose(strain.values, 0.5 * np.cos(phase) + 1j * np.sin(phase), atol=1e-11)
        assert 0.3 / (2 * np.pi) < strain.top_frequency_hz <= 0.5 / 7.5


def test_a_function_may_end_early(tmp_path):
    assert len(custom_strain(function(tmp_path, "return t[:9], t[:9]"), SOURCE, 1000, 15).values) == 9


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        ("return t", UserError, "must return"),
        ("return None", UserError, "must return"),
        ("return t, t[1:]", UserError, "must return"),
        ("return t + 0j, t", UserError, "complex128"),
        ("return 1 / 0", UserError, "ZeroDivisionError"),
        ("return (", UserError, "SyntaxError"),
        ("return t, t * np.nan", SourceError, "not finite"),
        ("from decode_ray.errors import SourceError; raise SourceError('too light')", SourceError, "too light"),
    ],
)
def test_a_bad_function_is_refused_with_its_cause(tmp_path, body, kind, cause):
    with pytest.raises(UserError, match=cause) as caught:
        custom_strain(function(tmp_path, body), SOURCE, 1000, 15)
    assert type(caught.value) is kind


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("no_such_module:strain", "cannot import"),
        ("no_such_file.py:strain", "cannot import"),
        ("math:pi", "has no function"),
        ("math:sqrt", "must take"),
    ],
)
def test_a_function_that_cannot_be_called_is_found_up_front(spec, cause):
    with pytest.raises(UserError, match=cause):
        check_custom(spec)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("seed", range(4))
def test_the_top_frequency_keeps_a_faint_harmonic_and_drops_round_off(tmp_path, dtype, seed):
    frequency = 10 ** np.random.default_rng(seed).uniform(-3, -1.5)
    phase = 2 * np.pi * frequency * np.arange(50_000)
    top = top_frequency_hz(tmp_path, 1e-22 * (np.exp(1j * phase) + 1e-5 * np.exp(-7j * phase)), dtype)
    assert 7 * frequency < top < 16 * frequency


def test_the_top_frequency_sees_a_chirps_last_cycles(tmp_path):
    frequency = 0.05 * (1 + np.arange(200_000)[::-1] / 500) ** -0.375
    assert 0.05 < top_frequency_hz(tmp_path, np.exp(2j * np.pi * np.cumsum(frequency))) <= 0.5


def test_the_top_frequency_keeps_a_burst_and_broadband_content(tmp_path):
    t = np.arange(50_000)
    burst = 1e-3 * special.ndtr(3 - np.abs(t - 2000) / 30) * np.cos(2 * np.pi * 0.2 * t)
    assert top_frequency_hz(tmp_path, np.cos(0.01 * t) + burst) > 0.2
    assert top_frequency_hz(tmp_path, np.random.default_rng(0).normal(size=5000)) == 0.5
