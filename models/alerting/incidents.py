"""Tracks one camera's incidents by key: opens them, tells of changes, and closes them.

An incident comes from scores (`push`), or from a finding that holds for a while (`follow`).

All scores make one anomaly, so a fight that three detectors see is one alert. The strongest
finding leads it. Strength is the share of the way from a score's threshold to 1, which is all that
detectors have in common. But `scene` scores a fight far higher than `events` does, so a finding
that says more also leads once it is confirmed: by one very strong score, by two good ones, or by
up to four that barely pass. Until then a vaguer, stronger one leads.
"""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal

from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.models.core.types import UNUSUAL, UNUSUAL_MOTION, Box, TrackedObject
from oddframe.models.detectors.base import Score
from oddframe.models.perception.tamper.monitor import TamperStatus
from oddframe.models.video.clip import CLIP_S, Span

# An incident lasts while a detector that joined it stays above this share of its threshold,
HOLD_SHARE = 0.85
# and closes after this long without, so that a lull in a fight does not raise a second alert.
QUIET_S = 8.0
# What has kept an incident open for this long is taken for a lasting change, and may be learned.
LASTING_S = 600.0
# A higher peak is news only if it is higher by this much.
_PEAK_STEP = 0.02
_VAGUENESS = {UNUSUAL_MOTION: 1, UNUSUAL: 2}
# Each score that reaches its threshold adds this and its strength, and a sum of 1 confirms. In
# panics and among bicycles, `events` finds a fight in a clip or two, with a strength under 0.4.
_SUPPORT_PER_SCORE = 0.25
# After a gap the detectors have no context, and need this many clips to see an incident again.
_CLIPS_TO_RESUME = 3

# A kind of alert, and a subject.
IncidentKey = tuple[str, str]
_ANOMALY: IncidentKey = ("anomaly", "")


@dataclass(frozen=True, slots=True)
class OngoingFinding:
    """Something that has held since `since_s`. `subject` tells apart those of one kind.

    `anew`: an open incident of this subject has ended, and this is the next. Nobody is to be told
    for `entry_delay_s` after it opens. `shown_s` is the moment for its picture.
    """

    label: str
    reason: str
    since_s: float
    subject: str = ""
    boxes: tuple[Box, ...] = ()
    objects: tuple[TrackedObject, ...] = ()
    anew: bool = False
    entry_delay_s: float = 0.0
    shown_s: float | None = None


@dataclass(frozen=True, slots=True)
class Incident:
    """One incident as it stands. `detector` leads it, and gives its label, reason, peak and boxes.

    It began at `start_s`, was known at `opened_s`, and was last seen at `end_s`.
    `number` counts one tracker's incidents. `unchecked` is of its peak, and so are `objects`,
    unless the peak had none.
    """

    number: int
    kind: str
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
    subject: str = ""
    objects: tuple[TrackedObject, ...] = ()
    unchecked: bool = False
    entry_delay_s: float = 0.0

    @property
    def key(self) -> IncidentKey:
        return self.kind, self.subject

    def shifted(self, by_s: float) -> "Incident":
        return replace(
            self,
            start_s=self.start_s + by_s,
            opened_s=self.opened_s + by_s,
            end_s=self.end_s + by_s,
            peak_s=self.peak_s + by_s,
        )


@dataclass(frozen=True, slots=True)
class IncidentChange:
    """News of an incident. `new_peak` means that the clip just scored shows it best so far."""

    type: Literal["opened", "updated", "closed"]
    incident: Incident
    new_peak: bool


