"""What another sensitivity would have done, had it been set a day ago.

Stored scores run again through the code that judged them live. Each detector's histogram is rebuilt
from the three days before. The live one remembers more, and starts afresh when prompts, a
checkpoint or the view change, so this is an estimate.

A histogram reads only the highest score of each `QUIET_S`, and with no incident open only a score
at its threshold does anything. So a calm block of that length is one score for each detector.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from itertools import groupby
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from oddframe.models.alerting.incidents import QUIET_S, IncidentChange
from oddframe.models.alerting.peaks import DAY_S, PeakHistogram
from oddframe.models.alerting.thresholds import ScoreJudge, Thresholds
from oddframe.models.core.types import UNUSUAL, UNUSUAL_MOTION, State
from oddframe.models.detectors.base import Score, ThresholdBounds
from oddframe.models.detectors.catalogue import BUILT_IN, find_detector
from oddframe.models.detectors.head import HEAD_BOUNDS
from oddframe.models.detectors.scene.detector import SCENE_SPEC
from oddframe.models.video.clip import CLIP_S, Span
from oddframe.service.config.camera import Camera
from oddframe.service.runtime.request_limit import RequestLimit
from oddframe.service.store.database import Database
from oddframe.service.store.scores import (
    SLACK_S,
    Recording,
    count_raised,
    load_recording,
    stored_label,
)

MAX_LISTED = 200
MAX_AT_ONCE = 4
# A threshold trusts its fit fully after a little over two days.
HISTORY_S = 3 * DAY_S
# The day begins on a multiple of this, so that moving a slider finds the history already read.
_GRID_S = 600
_BLOCK_CLIPS = round(QUIET_S / CLIP_S)
# Inference closes an incident when no clip has come for about this long.
_STOPPED_S = 6.0


class ReplayedAlert(BaseModel):
    """An alert that the tried settings would have raised."""

    start: datetime
    end: datetime
    detector: str
    peak: float
    threshold: float


class Preview(BaseModel):
    """What some settings would have raised over the stored scores."""

    since: datetime
    until: datetime
    would_raise: int = Field(description="Anomaly alerts with these settings.")
    raised: int = Field(description="Anomaly alerts that really began, suppressed ones too.")
    coverage: float = Field(description="The share of the time with scores that could alert.")
    history_s: float = Field(description="Scored time before `since` that thresholds learned from.")
    thresholds: dict[str, float] = Field(description="Each detector's, at the end of the replay.")
    alerts: list[ReplayedAlert] = Field(description="The first 200 of `would_raise`.")
    caveats: list[str] = Field(description="Sentences on how far to trust it.")


class Previews:
    """Replays a camera's last day of scores under other settings."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._limit = RequestLimit(MAX_AT_ONCE, "previews")
        # Replays hold the interpreter, so two at once would only slow the alerts down more.
        self._one_at_a_time = Lock()
        self._history = lru_cache(maxsize=16)(self._read_history)

    def of(self, camera: Camera, until: datetime) -> Preview:
        """`camera` has the settings to try."""
        with self._limit, self._one_at_a_time:
            return self._preview(camera, until)

    def _preview(self, camera: Camera, until: datetime) -> Preview:
        until_s = until.timestamp()
        since_s = (until_s - DAY_S) // _GRID_S * _GRID_S
        reset_s = camera.reset_at_s if camera.reset_at_s < until_s else 0.0
        # What came before a reset was scored by a detector that no longer exists.
        first_s = max(since_s, reset_s)
        histograms, history_s = self._history(camera.id, max(since_s - HISTORY_S, reset_s), since_s)
        day = load_recording(self._database, camera.id, first_s, until_s)
        per_day = camera.pipeline_settings().detector_alerts_per_day
        thresholds, initial = Thresholds(per_day, camera.thresholds), {}
        for name in day.detectors:
            bounds, initial[name] = self._declared(camera.id, name, day)
            thresholds.add(name, bounds, PeakHistogram(histograms.get(name)))
        own = np.array([initial[name] for name in day.detectors])[day.rows["detector"]]
        changes = _replay(day, own, ScoreJudge(thresholds), frozen=camera.learning == "frozen")
        incidents = [change.incident for change in changes if change.type == "closed"]
        coverage = min(1.0, day.usable_s() / (until_s - since_s))
        return Preview(
            since=_time(since_s),
            until=until,
            would_raise=len(incidents),
            raised=count_raised(self._database, camera.id, _time(first_s), until),
            coverage=coverage,
            history_s=history_s,
            thresholds={name: thresholds.in_force(name, at) for name, at in initial.items()},
            alerts=[
                ReplayedAlert(
                    start=_time(each.start_s),
                    end=_time(each.end_s),
                    detector=each.detector,
                    peak=each.peak,
                    threshold=each.threshold,
                )
                for each in incidents[:MAX_LISTED]
            ],
            caveats=list(_caveats(camera, day, coverage, history_s, reset=first_s > since_s)),
        )

    def _read_history(
        self, camera: str, since_s: float, until_s: float
    ) -> tuple[dict[str, State], float]:
        """Each detector's histogram as these scores left it, and the seconds that they cover."""
        past = load_recording(self._database, camera, since_s, until_s)
        thresholds = _AsRecorded(1.0, {})
        for name in past.detectors:
            thresholds.add(name, ThresholdBounds(1.0, 0.0), PeakHistogram())
        for _ in _replay(past, past.rows["threshold"], ScoreJudge(thresholds), frozen=False):
            pass
        return {name: thresholds.tail(name).state() for name in past.detectors}, past.usable_s()

    def _declared(self, camera: str, name: str, day: Recording) -> tuple[ThresholdBounds, float]:
        """A detector's bounds, and the threshold that it starts from."""
        if name in BUILT_IN:
            spec = find_detector(name, ())
            return spec.bounds, spec.threshold
        # Only inference has a checkpoint, so its stored scores must speak for it.
        if stored_label(self._database, camera, name) in (UNUSUAL_MOTION, UNUSUAL):
            return SCENE_SPEC.bounds, SCENE_SPEC.threshold
        return HEAD_BOUNDS, day.lowest_threshold(name)


