"""Follows one rule over a camera's things: in a zone, for a time, in a number, or across a line.

A thing is where the bottom middle of its box is. One incident is one finding, which holds until
nothing has met the rule for `QUIET_S` of watched video. What has been told of, and has not moved
since, keeps a finding up but starts no other. Nor does it hide a newcomer, which starts the next.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from oddframe.models.alerting.incidents import OngoingFinding
from oddframe.models.core.settings import Rule
from oddframe.models.core.types import DIRECTIONS, Box, Line, ObjectClass, Polygon
from oddframe.models.perception.objects import Pace
from oddframe.models.perception.things import Thing
from oddframe.models.video.clip import CLIP_S

Point = tuple[float, float]

QUIET_S = 8.0
# After this long in which its things have only stood there, a newcomer is another incident.
_STALE_S = 20.0
# People who stand about are still at it for this long, where a parked car is not.
_STANDING_ABOUT_S = 280.0
# What flow misses is found by a look this often.
_STILL_LOOK_S = 30.0
# A shorter step out of a zone, or dip in a count, does not start the time again.
_LULL_S = 2.0
# Feet are on a side of a line only past this share of the thing's height, as boxes jitter.
_LINE_MARGIN = 0.06
# A count must last this long, as one person can have two boxes for a moment.
_COUNT_S = 0.7
# An alert's video starts a little before the rule held, and not when the van came.
_LEAD_S = 5.0
_PLURALS = {"person": "people"}


@dataclass(slots=True)
class _Stay:
    """One thing under one rule. `told_s`: when it last was in a finding. `foot`: beside a line.

    It has `arrived` once it has been in a finding as something that moves, last at `active_s`.
    """

    entered_s: float = math.inf
    inside_s: float = -math.inf
    told_s: float = -math.inf
    active_s: float = -math.inf
    foot: Point | None = None
    arrived: bool = False


class RuleState:
    """One rule on one camera. `saved` is what `stays` gave."""

    def __init__(self, rule: Rule, saved: Sequence[Sequence[Any]] = ()) -> None:
        self.rule = rule
        self.finding: OngoingFinding | None = None
        self._stays = {number: _Stay(**fields) for number, fields in saved}
        self._count = _Stay()
        self._quiet_s, self._stale_s, self._met_s = 0.0, -math.inf, -math.inf

    def push(self, things: Sequence[Thing], now_s: float, *, armed: bool) -> None:
        """Take the things in one frame."""
        own = [each for each in things if each.seen.kind in self.rule.kinds]
        placed = [each for each in own if self._is_placed(each, now_s)]
        met = (
            self._counted(placed, now_s) if self.rule.at_least > 1 else self._stayed(placed, now_s)
        )
        if self.rule.only_armed and not armed:
            self.finding = None
        elif met:
            self._hold(met, now_s)
        elif self.rule.at_least == 1 and not (self.rule.for_s or self.rule.line):
            # What is too doubtful to start a finding can be the same person, half hidden.
            for each in (each for each in placed if each.seen.moving):
                self._quiet_s = 0.0
                if now_s - self._met_s <= _STANDING_ABOUT_S * each.alive:
                    self._stale_s = now_s + _STALE_S

    def end_clip(
        self, known: Sequence[Thing], now_s: float, watched_s: float
    ) -> OngoingFinding | None:
        """`known` are all that are remembered. A finding does not age while nothing is watched."""
        self._stays = {t.number: self._stays[t.number] for t in known if t.number in self._stays}
        self._quiet_s = 0.0 if self._waits_for(known, now_s) else self._quiet_s + watched_s
        if self._quiet_s > QUIET_S + CLIP_S / 2:
            self.finding = None
        finding, self.finding = self.finding, self.finding and replace(self.finding, anew=False)
        return finding

    def pace(self, known: Sequence[Thing], now_s: float) -> Pace:
        """How often the rule needs the object detector."""
        rule = self.rule
        own = [each for each in known if each.seen.kind in rule.kinds and each.is_there(now_s)]
        seen = [each for each in own if now_s - each.seen_s < CLIP_S / 2]
        still_s = QUIET_S if self.finding and len(seen) < len(own) else _STILL_LOOK_S
        travelling = any(each.seen.moving for each in seen)
        if rule.line:
            moving_s = CLIP_S / 4 if travelling else CLIP_S / 2
        elif any(each.undecided for each in seen) and not (self.finding and now_s < self._stale_s):
            moving_s, still_s = CLIP_S / 4, CLIP_S / 2
        elif travelling and (rule.for_s or not self.finding):
            moving_s = CLIP_S / 2
        else:
            moving_s = math.inf if travelling and self._quiet_s <= CLIP_S else CLIP_S
        return Pace(moving_s, still_s, searching=not self.finding)

    def shift(self, by_s: float) -> None:
        for stay in (self._count, *self._stays.values()):
            stay.entered_s, stay.inside_s = stay.entered_s + by_s, stay.inside_s + by_s
            stay.told_s, stay.active_s = stay.told_s + by_s, stay.active_s + by_s
        self._stale_s, self._met_s = self._stale_s + by_s, self._met_s + by_s

    def stays(self) -> list[tuple[int, dict[str, float]]]:
        """For after a restart. The next owner of an open alert has to find it again."""
        keys = ("entered_s", "inside_s", *(() if self.finding else ("told_s", "arrived")))
        return [
            (number, {key: value for key in keys if math.isfinite(value := getattr(stay, key))})
            for number, stay in self._stays.items()
        ]

    def _is_placed(self, thing: Thing, now_s: float) -> bool:
        """In the zone, or just across the line."""
        rule, stay = self.rule, self._stays.setdefault(thing.number, _Stay())
        if rule.line:
            # A box that only the flow carries can drift across by itself.
            if thing.seen.detected_s == now_s and self._has_crossed(thing, rule.line, stay):
                stay.entered_s = now_s
            return 0 <= now_s - stay.entered_s <= _LULL_S
        if rule.zone is None or _contains(rule.zone, _foot(thing.seen.box)):
            stay.entered_s, stay.inside_s = min(stay.entered_s, now_s), now_s
            return True
        if now_s - stay.inside_s > _LULL_S and not thing.at_rest:
            stay.entered_s = math.inf
        return False

    def _has_crossed(self, thing: Thing, line: Line, stay: _Stay) -> bool:
        box = thing.seen.box
        foot, before = _foot(box), stay.foot
        side = _side(line, foot)
        if abs(side) < _LINE_MARGIN * (box[3] - box[1]) or (before and thing.at_rest):
            return False
        stay.foot = foot
        if before is None or side * _side(line, before) > 0:
            return False
        if _side((before, foot), line[0]) * _side((before, foot), line[1]) > 0:
            return False
        (x, y), toward = line[0], self.rule.toward and DIRECTIONS[self.rule.toward]
        return not toward or side * _side(line, (x + toward[0], y + toward[1])) > 0

    def _stayed(self, placed: Sequence[Thing], now_s: float) -> list[Thing]:
        latest_s = now_s - self.rule.for_s
        return [t for t in placed if t.sure and self._stays[t.number].entered_s <= latest_s]

    def _counted(self, placed: Sequence[Thing], now_s: float) -> Sequence[Thing]:
        """The number is what lasts, whoever makes it up. In a crowd, not all can be sure."""
        count = self._count
        if len(placed) < self.rule.at_least or 2 * sum(t.sure for t in placed) < len(placed):
            if now_s - count.inside_s > min(max(_LULL_S, self.rule.for_s / 4), 4 * QUIET_S):
                count.entered_s = math.inf
            return []
        count.entered_s, count.inside_s = min(count.entered_s, now_s), now_s
        return placed if now_s - count.entered_s >= max(self.rule.for_s, _COUNT_S) else []

    def _hold(self, met: Sequence[Thing], now_s: float) -> None:
        stays = [self._stays[each.number] for each in met]
        pairs = list(zip(met, stays, strict=True))
        untold = any(stay.told_s == -math.inf for stay in stays)
        arriving = [thing for thing, stay in pairs if not (thing.fixed or stay.arrived)]
        active = arriving + [t for t, stay in pairs if t.moved and t.moved_s > stay.told_s]
        if not (self.finding or untold or active):
            return
        # Who was told of while standing here, and only now walks, is no newcomer.
        earliest_s = now_s - self.rule.for_s - QUIET_S
        came = any(
            stay.told_s == -math.inf or stay.entered_s >= earliest_s
            for stay in (self._stays[each.number] for each in arriving)
        )
        anew = came and self.rule.at_least == 1 and now_s >= self._stale_s
        since_s = max(min(stay.entered_s for stay in stays), now_s - _LEAD_S)
        if self.finding and not anew:
            since_s, anew = self.finding.since_s, self.finding.anew
        else:
            self._stale_s = now_s + QUIET_S
        self.finding = OngoingFinding(
            self.rule.name,
            _reason(self.rule, [each.seen.kind for each in met]),
            since_s,
            subject=self.rule.name,
            boxes=tuple(each.seen.box for each in met),
            objects=tuple(each.named for each in met),
            anew=anew,
            shown_s=now_s,
        )
        self._quiet_s, self._met_s = -CLIP_S / 2, now_s
        for thing, stay in pairs:
            stay.active_s = now_s if thing in active else stay.active_s
            if now_s - stay.active_s <= _STANDING_ABOUT_S * thing.alive:
                self._stale_s = now_s + _STALE_S
            stay.told_s, stay.arrived = now_s, stay.arrived or not thing.fixed

    def _waits_for(self, known: Sequence[Thing], now_s: float) -> bool:
        """Whether enough that met the rule were at rest when last seen, and may be only hidden."""
        hidden = [
            thing
            for thing in known
            if thing.at_rest and thing.is_there(now_s) and thing.number in self._stays
            if self._stays[thing.number].told_s > -math.inf
            if self._stays[thing.number].inside_s >= thing.seen_s - _LULL_S
        ]
        return len(hidden) >= self.rule.at_least


def _foot(box: Box) -> Point:
    return (box[0] + box[2]) / 2, box[3]


def _contains(zone: Polygon, point: Point) -> bool:
    return cv2.pointPolygonTest(np.array(zone, np.float32), point, measureDist=False) >= 0


def _side(line: Line, point: Point) -> float:
    """The distance from it, signed."""
    (x0, y0), (x1, y1) = line
    return ((x1 - x0) * (point[1] - y0) - (y1 - y0) * (point[0] - x0)) / math.dist(*line)


def in_words(kinds: Sequence[ObjectClass]) -> str:
    """
    >>> in_words(["person", "animal", "person"])
    '2 people and an animal'
    """
    return " and ".join(
        f"{count} {_PLURALS.get(kind, kind + 's')}"
        if count > 1
        else f"{'an' if kind == 'animal' else 'a'} {kind}"
        for kind, count in Counter(kinds).items()
    )


def _reason(rule: Rule, kinds: Sequence[ObjectClass]) -> str:
    where = f"crossed {rule.place}" if rule.line else f"in {rule.place or 'view'}"
    way = f", going {rule.toward}" if rule.toward else ""
    time = f" for {rule.for_s:g} s" if rule.for_s else ""
    return f"{in_words(kinds)} {where}{way}{time}"
