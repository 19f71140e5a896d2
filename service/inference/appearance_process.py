"""Runs the `AppearanceModel` in a process of its own, where it cannot delay or fail the scoring.

In a thread it would hold the interpreter's lock for seconds as it loads. Pictures go at the lowest
priority, and sentences at the usual one, since somebody waits for them.
"""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from threading import Event, get_native_id

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import Box, Floats
from oddframe.service.bus.base import BusError
from oddframe.service.bus.link import Link, Methods, answer_calls
from oddframe.service.config.loading import PREFIX
from oddframe.service.runtime.process import return_memory

ENDED = "the process that searches things by their look has ended, and is being started again"
_HUNG_S = 300.0
_NICENESS = 19


class AppearanceProcess:
    """The calling end. The process ends when this does. Calls raise `UserError` or `BusError`."""

    def __init__(self) -> None:
        ours, theirs = zip(socket.socketpair(), socket.socketpair(), strict=True)
        numbers = [each.fileno() for each in theirs]
        with theirs[0], theirs[1]:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *map(str, numbers)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=numbers,
                env={key: value for key, value in os.environ.items() if not key.startswith(PREFIX)},
                # A terminal's Ctrl-C is for the service. A new session would do that too, but
                # Linux gives each session an equal share of the CPU, whatever its priority.
                process_group=0,
            )
        self._pictures, self._sentences = Link(ours[:1]), Link(ours[1:])

    def load(self, source: str) -> None:
        try:
            self._pictures.call("load", source)
        except BusError:
            raise UserError(ENDED) from None
        for link in (self._pictures, self._sentences):
            link.limit_calls(_HUNG_S)

    def thing(self, jpeg: bytes, box: Box) -> tuple[Floats, float]:
        vector, baseline = self._pictures.call("thing", jpeg, box)
        return vector, baseline

    def sentence(self, text: str) -> Floats:
        vector: Floats = self._sentences.call("sentence", text)
        return vector

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._pictures.close()
        self._sentences.close()


def main() -> None:
    return_memory()
    from oddframe.models.backbones.appearance import AppearanceModel

    model: AppearanceModel

    def load(source: str) -> None:
        nonlocal model
        # On Linux a priority is one thread's, and the builds that it starts inherit it.
        with suppress(OSError):
            thread = get_native_id() if sys.platform == "linux" else 0
            os.setpriority(os.PRIO_PROCESS, thread, _NICENESS)
        model = AppearanceModel(source)

    methods: Methods = {
        "load": load,
        "thing": lambda jpeg, box: model.thing(jpeg, box),
        "sentence": lambda text: model.sentence(text),
    }
    for number in sys.argv[1:]:
        answer_calls(socket.socket(fileno=int(number)), methods, lambda: os._exit(0))
    Event().wait()


if __name__ == "__main__":
    main()
