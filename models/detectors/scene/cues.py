"""The five ways in which something that moves can be unusual, and the things that they point at."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import Box, Cells, Floats, TrackedObject
from oddframe.models.detectors.scene.model import Places, SceneStatistics, places
from oddframe.models.detectors.scene.tracks import DIRECTIONS, Movers, Shapes
from oddframe.models.perception.similarity import Descriptor

_MOST_BOXES = 4
# Below this excess, a score of a third, nothing is described: that is most of any busy day.
LEAST_EXCESS = 0.5
_MOST_THINGS = 4
# Cells whose speeds are within this factor belong to one body.
_TOGETHER = 1.35

# A cue reads its highest cells: about one distant person's worth.
TOP_CELLS = 16
# Limits, in steps of the cue's own spread above its median: a steady view gets a tight limit.
SPEED_LIMIT, LOOKS_LIMIT, LEAST_SPREAD = 2.8, 2.6, 0.05
# Everything in view moves at this many times its usual speed.
CROWD_LIMIT = 1.75
# So many cells at an easy pace are counted in, so that one runner is not a crowd.
_CROWD_CELLS, _CROWD_PACE = 150, 105
# A path is strange once this many visits have gone elsewhere, or the other way, for each like it.
# Those counts are capped, so that a path with a few visits of its own is never strange.
PATH_LIMIT = 20.0
# An empty view is evidence too: this long counts as one visit that went elsewhere.
STILL_VISIT_S = 1800.0
# What a deviation less of gait, and a step more of strangeness, add to the logarithm of speed.
GLIDE, ODD = 0.08, 0.05
# Shapes do not carry over to another lighting, so there they need their own time.
LOOKS_AFTER_S = 50.0
# How soon each cue rises and falls. A panic lingers while its last runners leave.
RISE_FALL_S = {
    "speed": (0.25, 0.2),
    "crowd": (0.3, 3.2),
    "looks": (1.0, 0.6),
    "way": (1.0, 0.6),
    "place": (1.0, 0.6),
}
_REASONS = {
    "crowd": "much of the view is moving faster than usual",
    "looks": "something of an unusual shape or size for this place",
    "way": "moving against the usual direction here",
    "place": "moving where almost nothing goes",
}


@dataclass(frozen=True, slots=True, eq=False)
class CueFinding:
    """One cue's verdict on one moment.

    `excess` is 1 at the limit of what is usual. `cells` marks where, on the motion grid.
    """

    cue: str
    excess: float
    reason: str
    cells: NDArray[np.bool_]
    objects: tuple[TrackedObject, ...] = ()

    def boxes(self) -> tuple[Box, ...]:
        if not self.cells.any():
            return ()
        rows, columns = self.cells.shape
        joined = cv2.dilate(self.cells.astype(np.uint8), np.ones((3, 3), np.uint8))
        parts = cv2.connectedComponentsWithStats(joined)[2][1:].tolist()
        parts.sort(key=lambda part: -part[4])
        return tuple(
            (x / columns, y / rows, (x + w) / columns, (y + h) / rows)
            for x, y, w, h, area in parts[:_MOST_BOXES]
            if 4 * area >= parts[0][4]
        )


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    """A finding, from the flow alone. `values` are the cue's for each mover.

    `excess_at` is the excess that it would have at another level, and `present` that of this step
    alone.
    """

    finding: CueFinding
    values: Floats
    excess_at: Callable[[float], float]
    present: float


def mild(share_of_limit: float) -> float:
    """The excess of a cue that counts instead of measuring: steep below its limit, gentle above.

    A lasting change, such as a path that has just been opened, then soon falls under the camera's
    rising threshold and is learned, well before that threshold hides a runner.
    """
    return share_of_limit**4 if share_of_limit < 1 else share_of_limit


def things(finding: CueFinding, movers: Movers) -> list[Descriptor]:
    """The largest first. Specks beside something four times their size are left out."""
    joined = cv2.dilate(finding.cells.astype(np.uint8), np.ones((3, 3), np.uint8))
    _, parts, extents, _ = cv2.connectedComponentsWithStats(joined)
    areas = extents[1:, 4]
    found = [
        _describe(finding.cue, body_of((parts == part + 1) & finding.cells, movers), movers)
        for part in np.argsort(-areas)[:_MOST_THINGS]
        if 4 * areas[part] >= areas.max()
    ]
    return sorted(found, key=lambda thing: -thing.size)


def body_of(core: Cells, movers: Movers) -> Cells:
    """A cue marks only a thing's most unusual cells. The rest are those that move with them."""
    inside = core[movers.y, movers.x]
    if not inside.any():
        return core
    speed, way = np.median(movers.speed[inside]), np.bincount(movers.direction[inside]).argmax()
    along = (movers.speed < speed * _TOGETHER) & (movers.speed > speed / _TOGETHER)
    along &= (movers.direction - way + 1) % DIRECTIONS <= 2
    cells = core.astype(np.uint8)
    cells[movers.y[along], movers.x[along]] = 1
    parts = cv2.connectedComponents(cells)[1]
    return np.isin(parts, parts[core])


