"""Scores and incidents as messages for the API, and the sending of them."""

import time
import uuid
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, Counter, Histogram

from oddframe.models.alerting.incidents import Incident, IncidentChange, IncidentKey
from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.models.core.types import ObjectFrame
from oddframe.models.detectors.base import Score
from oddframe.models.perception.similarity import Descriptor, DescriptorSet
from oddframe.models.video.clip import CLIP_S, Clip
from oddframe.models.video.jpeg import draw_boxes, encode_jpeg, frame_picture
from oddframe.service.bus.base import Bus, BusError
from oddframe.service.bus.messages import Alert, AlertEvent, AlertObject, ScoreItem, Signature
from oddframe.service.inference.outbox import AlertOutbox
from oddframe.service.inference.paths import AlertPath, ObjectHistory, rounded

Frame = NDArray[np.uint8]

_BOX_COLOUR = (0, 64, 255)
# The API closes an alert that no report lists for 15 s. This outlasts that.
_CONTINUES_S = 30.0
# An alert travels in every list, and a crowd must not swell it.
_MOST_OBJECTS = 32


def score_item(
    camera: str, detector: str, score: Score, shadow: bool = False, *, overloaded: bool = False
) -> ScoreItem:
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
        overloaded=overloaded,
        label=score.label,
        reason=score.reason,
        boxes=score.boxes,
    )


def snapshot(frame: Frame, incident: Incident) -> bytes:
    """A JPEG with the incident's boxes drawn."""
    return encode_jpeg(draw_boxes(frame_picture(frame), incident.boxes, _BOX_COLOUR))


@dataclass(slots=True)
class _RaisedAlert:
    """An incident whose alert is open, and the revision that its next event gets."""

    incident: Incident
    continues: bool
    view: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    revision: int = 0
    descriptors: DescriptorSet = field(default_factory=DescriptorSet)
    path: AlertPath = field(default_factory=AlertPath)
    last_event: AlertEvent | None = None


class AlertEventBuilder:
    """Turns the changes of one camera's incidents into alert events.

    It gives each incident an id, and each change the next revision, a snapshot, a signature, and
    the paths of its things since the last.
    If the camera is `inherited`, its first incident of each key may be one that is already open.
    """

    def __init__(self, camera: str, key: str = "", *, inherited: bool = False) -> None:
        self._camera, self._camera_key = camera, key
        self._open: dict[IncidentKey, _RaisedAlert] = {}
        self._inherited_until = time.monotonic() + _CONTINUES_S if inherited else 0.0
        self._raised_keys: set[IncidentKey] = set()
        self._first_clip_s: float | None = None
        self._last_frame: Frame | None = None
        self._history = ObjectHistory()

    def ids(self) -> set[str]:
        return {raised.id for raised in self._open.values()}

    def take(
        self,
        changes: Sequence[IncidentChange],
        clip: Clip | None,
        descriptors: Sequence[Descriptor],
        view: str,
        objects: Sequence[ObjectFrame] = (),
        scores: Sequence[tuple[str, Score]] = (),
    ) -> list[AlertEvent]:
        """One clip's changes. A new descriptor is news too: it may end the alert's suppression."""
        self._history.add(objects)
        if clip is not None and self._first_clip_s is None:
            self._first_clip_s = clip.span.start_s
        # Where one incident ends and the next begins, what the clip shows is of the next.
        latest = {change.incident.key: change.incident.number for change in changes}
        events = []
        for change in changes:
            own = latest[change.incident.key] == change.incident.number
            shown = (descriptors, scores) if own else ((), ())
            events += self._apply(change, clip, view, *shown)
        for raised in [raised for key, raised in self._open.items() if key not in latest]:
            raised.path.follow(raised.incident, self._history, scores)
            if _add_descriptors(raised, descriptors):
                events.append(self._event(raised))
            elif raised.path.due:
                events.append(_repeat(raised))
        if clip is not None:
            # A view would keep all sixteen frames alive.
            self._last_frame = clip.frames[-1].copy()
        return events

    def close_all(self, keep: Collection[IncidentKey] = ()) -> list[AlertEvent]:
        """The video has stopped, and a new pipeline would give its track numbers to others."""
        self._history = ObjectHistory()
        ended = [raised for key, raised in self._open.items() if key not in keep]
        return [self._event(raised, closed=True) for raised in ended]

    def _apply(
        self,
        change: IncidentChange,
        clip: Clip | None,
        view: str,
        descriptors: Sequence[Descriptor],
        scores: Sequence[tuple[str, Score]],
    ) -> list[AlertEvent]:
        """A batch that fails loses its changes, so an opening or a closing may be missing."""
        incident, events = change.incident, []
        if (known := self._open.get(incident.key)) and known.incident.number != incident.number:
            events.append(self._event(known, closed=True))
        if opens := incident.key not in self._open:
            self._open[incident.key] = _RaisedAlert(incident, self._may_continue(incident), view)
            self._raised_keys.add(incident.key)
        raised = self._open[incident.key]
        raised.incident = incident
        raised.path.follow(incident, self._history, scores)
        _add_descriptors(raised, descriptors)
        if opens or change.type != "closed":
            frame = self._peak_frame(incident, clip) if opens or change.new_peak else None
            events.append(self._event(raised, frame))
        if change.type == "closed":
            events.append(self._event(raised, closed=True))
        return events

    def _peak_frame(self, incident: Incident, clip: Clip | None) -> Frame | None:
        """A method that looks ahead scores a clip's end with the next clip, or when none comes."""
        late = clip is None or incident.peak_s < clip.span.start_s + 1e-3
        if late and ALERT_KINDS[incident.kind].scored and self._last_frame is not None:
            return self._last_frame
        if clip is None:
            return None
        distances_s = np.abs(clip.span.start_s + clip.offsets_s - incident.peak_s)
        return np.asarray(clip.frames[distances_s.argmin()])

    def _may_continue(self, incident: Incident) -> bool:
        """Only what shows at once. The old alert may have been about to close, and a new
        incident that is taken for it notifies nobody."""
        first_s = incident.start_s if self._first_clip_s is None else self._first_clip_s
        early = ALERT_KINDS[incident.kind].outlasts_gap or incident.start_s - first_s < 2 * CLIP_S
        first = incident.key not in self._raised_keys
        return early and first and time.monotonic() < self._inherited_until

    def _event(
        self, raised: _RaisedAlert, frame: Frame | None = None, *, closed: bool = False
    ) -> AlertEvent:
        incident, seen = raised.incident, raised.descriptors
        kind, delay_s = ALERT_KINDS[incident.kind], incident.entry_delay_s
        alert = Alert(
            id=raised.id,
            camera=self._camera,
            kind=incident.kind,
            subject=incident.subject,
            state="closed" if closed else "open",
            revision=raised.revision,
            start=_time(incident.start_s),
            end=_time(incident.end_s) if closed else None,
            label=incident.label,
            reason=incident.reason,
            detector=incident.detector,
            detectors=incident.detectors,
            peak=incident.peak if kind.scored else None,
            threshold=incident.threshold if kind.scored else None,
            boxes=incident.boxes,
            objects=tuple(
                AlertObject(
                    kind=each.kind, track=each.track, box=rounded(each.box), fixed=each.fixed
                )
                for each in incident.objects[:_MOST_OBJECTS]
            ),
            unchecked=incident.unchecked,
            entry_until=_time(incident.opened_s + delay_s) if delay_s else None,
        )
        raised.revision += 1
        if closed:
            del self._open[incident.key]
        signature = Signature(view=raised.view, glimpses=tuple(seen.glimpses), whole=seen.whole)
        event = AlertEvent(
            type="closed" if closed else "updated" if alert.revision else "opened",
            alert=alert,
            snapshot_jpeg=None if frame is None else snapshot(frame, incident),
            signature=signature if kind.learns_from_verdicts else None,
            continues=raised.continues,
            camera_key=self._camera_key,
            points=raised.path.take(),
        )
        raised.last_event = event.model_copy(update={"snapshot_jpeg": None, "points": ()})
        return event


