"""A report's figures, and the tally from which they are worked out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from statistics import median
from typing import Any

from pydantic import BaseModel, Field

from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.service.store.reports import BriefAlert

DAY_US = 86_400_000_000
_COUNTS = ("real", "false", "unjudged", "silenced", "offline", "tamper", "unacknowledged")


class Figures(BaseModel):
    """Null is not known, or has nothing to be worked out from. An alert counts on its first day."""

    alerts: int | None = Field(description="Without the `silenced`, `offline` and `tamper` ones.")
    real: int | None
    false: int | None
    unjudged: int | None
    silenced: int | None = Field(description="Suppressed or called off, and not judged.")
    offline: int | None
    tamper: int | None
    false_share: float | None = Field(description="Of the alerts that were judged.")
    false_anomalies_per_day: float | None = Field(
        description="What `false_alerts_per_day` governs: anomalies judged false, for each 24 h "
        "watched. Less than a day counts as one."
    )
    acknowledged: int | None = Field(description="Of the alerts that asked for it.")
    unacknowledged: int | None
    acknowledge_median_s: float | None = Field(description="From the start, of the acknowledged.")
    acknowledge_longest_s: float | None
    watched_s: float = Field(description="Scored by a detector that could alert, in a sound view.")
    overloaded_s: float = Field(description="Not in `watched_s`, as some detectors lost clips.")
    expected_s: float = Field(description="The time that has passed while the camera was there.")
    watched_share: float | None
    complete: bool = Field(description="False if some of the time is not known, and is left out.")


class DayReport(Figures):
    """One camera's day, from midnight to midnight in its zone."""

    day: date


class CameraReport(Figures):
    """One camera over the whole period."""

    camera: str
    name: str
    timezone: str
    removed: bool
    recording: bool = Field(description="It was replayed, and only its recordings count.")
    false_alerts_per_day: float | None = Field(description="Its present setting.")
    over_setting: bool
    days: list[DayReport] = Field(description="Those on which it was there.")


class Report(BaseModel):
    """The days from `since` to `until`, with both."""

    since: date
    until: date
    total: Figures = Field(description="Its `false_anomalies_per_day` is for one camera.")
    cameras: list[CameraReport]
    noisiest: list[str] = Field(description="Those with most false and silenced alerts, in order.")


@dataclass(slots=True)
class Tally:
    """Sums that can be added up. `counted_us` is the time from which its alerts come."""

    counts: Counter[str] = field(default_factory=Counter)
    waits_s: list[float] = field(default_factory=list)
    watched_us: int = 0
    overloaded_us: int = 0
    expected_us: int = 0
    counted_us: int = 0
    alerts_known: bool = True
    complete: bool = True

    def count(self, alert: BriefAlert, *, live: bool) -> None:
        """Nobody is asked to acknowledge an alert that is not `live`."""
        kind, counts = ALERT_KINDS[alert.kind], self.counts
        if kind.fault:
            counts[alert.kind] += 1
            return
        if alert.review == "false_alarm":
            counts["false"] += 1
            counts["false_anomalies"] += kind.scored
        elif alert.review == "real":
            counts["real"] += 1
        else:
            counts["silenced" if alert.silenced else "unjudged"] += 1
        if live and not alert.silenced:
            if alert.answered_us is None:
                counts["unacknowledged"] += 1
            else:
                self.waits_s.append(max(0, alert.answered_us - alert.start_us) / 1e6)

    def figures(self) -> dict[str, Any]:
        """The fields of `Figures`."""
        counts, waits_s = self.counts, self.waits_s
        judged = counts["real"] + counts["false"]
        of_alerts = {name: counts[name] for name in _COUNTS} | {
            "alerts": judged + counts["unjudged"],
            "false_share": counts["false"] / judged if judged else None,
            "false_anomalies_per_day": (
                counts["false_anomalies"] / max(1, self.counted_us / DAY_US) if judged else None
            ),
            "acknowledged": len(waits_s),
            "acknowledge_median_s": round(median(waits_s), 3) if waits_s else None,
            "acknowledge_longest_s": round(max(waits_s), 3) if waits_s else None,
        }
        return (of_alerts if self.alerts_known else dict.fromkeys(of_alerts)) | {
            "watched_s": self.watched_us / 1e6,
            "overloaded_s": self.overloaded_us / 1e6,
            "expected_s": self.expected_us / 1e6,
            "watched_share": self.watched_us / self.expected_us if self.expected_us else None,
            "complete": self.complete,
        }


def summed(tallies: Iterable[Tally]) -> Tally:
    total, known = Tally(), set()
    for each in tallies:
        total.counts.update(each.counts)
        total.waits_s += each.waits_s
        total.watched_us += each.watched_us
        total.overloaded_us += each.overloaded_us
        total.expected_us += each.expected_us
        total.counted_us += each.counted_us
        total.complete &= each.complete
        known.add(each.alerts_known)
    total.alerts_known = known != {False}
    return total
