"""Turns one camera's scores into incidents: thresholds, hysteresis and merging.

The strongest finding leads an incident. Strength is the share of the way from a score's threshold
to 1, which is all that detectors have in common. But `scene` scores a fight far higher than
`events` does, so a finding that says more also leads once it is confirmed: by one very strong
score, by two good ones, or by up to four that barely pass. Until then a vaguer, stronger one leads.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from oddframe.models.detectors.base import Box, Score

# An incident lasts while a detector that joined it stays above this share of its threshold,
HOLD_SHARE = 0.85
# and closes after this long without, so that a lull in a fight does not raise a second alert.
QUIET_S = 8.0
# What has kept an incident open for this long is taken for a lasting change, and may be learned.
LASTING_S = 600.0
# A higher peak is news only if it is higher by this much.
_PEAK_STEP = 0.02
# The labels of `scene` and of the other normal-only methods. Any other names what was seen.
UNUSUAL_MOTION, UNUSUAL = "unusual motion", "unusual"
_VAGUENESS = {UNUSUAL_MOTION: 1, UNUSUAL: 2}
# Each score that reaches its threshold adds this and its strength, and a sum of 1 confirms. In
# panics and among bicycles, `events` finds a fight in a clip or two, with a strength under 0.4.
_SUPPORT_PER_SCORE = 0.25


@dataclass(frozen=True, slots=True)
class Incident:
    """`detector` leads it, and gives its label, reason, peak, threshold and boxes.

    It began at `start_s`, was known at `opened_s`, and was last seen at `end_s`.
    `number` counts one watch's incidents of its kind.
    """

    number: int
    kind: Literal["anomaly", "tamper"]
    detector: str
    detectors: tuple[str, ...]
    label: str
    reason: str
    start_s: float
    opened_s: float
    end_s: float
    peak: float
    peak_s: float
    threshold: float
    boxes: tuple[Box, ...]

    def shifted(self, by_s: float) -> "Incident":
        return replace(
            self,
            start_s=self.start_s + by_s,
            opened_s=self.opened_s + by_s,
            end_s=self.end_s + by_s,
            peak_s=self.peak_s + by_s,
        )


@dataclass(frozen=True, slots=True)
class Change:
    """`new_peak` means that the clip just scored shows the incident best so far."""

    type: Literal["opened", "updated", "closed"]
    incident: Incident
    new_peak: bool


class IncidentTracker:
    """At most one incident is open: a fight that three detectors see is one alert."""

    def __init__(self) -> None:
        self._open: Incident | None = None
        self._told: Incident | None = None
        self._count = 0
        self._reached_s = 0.0
        self._peaks: dict[str, Incident] = {}
        self._just_peaked: set[str] = set()
        self._support = defaultdict[int, float](float)

    def push(self, scores: Sequence[tuple[str, Score]], now_s: float) -> list[Change]:
        """Take one clip's scores, which became known at `now_s`."""
        changes = []
        self._just_peaked.clear()
        # Clip times have jumped back. The incident would stay open until they had caught up.
        if self._open and self._open.end_s - now_s >= QUIET_S:
            changes += self.close()
        scores = [item for item in scores if item[1].span.start_s - now_s < QUIET_S]
        for name, score in sorted(scores, key=lambda item: item[1].span.start_s):
            if self._open and score.span.start_s - self._open.end_s >= QUIET_S:
                changes += self._news() + self.close()
            if not score.learning:
                self._take(name, score, now_s)
        return changes + self._news()

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def shift(self, by_s: float) -> None:
        """The clock has stepped. The open incident goes on, in the new time."""
        self._open = self._open and self._open.shifted(by_s)
        self._peaks = {name: peak.shifted(by_s) for name, peak in self._peaks.items()}
        self._reached_s += by_s

    def bars_learning(self, now_s: float) -> bool:
        return self._open is not None and now_s - self._open.opened_s <= LASTING_S

    def close(self) -> list[Change]:
        incident, self._open, self._told = self._open, None, None
        self._peaks.clear()
        self._support.clear()
        return [Change("closed", incident, False)] if incident else []

    def _take(self, name: str, score: Score, now_s: float) -> None:
        incident = self._open
        if score.value >= score.threshold:
            seen = Incident(
                number=self._count,
                kind="anomaly",
                detector=name,
                detectors=(name,),
                label=score.label,
                reason=score.reason,
                start_s=score.span.start_s,
                opened_s=now_s,
                end_s=score.span.end_s,
                peak=score.value,
                peak_s=score.span.end_s,
                threshold=score.threshold,
                boxes=score.boxes,
            )
            self._open = self._merge(incident or seen, seen)
            self._count += incident is None
            self._reached_s = now_s
        elif (
            incident
            and name in incident.detectors
            and score.value >= HOLD_SHARE * score.threshold
            # Scores that have settled just under the threshold would hold it open for ever.
            and now_s - self._reached_s <= LASTING_S
        ):
            self._open = replace(incident, end_s=max(incident.end_s, score.span.end_s))

    def _merge(self, incident: Incident, seen: Incident) -> Incident:
        if seen.peak > self._peaks.setdefault(seen.detector, seen).peak:
            self._peaks[seen.detector] = seen
        if self._peaks[seen.detector] is seen:
            self._just_peaked.add(seen.detector)
        self._support[_vagueness(seen)] += _SUPPORT_PER_SCORE + _strength(seen)
        confirmed = [vagueness for vagueness, support in self._support.items() if support >= 1]
        vaguest = min(confirmed, default=math.inf)
        rivals = [peak for peak in self._peaks.values() if _vagueness(peak) <= vaguest]
        return replace(
            max(rivals or self._peaks.values(), key=_strength),
            number=incident.number,
            detectors=tuple(self._peaks),
            start_s=incident.start_s,
            opened_s=incident.opened_s,
            end_s=max(incident.end_s, seen.end_s),
        )

    def _news(self) -> list[Change]:
        now, told = self._open, self._told
        if now is None:
            return []
        if told is None:
            change = Change("opened", now, True)
        elif (now.detector, now.label) != (told.detector, told.label) or (
            now.peak >= told.peak + _PEAK_STEP
        ):
            change = Change("updated", now, now.detector in self._just_peaked)
        elif now.detectors != told.detectors:
            change = Change("updated", now, False)
        else:
            return []
        self._told = now
        return [change]


def _strength(finding: Incident) -> float:
    room = 1 - finding.threshold
    return (finding.peak - finding.threshold) / room if room > 0 else 0.0


def _vagueness(finding: Incident) -> int:
    return _VAGUENESS.get(finding.label, 0)
