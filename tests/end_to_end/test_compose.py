"""The compose file's services as processes, with only their paths and addresses replaced."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import redis

from support.data import REPOSITORY
from support.programs import free_port, listening, program, wait_for
from support.service import clean_environment, running

ROLES = ("api", "inference", "ingest")
DOCKERFILE = (REPOSITORY / "Dockerfile").read_text().replace("\\\n", "")


def compose_config(folder, *files):
    """Read from a copy, so that a developer's own .env plays no part."""
    for name in files:
        shutil.copy(REPOSITORY / name, folder)
    command = [program("docker-compose"), *(f"--file={name}" for name in files)]
    command += ["config", "--format=json"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    return json.loads(result.stdout)["services"]


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


class Stack:
    """Stands in for the container engine: each service sees only its own mounts."""

    def __init__(self, folder):
        self.folder = folder
        self.services = compose_config(folder, "docker-compose.yml")
        self.ports = {name: free_port() for name in self.services}
        shutil.copytree(REPOSITORY / "deploy", folder / "deploy")
        for volume in ("admin-secret", "metrics-secret", "redis-secret"):
            (folder / volume).mkdir()
        scrape = folder / "deploy" / "prometheus" / "prometheus.yml"
        scrape.write_text(self.local("prometheus", scrape.read_text()).replace("10s", "1s"))

    def local(self, name, text):
        mounts = {"/data": f"{name}-data", "/cache": f"{name}-cache"}
        mounts |= {each["target"]: each["source"] for each in self.services[name]["volumes"]}
        targets = rf"(?<![\w/])({'|'.join(mounts)})\b"
        text = re.sub(targets, lambda it: str(self.folder / mounts[it[1]]), text)
        hosts = rf"\b({'|'.join(self.services)}):\d+"
        text = re.sub(hosts, lambda it: f"127.0.0.1:{self.ports[it[1]]}", text)
        text = re.sub(r"(?<![\w/-])(6379|8000|9090)$", str(self.ports[name]), text, flags=re.M)
        text = text.replace("-p 6379", f"-p {self.ports[name]}")
        return text.replace("0.0.0.0", "127.0.0.1").replace("$$", "$")

    def environment(self, name):
        image = dict(pair.split("=") for pair in shlex.split(instructions("ENV")[-1]))
        variables = image | self.services[name].get("environment", {})
        variables = {key: self.local(name, value) for key, value in variables.items()}
        programs = [Path(sys.executable).parent, program("redis-server").parent, os.environ["PATH"]]
        # The model cache starts empty, and this test is not about the download.
        offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": self.folder / "hub", "HF_HUB_CACHE": None}
        return variables | offline | {"PATH": os.pathsep.join(map(str, programs))}

    def start(self, name):
        entry = [program("prometheus")] if name == "prometheus" else []
        command = entry + [self.local(name, word) for word in self.services[name]["command"]]
        return running(command, self.ports[name], self.folder, **self.environment(name))

    def healthy(self, name):
        if check := self.services[name].get("healthcheck"):
            command = ["sh", "-c", self.local(name, check["test"][1])]
        else:
            command = json.loads(instructions("HEALTHCHECK")[0].partition("CMD")[2])
        environment = clean_environment(**self.environment(name))
        return subprocess.run(command, env=environment, capture_output=True).returncode == 0

    def secret(self, volume):
        [file] = (self.folder / volume).glob("[!.]*")
        return file.read_text().strip()

    def query(self, expression):
        time.sleep(0.2)
        url = f"http://127.0.0.1:{self.ports['prometheus']}/api/v1/query"
        reply = httpx.get(url, params={"query": expression}, trust_env=False, timeout=30)
        return reply.json()["data"]["result"] if reply.is_success else []


def test_every_service_runs_with_no_manual_step(tmp_path):
    stack = Stack(tmp_path)
    assert not stack.healthy("api")
    with ExitStack() as processes:
        assert processes.enter_context(stack.start("secrets")).process.wait(60) == 0
        services = {
            name: processes.enter_context(stack.start(name))
            for name in ("redis", *ROLES, "prometheus")
        }
        wait_for(lambda: all(listening(each.port) for each in services.values()), 90)
        for name in ("redis", *ROLES):
            wait_for(lambda name=name: stack.healthy(name), 60)

        api = services["api"]
        api.token = stack.secret("admin-secret")
        wait_for(lambda: time.sleep(0.2) or api.items("cameras/demo/scores"), 60)
        wait_for(lambda: len(stack.query("up == 1")) == 3, 60)
        [scored] = wait_for(lambda: stack.query("oddframe_clips_scored_total > 0"), 60)
        assert (scored["metric"]["camera"], scored["metric"]["role"]) == ("demo", "inference")

        api.token = stack.secret("metrics-secret")
        assert api.get("/api/v1/cameras").status_code in (401, 403)
        address = {"host": "127.0.0.1", "port": stack.ports["redis"], "protocol": 2}
        with pytest.raises(redis.AuthenticationError):
            redis.Redis.from_url("redis://", **address).ping()
        with redis.Redis(**address, password=stack.secret("redis-secret")) as client:
            config = client.config_get("*")
        assert (config["save"], config["appendonly"]) == ("", "no")
        assert int(config["maxmemory"]) > 0

        assert [services[name].stop() for name in reversed(ROLES)] == [0, 0, 0]
        logs = "".join(each.log for each in services.values())
        secrets = {stack.secret(f"{name}-secret") for name in ("admin", "metrics", "redis")}
        assert [secret in logs for secret in secrets] == [False] * 3


def test_only_loopback_ports_are_published_and_redis_has_none(tmp_path):
    services = compose_config(tmp_path, "docker-compose.yml")

    published = {(name, p["host_ip"]) for name, s in services.items() for p in s.get("ports", [])}
    assert published == {("api", "127.0.0.1"), ("prometheus", "127.0.0.1")}
    assert "admin-secret" not in json.dumps([services["prometheus"], services["redis"]])


def test_the_gpu_override_changes_inference_alone(tmp_path):
    plain = compose_config(tmp_path, "docker-compose.yml")
    gpu = compose_config(tmp_path, "docker-compose.yml", "docker-compose.gpu.yml")

    assert [name for name in plain if plain[name] != gpu[name]] == ["inference"]
    [device] = gpu["inference"]["deploy"]["resources"]["reservations"]["devices"]
    assert (device["driver"], gpu["inference"]["build"]["args"]) == ("nvidia", {"DEVICE": "gpu"})


def test_the_image_is_not_root_and_its_context_holds_what_it_copies():
    kept = re.findall(r"^!(.*)", (REPOSITORY / ".dockerignore").read_text(), re.MULTILINE)
    copies = [line.split()[:-1] for line in instructions("COPY") if "--from" not in line]

    assert instructions("USER") == ["10001"]
    assert sorted(name for names in copies for name in names) == sorted(kept)
    assert all((REPOSITORY / name).exists() for name in kept)


@pytest.mark.parametrize(("device", "torch"), [("cpu", []), ("gpu", ["torch==2.13.0"])])
def test_only_the_gpu_image_installs_torch(device, torch):
    command = [sys.executable, "deploy/requirements.py", device]

    lines = subprocess.check_output(command, cwd=REPOSITORY, text=True).splitlines()

    assert [line for line in lines if line.startswith("torch")] == torch
    assert any(line.startswith("onnxruntime") for line in lines)