def _repeat(raised: _RaisedAlert) -> AlertEvent:
    """A new revision would send every receiver an update in which nothing has changed."""
    last = raised.last_event
    assert last
    raised.last_event = last.model_copy(update={"type": "updated", "repeat": last.repeat + 1})
    return raised.last_event.model_copy(update={"points": raised.path.take()})


def _add_descriptors(raised: _RaisedAlert, descriptors: Sequence[Descriptor]) -> bool:
    kind = ALERT_KINDS[raised.incident.kind]
    return kind.learns_from_verdicts and raised.descriptors.add(descriptors)


def _time(unix_s: float) -> datetime:
    return datetime.fromtimestamp(unix_s, UTC)


class Sink(Protocol):
    """Where a camera's worker sends what it finds."""

    def send_events(self, events: Sequence[AlertEvent]) -> None: ...

    def send_scores(self, scores: Sequence[ScoreItem]) -> None: ...


class Output:
    """Sends scores and alert events, and holds the role's metrics."""

    def __init__(
        self,
        bus: Bus,
        registry: CollectorRegistry,
        is_sure: Callable[[str], bool],
        folder: Path,
    ) -> None:
        self._bus = bus
        self.outbox = AlertOutbox(bus, registry, is_sure=is_sure, folder=folder)

        def per_camera(name: str, meaning: str) -> Counter:
            return Counter(f"oddframe_{name}", meaning, ["camera"], registry=registry)

        self.scored = per_camera("clips_scored", "Clips scored, skipped ones included")
        self.skipped = per_camera("clips_skipped", "Clips that did not need the backbone")
        self.shed = per_camera("clips_shed", "Clips that overload kept from a network")
        self.unchecked = per_camera(
            "clips_unchecked", "Clips scored without objects: the detector was off, missing or shed"
        )
        self.discarded = per_camera(
            "clips_discarded", "Clips that reached inference too late or could not be scored"
        )
        self._per_camera = self.scored, self.skipped, self.shed, self.unchecked, self.discarded
        self._scores_dropped = Counter(
            "oddframe_scores_dropped", "Scores lost on the way to the API", registry=registry
        )
        self.latency = Histogram(
            "oddframe_clip_latency_seconds",
            "From a clip's last frame to its scores leaving inference",
            buckets=(0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 1, 2, 4, 8, 16),
            registry=registry,
        )
        self.batch_size = Histogram(
            "oddframe_batch_size",
            "Clips scored together",
            buckets=(1, 2, 4, 8, 16, 32),
            registry=registry,
        )

    def add_camera(self, camera: str) -> None:
        """A series that starts at 0 lets Prometheus see its first rise."""
        for counter in self._per_camera:
            counter.labels(camera)

    def remove_camera(self, camera: str) -> None:
        for counter in self._per_camera:
            with suppress(KeyError):
                counter.remove(camera)

    def send_events(self, events: Sequence[AlertEvent]) -> None:
        for event in events:
            self.outbox.put(event)

    def send_scores(self, scores: Sequence[ScoreItem]) -> None:
        try:
            self._scores_dropped.inc(self._bus.streams.put_scores(scores) if scores else 0)
        except BusError:
            self._scores_dropped.inc(len(scores))
