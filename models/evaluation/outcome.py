"""One video's scores and alerts, joined with its labels: what was caught, missed and false.

ROC and precision-recall figures come from runs of equal score, with a weight for each video.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from oddframe.models.alerting.incidents import Incident
from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.models.core.types import Box
from oddframe.models.datasets.video import LabelledEvent, LabelledVideo
from oddframe.models.detectors.base import Score

Floats = NDArray[np.float64]

# Labels are drawn by eye, and a clip lasts 1.6 s: an alert this near an incident is about it.
SLACK_S = 2.0

# The level at which papers give the false-alarm rate.
PAPER_THRESHOLD = 0.5
TRACE_STEPS = 400


@dataclass(frozen=True, slots=True, eq=False)
class ScoreRuns:
    """One video's scores, and how many anomalous and normal frames have each. All `(runs,)`."""

    values: Floats
    anomalous: NDArray[np.int64]
    normal: NDArray[np.int64]


@dataclass(frozen=True, slots=True, eq=False)
class Curve:
    """The anomalous and normal frames that each step of a falling threshold lets in.

    A figure that the frames do not define is NaN.
    """

    anomalous: Floats
    normal: Floats

    def auc(self) -> float:
        """The chance that an anomalous frame outscores a normal one. A tie counts half."""
        pairs = self.anomalous.sum() * self.normal.sum()
        above = self.anomalous.cumsum() - self.anomalous / 2
        return float((above * self.normal).sum() / pairs) if pairs else math.nan

    def average_precision(self) -> float:
        if not (self.anomalous.any() and self.normal.any()):
            return math.nan
        return float((self.precision() * self.anomalous).sum() / self.anomalous.sum())

    def precision(self) -> Floats:
        found = self.anomalous.cumsum()
        return np.asarray(found / np.maximum(found + self.normal.cumsum(), 1))

    def recall(self) -> Floats:
        return np.asarray(self.anomalous.cumsum() / self.anomalous.sum())

    def false_positive_rate(self) -> Floats:
        return np.asarray(self.normal.cumsum() / self.normal.sum())


class Ranking:
    """Ranks runs of scores. It sorts once, so each resample of the videos costs one pass."""

    def __init__(self, videos: Sequence[ScoreRuns]) -> None:
        self._videos = count = len(videos)
        owners = np.repeat(np.arange(count), [len(runs.values) for runs in videos])
        anomalous = np.concatenate([runs.anomalous for runs in videos])
        normal = np.concatenate([runs.normal for runs in videos])
        _, levels = np.unique(-np.concatenate([r.values for r in videos]), return_inverse=True)
        # Neighbouring scores that no anomalous frame has are one step: no figure tells them apart.
        hit = np.bincount(levels, anomalous) > 0
        steps = np.concatenate([[0], (hit[1:] | hit[:-1]).cumsum()])[levels]
        cells, places = np.unique(steps * count + owners, return_inverse=True)
        self._steps, self._owners = np.divmod(cells, count)
        self._frames = np.bincount(places, anomalous), np.bincount(places, normal)

    def curve(self, weights: Floats | None = None) -> Curve:
        """`weights` says how many times each video counts: once, unless given."""
        times = (np.ones(self._videos) if weights is None else weights)[self._owners]
        anomalous, normal = (
            np.asarray(np.bincount(self._steps, frames * times), np.float64)
            for frames in self._frames
        )
        return Curve(anomalous, normal)


@dataclass(frozen=True, slots=True)
class RaisedAlert:
    """An alert that began at `start_s`, was raised at `raised_s` and held to `end_s`."""

    start_s: float
    raised_s: float
    end_s: float


