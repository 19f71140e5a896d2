"""What the notification routes take and give."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from oddframe.service.config.camera import CameraId

MAX_MUTE_MINUTES = 30 * 24 * 60


class Trial(BaseModel):
    delivered: bool
    problem: str = Field(description="Why not; or, if it was delivered, why without its picture.")


class Attempt(Trial):
    at: datetime
    test: bool


class ReceiverState(BaseModel):
    name: str
    type: Literal["webhook", "apprise", "mqtt"]
    target: str = Field(description="The host, or the service's name. Never a secret.")
    cameras: list[str] | None = Field(description="Null for all.")
    kinds: list[str]
    schedule: str | None = Field(description="When it is notified. Null for always.")
    on_duty: bool = Field(description="Whether its schedule lets notifications through now.")
    status: Literal["ok", "failing"]
    problem: str = Field(description="Why the last attempt failed, if it did.")
    waiting: int = Field(description="Notifications in its outbox.")
    delivered: int = Field(description="Since the start of this process, as is `dropped`.")
    dropped: int
    last_delivered: datetime | None
    last_attempt: Attempt | None = Field(description="The latest notification or test.")
    links: bool = Field(description="Whether notifications link to their alert: see `public_url`.")


class NewMute(BaseModel):
    model_config = ConfigDict(extra="forbid")

    minutes: float = Field(gt=0, le=MAX_MUTE_MINUTES, strict=True, description="From now.")
    camera: CameraId | None = Field(default=None, description="Null for all cameras.")


class Mute(BaseModel):
    camera: str | None = Field(description="Null for all cameras.")
    until: datetime
    by: str = Field(description="The token's name.")


class BegunMute(Mute):
    replaced: Mute | None = Field(description="The mute of the same cameras that was in force.")
