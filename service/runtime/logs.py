"""Logging to standard error. Nothing should log a secret; this hides one that slips through."""

import logging
import re
import sys
import threading
from collections.abc import Callable, Iterable
from types import TracebackType

# Hiding a shorter one would blank out ordinary words, and give the secret away by doing so.
MIN_SECRET_CHARS = 4

_URL_LOGIN = re.compile(r"(?<=://)[^\s/@]*:\S*@")
_URL_SECRET = re.compile(r"([?&][\w-]*(?:token|pass|pwd|secret)[\w-]*=)[^&\s\"']+", re.IGNORECASE)


class RedactingFormatter(logging.Formatter):
    """Works on the finished text, tracebacks included. `secrets` changes with the cameras."""

    def __init__(self, secrets: Callable[[], Iterable[str]]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        known = {secret for secret in self._secrets() if len(secret) >= MIN_SECRET_CHARS}
        for secret in sorted(known, key=len, reverse=True):
            text = text.replace(secret, "***")
        return _URL_SECRET.sub(r"\1***", _URL_LOGIN.sub("***@", text))


def configure_logging(level: str, secrets: Callable[[], Iterable[str]]) -> None:
    """Also sends warnings and uncaught exceptions through the formatter."""
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter(secrets))
    # Libraries stay at warning: at debug, websockets prints the Authorization header.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("oddframe").setLevel(level.upper())
    logging.captureWarnings(True)
    sys.excepthook = _log_uncaught
    threading.excepthook = lambda it: _log_uncaught(it.exc_type, it.exc_value, it.exc_traceback)


def _log_uncaught(
    kind: type[BaseException], error: BaseException | None, traceback: TracebackType | None
) -> None:
    logging.getLogger("oddframe").critical(
        "%s stopped on an unexpected error",
        threading.current_thread().name,
        exc_info=(kind, error or kind(), traceback),
    )
