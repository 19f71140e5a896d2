"""What `scripts/setup` asks pip for, and what the images' locks hold."""

import re
import shutil
import subprocess
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.data import REPOSITORY

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
CUDA = re.compile("torch|triton|cuda|nvidia")


def locked(device):
    text = (REPOSITORY / f"deploy/requirements-{device}.txt").read_text()
    assert "://" not in text
    return dict(re.findall(r"^([\w-]+)==(\S+) \\\n +--hash=", text, re.MULTILINE))


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_the_lock_satisfies_the_project(device):
    pins = locked(device)
    wanted = PROJECT["dependencies"] + PROJECT["optional-dependencies"].get(device, [])

    for each in map(Requirement, wanted):
        pin = pins.get(canonicalize_name(each.name))
        assert pin and pin in each.specifier, f"{each} is not locked; run scripts/lock"


def test_nothing_that_serving_on_a_cpu_needs_brings_cuda():
    assert list(filter(CUDA.search, locked("cpu"))) == []
    assert locked("cpu").items() < locked("gpu").items()
    assert f"torch=={locked('gpu')['torch']}" in (REPOSITORY / "scripts/setup").read_text()


@pytest.mark.parametrize(
    ("nvidia_smi", "first"),
    [
        ("exit 127", "--editable ."),
        ("echo No devices found.", "--editable ."),
        ("echo GPU 0: Tesla T4", "torch==2.13.0 --editable .[gpu]"),
    ],
)
def test_torch_is_installed_only_for_a_card_or_for_training(tmp_path, nvidia_smi, first):
    shutil.copytree(REPOSITORY / "scripts", tmp_path / "scripts")
    shutil.copy(REPOSITORY / "pyproject.toml", tmp_path)
    programs = tmp_path / ".venv/bin"
    programs.mkdir(parents=True)
    for name, text in {"python": 'echo "$*" >>asked', "nvidia-smi": nvidia_smi}.items():
        (programs / name).write_text(f"#!/bin/sh\n{text}\n")
        (programs / name).chmod(0o755)

    for words in ([], [], ["--train"], [], ["--train"]):
        command = [tmp_path / "scripts/setup", *words]
        subprocess.run(command, env={"PATH": f"{programs}:/usr/bin:/bin"}, check=True)

    asked = re.findall("install --quiet (.*)", (tmp_path / "asked").read_text())
    assert asked == [first, "torch==2.13.0 --editable .[train]"]
