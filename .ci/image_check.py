"""Runs docker-compose.yml's services in the image until a camera alerts, and every command.

`.ci/image` starts it in a network with only a loopback, so the models come from what
`oddframe models` gathered. It needs only the standard library.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from urllib.request import ProxyHandler, Request, build_opener

WORK = Path(sys.argv[1])
HOST_USER, IMAGE_USER = 1000, 10001
# What the engine would make of `host-gateway`.
GATEWAY = "127.0.0.2"
# The services share one network here.
PORTS = {"api": 8000, "ingest": 8001, "inference": 8002}
CAPABILITIES = """
AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID
SETPCAP SETUID SYS_CHROOT
"""
CONFIG = """
cameras: {demo: {url: "demo:"}}
notifications:
  host:
    webhook: http://host.docker.internal:9000/
    secret: whsec_c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0
"""
FOOTAGE = """
import av, numpy as np, os
patch = np.random.default_rng(0).integers(0, 255, (8, 8, 3), np.uint8).repeat(5, 0).repeat(5, 1)
for path, step in (("footage/test/normal/walk", 2), ("footage/test/fight/run", 6),
                   ("recorded/yard_2026-05-04_10-00-20", 4)):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with av.open(f"{path}.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=10, width=320, height=240)
        for index in range(240 // step):
            picture = np.full((240, 320, 3), 90, np.uint8)
            picture[100:140, step * index : step * index + 40] = patch
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
open("cameras.csv", "w").write("name,url\\nyard,rtsp://127.0.0.1/live\\n")
"""
WALK = "footage/test/normal/walk.mp4"

received: list[dict] = []
running: dict[str, subprocess.Popen] = {}
commands_run = {"serve", "models"}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done.stdout


def in_service(name, *command):
    """The command line of `docker compose run`, with the image's own user and variables."""
    service = SERVICES[name]
    words = ["buildah", "run"]
    words += [f"--user={service['user']}"] if "user" in service else []
    # In buildah a drop beats an addition, so ALL is spelled out.
    assert service["cap_drop"] == ["ALL"]
    dropped = set(CAPABILITIES.split()) - set(service.get("cap_add", ()))
    words += [f"--cap-drop=CAP_{each}" for each in dropped]
    for mount in [*service["volumes"], "scratch:/scratch"]:
        source, target = mount.split(":")[:2]
        if not (WORK / source).exists():
            # A new volume takes its owner from the image.
            (WORK / source).mkdir()
            if (ROOT / target[1:]).exists():
                owner = (ROOT / target[1:]).stat()
                os.chown(WORK / source, owner.st_uid, owner.st_gid)
        words.append(f"--volume={WORK / source}:{mount.partition(':')[2]}")
    hosts = [each.replace("host-gateway", GATEWAY) for each in service.get("extra_hosts", ())]
    lines = [" ".join(each.split(":")[::-1]) for each in hosts]
    (WORK / f"{name}.hosts").write_text("\n".join(["127.0.0.1 localhost redis", *lines, ""]))
    words += ["--no-hosts", f"--volume={WORK / name}.hosts:/etc/hosts:ro"]
    variables = service.get("environment", {}) | {"HF_HOME": "/deploy/models"}
    variables |= {"ODDFRAME_PORT": PORTS.get(name, 0), "ODDFRAME_SERVER": "http://127.0.0.1:8000"}
    words += [f"--env={key}={value}" for key, value in variables.items()]
    return [*words, "--workingdir=/scratch", "oddframe", "--", *(command or service["command"])]


def oddframe(line, service="inference"):
    commands_run.add(line.split()[0])
    began = time.monotonic()
    printed = output("nice", *in_service(service, "oddframe", *line.split()))
    print(f"oddframe {line}: {time.monotonic() - began:.0f} s", flush=True)
    return printed


def ask(service, path, body=None):
    token = (WORK / "admin-secret/token").read_text().strip()
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    data = body and json.dumps(body).encode()
    request = Request(
        f"http://127.0.0.1:{PORTS[service]}{path}", data, headers, method=data and "PUT"
    )
    with build_opener(ProxyHandler({})).open(request, timeout=30) as reply:
        return json.load(reply)


def wait_for(what, condition):
    deadline = time.monotonic() + 400
    while time.monotonic() < deadline:
        assert [name for name, each in running.items() if each.poll() is not None] == []
        with suppress(OSError):
            if found := condition():
                return found
        time.sleep(0.5)
    raise TimeoutError(what)


def start(name, command):
    with (WORK / f"{name}.log").open("wb") as log:
        running[name] = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def role_process(role):
    """Its folder in /proc, which shows only the processes that `.ci/image` started."""
    # buildah's own process, its parent, has the same arguments.
    pattern = f"/opt/oddframe/bin/python.*\0serve\0--role\0{role}\0".encode()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if re.fullmatch(pattern, (folder / "cmdline").read_bytes()):
                return folder
    raise LookupError(role)


def start_services():
    (WORK / "scratch").mkdir()
    os.chown(WORK / "scratch", IMAGE_USER, IMAGE_USER)
    config = WORK / "deploy/oddframe.yml"
    config.write_text(CONFIG)
    config.chmod(0o600)
    os.chown(config, HOST_USER, HOST_USER)
    for name in ("secrets", "config"):
        output(*in_service(name))
    Thread(target=HTTPServer((GATEWAY, 9000), Receiver).serve_forever, daemon=True).start()
    script = SERVICES["redis"]["command"][-1].replace("$$", "$")
    start("redis", ["sh", "-ec", script.replace("/secrets/redis", str(WORK / "redis-secret"))])
    for role in PORTS:
        start(role, in_service(role))


def run_commands():
    output(*in_service("inference", "python", "-c", FOOTAGE))
    assert "ssmtl" in oddframe("methods")
    assert "demo" in oddframe("check /etc/oddframe/oddframe.yml")
    assert "h264" in oddframe(f"probe {WALK}")
    assert "yard" in oddframe("import cameras.csv")
    oddframe("discover --help")
    oddframe("train scene footage/test/normal --out usual --object-model none")
    oddframe("token create gatehouse", "api")
    for role in PORTS:
        wait_for(f"{role} is not ready", lambda role=role: ask(role, "/readyz"))
        assert role_process(role).stat().st_uid == IMAGE_USER
    assert "prompts" in oddframe("score footage/test/fight/run.mp4")
    oddframe("evaluate events footage --report report")
    oddframe("replay recorded --camera yard --data-dir replayed --timezone UTC")
    oddframe("bench --cameras 1 --seconds 2")
    oddframe("deploy usual --camera demo --shadow", "api")
    oddframe("rollback --camera demo", "api")
    oddframe("backup site.tar", "api")
    oddframe("restore site.tar --data-dir restored", "api")
    assert (WORK / "scratch/restored/checkpoints").is_dir()


def check_alert():
    def anomalies():
        return [each["data"] for each in received if each["data"]["kind"] == "anomaly"]

    alert = wait_for("the host heard of no anomaly", anomalies)[0]
    path = f"/api/v1/alerts/{alert['id']}"
    # Under load the first may go out before the object detector has seen it.
    assert "The object detector runs in" in (WORK / "inference.log").read_text()
    reports = ask("api", "/api/v1/cameras/demo")["detector_reports"]
    assert len(reports) == 3 and "unavailable" not in {each["status"] for each in reports}, reports
    ask("api", f"{path}/verdict", {"value": "real"})
    wait_for("the alert's video is not whole", lambda: ask("api", f"{path}/clip")["final"])
    oddframe("export judged", "api")
    assert "1 real" in oddframe("report", "api")


def check_ending():
    listing = "import typer; from oddframe.service.cli.main import app; "
    listing += "print(*typer.main.get_command(app).commands)"
    untried = set(output(*in_service("api", "python", "-c", listing)).split()) - commands_run
    assert not untried, f"Add these commands to {__file__}: {untried}"
    [health] = re.findall(r"^ +CMD (.*)", Path("Dockerfile").read_text(), re.MULTILINE)
    for role in reversed(PORTS):
        output(*in_service(role, *json.loads(health)))
        os.kill(int(role_process(role).name), signal.SIGTERM)
        assert running[role].wait(30) == 0


output("ip", "link", "set", "lo", "up")
ROOT = Path(output("buildah", "mount", "oddframe").strip())
to_json = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin)['services'], sys.stdout)"
compose = Path("docker-compose.yml").read_text()
SERVICES = json.loads(output("buildah", "run", "oddframe", "python", "-c", to_json, input=compose))
assert not list(ROOT.glob("opt/oddframe/lib/*/site-packages/torch"))
assert not list(ROOT.glob("etc/xdg/pip/*"))
try:
    start_services()
    run_commands()
    check_alert()
    check_ending()
except BaseException:
    for name in running:
        print(f"--- {name}\n{(WORK / f'{name}.log').read_text()}")
    raise
