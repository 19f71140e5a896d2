"""A whole deployment on loopback, whose cameras show something unusual at known times."""

import json
import resource
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.checkpoints import scene_checkpoint
from support.faults_clock import FakeClock
from support.faults_link import Link
from support.faults_witness import Witness
from support.media import write_video
from support.programs import free_port, wait_for
from support.redis_server import RedisServer, redis_server
from support.rtsp import mediamtx, publish
from support.scenes import walker
from support.service import ODDFRAME, TOKEN, Service, clean_environment

# A figure dashes once in each period, which leaves time for the alert to close in between.
PERIOD_S = 16.0
DASH_S = 1.6
# In pixels a second. They add up to one walk there and back, so the video loops with no jump.
_WALK, _DASH = 24.0, 154.0
_FPS = 10
_DISK_SIZE = "256m"
DESCRIPTORS = 1024


class Node(Service):
    """One role's process, which keeps its port, data directory and log across restarts."""

    def __init__(self, name, folder, disk, redis, witness, *options):
        super().__init__(None, free_port(), folder / f"{name}.log", TOKEN)
        self.name, self.role, self.data_dir = name, name.rstrip("0123456789"), disk / name
        self.clock = None
        self.link = Link(redis.port, witness.overhear)
        url = f"{redis.url.rpartition(':')[0]}:{self.link.port}"
        self._command = [*ODDFRAME, "serve", "--role", self.role, "--redis", url, *options]
        self._command += ["--port", str(self.port), "--data-dir", self.data_dir]

    def start(self):
        environment = clean_environment(ODDFRAME_TOKEN=TOKEN, ODDFRAME_BACKBONE="./absent")
        environment |= self.clock.environment if self.clock else {}
        with self._log_path.open("ab") as log:
            self.process = subprocess.Popen(self._command, env=environment, stdout=log, stderr=log)
        resource.prlimit(self.process.pid, resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


@dataclass(frozen=True)
class Cluster:
    """`first_dash_s` is each camera's, in Unix time. `disk` holds every data directory."""

    redis: RedisServer
    api: Node
    workers: list[Node]
    cameras: dict[str, Link]
    first_dash_s: dict[str, float]
    disk: Path
    witness: Witness
    stack: ExitStack
    clocks: dict[str, FakeClock]

    def replicas(self, role):
        return [node for node in self.workers if node.role == role]


def prepare(folder, cameras):
    """Writes the checkpoint and the videos. Returns each camera's video, and when it dashes."""
    scene_checkpoint(folder / "walking")
    pictures = list(walker(PERIOD_S, lambda at_s: _DASH if at_s < DASH_S - 0.01 else _WALK, _FPS))
    videos = {}
    for number in range(cameras):
        shift = len(pictures) * number // cameras
        path = folder / f"cam{number}.mp4"
        write_video(path, pictures[-shift:] + pictures[:-shift], fps=_FPS)
        videos[path.stem] = (path, shift / _FPS)
    return folder / "walking", videos


@contextmanager
def cluster(folder, checkpoint, videos, *, replicas, small_disk, fake_clocks):
    """`small_disk` mounts a tmpfs, so it is for a process in a mount namespace of its own."""
    disk = folder / "disk"
    disk.mkdir(parents=True)
    with ExitStack() as stack:
        if small_disk:
            mount = ["mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE}", "none", disk]
            subprocess.run(mount, check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
        names = [f"{role}{n}" for role in ("ingest", "inference") for n in range(replicas)]
        machines = ("redis", "api", *names) if fake_clocks else ()
        clocks = {name: FakeClock(folder / f"{name}.clock") for name in machines}
        environment = clocks["redis"].environment if clocks else None
        redis = stack.enter_context(redis_server(environment=environment))
        rtsp = stack.enter_context(mediamtx())
        links, first_dash_s = {}, {}
        for id, (video, dash_s) in videos.items():
            stack.enter_context(publish(video, rtsp.url(id)))
            first_dash_s[id] = time.time() + dash_s
            links[id] = stack.enter_context(closing(Link(rtsp.port)))
        cameras = {id: {"url": f"rtsp://127.0.0.1:{link.port}/{id}"} for id, link in links.items()}
        config = folder / "site.yml"
        defaults = {"detectors": [str(checkpoint)]}
        config.write_text(json.dumps({"defaults": defaults, "cameras": cameras}))

        witness = stack.enter_context(closing(Witness()))
        api = Node("api", folder, disk, redis, witness, "--config", config)
        workers = [Node(name, folder, disk, redis, witness) for name in names]
        for node in (api, *workers):
            stack.callback(node.link.close)
            stack.callback(node.kill)
            node.clock = clocks.get(node.name)
            node.start()
        witness.start(redis, api)
        for node in (api, *workers):
            node.wait_until("/readyz", 180)
        wait_for(lambda: all(witness.scored_after(id, 0) for id in cameras), 120)
        yield Cluster(redis, api, workers, links, first_dash_s, disk, witness, stack, clocks)
