"""What the log must not show."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from oddframe.models.core.errors import UserError
from oddframe.service.config.camera import Camera


class LogSecrets:
    """The secrets of the process and its cameras, worked out again only when the cameras change."""

    def __init__(self, fixed: list[str], configured: Iterable[Camera]) -> None:
        self.cameras: Callable[[], Sequence[Camera]] = tuple
        self._fixed = fixed + _secrets_of(configured)
        self._known: tuple[Sequence[Camera], list[str]] = ((), self._fixed)

    def __call__(self) -> list[str]:
        if (cameras := self.cameras()) is not self._known[0]:
            self._known = (cameras, self._fixed + _secrets_of(cameras))
        return self._known[1]


def _secrets_of(cameras: Iterable[Camera]) -> list[str]:
    secrets: list[str] = []
    for camera in cameras:
        with suppress(UserError):
            secrets += camera.source().secrets
    return secrets
