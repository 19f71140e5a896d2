"""Stored scores, run again through the code that judged them live.

A tail reads only the highest score of each `QUIET_S`, and with no incident open only a score at its
threshold does anything. So a calm block of that length goes in as one score for each detector.
"""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddframe.models.alerting.incidents import QUIET_S, Incident, IncidentChange
from oddframe.models.alerting.judge import ScoreJudge
from oddframe.models.alerting.peaks import PeakHistogram
from oddframe.models.alerting.thresholds import Thresholds
from oddframe.models.core.types import State
from oddframe.models.detectors.base import Score, ThresholdBounds
from oddframe.models.video.clip import CLIP_S, Span
from oddframe.service.store.recording import SLACK_S, Recording

_BLOCK_CLIPS = round(QUIET_S / CLIP_S)
# Inference closes an incident when no clip has come for about this long.
_STOPPED_S = 6.0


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


def learned_from(recording: Recording) -> dict[str, State]:
    """Each detector's tail, as these scores left it under the thresholds that they had."""
    thresholds = _AsRecorded(1.0, {})
    for name in recording.detectors:
        thresholds.add(name, ThresholdBounds(1.0, 0.0), PeakHistogram())
    for _ in _changes(recording, recording.rows["threshold"], ScoreJudge(thresholds), frozen=False):
        pass
    return {name: thresholds.tail(name).state() for name in recording.detectors}


def replay(
    recording: Recording, initial: Mapping[str, float], thresholds: Thresholds, *, frozen: bool
) -> list[Incident]:
    """The incidents as they ended. `thresholds` start at `initial`, and go on learning."""
    own = np.array([initial[name] for name in recording.detectors])[recording.rows["detector"]]
    changes = _changes(recording, own, ScoreJudge(thresholds), frozen=frozen)
    return [change.incident for change in changes if change.type == "closed"]


def _changes(
    recording: Recording, own: NDArray[np.float64], alerting: ScoreJudge, *, frozen: bool
) -> Iterator[IncidentChange]:
    if not recording.detectors:
        return
    rows, (clips, gaps_s) = recording.rows, recording.clips()
    firsts = np.flatnonzero((gaps_s > SLACK_S) | (np.diff(clips // _BLOCK_CLIPS, prepend=-1) != 0))
    edges, summaries = [*firsts.tolist(), len(rows)], _summaries(recording, own, firsts)
    in_force, is_open = alerting.thresholds.in_force, False
    for block, first in enumerate(edges[:-1]):
        if gaps_s[first] >= _STOPPED_S:
            yield from alerting.incidents.close()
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
            for change in alerting.push(scores, now_s, frozen=frozen)[1]:
                is_open = change.type != "closed"
                yield change
    yield from alerting.incidents.close()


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
