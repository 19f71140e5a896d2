"""The benchmark's child processes, none of which outlives its block."""

import json
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

import psutil

from oddframe.models.core.errors import UserError

_LOG_LINES = 5


class ChildProcess:
    """A process that the benchmark has started."""

    def __init__(self, name: str, process: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
        self._name, self._process, self._log = name, process, log
        self._usage = psutil.Process(process.pid)

    def check(self) -> None:
        if self._process.poll() is not None:
            raise self._ended()

    def ask(self, question: object) -> Any:
        """One line of JSON each way."""
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(question).encode() + b"\n")
        if answer := self._process.stdout.readline():
            return json.loads(answer)
        raise self._ended()

    def cpu_s(self) -> float:
        self.check()
        times = self._usage.cpu_times()
        return times.user + times.system

    def memory_mb(self) -> float:
        """With its own children. What they share counts once, where the system can tell."""
        self.check()
        total = 0
        for process in (self._usage, *self._usage.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                memory = process.memory_full_info()
                total += getattr(memory, "pss", memory.rss)
        return total / 1e6

    def _ended(self) -> UserError:
        status = self._process.wait()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()[-_LOG_LINES:]
        return UserError("\n  ".join([f"{self._name} ended with status {status}", *lines]))


@contextmanager
def child(
    name: str, command: Sequence[str], environ: Mapping[str, str], *, answers: bool = True
) -> Iterator[ChildProcess]:
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command,
            bufsize=0,
            env=environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if answers else log,
            stderr=log,
        ) as process,
    ):
        try:
            yield ChildProcess(name, process, log)
        finally:
            process.kill()
            process.wait()


def python_module(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", module, *arguments]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
