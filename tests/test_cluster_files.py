import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import ray
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from decode_ray.cli.parser import parse

ROOT = Path(__file__).parent.parent


def documents(name):
    return list(yaml.safe_load_all((ROOT / "cluster" / name).read_text()))


@pytest.mark.skipif(shutil.which("shellcheck") is None, reason="needs shellcheck")
def test_shell_scripts_pass_shellcheck():
    checked = subprocess.run(
        ["shellcheck", "run", ".ci/run", "cluster/slurm.sh"], cwd=ROOT, capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stdout


def test_the_launcher_file_meets_rays_schema_and_hides_the_dashboard():
    (config,) = documents("ray-launcher.yaml")
    validate_config(prepare_config(config))
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][0]
    assert all("RAY_AUTH_MODE=token" in config[f"{kind}_start_ray_commands"][0] for kind in ("head", "worker"))


def test_the_kuberay_files_fit_each_other_and_the_command_line():
    (cluster, policy), (job,) = documents("kuberay-cluster.yaml"), documents("kuberay-job.yaml")
    spec, head = cluster["spec"], cluster["spec"]["headGroupSpec"]
    assert spec["rayVersion"].split(".")[:2] == ray.__version__.split(".")[:2]
    assert (spec["authOptions"]["mode"], head["serviceType"], head["enableIngress"]) == ("token", "ClusterIP", False)
    assert job["spec"]["clusterSelector"] == policy["spec"]["podSelector"]["matchLabels"]
    _, script, *flags = shlex.split(job["spec"]["entrypoint"])
    assert (ROOT / "jobs" / Path(script).name).exists()
    assert parse([Path(script).stem, *flags])["out"].startswith("s3://")
