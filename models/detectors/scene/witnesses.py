"""Finds the solid things at a cue's most unusual cells, and says what they are."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from oddframe.models.core.types import Cells, TrackedObject
from oddframe.models.detectors.scene.cues import CueFinding, Reading, body_of, speed_reason
from oddframe.models.detectors.scene.kinds import Kinds, Moment
from oddframe.models.detectors.scene.solids import LENIENT, STRICT, Demands, Solids
from oddframe.models.perception.motion import CELL

# So many places are looked at for a finding, among the named things and as many again anywhere.
_LOOKS, _APART_CELLS = 8, 3
# Following a thing is the cost, so no more than this many solid places are sought for one cue.
_ENOUGH = 4
# Flow that claims a higher value is no likelier to be right.
_WILD = 4.0
# A box's height is only roughly the thing's, so it may be this much faster than its pace says.
_PACE_SLACK = 1.1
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
class Witness:
    """A solid thing at a mover. `ratio` and the cue's `value` are for its own speed.

    `paces` are the objects that it may be, each with the pace that it would then have.
    """

    mover: int
    ratio: float
    value: float
    paces: list[tuple[TrackedObject, float]]


class WitnessSearch:
    """Searches one step. A place that several cues suspect is looked at once."""

    def __init__(self, solids: Solids, moment: Moment) -> None:
        self._solids, self.moment = solids, moment
        self._speeds: dict[tuple[int, Demands], float] = {}

    def find(self, reading: Reading, least_excess: float) -> tuple[list[Witness], list[float]]:
        """Also gives the cue's values at the places where nothing solid is.

        Places that are no more unusual than `least_excess` are passed over.
        """
        moment, cue, hollow = self.moment, reading.finding.cue, []
        solid: list[Witness] = []
        for mover in _suspects(reading, moment):
            value = float(reading.values[mover])
            # A crowd is judged by the unhurried too.
            if cue != "crowd" and (
                len(solid) == _ENOUGH or reading.excess_at(value) <= least_excess
            ):
                continue
            lenient = cue == "crowd" and any(each.inside[mover] for each in moment.named)
            if speed := self._speed(mover, LENIENT if lenient else STRICT):
                truth = speed / max(speed, float(moment.movers.speed[mover]))
                value *= truth if cue in _PACED_CUES else 1
                ratio = float(moment.ratio[mover]) * truth
                solid.append(Witness(mover, ratio, value, moment.paces(mover, speed)))
            else:
                hollow.append(value)
        return solid, hollow

    def _speed(self, mover: int, demands: Demands) -> float:
        if (mover, demands) not in self._speeds:
            movers = self.moment.movers
            at = CELL * np.array([movers.x[mover], movers.y[mover]]) + CELL // 2
            side = CELL * max(movers.grid)
            pixels = self._solids.speed_at(at, side * movers.velocity[mover], demands)
            self._speeds[mover, demands] = pixels / side
        return self._speeds[mover, demands]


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


def for_its_class(cue: str, witness: Witness, kinds: Kinds) -> Witness:
    """No more unusual than among its own class.

    A place's usual speed may be that of its blinds, or a guess from further away.
    """
    times = max((kinds.times_usual(*each) for each in witness.paces), default=math.inf)
    if cue in _PACED_CUES:
        share = min(1.0, _PACE_SLACK * times / witness.ratio)
        return replace(witness, ratio=share * witness.ratio, value=share * witness.value)
    first_walker = times < _BRISK and not kinds.knows("person")
    return replace(witness, value=0.0) if cue == "looks" and first_walker else witness


def described(finding: CueFinding, shown: Sequence[Witness], moment: Moment) -> CueFinding:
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