@dataclass(slots=True)
class _OpenIncident:
    """An incident, what was last told of it, and the evidence for its leader."""

    incident: Incident
    told: Incident | None = None
    # While it waits for the video to come back: until when, on the monotonic clock.
    waits_until: float | None = None
    clips_waited: int = 0
    reached_s: float = 0.0
    peaks: dict[str, Incident] = field(default_factory=dict)
    just_peaked: set[str] = field(default_factory=set)
    support: dict[int, float] = field(default_factory=lambda: defaultdict(float))

    def merge(self, seen: Incident) -> None:
        """Take a score that reached its threshold."""
        best = self.peaks.get(seen.detector, seen)
        if best is seen or seen.peak > best.peak:
            self.peaks[seen.detector] = replace(seen, objects=seen.objects or best.objects)
            self.just_peaked.add(seen.detector)
        else:
            self.peaks[seen.detector] = replace(best, objects=best.objects or seen.objects)
        self.support[_vagueness(seen)] += _SUPPORT_PER_SCORE + _strength(seen)
        confirmed = [vagueness for vagueness, support in self.support.items() if support >= 1]
        vaguest = min(confirmed, default=math.inf)
        rivals = [peak for peak in self.peaks.values() if _vagueness(peak) <= vaguest]
        self.reached_s, end_s = seen.opened_s, max(self.incident.end_s, seen.end_s)
        self.go_on(max(rivals or self.peaks.values(), key=_strength), tuple(self.peaks), end_s)

    def go_on(self, leader: Incident, detectors: tuple[str, ...], end_s: float) -> None:
        self.waits_until = None
        self.incident = replace(
            leader,
            number=self.incident.number,
            detectors=detectors,
            start_s=self.incident.start_s,
            opened_s=self.incident.opened_s,
            end_s=end_s,
        )

    def news(self) -> list[IncidentChange]:
        now, told = self.incident, self.told
        if told is None:
            change = IncidentChange("opened", now, True)
        elif (now.detector, now.label) != (told.detector, told.label) or (
            now.peak >= told.peak + _PEAK_STEP
        ):
            change = IncidentChange("updated", now, now.detector in self.just_peaked)
        elif now.detectors != told.detectors or (
            now.objects != told.objects and not (told.objects and ALERT_KINDS[now.kind].scored)
        ):
            change = IncidentChange("updated", now, False)
        else:
            return []
        self.told = now
        return [change]


