"""What `serve` needs of a role."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Readiness:
    """Whether a role is ready. One that runs without a part is, and names it in `problems`."""

    ready: bool
    problems: tuple[str, ...] = ()


class ReportsReadiness(Protocol):
    """What /readyz reads."""

    def readiness(self) -> Readiness: ...


class Role(ReportsReadiness, Protocol):
    """A part of the service that `serve` starts and stops."""

    def start(self) -> None:
        """Start the role's threads, and return at once."""

    def stop(self) -> None:
        """Finish promptly, losing nothing that could be kept."""
