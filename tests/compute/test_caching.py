import subprocess
import sys

import pytest

KERNEL = """
import numpy as np
from decode_ray.compute.kernels import kernel
from middle import SHIFT, outer

@kernel
def fill(values):
    values[0] = outer(values[0]) + SHIFT

fill(1, values := np.ones(1))
print(values[0], sum(fill.on_cpu.stats.cache_hits.values()))
"""
HELPER = "from decode_ray.compute.kernels import helper\n{}\n@helper\ndef {}(x):\n    return {}\n"


@pytest.mark.slow
def test_compiled_code_is_kept_until_a_helper_or_a_number_from_another_file_changes(tmp_path):
    (tmp_path / "main.py").write_text(KERNEL)
    (tmp_path / "middle.py").write_text(
        HELPER.format("from inner import inner\nfrom shift import SHIFT", "outer", "inner(x)")
    )

    def run(factor, shift):
        (tmp_path / "inner.py").write_text(HELPER.format("", "inner", f"{factor} * x"))
        (tmp_path / "shift.py").write_text(f"SHIFT = {shift}")
        return subprocess.check_output([sys.executable, "-B", tmp_path / "main.py"], text=True).split()

    assert [run(2, 0), run(2, 0), run(3, 0), run(3, 1)] == [["2.0", "0"], ["2.0", "1"], ["3.0", "0"], ["4.0", "0"]]
