"""Asks of each finding what it is about, and doubts it unless that is a solid thing on its way.

Flow only raises the suspicion. The finding stands as far as a solid thing bears it out, at that
thing's own speed: a walker in the rain is solid, but is not what was fast. A finding in doubt stays
under every threshold, and keeps its order among the others in doubt.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from oddframe.models.detectors.scene.cues import CueFinding, Reading
from oddframe.models.detectors.scene.kinds import Kinds, Moment
from oddframe.models.detectors.scene.solids import Solids
from oddframe.models.detectors.scene.strangers import NEARLY, Strangers
from oddframe.models.detectors.scene.tracks import Movers
from oddframe.models.detectors.scene.witnesses import (
    Witness,
    WitnessSearch,
    described,
    for_its_class,
)

# Doubt begins at the first excess, and never passes the second: the lowest threshold's.
_DOUBTED_FROM, _DOUBTED_AT_MOST = 0.5, 0.665
# A post or a passer-by hides a thing for a moment, so what was borne out fades over this time.
_HOLD_S, _CROWD_HOLD_S = 1.5, 4.0
# With this many places past the limit and nothing solid at them, the view is turbulent.
_TURBULENT = 4
# Few of a crowd can be followed. If they are this far past its limit, they vouch for the rest.
# None counts for more than the second value, and those within the third are one thing.
_CLEARLY, _MOST_RATIO, _ONE_THING_CELLS = 1.15, 8.0, 8
# Under this excess, a nameless thing counts only so soon after the object detector has run.
_SURE, _FRESH_S = 2.0, 0.9


class Checks:
    """Checks one camera's findings against its last frames, which are in `solids`.

    `spurious`: in the last step a cue was past its limit, and nothing solid has lately been.
    """

    def __init__(self) -> None:
        self.solids = Solids()
        self.spurious = False
        self._strangers = Strangers()
        # For each reading: the excess that was borne out, and the last step's best witness.
        self._held: dict[str, float] = {}
        self._just_before: dict[str, float] = {}
        self._now_s = 0.0
        self._detected_s = self._solid_s = self._turbulent_s = -math.inf

    def check(self, readings: Mapping[str, Reading], moment: Moment) -> list[CueFinding]:
        self._now_s += moment.seconds
        if moment.objects is None or moment.objects.detected:
            self._detected_s = self._now_s
        every = {**readings, "rare": self._strangers.read(readings["speed"], moment)}
        search = WitnessSearch(self.solids, moment)
        findings = [self._checked(key, reading, search) for key, reading in every.items()]
        alarmed = any(each.finding.excess >= 1 for each in readings.values())
        self.spurious = alarmed and self._now_s - self._solid_s > _HOLD_S
        return findings

    def _checked(self, key: str, reading: Reading, search: WitnessSearch) -> CueFinding:
        finding, moment = reading.finding, search.moment
        fade = math.exp(-moment.seconds / (_CROWD_HOLD_S if key == "crowd" else _HOLD_S))
        held = self._held[key] = fade * self._held.get(key, 0)
        before = self._just_before.pop(key, 0.0)
        if finding.excess <= _DOUBTED_FROM:
            return finding
        solid, hollow = search.find(reading, max(_DOUBTED_FROM, min(finding.excess / 2, NEARLY)))
        if sum(reading.excess_at(value) >= 1 for value in hollow) >= _TURBULENT:
            self._turbulent_s = self._now_s
        if self._now_s - self._turbulent_s > _HOLD_S:
            before = math.inf
        elif key == "looks":
            # The edges of streaks and shadows are mixed into every shape.
            solid = []
        if _borne_out(reading, solid, before, moment.movers) >= 1:
            self._solid_s = self._now_s

        shown = [for_its_class(finding.cue, each, moment.kinds) for each in solid]
        borne_out = _borne_out(reading, shown, before, moment.movers)
        most = self._just_before[key] = max((each.value for each in shown), default=0.0)
        shown = [each for each in shown if each.value >= 0.75 * most]
        if self._awaits_name(finding, shown, moment.kinds):
            borne_out = min(borne_out, NEARLY)
        self._held[key] = max(held, borne_out)
        excess = min(finding.excess, max(held, borne_out, _doubted(finding.excess)))
        finding = replace(finding, excess=excess)
        return described(finding, shown, moment) if borne_out > _DOUBTED_FROM else finding

    def _awaits_name(self, finding: CueFinding, shown: Sequence[Witness], kinds: Kinds) -> bool:
        """It may be a walker who has come in since the object detector last ran."""
        unsure = finding.excess < _SURE or kinds.knows_nothing
        stale = self._now_s - self._detected_s > _FRESH_S
        return unsure and stale and not any(each.paces for each in shown)


def _borne_out(
    reading: Reading, witnesses: Sequence[Witness], before: float, movers: Movers
) -> float:
    """The excess that these things account for. `before` is the last step's highest value.

    Among hundreds of streaks or leaves, one chance likeness can last, so there it takes two.
    If the view is not turbulent, `before` is infinite, and one will do.
    """
    values = [each.value for each in witnesses]
    if reading.finding.cue != "crowd":
        return reading.excess_at(sorted([0.0, before, *values])[-2])
    # One at an easy pace is added, so that a brisk walker is not a crowd.
    level = (np.minimum(values, _MOST_RATIO).sum() + 0.7) / (len(values) + 1)
    hurried = [each.mover for each in witnesses if reading.excess_at(each.value) >= 1]
    if len(hurried) < 2 or reading.excess_at(level / _CLEARLY) < 1:
        return min(NEARLY, reading.excess_at(float(level)))
    # One who rushes past others who do not is a matter of speed.
    one_thing = max(np.ptp(movers.x[hurried]), np.ptp(movers.y[hurried])) <= _ONE_THING_CELLS
    # By this step alone, since a jump in the video lingers in the crowd's level for seconds.
    return 0.0 if one_thing and len(values) > len(hurried) + 1 else 2 * reading.present


def _doubted(excess: float) -> float:
    return _DOUBTED_AT_MOST - (_DOUBTED_AT_MOST - _DOUBTED_FROM) * _DOUBTED_FROM / excess
