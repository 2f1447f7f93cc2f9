"""The distributed path on one machine: `python cluster/rehearse.py`. It needs SeaweedFS's `weed` on the PATH.

Two Ray nodes, an MLflow server and an S3 server start on loopback. Generation, two-worker training, a sweep and an
evaluation go through `ray job submit`, and the worker node is taken away in the middle of the generation.

`python cluster/rehearse.py slurm` rehearses `slurm.sh` in its place.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import psutil
from rehearse_slurm import NEEDS, rehearse_slurm
from servers import free_port, mlflow_server, ray_cluster, s3_server, submit, wait_until

import decode_ray
from decode_ray.storage.dataset import Dataset
from decode_ray.storage.folder import Folder

ROWS = {"train": 1200, "validation": 200, "test": 400}
NODE = {"num_cpus": 1, "object_store_memory": 2**28}
SMALL = ["--network.hidden_size", 16, "--network.grid_length", 1024, "--training.learning_rate", 0.002]
SMALL += ["--training.calibration_records", 20, "--epochs", 3]


def finish(what: str, job: psutil.Popen) -> str:
    log = job.communicate()[0]
    if job.returncode:
        sys.exit(f"{log}\n{what} failed")
    print(f"{what}: done", flush=True)
    return str(log)


def main() -> None:
    if shutil.which("weed") is None:
        sys.exit("weed is not on the PATH: install seaweedfs, from conda-forge for example")
    with (
        tempfile.TemporaryDirectory() as scratch,
        s3_server(Path(scratch)) as bucket,
        mlflow_server(Path(scratch), free_port()),
        ray_cluster(head_cpus=1, jobs=True) as cluster,
    ):
        data, worker = f"{bucket}/data", cluster.add_node(**NODE)
        counts = [word for split, rows in ROWS.items() for word in (f"--{split}", rows)]
        job = submit(cluster, "generate", "--config", "paper", "--out", data, *counts, "--resources.audit_signals", 1)
        wait_until(lambda: len(Folder.at(data).sizes()) > 4 or job.poll() is not None, "the first shards")
        cluster.remove_node(worker, allow_graceful=False)
        if "starts again" not in finish("generate, losing a node", job):
            sys.exit("the generation did not notice the loss of its node")
        for split, rows in ROWS.items():
            indices = [int(index) for part in Dataset.open(data).batches(split, ["index"]) for index in part["index"]]
            if indices != list(range(rows)):
                sys.exit(f"{split} has lost or doubled rows")

        cluster.add_node(**NODE)
        fitting = ["--data", data, "--register", "rehearsal", *SMALL]
        finish("train, on two nodes", submit(cluster, "train", *fitting, "--out", f"{bucket}/model", "--workers", 2))
        space = ["--trials", 3, "--search.space.hidden_size", 8, 16, "--search.space.grid_length", 1024]
        finish("tune", submit(cluster, "tune", *fitting, "--out", f"{bucket}/sweep", *space))
        subject = ["--model", "models:/rehearsal@champion", "--data", data, "--out", f"{bucket}/report"]
        finish("evaluate", submit(cluster, "evaluate", *subject))
        metrics = Folder.at(f"{bucket}/report").read_json("metrics.json")
        workers = decode_ray.inspect(f"{bucket}/model")["notes"]["workers"]
        print(f"Trained on {workers} workers. The champion's AUC is {metrics['auc']:.3f}.")


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["slurm"]):
        sys.exit(__doc__)
    if missing := [name for name in NEEDS if sys.argv[1:] and not shutil.which(name)]:
        sys.exit(f"{missing[0]} is not on the PATH: install slurm-wlm, munge and iproute2")
    (rehearse_slurm if sys.argv[1:] else main)()
