"""One camera's scores and incidents as messages for the API."""

import math
import time
import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.detectors.base import Score
from oddframe.models.incidents import Change, Incident
from oddframe.models.likeness import Glimpse, Sketch
from oddframe.models.video.clip import CLIP_S, Clip
from oddframe.service.messages import Alert, AlertEvent, ScoreItem, Signature

Frame = NDArray[np.uint8]

_BOX_COLOUR = (0, 64, 255)
# The API closes an alert that no report lists for 15 s. This outlasts that.
_CONTINUES_S = 30.0
# After a gap the detectors have no context, and need this many clips to see an incident again.
_CLIPS_TO_RESUME = 3


def score_item(camera: str, detector: str, score: Score, shadow: bool = False) -> ScoreItem:
    return ScoreItem(
        camera=camera,
        detector=detector,
        start=_time(score.span.start_s),
        end=_time(score.span.end_s),
        score=score.value,
        threshold=score.threshold,
        skipped=score.skipped,
        learning=score.learning,
        shadow=shadow,
        label=score.label,
        reason=score.reason,
        boxes=score.boxes,
    )


def snapshot(frame: Frame, incident: Incident) -> bytes:
    """A JPEG with the incident's boxes drawn."""
    picture = cv2.cvtColor(frame, cv2.COLOR_YUV2BGR_I420)
    right_edge, bottom_edge = picture.shape[1] - 1, picture.shape[0] - 1
    for left, top, right, bottom in incident.boxes:
        corner = round(left * right_edge), round(top * bottom_edge)
        opposite = round(right * right_edge), round(bottom * bottom_edge)
        cv2.rectangle(picture, corner, opposite, _BOX_COLOUR, thickness=2)
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


