"""What the parts of the API role share, and what the role needs of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from prometheus_client import CollectorRegistry

from oddframe.service.alerts.health import Health
from oddframe.service.api.directory import Directory
from oddframe.service.bus.base import Bus
from oddframe.service.config.settings import Settings
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import Database
from oddframe.service.store.scores import ScoreStore


@dataclass(frozen=True, slots=True)
class Core:
    settings: Settings
    bus: Bus
    registry: CollectorRegistry
    database: Database
    directory: Directory
    health: Health
    alerts: AlertStore
    scores: ScoreStore


class Part(Protocol):
    """The role runs its `loops`, and reports their problems with the part's own."""

    @property
    def loops(self) -> Sequence[Loop]: ...

    def problems(self) -> Sequence[str]: ...

    def hear_alerts(self) -> None:
        """The alert log has grown. This is called on the recording thread, so it must not wait."""
