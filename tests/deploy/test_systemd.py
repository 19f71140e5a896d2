"""The systemd unit, and its service at a site with no internet."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import psutil
import pytest

from oddframe.models.backbones.hub import MODELS
from oddframe.models.core.settings import DEFAULT_SEARCH_MODEL
from support.data import REPOSITORY
from support.programs import free_port, program, wait_for
from support.service import TOKEN, oddframe, running

UNIT = REPOSITORY / "deploy/systemd/oddframe.service"


def setting(name):
    return " ".join(re.findall(rf"^{name}=(.*)", UNIT.read_text(), re.MULTILINE)).split()


def analyze(*arguments):
    command = [program("systemd-analyze"), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@cache
def system_calls(name):
    if not name.startswith("@"):
        return {name}
    lines = analyze("syscall-filter", name).stdout.splitlines()[1:]
    members = [line.strip() for line in lines if line.strip() and "#" not in line]
    return set().union(*map(system_calls, members))


def test_systemd_finds_no_mistake_and_little_exposure(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/oddframe", sys.prefix))

    verified = analyze("verify", unit)
    rated = analyze("security", "--offline=true", "--threshold=20", unit)

    assert (verified.returncode, UNIT.name in verified.stderr) == (0, False), verified.stderr
    assert rated.returncode == 0, rated.stdout


@pytest.fixture
def gathered(tmp_path):
    done = oddframe("models", folder := tmp_path / "models")
    assert done.returncode == 0, done.stderr
    assert [name for name in MODELS if name not in done.stderr] == [DEFAULT_SEARCH_MODEL]
    yield folder
    # pytest would keep the gigabyte.
    shutil.rmtree(folder)


def test_gathered_models_serve_with_no_hub_and_within_the_units_filters(gathered, tmp_path):
    assert not any(path.is_symlink() for path in gathered.rglob("*"))

    allowed = set()
    for group in setting("SystemCallFilter"):
        calls = system_calls(group.lstrip("~"))
        allowed = allowed - calls if group.startswith("~") else allowed | calls
    # SQLite gives its files to the database's owner, but only when it runs as root.
    untraced = (allowed | {"fchown"} if os.geteuid() == 0 else allowed) - {"socket", "socketpair"}
    trace = ["-f", "--seccomp-bpf", "-o", "calls", "-e", f"trace=!?{',?'.join(untraced)}"]
    cameras = {"one": {"url": "demo:"}, "two": {"url": "demo:"}}
    (tmp_path / "site.yml").write_text(json.dumps({"processes": 2, "cameras": cameras}))
    path, *arguments = shlex.split(" ".join(setting("ExecStart")))
    command = [program("strace"), *trace, Path(sys.executable).with_name(Path(path).name)]
    variables = {
        "HF_HOME": gathered,
        "HF_HUB_CACHE": None,
        "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}",
        "ODDFRAME_CONFIG": "site.yml",
        "ODDFRAME_OBJECT_MODEL": None,
        "ODDFRAME_PORT": (port := free_port()),
        "ODDFRAME_TOKEN": TOKEN,
    }
    with running([*command, *arguments], port, tmp_path, **variables) as service:
        service.wait_until("/readyz", 180)

        def all_score():
            time.sleep(0.2)
            scores = [service.items(f"cameras/{name}/scores") for name in cameras]
            return all(len({score["detector"] for score in each}) == 3 for each in scores)

        wait_for(all_score, 120)
        assert "The object detector runs in" in service.log
        [first] = psutil.Process(service.process.pid).children()
        first.send_signal(signal.SIGTERM)
        assert service.process.wait(60) == 0

    calls = re.findall(r"^\d+ +(\w+)\((\w*)", (tmp_path / "calls").read_text(), re.MULTILINE)
    assert {name for name, _ in calls} == {"socket", "socketpair"}
    assert {family for _, family in calls} <= set(setting("RestrictAddressFamilies"))