def _caveats(
    camera: Camera, day: Recording, coverage: float, history_s: float, *, reset: bool
) -> Iterator[str]:
    if not coverage:
        yield "No score of this day could have alerted, so there is nothing to replay."
        return
    if reset:
        yield "Both counts begin at the camera's reset."
    if coverage < 0.95:
        yield f"Only {day.usable_s() / 3600:.2g} hours had scores that could alert."
    learned = [name for name in day.detectors if name not in camera.thresholds]
    if not learned:
        yield "Every threshold is fixed, so false alerts a day has no effect."
    elif history_s < 2 * DAY_S:
        yield (
            "The camera has under two days of earlier scores. A threshold can rise only after half "
            "an hour of them and fall only after a day, so the setting will do more later."
        )
    if learned and camera.learning == "frozen":
        yield "Learning is frozen, so the live thresholds may rest on other days than these."
    for name in learned:
        if name not in BUILT_IN:
            yield f"The threshold that {name} starts from is inferred from its stored scores."
    yield (
        "This is an estimate. It replays the scores as they were, with that day's zones and "
        "prompts, and counts alerts that a verdict would suppress."
    )


def _time(unix_s: float) -> datetime:
    return datetime.fromtimestamp(unix_s, UTC)


class _Summary(NamedTuple):
    """The scores of one detector in one block."""

    seconds: float
    learning_s: float
    highest: float
    own: float


class _AsRecorded(Thresholds):
    """Thresholds under which each score keeps the threshold that it had, so nothing is fitted."""

    def in_force(self, name: str, own: float) -> float:
        return own


def _replay(
    recording: Recording, own: NDArray[np.float64], judge: ScoreJudge, *, frozen: bool
) -> Iterator[IncidentChange]:
    """`own` has the threshold that each row's detector starts from. `judge` goes on learning."""
    if not recording.detectors:
        return
    rows, (clips, gaps_s) = recording.rows, recording.clips()
    firsts = np.flatnonzero((gaps_s > SLACK_S) | (np.diff(clips // _BLOCK_CLIPS, prepend=-1) != 0))
    edges, summaries = [*firsts.tolist(), len(rows)], _summaries(recording, own, firsts)
    in_force, is_open = judge.thresholds.in_force, False
    for block, first in enumerate(edges[:-1]):
        if gaps_s[first] >= _STOPPED_S:
            yield from judge.incidents.close()
            is_open = False
        said = zip(recording.detectors, map(_Summary._make, summaries[block].tolist()), strict=True)
        present = {name: each for name, each in said if each.seconds}
        if not is_open and all(
            each.highest < in_force(name, each.own) and each.learning_s in (0, each.seconds)
            for name, each in present.items()
        ):
            pushes = [_merged(float(rows["start_s"][first]), present)]
        else:
            part = slice(first, edges[block + 1])
            pushes = _by_clip(recording, part, clips, own)
        for scores in pushes:
            now_s = max(score.span.end_s for _, score in scores)
            for change in judge.push(scores, now_s, frozen=frozen)[1]:
                is_open = change.type != "closed"
                yield change
    yield from judge.incidents.close()


def _summaries(
    recording: Recording, own: NDArray[np.float64], firsts: NDArray[np.intp]
) -> NDArray[np.float64]:
    """`(blocks, detectors, 4)`, with the fields of `_Summary`."""
    rows, columns = recording.rows, []
    for detector in range(len(recording.detectors)):
        its = rows["detector"] == detector
        seconds = rows["length_s"] * its
        columns.append(
            [
                np.add.reduceat(seconds, firsts),
                np.add.reduceat(seconds * rows["learning"], firsts),
                np.maximum.reduceat(rows["score"] * its, firsts),
                np.minimum.reduceat(np.where(its, own, 1), firsts),
            ]
        )
    return np.array(columns).transpose(2, 0, 1)


def _merged(start_s: float, present: Mapping[str, _Summary]) -> list[tuple[str, Score]]:
    return [
        (name, Score(Span(start_s, start_s + seconds), highest, own, "", learning=learning_s > 0))
        for name, (seconds, learning_s, highest, own) in present.items()
    ]


def _by_clip(
    recording: Recording, part: slice, clips: NDArray[np.int64], own: NDArray[np.float64]
) -> list[list[tuple[str, Score]]]:
    names = recording.detectors
    rows = zip(clips[part].tolist(), own[part].tolist(), recording.rows[part].tolist(), strict=True)
    return [
        [
            (names[at], Score(Span(start_s, start_s + length_s), value, level, "", learning=muted))
            for _, level, (at, start_s, length_s, value, _, muted) in clip
        ]
        for _, clip in groupby(rows, key=lambda row: row[0])
    ]