class IncidentTracker:
    """Holds one camera's open incidents, at most one for each key.

    >>> tracker, door = IncidentTracker(), OngoingFinding("covered", "", 0.0)
    >>> [change.type for change in tracker.follow("tamper", [door], Span(0.0, 1.6))]
    ['opened']
    >>> [change.type for change in tracker.follow("tamper", [], Span(1.6, 3.2))]
    ['closed']
    """

    def __init__(self) -> None:
        self._open: dict[IncidentKey, _OpenIncident] = {}
        self._numbers = count()

    @property
    def is_open(self) -> bool:
        """Whether scores hold an anomaly open."""
        return self._anomaly() is not None

    def bars_learning(self, now_s: float) -> bool:
        anomaly = self._anomaly()
        return anomaly is not None and now_s - anomaly.incident.opened_s <= LASTING_S

    def keys(self) -> set[IncidentKey]:
        return set(self._open)

    def label_of(self, kind: str, subject: str = "") -> str | None:
        held = self._open.get((kind, subject))
        return held.incident.label if held else None

    def push(self, scores: Sequence[tuple[str, Score]], now_s: float) -> list[IncidentChange]:
        """Take one clip's scores, which became known at `now_s`."""
        changes = []
        if _ANOMALY in self._open:
            self._open[_ANOMALY].just_peaked.clear()
        # Clip times have jumped back. The incident would stay open until they had caught up.
        if (held := self._anomaly()) and held.incident.end_s - now_s >= QUIET_S:
            changes += self._close([_ANOMALY])
        scores = [item for item in scores if item[1].span.start_s - now_s < QUIET_S]
        for name, score in sorted(scores, key=lambda item: item[1].span.start_s):
            if (held := self._anomaly()) and score.span.start_s - held.incident.end_s >= QUIET_S:
                changes += held.news() + self._close([_ANOMALY])
            if not score.learning:
                self._take(name, score, now_s)
        return changes + (held.news() if (held := self._anomaly()) else [])

    def follow(
        self, kind: str, findings: Sequence[OngoingFinding], span: Span, detector: str = ""
    ) -> list[IncidentChange]:
        """Take all that holds of this kind in one clip. Its other incidents end."""
        ended = self._open.keys() - {(kind, finding.subject) for finding in findings}
        renewed = [(kind, finding.subject) for finding in findings if finding.anew]
        changes = self._close([key for key in self._active(kind) if key in ended])
        changes += self._close([key for key in renewed if key in self._open])
        for finding in findings:
            seen = Incident(
                number=-1,
                kind=kind,
                detector=detector or kind,
                detectors=(detector or kind,),
                label=finding.label,
                reason=finding.reason,
                start_s=min(finding.since_s, span.end_s),
                opened_s=span.end_s,
                end_s=span.end_s,
                peak=1.0,
                peak_s=span.end_s if finding.shown_s is None else finding.shown_s,
                threshold=1.0,
                boxes=finding.boxes,
                subject=finding.subject,
                objects=finding.objects,
                entry_delay_s=finding.entry_delay_s,
            )
            held = self._held(seen)
            held.just_peaked = {seen.detector}
            leader = held.incident if held.incident.label == seen.label else seen
            if _names_more(seen.objects, leader.objects):
                leader = replace(leader, objects=seen.objects, reason=seen.reason)
            held.go_on(leader, seen.detectors, seen.end_s)
            changes += held.news()
        return changes

    def interrupt(self, video_end_s: float, wait_s: float = 0.0) -> list[IncidentChange]:
        """The video has stopped, and may come back. What cannot outlast a gap closes.

        But what was going on at the very end waits for `wait_s`, and goes on if the video comes
        back still showing it, as when another ingest replica has taken the camera over.
        """
        ended = []
        for key, held in self._open.items():
            if ALERT_KINDS[held.incident.kind].outlasts_gap or held.waits_until is not None:
                continue
            if wait_s and held.incident.end_s >= video_end_s - CLIP_S:
                held.waits_until, held.clips_waited = time.monotonic() + wait_s, 0
            else:
                ended.append(key)
        return self._close(ended)

    def overdue(self, clips: int = 0) -> list[IncidentChange]:
        """Count `clips` more, and close what waits for video that stayed away or came back calm."""
        ended = []
        for key, held in self._open.items():
            if held.waits_until is not None:
                held.clips_waited += clips
                if time.monotonic() >= held.waits_until or held.clips_waited >= _CLIPS_TO_RESUME:
                    ended.append(key)
        return self._close(ended)

    def shift(self, by_s: float) -> None:
        """The clock has stepped. Open incidents go on, in the new time."""
        for held in self._open.values():
            held.incident = held.incident.shifted(by_s)
            held.peaks = {name: peak.shifted(by_s) for name, peak in held.peaks.items()}
            held.reached_s += by_s

    def close(self) -> list[IncidentChange]:
        """Close every incident, those without a score first."""
        return self._close(sorted(self._open, key=lambda key: ALERT_KINDS[key[0]].scored))

    def _close(self, keys: Sequence[IncidentKey]) -> list[IncidentChange]:
        return [IncidentChange("closed", self._open.pop(key).incident, False) for key in keys]

    def _active(self, kind: str) -> list[IncidentKey]:
        """One that waits after a gap is not ended by the lack of a finding."""
        return [k for k, held in self._open.items() if k[0] == kind and held.waits_until is None]

    def _anomaly(self) -> _OpenIncident | None:
        held = self._open.get(_ANOMALY)
        return held if held and held.waits_until is None else None

    def _held(self, seen: Incident) -> _OpenIncident:
        if seen.key not in self._open:
            self._open[seen.key] = _OpenIncident(replace(seen, number=next(self._numbers)))
        return self._open[seen.key]

    def _take(self, name: str, score: Score, now_s: float) -> None:
        if score.value >= score.threshold:
            seen = Incident(
                number=-1,
                kind=_ANOMALY[0],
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
                objects=score.objects,
                unchecked=score.unchecked,
            )
            self._held(seen).merge(seen)
        elif (
            (held := self._anomaly())
            and name in held.incident.detectors
            and score.value >= HOLD_SHARE * score.threshold
            # Scores that have settled just under the threshold would hold it open for ever.
            and now_s - held.reached_s <= LASTING_S
        ):
            held.incident = replace(held.incident, end_s=max(held.incident.end_s, score.span.end_s))


def tamper_findings(status: TamperStatus) -> list[OngoingFinding]:
    return [OngoingFinding(status.problem, status.reason, status.since_s)] if status.problem else []


def _names_more(now: Sequence[TrackedObject], told: Sequence[TrackedObject]) -> bool:
    """There are more, or of another sort, or all are others. Any other change is no news."""
    sorts_now, sorts_told = ({(each.kind, each.fixed) for each in own} for own in (now, told))
    others = {each.track for each in now}.isdisjoint(each.track for each in told)
    return bool(now) and (len(now) > len(told) or others or not sorts_now <= sorts_told)


def _strength(finding: Incident) -> float:
    room = 1 - finding.threshold
    return (finding.peak - finding.threshold) / room if room > 0 else 0.0


def _vagueness(finding: Incident) -> int:
    return _VAGUENESS.get(finding.label, 0)
