"""Laws, distances and catalogues."""

import json
import math

import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.cosmology import WMAP9, Planck18
from scipy import stats

from decode_ray.config.physics import YEAR_S
from decode_ray.config.settings import load_settings
from decode_ray.errors import UserError
from decode_ray.physics.catalogue import read_catalogue
from decode_ray.physics.cosmology import distance_gpc, redshift_at
from decode_ray.physics.populations import check_population, draw_member
from decode_ray.physics.sources import parse_source
from decode_ray.simulation.injection import Injector

ROWS = pd.DataFrame(
    {
        "mass_msun": [1e6, 2e6],
        "spin": [0.5, 0.9],
        "p0": [12.5, 9],
        "e0": [0.3, 0],
        "x0": [0.5, -1],
        "name": ["007", "a b"],
    }
)
SHORT = {"sampling.duration_years": 0.01, "signal_fraction": 1}


def drawn(changes, count=600):
    recipe, rng = load_settings(None, changes).recipe, np.random.default_rng(0)
    return pd.DataFrame([draw_member(recipe, rng, "test", None).keys for _ in range(count)])


def is_uniform(values, low, high):
    return stats.kstest(values, "uniform", (low, high - low)).pvalue > 1e-3


def test_plunging_follows_its_laws_and_is_relativistic_by_default():
    sources = drawn({"population": "plunging", "sampling.duration_years": 2})
    assert is_uniform(np.log(sources.mass_msun), math.log(2e5), math.log(5e6))
    assert is_uniform(sources.plunge_years, 0.2, 3)
    assert is_uniform(np.cos(sources.theta_k), -1, 1)
    assert is_uniform(sources.spin[sources.spin > 0.9], 0.9, 0.998)
    assert (sources.spin > 0.9).mean() == pytest.approx(0.5, abs=0.07)
    assert load_settings(None, {"population": "plunging"}).waveform.family == "kerr"
    assert load_settings(None, {"population": "plunging", "waveform.family": "aak"}).waveform.family == "aak"


def test_a_law_takes_the_place_of_the_populations_own(tmp_path):
    (tmp_path / "law.py").write_text("def tenth(rng, others):\n    return others['source_mass_msun'] / 1e5\n")
    laws = {"source_mass_msun": "log-uniform 1e5 1e6", "spin": 0.7, "redshift": "volume 0 2"}
    sources = drawn({"population": "plunging", "laws": laws | {"compact_mass_msun": f"{tmp_path}/law.py:tenth"}})
    assert ("mass_msun" not in sources, set(sources.spin)) == (True, {0.7})
    np.testing.assert_allclose(sources.compact_mass_msun, sources.source_mass_msun / 1e5)
    z = np.linspace(0, 2, 2001)
    shares = np.cumsum(Planck18.differential_comoving_volume(z).value / (1 + z))
    assert is_uniform(np.interp(sources.redshift, z, shares / shares[-1]), 0, 1)
    assert is_uniform(np.cos(drawn({"laws.theta_s": "isotropic"}).theta_s), -1, 1)


@pytest.mark.parametrize(
    ("laws", "message"),
    [
        ({"mass": 1}, "mass is not one of"),
        ({"spin": "gaussian 0 1"}, "is not a number, uniform"),
        ({"spin": "isotropic"}, "no angle"),
        ({"e0": "log-uniform 0 1"}, "above 0"),
        ({"spin": 2}, "none of 20 draws is a source.*spin"),
        ({"spin": "absent.py:law"}, "cannot import"),
    ],
)
def test_a_law_that_cannot_serve_is_refused(laws, message):
    with pytest.raises(UserError, match=message):
        check_population(load_settings(None, {"laws": laws}).recipe)


def test_distances_and_masses_follow_the_cosmology():
    z = np.array([1e-7, 1e-3, 0.5, 7])
    np.testing.assert_allclose(distance_gpc(z, "WMAP9"), WMAP9.luminosity_distance(z).to_value("Gpc"), rtol=1e-5)
    np.testing.assert_allclose(redshift_at(distance_gpc(z, "WMAP9"), "WMAP9"), z, rtol=1e-6)
    keys = {"spin": 0, "p0": 20, "e0": 0, "y0": 1, "theta_s": 1, "phi_s": 1, "theta_k": 1, "phi_k": 1}
    source = parse_source(keys | {"z": 1, "source_mass_msun": 1e6})
    assert (source.mass_msun, source.distance_gpc) == pytest.approx(
        (2e6, Planck18.luminosity_distance(1).to_value("Gpc"))
    )


def test_a_source_keeps_its_distance_unless_an_snr_is_asked_for():
    far = SHORT | {"laws": {"distance_gpc": "uniform 0.01 0.1", "mass_msun": 1e6, "p0": 15}}
    kept, scaled, cut = (
        Injector(load_settings(None, far | more).recipe) for more in ({}, {"snr": (30, 30)}, {"snr_cut": 12})
    )
    natural = [kept.injection("test", index) for index in range(6)]
    assert all(one.keeps_distance and one.snr == one.whitened.snr for one in natural)
    assert min(one.snr for one in natural) < 12 <= min(cut.injection("test", index).snr for index in range(6))
    assert scaled.injection("test", 0).snr == 30


