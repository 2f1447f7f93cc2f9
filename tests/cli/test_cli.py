import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import decode_ray
from decode_ray import COMMANDS
from decode_ray.cli import main
from decode_ray.cli.commands import read_command
from decode_ray.cli.parser import SETTING, parse
from decode_ray.config.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_is_a_function_with_its_flags(name, capsys):
    command, parameters = read_command(name), dict(inspect.signature(getattr(decode_ray, name)).parameters)
    assert (parameters.pop("settings", None) is not None) == bool(command.sections)
    with pytest.raises(SystemExit):
        parse([name.replace("_", "-"), "--help"])
    text = capsys.readouterr().out
    assert all(f"--{key.replace('_', '-')}" in text or key == command.positional for key in parameters)


def test_options_are_typed_pairs():
    flags = "--network.options width=8 rate=1.0 --network.options wide=true --search.space.options kind=a,b depth=1,2"
    given = parse(["tune", "--data", "d", "--out", "o", "--network.custom", "net.py:make", *flags.split()])
    settings = Settings().changed({key.removeprefix(SETTING): given[key] for key in given if key.startswith(SETTING)})
    assert repr(settings.network.options) == "{'width': 8, 'rate': 1.0, 'wide': True}"
    assert settings.search.space.options == {"kind": ("a", "b"), "depth": (1, 2)}


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("generate", "--out"),
        ("generate --out x --train -1", "counts.train"),
        ("generate --out x --snr 9 1", "snr"),
        ("generate --out x --engine slow", "engine"),
        ("generate --out x --trian 5", "--trian"),
        ("generate --out x --config missing.yaml", "missing.yaml"),
        ("generate --out x --instrument.orbit nowhere.h5", "nowhere.h5"),
        ("generate --out x --train 0 --validation 0 --test 0", "all 0"),
        ("generate --out x --prior.log10_mass_msun 4 5", "start it at 4.68"),
        ("generate --out x --prior.log10_mass_msun 9 10", "end it at 9.01"),
        ("generate --out x --config paper --config demo", "--config is given twice"),
        ("generate --out x --train true", "counts.train"),
        ("calibrate --model pretrained:default", "--out"),
        ("calibrate --model m --records 2.5", "whole number"),
        ("robustness --cases windy", "windy"),
        ("generate --out x --waveform teukolsky", "not one of aak, ak, custom, few:MODEL, kerr, krz"),
        ("generate --out x --features.custom nowhere.py:f", "nowhere.py"),
        ("train --data d --out x --network.options width", "NAME=VALUE"),
        ("train --data nowhere --out x", "nowhere"),
        ("train --data d --out x --register a/b", "--register"),
        ("evaluate --model m --data nowhere --out x", "nowhere"),
        ("detect a.h5 --model pretrained:best", "pretrained:best"),
        ("detect a.h5 --model models:/nobody@champion", "nobody"),
        ("detect a.h5 --fpr 0", "--fpr"),
        ("detect a.h5 --model pretrained:tracks --fpr 1e-9", "resolve"),
        ("detect a.h5 --model pretrained:tracks --fpr 1e-4", "--records 23025 --out"),
        ("simulate --out x.h5 --no-noise", "--source"),
        ("inspect nowhere", "nowhere"),
        ("benchmark --only everything", "everything"),
    ],
)
def test_a_mistake_exits_2_and_is_named(arguments, named, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")  # it would be the error, had Ray been tried first
    assert main(arguments.split()) == 2
    out, err = capfd.readouterr()
    assert (out, len(err.splitlines())) == ("", 1)
    assert named in err


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("from decode_ray.cli import main", ["numpy", "torch", "ray", "mlflow"]),
        ("from decode_ray import simulate, inspect", ["torch", "ray", "mlflow", "matplotlib"]),
        ("from decode_ray import detect", ["ray", "mlflow", "matplotlib", "few", "sklearn"]),
        ("import decode_ray.distributed.generator", ["torch", "mlflow"]),
    ],
)
@pytest.mark.slow
def test_light_commands_import_nothing_heavy(statement, absent):
    script = f"import sys; {statement}; print([name for name in {absent} if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_commands_parse_and_links_lead_somewhere(page):
    text = page.read_text().replace("\\\n", " ")
    for line in re.findall(r"^(?:\./run )?decode-ray (.*)$", text, re.MULTILINE):
        given = parse(shlex.split(line.split(" > ")[0], comments=True))
        Settings().changed(
            {key.removeprefix(SETTING): value for key, value in given.items() if key.startswith(SETTING)}
        )
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--seed 010", 10),
        ("--seed 008", 8),
        ("--seed 9007199254740993", 2**53 + 1),
        ("--train 0100", 100),
        ("--train 1e3", 1000),
        ("--prior.y0 -1e-1 1", [-0.1, 1]),
        ("--prior.y0 -1 -.5", [-1, -0.5]),
    ],
)
def test_numbers_are_decimal(flags, expected):
    given = parse(["generate", "--out", "x", *flags.split()])
    assert [value for key, value in given.items() if key.startswith(SETTING)] == [expected]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_reader_that_leaves_early_is_no_crash(flags):
    reading, writing = os.pipe()
    os.close(reading)
    words = [sys.executable, "-m", "decode_ray", "inspect", "pretrained:paper", *flags]
    finished = subprocess.run(words, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (finished.returncode, finished.stderr) == (141, "")
