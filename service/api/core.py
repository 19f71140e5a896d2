"""What the wall and some routes take from the API role."""

from dataclasses import dataclass

from oddframe.service.alerts.health import HealthTracker
from oddframe.service.bus.base import Bus
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.settings import Settings
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import Database


@dataclass(frozen=True, slots=True)
class Core:
    """The API role's shared objects."""

    settings: Settings
    bus: Bus
    database: Database
    directory: CameraRegistry
    health: HealthTracker
    alerts: AlertStore
