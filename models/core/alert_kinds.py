"""The kinds of alert, and what each part of the system needs to know about them.

To add a kind, add a row to `ALERT_KINDS` and raise it through `IncidentTracker.follow`. The API's
filter, receivers, MQTT, the metrics and the console all read this table.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class AlertKind:
    """The traits of one kind of alert. The defaults suit something that was seen in the picture."""

    # Its name in the console, and its icon there.
    title: str
    symbol: str = "alert"
    # Of a camera's open alerts the wall shows the highest, and puts that camera first. From 1.
    urgency: int
    # The API closes an alert of inference when no worker reports it any more.
    raised_by: Literal["inference", "api"] = "inference"
    # Something is wrong with the camera, and not in its scene.
    fault: bool = False
    # Detectors' scores raise it, so it has a peak and a threshold.
    scored: bool = False
    # It has a signature. Verdicts on it suppress similar alerts, and put it in training exports.
    learns_from_verdicts: bool = False
    # `last_seen`: there is no footage of it, so it gets the last video from before it.
    video: Literal["incident", "last_seen"] = "incident"
    # It stays open while there is no video: a camera that comes back covered is the same alert.
    outlasts_gap: bool = False
    # Its binary sensor in Home Assistant, and the camera's topic that makes that available.
    device_class: str = "problem"
    sensor_needs: Literal["availability", "connection", "guarding"] | None = "availability"


ALERT_KINDS = {
    "anomaly": AlertKind(title="Anomaly", urgency=3, scored=True, learns_from_verdicts=True),
    "rule": AlertKind(
        title="Rule",
        urgency=4,
        outlasts_gap=True,
        device_class="occupancy",
        sensor_needs="guarding",
    ),
    "hours": AlertKind(title="Unusual hour", urgency=3, device_class="occupancy"),
    "offline": AlertKind(
        title="Offline",
        symbol="offline",
        urgency=1,
        raised_by="api",
        fault=True,
        video="last_seen",
        outlasts_gap=True,
        sensor_needs=None,
    ),
    "tamper": AlertKind(
        title="Tamper",
        symbol="tamper",
        urgency=2,
        fault=True,
        outlasts_gap=True,
        device_class="tamper",
        # A covered lens makes the other sensors unavailable, but is just what this one shows.
        sensor_needs="connection",
    ),
}

# Pydantic checks the names and lists them in OpenAPI, but mypy cannot read a computed `Literal`.
if TYPE_CHECKING:
    AlertKindName = str
else:
    AlertKindName = Literal[tuple(ALERT_KINDS)]
