"""`cluster/slurm.sh` under a real Slurm on one machine: `python cluster/rehearse.py slurm`.

It needs root, and Debian's slurm-wlm, munge and iproute2. Slurm listens on every address, so two nodes and their
controller start in a network namespace that has only loopback.
"""

import contextlib
import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil
from servers import BIN, end_tree, wait_until

import decode_ray
from decode_ray.storage.dataset import Dataset

NEEDS = ("slurmctld", "slurmd", "munged", "unshare", "ip")
_SCRIPT = Path(__file__).with_name("slurm.sh")
_MEMORY_MB, _ROWS = 4000, {"train": 1600, "validation": 200, "test": 0}
_SHORT = ["--config", "paper", "--sampling.duration_years", 0.25, "--resources.audit_signals", 0]
_SMALL = ["--network.hidden_size", 8, "--network.grid_length", 256, "--training.calibration_records", 0, "--epochs", 2]
_CONFIGURATION = """
ClusterName=rehearsal
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-17002] CPUs=2 RealMemory={memory}
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def _said(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout.strip()


@contextlib.contextmanager
def _slurm(folder: Path) -> Iterator[None]:
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    (folder / "munge.key").chmod(0o600)
    (folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=folder, memory=2 * _MEMORY_MB))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    files = {"key-file": "munge.key", "socket": "munge.socket", "pid-file": "munge.pid", "seed-file": "munge.seed"}
    munged = ["munged", "--foreground", "--force", *(f"--{flag}={folder / name}" for flag, name in files.items())]
    with contextlib.ExitStack() as stack, (folder / "slurm.log").open("w") as log:
        for command in (munged, ["slurmctld", "-D"], ["slurmd", "-D", "-N", "node1"], ["slurmd", "-D", "-N", "node2"]):
            stack.callback(end_tree, psutil.Popen(command, stdout=log, stderr=log))
            wait_until((folder / "munge.socket").exists, "munged")
        wait_until(lambda: subprocess.getoutput("sinfo --noheader --format='%D %T'") == "2 idle", "both nodes", 60)
        try:
            yield
        finally:
            _said("scancel", "--user", "root")
            wait_until(lambda: not _said("squeue", "--noheader"), "the jobs to end")


def _submit(*words: object) -> str:
    """The script as users have it, but for its line on GPUs, of which these nodes have none."""
    Path("slurm.sh").write_text(re.sub(r"#SBATCH --gpus.*\n", "", _SCRIPT.read_text()))
    return _said("sbatch", "--parsable", "--cpus-per-task=1", f"--mem={_MEMORY_MB}", "slurm.sh", *words, "--json")


def _state(job: str) -> str:
    return _said("squeue", "--noheader", "--states=all", "--format=%T", "--jobs", job)


def _finish(what: str, job: str) -> dict[str, object]:
    wait_until(lambda: _state(job) not in ("PENDING", "RUNNING", "COMPLETING"), what, 900)
    log = Path(f"slurm-{job}.out").read_text()
    if _state(job) != "COMPLETED":
        sys.exit(f"{log}\n{what} failed")
    print(f"{what}: done", flush=True)
    return dict(json.JSONDecoder().raw_decode(log[log.rindex("\n{\n") + 1 :])[0])


def _check_nodes(jobs: int) -> None:
    """Of the Rays that are running now."""
    commands = [" ".join(one.info["cmdline"] or ()) for one in psutil.process_iter(["cmdline"])]
    stores = [
        int(size) for command in commands for size in re.findall(r"raylet .*--object_store_memory=(\d+)", command)
    ]
    if stores.count(_MEMORY_MB * 2**20 // 4) != 2 * jobs:
        sys.exit(f"the object stores are not a quarter of --mem: {stores}")
    if fixed := {one.laddr.port for one in psutil.net_connections() if one.laddr} & {6379, 8265, 10001}:
        sys.exit(f"a job holds the port {fixed}, which another would need")


def _generate() -> None:
    def grow() -> int:
        before = len(list(Path("data").glob("*/*.parquet")))
        wait_until(lambda: len(list(Path("data").glob("*/*.parquet"))) > before, "a further shard")
        return before

    command = [
        "generate",
        *_SHORT,
        "--out",
        "data",
        *(word for split, rows in _ROWS.items() for word in (f"--{split}", rows)),
    ]
    job = _submit(*command)
    grow()
    _said("scancel", job)
    wait_until(lambda: _state(job) == "CANCELLED", "the job to be cancelled")
    job = _submit(*command)
    grow()
    _said("scontrol", "requeue", job)
    wait_until(lambda: _state(job) == "PENDING", "the job to be requeued")
    _said("scontrol", "update", f"JobId={job}", "StartTime=now")  # Slurm would hold it for two minutes
    result = _finish("generate, cancelled once and requeued once", job)
    if not 0 < int(str(result["new_samples"])) < sum(_ROWS.values()):
        sys.exit("the requeued job did not resume")
    for split, rows in _ROWS.items():
        if [index for part in Dataset.open("data").batches(split, ["index"]) for index in part["index"]] != [
            *range(rows)
        ]:
            sys.exit(f"{split} has lost or doubled rows")


def _train_beside_a_sweep() -> None:
    training = _submit("train", "--data", "data", *_SMALL, "--out", "model", "--workers", 2, "--register", "rehearsal")
    space = ["--trials", 2, "--search.space.hidden_size", 8, 16, "--search.space.grid_length", 256]
    sweep = _submit("tune", "--data", "data", *_SMALL, "--out", "sweep", *space)
    wait_until(lambda: Path("model/run.json").exists() and Path("sweep/sweep.json").exists(), "both jobs", 400)
    if {_state(training), _state(sweep)} != {"RUNNING"}:
        sys.exit("the two jobs did not run side by side")
    _check_nodes(jobs=2)
    _finish("train, on two nodes", training)
    _finish("tune, beside it", sweep)
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{Path.cwd()}/mlflow-{training}/mlflow.db"
    workers = decode_ray.inspect("models:/rehearsal@champion")["notes"]["workers"]
    print(f"The champion in the job's own store was trained on {workers} workers.")


def rehearse_slurm() -> None:
    if os.geteuid():
        sys.exit("slurmd needs root")
    if os.environ.get("DECODE_RAY_NAMESPACE") is None:
        os.execvpe("unshare", ["unshare", "--net", "--uts", *sys.orig_argv], os.environ | {"DECODE_RAY_NAMESPACE": "1"})
    socket.sethostname("localhost")
    _said("ip", "link", "set", "lo", "up")
    _said("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # with 127.0.0.1 alone, glibc resolves nothing for Slurm
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ.pop("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", None)  # it would refuse a second node
    os.environ["DECODE_RAY_VENV"] = str(BIN.parent)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), _slurm(Path(scratch)):
        _generate()
        _train_beside_a_sweep()
