"""The week that a camera has learned, read from the API's copy of its state."""

from dataclasses import asdict
from functools import partial

from pydantic import BaseModel, Field

from oddframe.models.alerting.hours_week import LearnedHour, learned_week
from oddframe.models.core.errors import UserError
from oddframe.models.pipeline.saved_states import HOURS_STATE, SavedStates
from oddframe.service.config.camera import Camera
from oddframe.service.runtime.errors import Conflict
from oddframe.service.store.learned_state import StateStore

_GRID = "Seven days from Monday, each of 24 local hours. One is null until watched on three days."


class WeekView(BaseModel):
    """When a camera expects people and vehicles, and when they would alert while it is armed."""

    enabled: bool = Field(description="The camera's `usual_hours`.")
    timezone: str | None = Field(description="Null for that of the machine.")
    progress: float = Field(description="From 0 to 1, over the first three days that are watched.")
    watched_days: float
    people: list[list[LearnedHour | None]] = Field(description=_GRID)
    vehicles: list[list[LearnedHour | None]] = Field(description=_GRID)


def week_view(states: StateStore, camera: Camera) -> WeekView:
    file = f"{camera.key}/{HOURS_STATE}.safetensors"
    # Its error names a path on the server, and viewers ask too.
    damaged = Conflict(f"the usual hours of {camera.id} cannot be read; /readyz gives the remedy")
    try:
        found = {HOURS_STATE: states.read(file)[0]} if states.age(file) != -1 else {}
    except UserError:
        raise damaged from None
    saved = SavedStates(found, camera.reset_at_s)
    read = partial(
        learned_week, zone=camera.timezone, false_alerts_per_day=camera.false_alerts_per_day
    )
    week, _ = saved.recall(HOURS_STATE, read)
    if saved.rejected:
        raise damaged
    return WeekView(enabled=camera.usual_hours, timezone=camera.timezone, **asdict(week))