class OpenAlerts:
    """Gives each incident of one watch an id, and each change to it the next revision.

    If the camera is `inherited`, its first incident of each kind may be one that is already open.
    An anomaly in whose midst the video stops stays open for `wait_s`, and goes on if the video
    comes back still showing one, as when another ingest replica has taken the camera over.
    """

    def __init__(self, camera: str, *, inherited: bool = False, wait_s: float = 0.0) -> None:
        self._wait_s = wait_s
        self._waits_until: float | None = None
        self._clips_waited = 0
        self._before_gap: Incident | None = None
        self._head_s = 0.0
        self._last_end_s = math.inf
        self._inherited = {"anomaly", "tamper"} if inherited else set()
        self._inherited_until = time.monotonic() + _CONTINUES_S
        self._first_clip_s: float | None = None
        self._continuing: set[str] = set()
        self._camera = camera
        self._open: dict[str, tuple[Incident, Alert]] = {}
        self._sketches: dict[int, tuple[str, Sketch]] = {}
        self._last_frame: Frame | None = None

    def ids(self) -> set[str]:
        return {alert.id for _, alert in self._open.values()}

    def take(
        self, changes: Sequence[Change], clip: Clip | None, glimpses: Sequence[Glimpse], view: str
    ) -> list[AlertEvent]:
        """One clip's changes. A new glimpse is news too: it may end the alert's suppression."""
        if clip is not None:
            self._last_end_s = clip.span.end_s
            self._clips_waited += 1
            if self._first_clip_s is None:
                self._first_clip_s = clip.span.start_s
        changes = [kept for change in changes if (kept := self._across_gap(change, clip))]
        changed = [change.incident for change in changes if change.incident.kind == "anomaly"]
        ongoing = [incident for kind, (incident, _) in self._open.items() if kind == "anomaly"]
        ongoing = ongoing if self._waits_until is None else []
        grew = False
        for latest in (ongoing + changed)[-1:]:
            _, sketch = self._sketches.setdefault(latest.number, (view, Sketch()))
            grew = sketch.add(glimpses)
        events = [event for change in changes for event in self.apply(change, clip)]
        if grew and not changed:
            events.append(self._event(ongoing[0], None))
        if clip is not None:
            # A view would keep all sixteen frames alive.
            self._last_frame = clip.frames[-1].copy()
        return events + self.overdue()

    def overdue(self) -> list[AlertEvent]:
        """Closes an anomaly whose video has not come back, or has come back calm."""
        if self._waits_until is None:
            return []
        if time.monotonic() < self._waits_until and self._clips_waited < _CLIPS_TO_RESUME:
            return []
        return [self._event(self._open["anomaly"][0], None, closed=True)]

    def _across_gap(self, change: Change, clip: Clip | None) -> Change | None:
        """The change as part of the alert that waited, or None for a closing that has to wait."""
        incident = change.incident
        if incident.kind != "anomaly" or "anomaly" not in self._open:
            return change
        known, alert = self._open["anomaly"]
        if self._waits_until is not None:
            self._waits_until, self._before_gap = None, known
            # Its times are kept relative to the later part's, which move when the clock steps.
            gap_s = min(max(0.0, incident.start_s - known.end_s), _CONTINUES_S)
            self._head_s = known.end_s - known.start_s + gap_s
            if sketch := self._sketches.pop(known.number, None):
                self._sketches[incident.number] = sketch
            known = replace(known, number=incident.number)
        if known.number != incident.number:
            return change
        new_peak = change.new_peak
        if before := self._before_gap:
            leads = incident.peak > before.peak
            new_peak &= leads
            incident = replace(
                incident if leads else before,
                number=incident.number,
                detectors=tuple(dict.fromkeys(before.detectors + incident.detectors)),
                start_s=incident.start_s - self._head_s,
                end_s=incident.end_s,
            )
        self._open["anomaly"] = (incident, alert)
        cut_short = clip is None and incident.end_s >= self._last_end_s - CLIP_S
        if change.type == "closed" and cut_short and self._wait_s:
            self._waits_until, self._clips_waited = time.monotonic() + self._wait_s, 0
            return None
        return replace(change, incident=incident, new_peak=new_peak)

    def apply(self, change: Change, clip: Clip | None) -> list[AlertEvent]:
        """A batch that fails loses its changes, so an opening or a closing may be missing."""
        incident = change.incident
        events, frame = [], self._peak_frame(incident, clip)
        if (known := self._open.get(incident.kind)) and known[0].number != incident.number:
            events.append(self._event(known[0], None, closed=True))
        if incident.kind not in self._open:
            events.append(self._event(incident, frame))
        elif change.type != "closed":
            events.append(self._event(incident, frame if change.new_peak else None))
        if change.type == "closed":
            events.append(self._event(incident, None, closed=True))
        return events

    def close_all(self, but: str | None = None, *, last: bool = True) -> list[AlertEvent]:
        """`but` is a kind to leave open. Unless this is the `last` of the video, one may wait."""
        spared = {but, None if last or self._waits_until is None else "anomaly"}
        incidents = [incident for kind, (incident, _) in self._open.items() if kind not in spared]
        return [self._event(incident, None, closed=True) for incident in incidents]

    def _peak_frame(self, incident: Incident, clip: Clip | None) -> Frame | None:
        """A method that looks ahead scores a clip's end with the next clip, or when none comes."""
        late = clip is None or incident.peak_s < clip.span.start_s + 1e-3
        if late and incident.kind == "anomaly" and self._last_frame is not None:
            return self._last_frame
        if clip is None:
            return None
        distances_s = np.abs(clip.span.start_s + clip.offsets_s - incident.peak_s)
        return np.asarray(clip.frames[distances_s.argmin()])

    def _event(
        self, incident: Incident, frame: Frame | None, *, closed: bool = False
    ) -> AlertEvent:
        _, before = self._open.get(incident.kind, (None, None))
        if before is None:
            self._continuing.discard(incident.kind)
            if self._may_continue(incident):
                self._continuing.add(incident.kind)
            self._inherited.discard(incident.kind)
        alert = Alert(
            id=before.id if before else uuid.uuid4().hex,
            camera=self._camera,
            kind=incident.kind,
            state="closed" if closed else "open",
            revision=before.revision + 1 if before else 0,
            start=_time(incident.start_s),
            end=_time(incident.end_s) if closed else None,
            label=incident.label,
            reason=incident.reason,
            detector=incident.detector,
            detectors=incident.detectors,
            peak=incident.peak if incident.kind == "anomaly" else None,
            threshold=incident.threshold if incident.kind == "anomaly" else None,
            boxes=incident.boxes,
        )
        event = AlertEvent(
            type="closed" if closed else "updated" if before else "opened",
            alert=alert,
            snapshot_jpeg=None if frame is None else snapshot(frame, incident),
            signature=self._signature(incident, last=closed),
            continues=incident.kind in self._continuing,
        )
        if closed:
            del self._open[incident.kind]
            if incident.kind == "anomaly":
                self._waits_until = self._before_gap = None
        else:
            self._open[incident.kind] = (incident, alert)
        return event

    def _may_continue(self, incident: Incident) -> bool:
        """Only what shows at once. The old alert may have been about to close, and a new
        incident that is taken for it notifies nobody."""
        first_s = incident.start_s if self._first_clip_s is None else self._first_clip_s
        early = incident.kind == "tamper" or incident.start_s - first_s < 2 * CLIP_S
        inherited = incident.kind in self._inherited and time.monotonic() < self._inherited_until
        return early and inherited

    def _signature(self, incident: Incident, *, last: bool) -> Signature | None:
        if incident.kind != "anomaly" or incident.number not in self._sketches:
            return None
        view, sketch = self._sketches[incident.number]
        if last:
            del self._sketches[incident.number]
        return Signature(view=view, glimpses=tuple(sketch.glimpses), whole=sketch.whole)


def _time(unix_s: float) -> datetime:
    return datetime.fromtimestamp(unix_s, UTC)
