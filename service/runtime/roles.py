"""What `serve` needs of a role."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Readiness:
    """`problems` says what is missing. A role that runs without a part is ready, and says so."""

    ready: bool
    problems: tuple[str, ...] = ()


class Role(Protocol):
    def start(self) -> None:
        """Start the role's threads, and return at once."""

    def stop(self) -> None:
        """Finish promptly, losing nothing that could be kept."""

    def readiness(self) -> Readiness: ...
