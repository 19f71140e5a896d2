"""Who is asking."""

from dataclasses import dataclass

from oddframe.service.runtime.errors import NO_SUCH_CAMERA, NotFound


@dataclass(frozen=True, slots=True)
class Principal:
    """A token's holder, and their rights. `cameras` is None for all of them, and never empty."""

    name: str
    admin: bool = False
    may_review: bool = False
    cameras: frozenset[str] | None = None

    def sees(self, camera: str) -> bool:
        return self.cameras is None or camera in self.cameras

    def require(self, camera: str) -> None:
        """A hidden camera is refused in the same words as one that is absent."""
        if not self.sees(camera):
            raise NotFound(NO_SUCH_CAMERA)


ROOT = Principal("root", admin=True, may_review=True)
METRICS = Principal("metrics")