@dataclass(frozen=True, slots=True)
class LabelledIncident:
    """An incident. It is not `timed` if its label covers the whole video."""

    label: str
    start_s: float
    end_s: float
    timed: bool

    def touches(self, start_s: float, end_s: float) -> bool:
        return start_s < self.end_s + SLACK_S and end_s > self.start_s - SLACK_S

    def raised(self, alert: RaisedAlert) -> bool:
        return self.touches(alert.start_s, alert.raised_s)

    def caught_by(self, alerts: Sequence[RaisedAlert]) -> bool:
        return any(self.touches(alert.start_s, alert.end_s) for alert in alerts)

    def delay_s(self, alerts: Sequence[RaisedAlert]) -> float | None:
        """None also under an alert that was already open: a stuck detector is not a quick one."""
        first = next((a for a in alerts if self.touches(a.start_s, a.end_s)), None)
        if first is None or not self.timed or not self.raised(first):
            return None
        return max(0.0, first.raised_s - self.start_s)


def incidents_of(events: Sequence[LabelledEvent], length_s: float) -> list[LabelledIncident]:
    """Intervals that overlap or meet are one incident, under the first one's label."""
    incidents: list[LabelledIncident] = []
    for event in sorted(events, key=lambda event: (event.start_s, event.end_s)):
        end_s = min(event.end_s, length_s)
        timed = (event.start_s, event.end_s) != (0, math.inf)
        if incidents and event.start_s <= (last := incidents[-1]).end_s:
            incidents[-1] = replace(last, end_s=max(last.end_s, end_s), timed=last.timed and timed)
        else:
            incidents.append(LabelledIncident(event.label, event.start_s, end_s, timed))
    return incidents


def false_alerts(
    alerts: Sequence[RaisedAlert], incidents: Sequence[LabelledIncident]
) -> list[RaisedAlert]:
    """One that was raised for nothing stays false if it then lasts into an incident."""
    return [alert for alert in alerts if not any(each.raised(alert) for each in incidents)]


@dataclass(frozen=True, slots=True)
class Mistake:
    """A stretch where the detector erred, or nearly, and its highest score, which is at `at_s`."""

    label: str
    start_s: float
    end_s: float
    at_s: float
    value: float
    threshold: float
    boxes: tuple[Box, ...]


@dataclass(frozen=True, slots=True, eq=False)
class ScoreTrace:
    """The scores for drawing: each of at most `TRACE_STEPS` steps keeps its highest."""

    edges_s: Floats
    values: Floats
    thresholds: Floats


@dataclass(frozen=True, slots=True, eq=False)
class Outcome:
    """One video's results. `over_half`, `over_threshold` and `learning` count frames. `auc` is NaN
    with one class.

    `caught` has each caught incident's peak, and `near_false` the peak away from all incidents.
    """

    video: LabelledVideo
    runs: ScoreRuns
    trace: ScoreTrace
    auc: float
    over_half: int
    over_threshold: int
    learning: int
    incidents: Sequence[LabelledIncident]
    alerts: Sequence[RaisedAlert]
    tamper_alerts: int
    delays_s: Sequence[float]
    misses: Sequence[Mistake]
    false_alerts: Sequence[Mistake]
    caught: Sequence[Mistake]
    near_false: Sequence[Mistake]

    @property
    def anomalous_frames(self) -> int:
        return int(self.runs.anomalous.sum())

    @property
    def frames(self) -> int:
        return self.anomalous_frames + int(self.runs.normal.sum())

    @property
    def peak(self) -> float:
        return float(self.runs.values.max())

    @property
    def length_s(self) -> float:
        return float(self.trace.edges_s[-1])

    @property
    def normal_s(self) -> float:
        return max(0.0, self.length_s - sum(each.end_s - each.start_s for each in self.incidents))


def score_places(scores: Sequence[Score], times_s: Floats) -> NDArray[np.intp]:
    """For each frame, the number of the span that it lies in, or else of the one before it."""
    starts_s = np.array([score.span.start_s for score in scores])
    # The margin keeps a frame on a boundary from falling either way by rounding.
    return np.maximum(np.searchsorted(starts_s, times_s + 1e-6, side="right") - 1, 0)