def _describe(cue: str, body: Cells, movers: Movers) -> Descriptor:
    (rows, columns), (y, x) = body.shape, np.nonzero(body)
    inside = body[movers.y, movers.x]
    speed = gait = across = down = 0.0
    if inside.any():
        angles = movers.direction[inside] * (2 * np.pi / DIRECTIONS)
        across, down = float(np.cos(angles).mean()), float(np.sin(angles).mean())
        speed, gait = float(np.median(movers.speed[inside])), float(np.median(movers.gait[inside]))
    return Descriptor(
        cue,
        x=float(x.mean() + 0.5) / columns,
        y=float(y.mean() + 0.5) / rows,
        size=float(np.sqrt(body.mean())),
        aspect=float((x.std() + 0.3) / (y.std() + 0.3)),
        speed=speed,
        gait=gait,
        across=across,
        down=down,
        cut=bool(body[[0, -1]].any() or body[:, [0, -1]].any()),
    )


class Cues:
    """Holds each cue's recent level, so that one odd moment is not an incident."""

    def __init__(self) -> None:
        self._levels: dict[str, float] = {}

    def weigh(
        self, movers: Movers, shapes: Shapes, usual: SceneStatistics, seconds: float
    ) -> tuple[dict[str, Reading], dict[str, float]]:
        """The cues' readings, and the levels from which the usual ones are learned."""
        if not len(movers.y):
            return self._rest(movers, usual, seconds), {}
        at, ratio = places(movers.grid, movers.y, movers.x), usual.times_usual(movers)
        strange, known_looks = shapes.strangeness(usual.shapes), usual.level("looks")
        # A cyclist or a skater is often only a little faster than a walker, but also looks wrong.
        gait_mean, gait_deviation = usual.gait
        lift = -GLIDE * ((movers.gait - gait_mean) / gait_deviation).clip(-3, 2)
        if known_looks:
            lift += ODD * _steps(strange, known_looks).clip(-3, 4)
        going = movers.straight & (ratio > 0.5)
        values = {
            "speed": np.minimum(ratio * np.exp(lift), 1 + 8 * movers.trust),
            "looks": strange,
            "way": _against_flow(movers, usual, at) * going,
            "place": _off_path(usual, at) * going,
        }
        now = {
            cue: float(np.sort(cells)[-TOP_CELLS:].sum() / TOP_CELLS)
            for cue, cells in values.items()
        }
        values["crowd"] = ratio
        pace = np.minimum(ratio, 4).sum() + _CROWD_PACE
        now["crowd"] = float(pace / (movers.trust.sum() + _CROWD_CELLS))
        levels = {cue: self._smooth(cue, level, seconds) for cue, level in now.items()}
        fastest = ratio[np.argsort(values["speed"])[-TOP_CELLS:]]
        reasons = _REASONS | {"speed": speed_reason(float(fastest.sum()) / max(1, len(fastest)))}

        readings = {}
        for cue, excess_at in _scales(usual).items():
            chosen = ratio > 1.5 if cue == "crowd" else values[cue] > 0.75 * now[cue]
            cells = np.zeros(movers.grid, bool)
            cells[movers.y[chosen], movers.x[chosen]] = True
            finding = CueFinding(cue, excess_at(levels[cue]), reasons[cue], cells)
            readings[cue] = Reading(finding, values[cue], excess_at, excess_at(now[cue]))
        learned = {
            cue: levels[cue] for cue in ("speed", "crowd", "looks") if len(ratio) >= TOP_CELLS
        }
        if len(usual.shapes) < 200 or len(shapes.vectors) < 4:
            learned.pop("looks", None)
        return readings, learned if usual.moved_s >= 4 else {}

    def _rest(self, movers: Movers, usual: SceneStatistics, seconds: float) -> dict[str, Reading]:
        """What `weigh` comes to when nothing moves, without working out what is usual where."""
        now = dict.fromkeys(RISE_FALL_S, 0.0) | {"crowd": _CROWD_PACE / _CROWD_CELLS}
        levels = {cue: self._smooth(cue, level, seconds) for cue, level in now.items()}
        reasons, cells = _REASONS | {"speed": speed_reason(0)}, np.zeros(movers.grid, bool)
        return {
            cue: Reading(
                CueFinding(cue, excess_at(levels[cue]), reasons[cue], cells),
                movers.speed,
                excess_at,
                excess_at(now[cue]),
            )
            for cue, excess_at in _scales(usual).items()
        }

    def _smooth(self, cue: str, level: float, seconds: float) -> float:
        # A run's first step has had no time to average out its flow.
        before = self._levels.get(cue, level / 2 if cue in ("speed", "crowd") else 0.0)
        rise_s, fall_s = RISE_FALL_S[cue]
        keep = math.exp(-seconds / (rise_s if level > before else fall_s))
        self._levels[cue] = level + keep * (before - level)
        return self._levels[cue]


