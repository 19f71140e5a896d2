"""A receiver as admins see it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from oddframe.service.config.receiver import RECEIVERS
from oddframe.service.config.receiver_loading import SECRET_KEYS
from oddframe.service.notify.delivery import Attempt, DeliveryWorker


class ReceiverState(BaseModel):
    """A receiver, and how delivery to it stands. A filter that is null lets all through."""

    name: str
    origin: Literal["config", "api"]
    type: Literal["webhook", "apprise", "mqtt"]
    settings: dict[str, Any] = Field(description="The keys that an added one has, but no secrets.")
    secrets: list[str] = Field(description="The secret keys that an added one has.")
    target: str = Field(default="", description="The host, or the service's name. Never a secret.")
    cameras: list[str] | None = None
    groups: list[str] | None = None
    rules: list[str] | None = None
    labels: list[str] | None = None
    objects: list[str] | None = None
    kinds: list[str] = []
    timezone: str | None = None
    schedule: str | None = Field(default=None, description="When it is notified. Null for always.")
    acknowledge_within_s: float | None = Field(default=None, description="Null: nothing repeats.")
    repeats: int = 0
    escalate_to: str | None = None
    escalations_only: bool = False
    report_at: str | None = Field(default=None, description="When it gets the morning report.")
    report_only: bool = False
    on_duty: bool = Field(default=False, description="Its schedule lets notifications through now.")
    status: Literal["ok", "failing"]
    problem: str = Field(description="Why the last attempt failed, if it did.")
    warnings: list[str] = Field(description="Names that match nothing, and faults of its chain.")
    waiting: int = Field(default=0, description="Notifications in its outbox.")
    delivered: int = Field(default=0, description="Since this process started, as is `dropped`.")
    dropped: int = 0
    last_delivered: datetime | None = None
    last_attempt: Attempt | None = Field(default=None, description="A notification or a test.")
    links: bool = Field(description="Whether notifications link to their alert: see `public_url`.")


def given_fields(values: dict[str, Any] | None) -> dict[str, Any]:
    """`values` are the keys of an added receiver, or None for one of the config file."""
    given = values or {}
    return {
        "origin": "config" if values is None else "api",
        "type": next((key for key in RECEIVERS if key in given), None),
        "settings": {key: value for key, value in given.items() if key not in SECRET_KEYS},
        "secrets": [key for key in given if key in SECRET_KEYS],
    }


def running_fields(worker: DeliveryWorker, now: datetime) -> dict[str, Any]:
    receiver = worker.subscription.receiver
    return receiver.model_dump(include=set(ReceiverState.model_fields)) | {
        "type": receiver.type,
        "target": receiver.target,
        "schedule": receiver.hours,
        "on_duty": receiver.on_duty(now),
        "waiting": len(worker.outbox),
        "delivered": worker.delivered,
        "dropped": worker.outbox.dropped.total(),
        "last_delivered": worker.last_delivered,
        "last_attempt": worker.last_attempt,
    }
