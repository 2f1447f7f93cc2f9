"""Running the command line as a real process, and reading what it wrote."""

import json
import math
import subprocess
import sys

import psutil
import pyarrow.dataset

from cluster.servers import wait_until

SHORT = ["--config", "paper", "--sampling.duration_years", 0.01, "--snr", 100, 200, "--resources.audit_signals", 0]
TINY = {
    "network": {"hidden_size": 8, "grid_length": 1024},
    "training": {"epochs": 3, "batch_size": 16, "learning_rate": 0.003, "calibration_records": 0},
}


def flags(settings):
    return [
        word
        for section, values in settings.items()
        for key, value in values.items()
        for word in (f"--{section}.{key}", value)
    ]


def start(*arguments, prefix=(), **options):
    words = [*prefix, sys.executable, "-m", "decode_ray", *arguments, "--json"]
    return psutil.Popen(list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def finish(process, status=0):
    """Its JSON result, or if it is to fail, its message."""
    out, err = process.communicate()
    assert process.returncode == status, err
    assert "Traceback" not in err
    return err if status else json.loads(out)


def when(process, condition):
    wait_until(lambda: condition() or process.poll() is not None, "the run to get that far", math.inf)
    assert process.poll() is None, process.communicate()[1]


def actors(title):
    """The Ray processes that this session started, by their title."""
    found = psutil.process_iter(["cmdline"])
    return [p for p in found if title in " ".join(p.info["cmdline"] or ()) and psutil.Process() in p.parents()]


def rows(dataset, split):
    """As plain pyarrow reads them."""
    table = pyarrow.dataset.dataset(f"{dataset}/{split}").to_table()
    return table.take(table["index"].to_numpy().argsort())
