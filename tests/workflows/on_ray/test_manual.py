"""The manual's Python examples, run as a reader would: page after page, in one folder."""

import re
from pathlib import Path

import pytest
import ray

import decode_ray
from decode_ray.cli import main
from decode_ray.errors import UserError

DOCS = Path(__file__).parents[3] / "docs"
FIRST = ["tutorial.md", "python.md"]  # other pages use the files that these make
PAGES = FIRST + sorted(
    page.name for page in DOCS.glob("*.md") if page.name not in FIRST and "```python" in page.read_text()
)


@pytest.fixture(scope="module")
def folder(cluster, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path := tmp_path_factory.mktemp("manual"))
        yield path
    ray.shutdown()  # `stream` leaves its caller connected, and later tests would then use the cluster unawares


@pytest.fixture(scope="module")
def read(folder):
    """The variables that each page's examples leave. An example that starts with a file's name is that file."""
    pages = {}
    for page in PAGES:
        pages[page] = {}
        for code in re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL):
            if name := re.match(r"# (\w+\.py)\n", code):
                (folder / name[1]).write_text(code)
            else:
                exec(compile(code, page, "exec"), pages[page])
    return pages


def test_the_tutorial_finds_its_source_and_draws_its_pictures(read, folder):
    tutorial = read["tutorial.md"]
    assert (tutorial["verdict"].detected, tutorial["quiet"].detected) == (True, False)
    assert tutorial["window"].unsteady
    shown = re.findall(r"images/(tutorial-\w+\.png)", (DOCS / "tutorial.md").read_text())
    assert sorted(shown) == sorted(path.name for path in folder.glob("tutorial-*.png")) != []


def test_the_source_that_is_given_at_its_plunge_plunges_then(read):
    assert read["physics.md"]["start"]["plunge_years"] == pytest.approx(0.8, rel=1e-6)


def test_a_users_network_and_features_go_through_every_command(read, folder):
    own = read["own-parts.md"]
    assert own["result"]["auc"] > 0.9
    assert {trial["params"]["options.width"] for trial in own["sweep"]["trials"]} == {4, 16}
    assert own["verdict"].detected
    assert decode_ray.inspect("models:/own@champion")["card"]["custom_shape"] == [2, 32]


def test_a_model_runs_its_own_copy_of_the_code_and_only_if_it_is_trusted(read, folder, capfd, monkeypatch):
    import mlflow

    for name in ("my_network.py", "my_features.py"):
        (folder / name).write_text("raise SystemExit('the file that was trained with has been edited')")
    model = "models:/own@champion"
    decode_ray.simulate("noise.h5", settings=read["own-parts.md"]["settings"])
    for command in ("detect noise.h5 --fpr 0.5", "evaluate --data runs/own --out report", "calibrate --out copy"):
        assert main([*command.split(), "--model", model]) == 2
        assert "--trust-code" in capfd.readouterr().err
    assert main(["detect", "noise.h5", "--fpr", "0.5", "--model", model, "--trust-code", "--report", "pages"]) == 0
    with pytest.raises(UserError, match="runs its code"):
        decode_ray.train("runs/own", "runs/other")
    with pytest.raises(UserError, match="DECODE_RAY_TRUST_CODE=1"):
        mlflow.pyfunc.load_model(model)
    monkeypatch.setenv("DECODE_RAY_TRUST_CODE", "1")
    assert mlflow.pyfunc.load_model(model).predict(read["own-parts.md"]["verdict"].features)[0] > 0
    (folder / "runs/own-sweep/network.py").write_text("print('altered')")
    with pytest.raises(UserError, match="altered"):
        decode_ray.load_model("runs/own-sweep", trust_code=True)


def test_the_relativistic_trajectory_goes_back_to_where_it_began(read):
    assert read["kerr.md"]["start"] == pytest.approx([10, 0.4, 0.5], abs=1e-6)


def test_the_tutorials_campaign_accounts_for_its_four_sources(read):
    census = read["tutorial.md"]["census"]
    assert [census[key] for key in ("found", "injected", "below_snr_cut")] == [1, 2, 1]
    assert [failure["row"] for failure in census["failures"]] == [4]


def test_the_tutorials_fit_converges_on_its_source(read):
    fit = read["tutorial.md"]["fit"]
    assert fit["converged"]
    assert (fit["source"]["mass_msun"], fit["source"]["spin"]) == pytest.approx((8e5, 0.9), rel=1e-3)


def test_a_sampler_of_the_users_own_walks_near_the_maximum(read):
    page = read["estimate.md"]
    assert 0 < page["best"].log_likelihood - page["sampler"].get_log_prob()[-1].mean() < 15
