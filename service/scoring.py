"""The Python API: scores, tracks and alerts for a video or a stream of frames."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from oddframe.models.alerting.incidents import IncidentChange
from oddframe.models.core.errors import UserError, suggest
from oddframe.models.core.settings import DEFAULT_BACKBONE, DEFAULT_OBJECT_MODEL
from oddframe.models.core.types import Box, ObjectClass
from oddframe.models.pipeline.camera import Result
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.arrays import array_clips
from oddframe.models.video.clip import Clip
from oddframe.models.video.files import read_clips
from oddframe.service.config.camera import CAMERA_KEYS, CameraDefaults
from oddframe.service.config.document import KeyPath, validated

__all__ = ["Alert", "Analyzer", "Score", "Step", "Track", "UserError"]


@dataclass(frozen=True, slots=True)
class Score:
    """One detector's, from 0 to 1. `skipped`: nothing moved. While `learning`, it cannot alert."""

    detector: str
    start_s: float
    end_s: float
    score: float
    threshold: float
    label: str
    skipped: bool
    learning: bool
    boxes: tuple[Box, ...]
    reason: str
    unchecked: bool


@dataclass(frozen=True, slots=True)
class Track:
    """One thing at one moment. `track` is its number for as long as it is followed."""

    time_s: float
    track: int
    kind: ObjectClass
    confidence: float
    box: Box


@dataclass(frozen=True, slots=True)
class Alert:
    """News of the alert `number`. It began at `start_s`, and was known at `opened_s`."""

    type: Literal["opened", "updated", "closed"]
    number: int
    kind: str
    detector: str
    label: str
    start_s: float
    opened_s: float
    end_s: float
    peak: float
    boxes: tuple[Box, ...]
    reason: str
    unchecked: bool


@dataclass(frozen=True, slots=True)
class Step:
    """What came of one more clip, or of the video's end."""

    scores: tuple[Score, ...]
    tracks: tuple[Track, ...]
    alerts: tuple[Alert, ...]


class Analyzer:
    """Runs the live pipeline. `camera` has the keys of a camera in the config file.

    The models are loaded once, at the first video. Each video is then a new camera, which has
    learned nothing. `start` is the moment of time 0, for arming and the usual hours. Use it from
    one thread. Whatever is wrong with the settings, the models or the video raises `UserError`.
    """

    def __init__(
        self,
        camera: Mapping[str, Any] | None = None,
        *,
        track_closely: bool = False,
        backbone: str = DEFAULT_BACKBONE,
        object_model: str = DEFAULT_OBJECT_MODEL,
        device: str = "auto",
    ) -> None:
        given = {"url": "unused", **(camera or {})}
        if unknown := [key for key in given if key not in CAMERA_KEYS]:
            raise _fault((unknown[0],), f"no such key; {suggest(str(unknown[0]), CAMERA_KEYS)}")
        own = validated(lambda: CameraDefaults().camera(id="video", **given), (), _fault)
        self._settings = replace(own.pipeline_settings(), track_closely=track_closely)
        self._engine = Engine(backbone, device, object_model)

    def video(self, path: str | PathLike[str], *, start: datetime | None = None) -> Iterator[Step]:
        """Times are seconds from the file's first frame."""
        return self._steps(read_clips(Path(path)), start)

    def frames(
        self,
        frames: Iterable[tuple[float, NDArray[np.uint8]]],
        *,
        bgr: bool = False,
        start: datetime | None = None,
    ) -> Iterator[Step]:
        """Takes each frame's time in seconds and its pixels: RGB `(height, width, 3)`, or grey.

        Frames are read only as steps are asked for, so they need not end.
        """
        return self._steps(array_clips(frames, bgr=bgr), start)

    def _steps(self, clips: Iterable[Clip], start: datetime | None) -> Iterator[Step]:
        if start is not None and start.utcoffset() is None:
            raise UserError("start: the time has no zone; give it a tzinfo")
        settings = replace(self._settings, epoch_s=None if start is None else start.timestamp())
        return map(step_of, self._engine.replay(settings, clips))


def step_of(result: Result) -> Step:
    scores = tuple(
        Score(
            detector=name,
            start_s=each.span.start_s,
            end_s=each.span.end_s,
            score=float(each.value),
            threshold=float(each.threshold),
            label=each.label,
            skipped=each.skipped,
            learning=each.learning,
            boxes=each.boxes,
            reason=each.reason,
            unchecked=each.unchecked,
        )
        for name, each in result.scores
    )
    tracks = tuple(
        Track(float(frame.time_s), each.track, each.kind, float(each.confidence), each.box)
        for frame in (result.seen and result.seen.objects) or ()
        for each in frame.objects
    )
    return Step(scores, tracks, tuple(map(_alert_of, result.changes)))


def _alert_of(change: IncidentChange) -> Alert:
    incident = change.incident
    return Alert(
        type=change.type,
        number=incident.number,
        kind=incident.kind,
        detector=incident.detector,
        label=incident.label,
        start_s=incident.start_s,
        opened_s=incident.opened_s,
        end_s=max(incident.end_s, incident.opened_s),
        peak=float(incident.peak),
        boxes=incident.boxes,
        reason=incident.reason,
        unchecked=incident.unchecked,
    )


def _fault(keys: KeyPath, problem: str) -> UserError:
    return UserError(f"{'.'.join(map(str, keys))}: {problem}")
