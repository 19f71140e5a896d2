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
import yaml

from oddframe.service.config.sharing import share
from support.dashboard import dashboard_queries
from support.data import REPOSITORY
from support.programs import free_port, listening, program, wait_for
from support.service import clean_environment, running

ROLES = ("api", "inference", "ingest")
OTHERS = ("redis", "prometheus", "grafana")
SECRETS = ("admin", "metrics", "redis", "grafana")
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
        (folder / "deploy" / "oddframe.yml").chmod(0o600)
        (folder / "config").mkdir()
        for volume in SECRETS:
            (folder / f"{volume}-secret").mkdir()
        scrape = folder / "deploy" / "prometheus" / "prometheus.yml"
        config = yaml.safe_load(self.local("prometheus", scrape.read_text()).replace("10s", "1s"))
        # What the engine's DNS would answer.
        [job] = config["scrape_configs"]
        [lookup] = job.pop("dns_sd_configs")
        assert f"ODDFRAME_PORT={lookup['port']}" in instructions("ENV")[-1]
        job["static_configs"] = [
            {"targets": [f"127.0.0.1:{self.ports[name]}"], "labels": {"__meta_dns_name": name}}
            for name in lookup["names"]
        ]
        scrape.write_text(yaml.safe_dump(config))

    def local(self, name, text):
        mounts = {"/data": f"{name}-data", "/cache": f"{name}-cache"}
        mounts |= {each["target"]: each["source"] for each in self.services[name]["volumes"]}
        targets = rf"(?<![\w/])({'|'.join(mounts)})\b"
        text = re.sub(targets, lambda it: str(self.folder / mounts[it[1]]), text)
        hosts = rf"\b({'|'.join(self.services)}):\d+"
        text = re.sub(hosts, lambda it: f"127.0.0.1:{self.ports[it[1]]}", text)
        text = re.sub(
            r"(?<![\w/-])(?<!port: )(6379|8000|9090)$", str(self.ports[name]), text, flags=re.M
        )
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

    def ask(self, route, **params):
        url = f"http://127.0.0.1:{self.ports['prometheus']}/api/v1/{route}"
        return httpx.get(url, params=params, trust_env=False, timeout=30)

    def query(self, expression):
        time.sleep(0.02)
        reply = self.ask("query", query=expression)
        return reply.json()["data"]["result"] if reply.is_success else []


def test_every_service_runs_with_no_manual_step(tmp_path):
    stack = Stack(tmp_path)
    assert not stack.healthy("api")
    with ExitStack() as processes:
        for name in ("secrets", "config"):
            assert processes.enter_context(stack.start(name)).process.wait(60) == 0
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
        rules = yaml.safe_load((REPOSITORY / "deploy/prometheus/rules.yml").read_text())
        [loaded] = stack.ask("rules").json()["data"]["groups"]
        assert len(loaded["rules"]) == len(rules["groups"][0]["rules"])
        # These have a series only once a receiver is set up or a stream has had trouble.
        occasional = re.compile("notifications|> 0")
        for query in dashboard_queries():
            if not occasional.search(query):
                wait_for(lambda query=query: stack.query(query), 60)

        # `--scale`: a further replica has the same volumes.
        stack.ports |= {name: free_port() for name in ("inference", "ingest")}
        for name in ("inference", "ingest"):
            services[f"{name}-2"] = processes.enter_context(stack.start(name))
        for name in ("inference", "ingest"):
            services[f"{name}-2"].wait_until("/readyz", 90)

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
        secrets = {stack.secret(f"{name}-secret") for name in SECRETS}
        assert [secret in logs for secret in secrets] == [False] * 4


def test_only_loopback_ports_are_published_and_redis_has_none(tmp_path):
    services = compose_config(tmp_path, "docker-compose.yml")

    published = {(name, p["host_ip"]) for name, s in services.items() for p in s.get("ports", [])}
    assert published == {(name, "127.0.0.1") for name in ("api", "prometheus", "grafana")}
    assert "admin-secret" not in json.dumps([services[n] for n in services if n in OTHERS])


def test_grafana_gets_a_generated_password_and_finds_its_files(tmp_path):
    stack = Stack(tmp_path)
    variables = stack.services["grafana"]["environment"]
    provisioning = Path(stack.local("grafana", "/etc/grafana/provisioning"))
    [source] = yaml.safe_load(next(provisioning.glob("datasources/*")).read_text())["datasources"]
    [provider] = yaml.safe_load(next(provisioning.glob("dashboards/*")).read_text())["providers"]

    password = variables["GF_SECURITY_ADMIN_PASSWORD__FILE"]
    assert password in stack.services["secrets"]["command"]
    assert stack.local("grafana", password) == stack.local("secrets", password)
    assert str(Path(password).parent) in instructions("RUN")[-1].split()
    assert stack.local("grafana", source["url"]).endswith(f":{stack.ports['prometheus']}")
    home = Path(stack.local("grafana", variables["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]))
    assert list(Path(stack.local("grafana", provider["options"]["path"])).iterdir()) == [home]


def test_the_gpu_override_gives_the_gpu_to_the_workers_alone(tmp_path):
    plain = compose_config(tmp_path, "docker-compose.yml")
    gpu = compose_config(tmp_path, "docker-compose.yml", "docker-compose.gpu.yml")

    assert {name for name in plain if plain[name] != gpu[name]} == {"inference", "ingest"}
    [decoder] = gpu["ingest"]["deploy"]["resources"]["reservations"]["devices"]
    assert "video" in decoder["capabilities"]
    [device] = gpu["inference"]["deploy"]["resources"]["reservations"]["devices"]
    assert (device["driver"], gpu["inference"]["build"]["args"]) == ("nvidia", {"DEVICE": "gpu"})


def test_the_image_is_not_root_and_its_context_holds_what_it_copies():
    kept = re.findall(r"^!(.*)", (REPOSITORY / ".dockerignore").read_text(), re.MULTILINE)
    copies = [line.split()[:-1] for line in instructions("COPY") if "--from" not in line]

    assert instructions("USER") == ["10001"]
    copied = {name.replace("$DEVICE", it) for n in copies for name in n for it in ("cpu", "gpu")}
    assert copied == set(kept)
    assert all((REPOSITORY / name).exists() for name in kept)


def test_the_roles_reach_the_host_and_only_the_copying_of_the_config_is_root(tmp_path):
    services = compose_config(tmp_path, "docker-compose.yml")

    for role in ROLES:
        assert services[role]["extra_hosts"] == ["host.docker.internal=host-gateway"]
        assert services[role]["depends_on"]["config"]["condition"].endswith("successfully")
        assert not {"user", "cap_add"} & set(services[role])
    assert services["config"]["network_mode"] == "none"


def test_private_files_are_copied_for_the_roles_and_the_rest_is_linked(tmp_path):
    source, view = tmp_path / "deploy", tmp_path / "view"
    for folder in (source, source / "thefts", view):
        folder.mkdir()
    source.chmod(0o755)
    for name, mode in {"oddframe.yml": 0o600, "yard.mp4": 0o644, "gone": 0o600}.items():
        (source / name).write_text(name)
        (source / name).chmod(mode)
    share(source, view)
    (source / "gone").unlink()
    (source / "oddframe.yml").write_text("edited")

    share(source, view)

    linked = {path.name: path.is_symlink() for path in view.iterdir()}
    assert linked == {"oddframe.yml": False, "yard.mp4": True, "thefts": True}
    assert (view / "oddframe.yml").read_text() == "edited"
    assert (view / "oddframe.yml").stat().st_mode & 0o777 == 0o640
