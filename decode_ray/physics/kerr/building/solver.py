"""Whether pybhpt can be used on this machine."""

import functools
import importlib.util
import subprocess
import sys


@functools.cache
def pybhpt_fault() -> str | None:
    """It is tried in another process, since its wheels crash a CPU without AVX-512 as they load."""
    if importlib.util.find_spec("pybhpt") is None:
        return "needs pybhpt, which is under the GPL: install decode-ray[tables] on every node"
    if subprocess.run([sys.executable, "-c", "import cybhpt_full"], capture_output=True).returncode:
        return (
            "needs pybhpt, whose wheels need a CPU with AVX-512. Install GSL and Boost, and build it here: "
            "pip install --force-reinstall --no-deps --no-binary pybhpt pybhpt"
        )
    return None
