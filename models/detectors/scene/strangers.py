"""Finds a bicycle or a vehicle where this camera has seen hardly any move.

A car among walkers is unusual at any speed. Smaller wheels may be a pram, or a bicycle that is
being pushed, so they only need less speed than other things do.
"""

import numpy as np

from oddframe.models.detectors.scene.cues import TOP_CELLS, CueFinding, Reading
from oddframe.models.detectors.scene.kinds import Kinds, Moment, NamedMover

# Excesses that open no alert, and bring the object detector back for another look.
_WORTH_A_LOOK, NEARLY = 0.58, 0.9
# A pram measures 0.6, a car from the front 1, and from the side 1.5.
_CAR_SIZE, _CAR_EXCESS = 0.9, 1.5
# For smaller wheels: the factor on the excess of their speed, and their least excess.
_WHEELS_FACTOR, _WHEELS_EXCESS = 1.8, 0.85
_LEAST_CONFIDENCE = 0.7
# With so many vehicles standing in it, the view is a street or a car park.
_PARKED = 2


class Strangers:
    """Remembers when each rare thing that moves was first detected."""

    def __init__(self) -> None:
        self._first_s: dict[int, float] = {}

    def read(self, speed: Reading, moment: Moment) -> Reading:
        """The reading of the most unusual one. Its values are excesses."""
        movers, kinds = moment.movers, moment.kinds
        rare = [each for each in moment.named if kinds.is_rare(each.found.kind)]
        if rare and _parked(moment) >= _PARKED:
            rare = []
        self._first_s = {
            each.found.track: self._first_s.get(each.found.track, each.found.detected_s)
            for each in rare
        }
        excesses = {each: self._excess(each, speed, kinds) for each in rare}
        values, cells = np.zeros_like(speed.values), np.zeros(movers.grid, bool)
        best = sorted(excesses, key=excesses.__getitem__)[-1:]
        for each in best:
            values[each.inside] = excesses[each]
            cells[movers.y[each.inside], movers.x[each.inside]] = True
        # It is about the thing and not the place, as an unusual shape is.
        finding = CueFinding(
            "looks",
            max(excesses.values(), default=0.0),
            "where there are seldom any",
            cells,
            tuple(each.found for each in best),
        )
        return Reading(finding, values, lambda level: level, finding.excess)

    def _excess(self, mover: NamedMover, speed: Reading, kinds: Kinds) -> float:
        found = mover.found
        fastest = float(np.sort(speed.values[mover.inside])[-TOP_CELLS:].mean())
        excess = min(_CAR_EXCESS, _WHEELS_FACTOR * speed.excess_at(fastest))
        # The object detector now and then takes two legs for a bicycle, but seldom twice running.
        if found.detected_s == self._first_s[found.track] or found.confidence < _LEAST_CONFIDENCE:
            return min(max(excess, _WORTH_A_LOOK), NEARLY)
        car = found.kind == "vehicle" and kinds.size_in_people(mover) >= _CAR_SIZE
        return _CAR_EXCESS if car else max(excess, _WHEELS_EXCESS)


def _parked(moment: Moment) -> int:
    everything = moment.objects.objects if moment.objects else ()
    standing = set(everything) - {each.found for each in moment.named}
    return sum(each.kind == "vehicle" and each.confidence >= _LEAST_CONFIDENCE for each in standing)