def join(
    video: LabelledVideo,
    times_s: Floats,
    scores: Sequence[Score],
    raised: Sequence[Incident],
    *,
    causal: bool,
) -> Outcome:
    """`times_s` has every frame's time, and `raised` every alert as it was when it closed."""
    length_s = scores[-1].span.end_s
    video.check_length(length_s)
    places = score_places(scores, times_s)
    frames = np.bincount(places, minlength=len(scores))
    anomalous = np.bincount(places[video.truth(times_s)], minlength=len(scores))
    values = np.array([score.value for score in scores])
    thresholds = np.array([score.threshold for score in scores])
    runs = _runs(values[frames > 0], anomalous[frames > 0], (frames - anomalous)[frames > 0])
    incidents = incidents_of(video.events, length_s)
    alerts = [_alert(each, scores, causal) for each in raised if ALERT_KINDS[each.kind].scored]
    delays_s = [incident.delay_s(alerts) for incident in incidents if causal]
    calm = [
        score
        for score in scores
        if not any(each.touches(score.span.start_s, score.span.end_s) for each in incidents)
    ]
    peaks = [
        (_mistake(scores, each.start_s, each.end_s, each.label), each.caught_by(alerts))
        for each in incidents
    ]
    return Outcome(
        video=video,
        runs=runs,
        trace=_trace(scores, values, thresholds),
        auc=Ranking([runs]).curve().auc(),
        over_half=int(frames[values > PAPER_THRESHOLD].sum()),
        over_threshold=int(frames[values >= thresholds].sum()),
        learning=int(frames[[score.learning for score in scores]].sum()),
        incidents=incidents,
        alerts=alerts,
        tamper_alerts=len(raised) - len(alerts),
        delays_s=[delay_s for delay_s in delays_s if delay_s is not None],
        misses=[peak for peak, caught in peaks if not caught],
        false_alerts=[
            _mistake(calm, alert.start_s, _false_until_s(alert, incidents))
            for alert in false_alerts(alerts, incidents)
        ],
        caught=[peak for peak, caught in peaks if caught],
        near_false=_near_false(calm),
    )


def _runs(values: Floats, anomalous: NDArray[np.int64], normal: NDArray[np.int64]) -> ScoreRuns:
    firsts = np.flatnonzero(np.diff(values, prepend=-1))
    return ScoreRuns(
        values[firsts], np.add.reduceat(anomalous, firsts), np.add.reduceat(normal, firsts)
    )


def _trace(scores: Sequence[Score], values: Floats, thresholds: Floats) -> ScoreTrace:
    firsts = np.arange(0, len(scores), -(-len(scores) // TRACE_STEPS))
    edges_s = [scores[first].span.start_s for first in firsts.tolist()] + [scores[-1].span.end_s]
    return ScoreTrace(np.array(edges_s), np.maximum.reduceat(values, firsts), thresholds[firsts])


def _alert(incident: Incident, scores: Sequence[Score], causal: bool) -> RaisedAlert:
    if causal:
        return RaisedAlert(incident.start_s, incident.opened_s, incident.end_s)
    # All of these open when the video ends, which would tie each to every later incident.
    opener = next(score for score in scores if score.span.start_s >= incident.start_s)
    return RaisedAlert(incident.start_s, opener.span.end_s, incident.end_s)


def _false_until_s(alert: RaisedAlert, incidents: Sequence[LabelledIncident]) -> float:
    return min([alert.end_s, *(each.start_s for each in incidents if each.start_s > alert.start_s)])


def _near_false(calm: Sequence[Score]) -> list[Mistake]:
    top = max(calm, key=lambda score: score.value, default=None)
    return [_mistake([top], top.span.start_s, top.span.end_s)] if top else []


def _mistake(scores: Sequence[Score], start_s: float, end_s: float, label: str = "") -> Mistake:
    middle_s = (start_s + end_s) / 2
    # An incident may lie wholly in damaged frames, which no span covers.
    inside = [s for s in scores if s.span.end_s > start_s and s.span.start_s < end_s] or [
        min(scores, key=lambda score: abs(score.span.end_s - start_s))
    ]
    top = max(inside, key=lambda score: (score.value, -abs(score.span.start_s - middle_s)))
    at_s = (max(top.span.start_s, start_s) + min(top.span.end_s, end_s)) / 2
    return Mistake(label or top.label, start_s, end_s, at_s, top.value, top.threshold, top.boxes)
