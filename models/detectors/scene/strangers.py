"""Finds a bicycle or a vehicle where this camera has seen hardly any move.

A car among walkers is unusual at any speed. Smaller wheels may be a pram, or a bicycle that is
being pushed, so they only need less speed than other things do.
"""

from collections.abc import Sequence

import numpy as np

from oddframe.models.detectors.scene.cues import TOP_CELLS, CueFinding, Reading
from oddframe.models.detectors.scene.kinds import Kinds, NamedMover
from oddframe.models.detectors.scene.tracks import Movers

# An excess that opens no alert, and brings the object detector back for another look.
NEARLY = 0.9
# A pram measures 0.6, a car from the front 1, and from the side 1.5.
_CAR_SIZE, _CAR_EXCESS = 0.9, 1.5
# For smaller wheels: the factor on the excess of their speed, and their least excess.
_WHEELS_FACTOR, _WHEELS_EXCESS = 1.8, 0.65
_LEAST_CONFIDENCE = 0.7


class Strangers:
    """Remembers when each rare thing that moves was first detected."""

    def __init__(self) -> None:
        self._first_s: dict[int, float] = {}

    def read(
        self, speed: Reading, named: Sequence[NamedMover], movers: Movers, kinds: Kinds
    ) -> Reading:
        """The reading of the most unusual one. Its values are excesses."""
        rare = [each for each in named if kinds.is_rare(each.found.kind)]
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
        excess = max(_WHEELS_EXCESS, min(_CAR_EXCESS, _WHEELS_FACTOR * speed.excess_at(fastest)))
        if found.kind == "vehicle" and kinds.size_in_people(mover) >= _CAR_SIZE:
            excess = _CAR_EXCESS
        # The object detector now and then takes two legs for a bicycle, but seldom twice running.
        sure = (
            found.detected_s > self._first_s[found.track] and found.confidence >= _LEAST_CONFIDENCE
        )
        return excess if sure else min(excess, NEARLY)
