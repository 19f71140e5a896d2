"""One thing to tell a receiver, and what every way of telling it has in common."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from urllib.parse import quote, urlencode
from uuid import uuid4

import cv2
import numpy as np

from oddframe.models.video.jpeg import encode_jpeg
from oddframe.service.reports.figures import Figures, Report
from oddframe.service.store.stored_alert import StoredAlert

TIMEOUT_S = 15.0

Step = Literal["opened", "updated", "closed", "repeated", "escalated", "test", "report"]


@dataclass(frozen=True, slots=True)
class Notification:
    """One message to a receiver. `body` is the JSON that machines get, the same at each attempt."""

    id: str
    step: Step
    alert: str
    camera: str
    kind: str
    body: str

    @property
    def data(self) -> dict[str, Any]:
        return dict(json.loads(self.body)["data"])


def notification_of(
    alert: StoredAlert,
    step: Step,
    now: datetime,
    camera_name: str,
    public_url: str | None,
    **more: Any,
) -> Notification:
    """Its id depends on the event alone, so it is the same if the log is read a second time."""
    event = f"{alert.id}/{step}/{alert.revision if step == 'updated' else more.get('repeat', '')}"
    id = _id_of(event)
    data = alert.model_dump(mode="json", include=set(StoredAlert.model_fields)) | {
        "camera_name": camera_name,
        "url": public_url and f"{public_url}/#/alerts/{quote(alert.id, '')}",
        **more,
    }
    return Notification(id, step, alert.id, alert.camera, alert.kind, _body(id, step, now, data))


def joined(
    notifications: Sequence[Notification], url: str | None, acknowledge_url: str | None
) -> Notification:
    """One message for people about several alerts. It is made for one attempt, and not stored."""
    alerts = [each.data for each in notifications]
    body = {"data": {"alerts": alerts, "url": url, "acknowledge_url": acknowledge_url}}
    first = notifications[0]
    return Notification(first.id, first.step, "", "", first.kind, json.dumps(body))


def report_notification(
    receiver: str,
    report: Report,
    today: Figures,
    timezone: str | None,
    now: datetime,
    public_url: str | None,
) -> Notification:
    """`today` has the time since the report's last day."""
    id = _id_of(f"report/{receiver}/{report.until}")
    days = urlencode({"since": report.since, "until": report.until, "timezone": timezone})
    data = report.model_dump(mode="json") | {
        "today": today.model_dump(mode="json"),
        "url": public_url and f"{public_url}/#/reports?{days}",
    }
    return Notification(id, "report", "", "", "", _body(id, "report", now, data))


def trial_notification(now: datetime, public_url: str | None) -> Notification:
    id = f"msg_{uuid4().hex}"
    return Notification(id, "test", "", "", "", _body(id, "test", now, {"url": public_url}))


def trial_picture() -> bytes:
    """It shows no camera, as a receiver may be meant to see only some."""
    picture = np.full((360, 640), 48, np.uint8)
    cv2.putText(picture, "Test picture", (130, 200), cv2.FONT_HERSHEY_SIMPLEX, 2, (255,), 3)
    return encode_jpeg(picture, 95)


def _id_of(event: str) -> str:
    return f"msg_{hashlib.sha256(event.encode()).hexdigest()[:32]}"


def _body(id: str, step: Step, now: datetime, data: dict[str, Any]) -> str:
    payload = {
        "id": id,
        "type": step if step in ("test", "report") else f"alert.{step}",
        "timestamp": now.isoformat().replace("+00:00", "Z"),
        "data": data,
    }
    return json.dumps(payload, separators=(",", ":"))


class Undelivered(Exception):
    """A failed attempt, after which the next should wait `wait_s`.

    Its text is shown, so it quotes neither a library nor the other side: both repeat URLs.
    """

    def __init__(self, problem: str, wait_s: float = 0.0) -> None:
        super().__init__(problem)
        self.wait_s = wait_s


class Unanswered(Undelivered):
    """An attempt that got no reply, and so may have arrived."""


class PictureLost(Exception):
    """A message that arrived without its picture, and so must not be sent again."""

    def __init__(self, remedy: str = "check that the service takes pictures") -> None:
        super().__init__(f"its picture did not arrive; {remedy}")


def rate_limited(wait_s: float) -> Undelivered:
    return Undelivered(f"it asks for fewer messages; the next try waits {wait_s:.0f} s", wait_s)


class NotificationChannel:
    """A way of sending notifications. One thread at a time uses it."""

    takes_pictures = True

    def send(self, notification: Notification, jpeg: bytes | None) -> None:
        """Returns once the other side has it all. Raises `Undelivered` or `PictureLost`."""
        raise NotImplementedError

    def tend(self) -> str:
        """Called between sends, several times a second. Returns what is wrong, if anything."""
        return ""

    def close(self) -> None:
        pass
