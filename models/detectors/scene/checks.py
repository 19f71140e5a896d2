"""Asks of each finding what it is about, and doubts it unless that is a solid thing on its way.

Flow only raises the suspicion. The finding stands as far as a solid thing bears it out, at that
thing's own speed: a walker in the rain is solid, but is not what was fast. A finding in doubt stays
under every threshold, and keeps its order among the others in doubt.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from oddframe.models.core.types import Cells, TrackedObject
from oddframe.models.detectors.scene.cues import CueFinding, Reading, body_of, speed_reason
from oddframe.models.detectors.scene.kinds import Kinds, Moment
from oddframe.models.detectors.scene.solids import LENIENT, STRICT, Demands, Solids
from oddframe.models.detectors.scene.strangers import NEARLY, Strangers
from oddframe.models.detectors.scene.tracks import Movers
from oddframe.models.perception.motion import CELL

# Doubt begins at the first excess, and never passes the second: the lowest threshold's.
_DOUBTED_FROM, _DOUBTED_AT_MOST = 0.6, 0.665
# So many places are looked at for a finding, among the named things and as many again anywhere.
_LOOKS, _APART_CELLS = 8, 3
# Flow that claims a higher value is no likelier to be right.
_WILD = 4.0
# A post or a passer-by hides a thing for a moment, so what was borne out fades over this time.
_HOLD_S, _CROWD_HOLD_S = 1.5, 4.0
# Few of a crowd can be followed. If they are this far past its limit, they vouch for the rest.
_CLEARLY = 1.15
# A box's height is only roughly the thing's, so it may be this much faster than its pace says.
_PACE_SLACK = 1.1
# Under this excess, a nameless thing counts only so soon after the object detector has run.
_SURE, _FRESH_S = 2.0, 0.9
# On a camera that has seen no people, the shape of one who goes no faster than this is no news.
_BRISK = 1.3
_PACED_CUES = ("speed", "crowd")
# Wheels are named before their rider, and a bag after its owner.
_NAMES = {
    "vehicle": "a vehicle",
    "bicycle": "a bicycle",
    "animal": "an animal",
    "person": "a person",
    "bag": "a bag",
}


@dataclass(frozen=True, slots=True, eq=False)
class _Witness:
    """A solid thing at a mover. `ratio` and the cue's `value` are for its own speed."""

    mover: int
    ratio: float
    value: float
    paces: list[tuple[TrackedObject, float]]


class Checks:
    """Checks one camera's findings against its last frames, which are in `solids`.

    `spurious`: in the last step a cue was past its limit, and nothing solid has lately been.
    """

    def __init__(self) -> None:
        self.solids = Solids()
        self.spurious = False
        self._strangers = Strangers()
        self._held: dict[str, float] = {}
        self._speeds: dict[tuple[int, Demands], float] = {}
        self._since_detection_s = self._since_solid_s = math.inf

    def check(self, readings: Mapping[str, Reading], moment: Moment) -> list[CueFinding]:
        self._since_solid_s += moment.seconds
        self._since_detection_s += moment.seconds
        if moment.objects is None or moment.objects.detected:
            self._since_detection_s = 0
        self._speeds.clear()
        rare = self._strangers.read(readings["speed"], moment)
        findings = [self._checked(*each, moment) for each in (*readings.items(), ("rare", rare))]
        alarmed = any(each.finding.excess >= 1 for each in readings.values())
        self.spurious = alarmed and self._since_solid_s > _HOLD_S
        return findings

    def _checked(self, key: str, reading: Reading, moment: Moment) -> CueFinding:
        finding = reading.finding
        fade = math.exp(-moment.seconds / (_CROWD_HOLD_S if key == "crowd" else _HOLD_S))
        held = self._held[key] = fade * self._held.get(key, 0)
        if finding.excess <= _DOUBTED_FROM:
            return finding
        solid = list(self._witnesses(reading, moment))
        if _borne_out(reading, solid) >= 1:
            self._since_solid_s = 0
        shown = [_for_its_class(finding.cue, each, moment.kinds) for each in solid]
        borne_out, most = _borne_out(reading, shown), max((w.value for w in shown), default=0)
        shown = [each for each in shown if each.value >= 0.75 * most]
        if self._awaits_name(finding, shown, moment.kinds):
            borne_out = min(borne_out, NEARLY)
        self._held[key] = max(held, borne_out)
        excess = min(finding.excess, max(held, borne_out, _doubted(finding.excess)))
        finding = replace(finding, excess=excess)
        return _described(finding, shown, moment) if borne_out > _DOUBTED_FROM else finding

    def _awaits_name(self, finding: CueFinding, shown: Sequence[_Witness], kinds: Kinds) -> bool:
        """It may be a walker who has come in since the object detector last ran."""
        unsure = finding.excess < _SURE or kinds.knows_nothing
        return unsure and self._since_detection_s > _FRESH_S and not any(w.paces for w in shown)

    def _witnesses(self, reading: Reading, moment: Moment) -> Iterator[_Witness]:
        cue = reading.finding.cue
        for mover in _suspects(reading, moment):
            lenient = cue == "crowd" and any(each.inside[mover] for each in moment.named)
            demands = LENIENT if lenient else STRICT
            if speed := self._speed(moment.movers, mover, demands):
                truth = min(1.0, speed / float(moment.movers.speed[mover]))
                value = float(reading.values[mover]) * (truth if cue in _PACED_CUES else 1)
                ratio = float(moment.ratio[mover]) * truth
                yield _Witness(mover, ratio, value, moment.paces(mover, speed))

    def _speed(self, movers: Movers, mover: int, demands: Demands) -> float:
        if (mover, demands) not in self._speeds:
            at = CELL * np.array([movers.x[mover], movers.y[mover]]) + CELL // 2
            side = CELL * max(movers.grid)
            pixels = self.solids.speed_at(at, side * movers.velocity[mover], demands)
            self._speeds[mover, demands] = pixels / side
        return self._speeds[mover, demands]