def write_hdf5(path, compound):
    with h5py.File(path, "w") as file:
        arrays = {name: values.to_numpy("S3" if name == "name" else float) for name, values in ROWS.items()}
        if compound:
            file["sources"] = np.rec.fromarrays(list(arrays.values()), names=list(arrays))
        else:
            file.create_group("sources").update(arrays)


FEW = ROWS.rename(columns={"mass_msun": "m1", "spin": "a", "x0": "xI0", "p0": " P0"})
WRITERS = {
    "csv": lambda path: ROWS.to_csv(path, index=False),
    "few": lambda path: FEW.to_csv(path, sep="\t", index=False),
    "spreadsheet": lambda path: path.write_text(
        "My sources, 2027;;\n\n" + ROWS.to_csv(sep=";", decimal=",", index=False).replace("\n", ";\r\n;;;\r\n"),
        "utf-8-sig",
    ),
    "savetxt": lambda path: path.write_text("# " + ROWS.to_csv(sep=" ", index=False)),
    "parquet": lambda path: ROWS.to_parquet(path),
    "records": lambda path: ROWS.to_json(path, orient="records"),
    "columns": lambda path: path.write_text(json.dumps(ROWS.to_dict("list"))),
    "compound": lambda path: write_hdf5(path, True),
    "datasets": lambda path: write_hdf5(path, False),
}


@pytest.mark.parametrize("how", WRITERS)
def test_a_catalogue_is_the_same_however_it_was_saved(tmp_path, how):
    WRITERS[how](tmp_path / "file")
    catalogue = read_catalogue(tmp_path / "file")
    catalogue.check({})
    assert [catalogue.row(row) for row in range(2)] == ROWS.drop(columns="name").to_dict("records")
    assert catalogue.carried([1, None, 0], ["name"]).to_pydict() == {"catalogue_name": ["a b", None, "007"]}


def test_the_layout_of_babak_et_al(tmp_path):
    """The first row of their model M1 (arXiv:1703.09722), rounded."""
    (tmp_path / "m1.dat").write_text(
        "tPlunge  logmu  logM  ePlunge  nuPlunge  gamPlunge  phiPlunge  costhetaSky  phiSky  cosLambda  alpPlunge  "
        "SMBHspin  costhetaSpin  phiSpin  Zeta  SMBHQuad  SNRI  SNRII  SNR_tot  \n"
        "59579895 -8.6974 2.9417 0.1696 5.5e-4 1.178 5.948 0.3622 5.968 -0.1133 1.331 0.998 -0.9132 0.2755 "
        "8.2735e-23 0 nan nan nan \n"
    )
    catalogue = read_catalogue(tmp_path / "m1.dat")
    expected = {"mass_msun": 3.847e6, "compact_mass_msun": 33.91, "distance_gpc": 19.61, "x_plunge": -0.1133}
    expected |= {"plunge_years": 59579895 / YEAR_S, "theta_s": math.acos(0.3622), "spin": 0.998, "e_plunge": 0.1696}
    assert {name: catalogue.row(0)[name] for name in expected} == pytest.approx(expected, rel=1e-3)
    assert "SNR_tot" in catalogue.extras.column_names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mass_msun,spin,p0,e0,x0\n1e6,0.5,12,0,1\n1e6,fast,12,0,1", "row 2, column spin: 'fast' is not a number"),
        ("mass_msun,spin,p0,e0,x0\n1e6,0.5,12,0,1\n1e6,0.5,12,,1", "row 2, column e0: it has no value"),
        ("mass_msun,spin,p0,e0,x0,m2\n1e6,0.5,12,0,1,", "row 1, column compact_mass_msun"),
        ("mass_msun,spin,p0,e0,x0\n1e6,0.5,12", "row 1, column e0: the row ends"),
        ("mass_msun,spin,p0,e0,x0\n1e6,0,5,12,0,1", "row 1 has 6 cells"),
        ("mass_msun,spin,p0,e0,x0,theta_s\n1e6,0.5,12,0,1,1", "row 1, column phi_s"),
        ("mass_msun,spin,p0,e0,x0,compact_mass\n1e6,0.5,12,0,1,30", "call it compact_mass_msun"),
        ("mass_msun,m1,spin,p0,e0,x0\n1e6,1e6,0.5,12,0,1", "row 1, column m1: another column"),
        ("mass_msun,spin,p0\n", "empty"),
        ("1,2,3\n4,5,6", "no header"),
        ("[1]", "row 1 must be an object"),
    ],
)
def test_a_bad_catalogue_is_named_by_row_and_column(tmp_path, text, message):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(UserError, match=f"bad.csv: .*{message}"):
        check_population(load_settings(None, {"population": str(tmp_path / "bad.csv")}).recipe)


def test_a_datasets_splits_share_no_row_of_a_catalogue_and_a_bad_row_is_listed(tmp_path):
    rows = pd.concat([ROWS[:1]] * 20).assign(spin=[0.999, *[0.5] * 19])
    rows.to_csv(tmp_path / "rows.csv")
    injector = Injector(load_settings(None, SHORT | {"population": str(tmp_path / "rows.csv")}).recipe)
    used = {
        split: {injector.member(split, index).row for index in range(20)} for split in ("train", "validation", "test")
    }
    assert (len(used["train"]), used["validation"], used["test"]) == (16, {8, 18}, {9, 19})
    failure = injector.injection("train", 0).failures[0]
    assert (failure["catalogue_row"], "0.998" in failure["reason"]) == (1, True)
