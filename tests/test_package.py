"""The package as a library."""

import ast
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import decode_ray

PACKAGE = Path(decode_ray.__file__).parent


def test_editors_see_every_name_that_is_exported():
    tree = ast.parse((PACKAGE / "__init__.py").read_text())
    (block,) = (node for node in tree.body if isinstance(node, ast.If))
    seen = {alias.name: statement.module for statement in block.body for alias in statement.names}
    assert sorted(seen) == dir(decode_ray)
    assert all(getattr(decode_ray, name).__module__.startswith(module) for name, module in seen.items())


@pytest.mark.parametrize("name", decode_ray.__all__)
def test_each_function_documents_its_arguments(name):
    exported = getattr(decode_ray, name)
    arguments = inspect.signature(exported).parameters if inspect.isfunction(exported) else []
    assert exported.__doc__
    assert [argument for argument in arguments if f"{argument}: " not in exported.__doc__] == []


def test_the_private_parts_of_libraries_are_used_in_one_file_each():
    private = re.compile(r"\b(ray|torch|cupyx?)(\.\w+)*\._[a-z]|\bray\.train\.v2")
    users = {str(path.relative_to(PACKAGE)) for path in PACKAGE.rglob("*.py") if private.search(path.read_text())}
    assert users == {"distributed/internals.py", "compute/kernels.py"}


def test_the_private_parts_of_cupy_are_where_the_kernels_expect_them():
    pytest.importorskip("cupy")
    from decode_ray.compute.normals import _box_muller

    assert _box_muller.on_gpu is not None


def run(script, **options):
    plain = {name: os.environ[name] for name in ("PATH", "HOME", "PYTHONPATH") if name in os.environ}
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=plain, **options)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout.splitlines()[-1])


@pytest.mark.slow
def test_calling_it_leaves_the_callers_environment_and_allocator_alone(tmp_path):
    script = """
import json, os, signal
before = dict(os.environ)
from decode_ray.compute import memory
memory._LIBC = type("Guard", (), {"malloc_trim": lambda *_: 0})()  # it has no mallopt
import decode_ray
counts = {"train": 4, "validation": 0, "test": 4}
settings = decode_ray.load_settings("paper", {"counts": counts, "resources": {"audit_signals": 0, "workers": 1}})
decode_ray.generate("data", settings)
decode_ray.evaluate("pretrained:paper", "data", "report")
changed = sorted(os.environ.items() ^ before.items())
from decode_ray.config.settings import Network, Training
from decode_ray.detection.networks.tcn import TCN
from decode_ray.detection.step import Step
Step(TCN(Network(input="spectrum", blocks=1), (2, 8)), Training())
print(json.dumps([changed, signal.getsignal(signal.SIGTERM) == signal.SIG_DFL]))
"""
    assert run(script, cwd=tmp_path) == [[], True]


PARTS = {
    "physics/waveforms/tone.py": """
import numpy as np
from decode_ray.physics.strain.forms import SampledStrain
def waveform(source, duration_s, simulation):
    return SampledStrain(1e-21 * np.exp(1j * np.arange(duration_s // 10) / 7), 10, 0.003)
""",
    "physics/instruments/small.py": """
from decode_ray.physics.instruments.lisa import noise_shapes
DESIGN = {"arm_length_m": 1e9, "oms_noise_m": 1e-11, "acceleration_noise_m_s2": 1e-15}
def orbits(instrument, duration_s):
    from decode_ray.physics.orbits import heliocentric
    return heliocentric(instrument, duration_s, 1.0)
""",
    "physics/populations/twins.py": """
from decode_ray.physics.prior import draw_source
def check(recipe): pass
def draw(recipe, rng, for_training):
    return draw_source(recipe.prior, rng).changed({"mass_msun": 123456})
""",
    "features/sets/head.py": """
VERSION, FILE = 1, None
def file(features): return None
def shapes(preprocessing): return {"head": (2, 5)}
def compute(white, preprocessing, columns): return {"head": white[:, :5]}
def frequencies_hz(preprocessing, length): return None
""",
    "detection/networks/linear.py": """
from torch import nn
from decode_ray.detection.networks.custom import Wrapped
SEARCHED = ()
def fault(settings, shape): return None
def build(settings, shape, files):
    return Wrapped(nn.Sequential(nn.Flatten(), nn.Linear(shape[0] * shape[1], 1)), settings.input, shape)
""",
}


@pytest.mark.slow
def test_a_new_part_of_each_kind_is_one_new_file(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "decode_ray")
    for name, text in PARTS.items():
        (tmp_path / "decode_ray" / name).write_text(text)
    script = """
import json, torch, decode_ray
from decode_ray.detection.networks import family_of
from decode_ray.features.samples import SampleMaker
parts = {"waveform.family": "tone", "instrument.name": "small", "population": "twins", "features.further": ["head"]}
network = {"family": "linear", "input": "head"}
settings = decode_ray.load_settings("paper", parts | {"network": network, "sampling.duration_years": 0.01})
row = SampleMaker(settings.recipe).row("test", 0)[0]
scores = family_of(settings.network).build(settings.network, (2, 5), ()).score(torch.tensor(row["head"])[None])
print(json.dumps([settings.instrument.arm_length_m, row["mass_msun"], row["relative_amplitude"] > 1, scores.shape]))
"""
    assert run(script, cwd=tmp_path) == [1e9, 123456, True, [1]]