def _scales(usual: SceneStatistics) -> dict[str, Callable[[float], float]]:
    """From level to excess, for each cue that has grounds."""
    speed, crowd, looks = (usual.level(cue) for cue in ("speed", "crowd", "looks"))
    scales: dict[str, Callable[[float], float]] = {
        "speed": lambda level: _excess(level, speed, SPEED_LIMIT + _doubt(usual.moved_s)),
        "way": lambda level: mild(level / math.log(PATH_LIMIT)),
        "place": lambda level: mild(level / math.log(PATH_LIMIT)),
    }
    if crowd:
        times = max(CROWD_LIMIT, math.exp(SPEED_LIMIT * (crowd[1] - crowd[0])))
        scales["crowd"] = lambda level: (level / math.exp(crowd[0]) / times) ** 4
    if looks and usual.looked_s >= LOOKS_AFTER_S:
        limit = LOOKS_LIMIT + _doubt(usual.looked_s)
        scales["looks"] = lambda level: _excess(level, looks, limit) ** 2
    return scales


def _excess(level: float, known: tuple[float, float] | None, limit: float) -> float:
    """Doubles with every two steps of the usual spread, and is 1 at `limit` steps."""
    median, high = known or (math.log(1.5), math.log(2.5))
    steps = (math.log(level + 1e-9) - median) / (high - median + LEAST_SPREAD)
    return math.pow(2, min(steps - limit, 40) / 2)


def _steps(levels: Floats, known: tuple[float, float]) -> Floats:
    """How far above the median, in steps that reach from there to the 90th percentile."""
    median, high = known
    return np.asarray((np.log(levels + 1e-9) - median) / (high - median + LEAST_SPREAD), np.float32)


def _doubt(learned_s: float) -> float:
    """Steps added to a limit, since a short time shows only part of what is normal."""
    return 5 / math.sqrt(learned_s + 1)


def speed_reason(times: float, than: str = "usual") -> str:
    return f"{f'{times:.1f}×' if times >= 1.05 else 'no'} faster than {than} here"


def _against_flow(movers: Movers, usual: SceneStatistics, at: Places) -> Floats:
    """Crossing the flow is not going against it: all within a right angle is the same way."""
    visits = usual.visits[at]
    turn = (np.arange(DIRECTIONS) - movers.direction[:, None] + 2) % DIRECTIONS
    same, opposed = ((visits * part).sum(1) for part in (turn <= 4, turn > 4))
    return np.asarray(
        np.log((np.minimum(opposed, 2 * PATH_LIMIT) + 1) / (same + 1)).clip(0), np.float32
    )


def _off_path(usual: SceneStatistics, at: Places) -> Floats:
    elsewhere = min(usual.typical_visits + usual.watched_s / STILL_VISIT_S, 4 * PATH_LIMIT)
    # An unused corner of the pavement takes more evidence than the lawn beside it.
    here = usual.nearest_visits[at] + 2.5 * np.minimum(usual.trodden[at] / 0.5, 1) ** 3
    return np.asarray(np.log((elsewhere + 1) / (here + 1)).clip(0), np.float32)
