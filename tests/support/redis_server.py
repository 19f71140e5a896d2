"""A real Redis."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from urllib.parse import quote

import redis

from support.programs import free_port, listening, program, wait_for

PASSWORD = "r3d!s p@ss/#?"


class RedisServer:
    def __init__(self, environment=None):
        self._environment = environment and os.environ | environment
        self.port = free_port()
        self.url = f"redis://:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}"
        self.client = redis.Redis(port=self.port, host="127.0.0.1", password=PASSWORD, protocol=2)
        self.process = None

    def start(self):
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port)]
        command += ["--requirepass", PASSWORD, "--save", "", "--rdbcompression", "no"]
        # In an empty folder there is no dump to load.
        with tempfile.TemporaryDirectory() as folder:
            self.process = subprocess.Popen(
                command, cwd=folder, env=self._environment, stdout=subprocess.DEVNULL
            )
            wait_for(lambda: listening(self.port) and self.client.ping())

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def everything(self):
        """Every key and value, as one string of bytes."""
        return b"\n".join(key + (self.client.dump(key) or b"") for key in self.client.scan_iter())


@contextmanager
def redis_server(*, started=True, environment=None):
    server = RedisServer(environment)
    try:
        if started:
            server.start()
        yield server
    finally:
        server.client.close()
        server.stop()