def _borne_out(reading: Reading, witnesses: Sequence[_Witness]) -> float:
    """The excess that these things account for."""
    values = [each.value for each in witnesses]
    if reading.finding.cue != "crowd":
        return reading.excess_at(max(values, default=0.0))
    # One at an easy pace is added, so that a brisk walker is not a crowd.
    level = (np.minimum(values, 2 * _WILD).sum() + 0.7) / (len(values) + 1)
    hurried = sum(reading.excess_at(value) >= 1 for value in values)
    vouched = hurried >= 2 and reading.excess_at(level / _CLEARLY) >= 1
    # By this step alone, since a jump in the video lingers in the crowd's level for seconds.
    return 2 * reading.present if vouched else 0.0


def _doubted(excess: float) -> float:
    return _DOUBTED_AT_MOST - (_DOUBTED_AT_MOST - _DOUBTED_FROM) * _DOUBTED_FROM / excess


def _suspects(reading: Reading, moment: Moment) -> Iterator[int]:
    """Movers that are unusual and well followed. Named things first, or snow would hide them."""
    movers = moment.movers
    weights = np.minimum(reading.values, _WILD) * movers.trust**2
    for among in (np.any([each.inside for each in moment.named], axis=0), True):
        for _ in range(_LOOKS):
            if not (weights * among).any():
                break
            yield (mover := int((weights * among).argmax()))
            apart = np.maximum(abs(movers.x - movers.x[mover]), abs(movers.y - movers.y[mover]))
            weights = weights * (apart > _APART_CELLS)


def _for_its_class(cue: str, witness: _Witness, kinds: Kinds) -> _Witness:
    """No more unusual than among its own class.

    A place's usual speed may be that of its blinds, or a guess from further away.
    """
    times = max((kinds.times_usual(*each) for each in witness.paces), default=math.inf)
    if cue in _PACED_CUES:
        share = min(1.0, _PACE_SLACK * times / witness.ratio)
        return replace(witness, ratio=share * witness.ratio, value=share * witness.value)
    first_walker = times < _BRISK and not kinds.knows("person")
    return replace(witness, value=0.0) if cue == "looks" and first_walker else witness


def _described(finding: CueFinding, shown: Sequence[_Witness], moment: Moment) -> CueFinding:
    """Narrowed to the solid things, and with their names."""
    if finding.cue == "crowd":
        return replace(finding, objects=_objects(finding.cells, moment))
    movers, cells = moment.movers, np.zeros_like(finding.cells)
    for each in shown:
        core = np.zeros_like(cells)
        core[movers.y[each.mover], movers.x[each.mover]] = True
        cells |= body_of(core, movers)
    objects, reason = finding.objects or _objects(cells, moment), finding.reason
    if finding.cue == "speed":
        other = bool(objects) and objects[0].kind != "person" and moment.kinds.mostly_people
        reason = speed_reason(fmean(each.ratio for each in shown), "people" if other else "usual")
    if objects:
        reason = f"{_NAMES[objects[0].kind]}, {reason.removeprefix('something ')}"
    return replace(finding, reason=reason, cells=cells, objects=objects)


def _objects(cells: Cells, moment: Moment) -> tuple[TrackedObject, ...]:
    """Those that are mostly these cells."""
    marked = cells[moment.movers.y, moment.movers.x]
    found = [each.found for each in moment.named if marked[each.inside].mean() > 0.5]
    return tuple(sorted(found, key=lambda each: list(_NAMES).index(each.kind)))
