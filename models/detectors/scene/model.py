"""What one camera has learned in one lighting: a few sums for each place, of a fixed size."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from oddframe.models.detectors.scene.finding import CUES
from oddframe.models.detectors.scene.shapes import SHAPE_SIZE
from oddframe.models.detectors.scene.tracks import DIRECTIONS, Floats, Movers, blur

ROWS, COLUMNS = 28, 40
# Pace, gait and shapes fade over this much motion; paths, which need more evidence, over this time.
MOTION_MEMORY_S, PATH_MEMORY_S = 2 * 3600.0, 7 * 86400.0
# The cues whose usual level is learned, and the logarithms of the levels that are told apart.
CALIBRATED = ("speed", "crowd", "looks")
_LEVELS = np.linspace(-4, 4, 401)
_REMEMBERED_SHAPES, _SHAPES_PER_STEP, _SAME_PASS_S = 4096, 12, 8.0
# Seconds: of the view, of motion in it, and of motion since the shapes began.
# The first two carry over to a new lighting; the last is the view in this one alone.
WATCHED, MOVED, LOOKED, OWN = range(4)
LEARNING_MOTION_S = 50.0
LAYOUT = {
    "seconds": (4,),
    "alerts": (len(CUES),),
    "pace": (2, ROWS, COLUMNS, DIRECTIONS),
    "gait": (3,),
    "shapes": (_REMEMBERED_SHAPES, SHAPE_SIZE),
    "shape_times": (_REMEMBERED_SHAPES,),
    "visits": (ROWS, COLUMNS, DIRECTIONS),
    "stays": (ROWS, COLUMNS),
    "ground": (ROWS, COLUMNS),
    "levels": (len(CALIBRATED), len(_LEVELS)),
}

Sums = dict[str, NDArray[Any]]
Places = tuple[NDArray[np.intp], NDArray[np.intp]]


def places(grid: tuple[int, int], y: NDArray[np.intp], x: NDArray[np.intp]) -> Places:
    """Places are shares of the view, so what was learned outlasts a change of picture size."""
    return y * ROWS // grid[0], x * COLUMNS // grid[1]


def shrink(cells: MatLike) -> Floats:
    return np.asarray(cv2.resize(cells, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA), np.float32)


@dataclass(frozen=True, slots=True, eq=False)
class PendingUpdate:
    """One step, as it will be learned. `arrived` marks movers that are new to their place.

    `ground` is each place's brightness, and `alarm` the cue that was past its limit, if any.
    `alert_cues` is not None if an alert was open, or would have been had none been learned.
    """

    seconds: float
    movers: Movers
    arrived: NDArray[np.bool_]
    levels: dict[str, float]
    ground: Floats
    shapes: Floats
    alarm: str | None
    alert_cues: frozenset[str] | None = None

    def under_alert(self, cues: Iterable[str | None]) -> "PendingUpdate":
        known = self.alert_cues or frozenset()
        return replace(self, alert_cues=known.union(filter(None, cues)))


class SceneModel:
    """What has been learned of one view in one kind of light, as sums.

    A verdict may come hours after an alert was learned. So from the first such lesson, `unalerted`
    goes on without them, and `alert_cues` are the cues that they had.
    """

    def __init__(self, sums: Sums | None = None) -> None:
        # Bytes, for the shapes: as floats they would be most of what is saved every minute.
        self.sums = sums or {
            name: np.zeros(shape, np.uint8 if name == "shapes" else np.float64)
            for name, shape in LAYOUT.items()
        }
        self.unalerted: SceneModel | None = None
        self.alert_cues: set[str] = set()
        self._replayed_s: float | None = None

    def recalibrate(self) -> None:
        """The same footage is about to be shown again: learn only the cues' levels, afresh."""
        self.sums["levels"][:], self._replayed_s = 0, 0.0

    def learn(self, lesson: PendingUpdate) -> None:
        if lesson.alert_cues is not None:
            self._note_alert(lesson.alert_cues)
        elif self.unalerted:
            self.unalerted.learn(lesson)
        sums, movers = self.sums, lesson.movers
        for cue, level in lesson.levels.items():
            place = np.searchsorted(_LEVELS[:-1], np.log(level + 1e-9))
            sums["levels"][CALIBRATED.index(cue), place] += 1
        if self._replayed_s is not None:
            self._replayed_s += lesson.seconds
            return
        # Small steps towards each picture make a running median, which passers-by do not darken.
        reach = 2 if sums["seconds"][WATCHED] else 255
        sums["ground"] += (lesson.ground - sums["ground"]).clip(-reach, reach)
        sums["seconds"][[WATCHED, OWN]] += lesson.seconds
        sums["alerts"] *= 1 - lesson.seconds / 86400
        for name in ("visits", "stays"):
            sums[name] *= 1 - lesson.seconds / PATH_MEMORY_S
        kept = movers.trust > 0.31
        if not kept.any():
            return
        sums["seconds"][[MOVED, LOOKED]] += lesson.seconds
        for name in ("pace", "gait", "levels"):
            sums[name] *= 1 - lesson.seconds / MOTION_MEMORY_S
        where = places(movers.grid, movers.y, movers.x)
        at, way = (where[0][kept], where[1][kept]), movers.direction[kept]
        np.add.at(sums["pace"][0], (*at, way), 1)
        np.add.at(sums["pace"][1], (*at, way), movers.speed[kept].astype(float))
        sums["gait"] += [(movers.gait[kept] ** power).sum() for power in range(3)]
        self._remember(lesson.shapes)
        # A place that several cells reach at once is visited once.
        sums["visits"][
            (*(part[lesson.arrived] for part in where), movers.direction[lesson.arrived])
        ] += 1

    def count_stay(self, at: Places, *, alerted: bool) -> None:
        if alerted or "stay" in self.alert_cues:
            self._note_alert(frozenset({"stay"}))
        elif self.unalerted:
            self.unalerted.count_stay(at, alerted=False)
        self.sums["stays"][at] += 1

    def unlearn(self, real_cues: frozenset[str]) -> None:
        """Go back to before all alerts, if one with such a cue is among those learned."""
        if self.unalerted and self.alert_cues & real_cues:
            self.sums = self.unalerted.sums | {"alerts": self.sums["alerts"]}
            self.unalerted, self.alert_cues = None, set()

    def _note_alert(self, cues: frozenset[str]) -> None:
        self.unalerted = self.unalerted or SceneModel({k: a.copy() for k, a in self.sums.items()})
        self.alert_cues |= cues

    def count_alert(self, cue: str) -> float:
        """Returns how many this cue has raised lately."""
        self.sums["alerts"][CUES.index(cue)] += 1
        return float(self.sums["alerts"][CUES.index(cue)])

    @property
    def now_s(self) -> float:
        """The place of the present in all that these habits were learned from."""
        return self.sums["seconds"][WATCHED] if self._replayed_s is None else self._replayed_s

    def _remember(self, shapes: Floats) -> None:
        """Reservoir sampling, with a floor on the odds so that old shapes do give way."""
        # Seeded by the state, so that a saved state goes on exactly as the live one does.
        random = np.random.default_rng(int(1000 * self.now_s))
        chosen = np.round(255 * random.permutation(shapes)[:_SHAPES_PER_STEP])
        stamps_s = self.sums["shape_times"]
        slots = np.flatnonzero(stamps_s == 0)[: len(chosen)]
        if not len(slots):
            offered = min(self.sums["seconds"][LOOKED], MOTION_MEMORY_S) * 2.5 * _SHAPES_PER_STEP
            slots = random.integers(max(int(offered), _REMEMBERED_SHAPES), size=len(chosen))
            slots = slots[slots < _REMEMBERED_SHAPES]
        self.sums["shapes"][slots], stamps_s[slots] = chosen[: len(slots)], self.now_s

    def branch(self) -> "SceneModel":
        """A start for another lighting. Speeds and paths carry over, but soon give way."""
        sums = {name: array.copy() for name, array in self.sums.items()}
        for name in ("pace", "levels"):
            sums[name] *= min(1, 600 / max(1, min(sums["seconds"][MOVED], MOTION_MEMORY_S)))
        sums["shape_times"][:], sums["seconds"][[LOOKED, OWN]] = 0, 0
        sums["levels"][CALIBRATED.index("looks")] = 0
        habits = SceneModel(sums)
        habits.unalerted = self.unalerted and self.unalerted.branch()
        habits.alert_cues = set(self.alert_cues)
        return habits


class SceneStatistics:
    """What the sums say, place by place. A place with little evidence leans on its surroundings.

    Perspective changes faster down a picture than across it, so evidence spreads further across.
    """

    def __init__(self, habits: SceneModel) -> None:
        self._sums = {name: array.astype(np.float32) for name, array in habits.sums.items()}
        self.watched_s, self.moved_s, self.looked_s = map(float, habits.sums["seconds"][:OWN])
        self._now_s = habits.now_s

    @cached_property
    def speed(self) -> Floats:
        """`(rows, columns, directions)`: walking towards a camera is slower than past it."""
        pace = self._sums["pace"]
        anyway = np.ascontiguousarray(np.moveaxis(pace.sum(3), 0, 2))
        prior = 0.05 * anyway[..., 0].mean() + 1e-6
        overall = (anyway.mean((0, 1)) + np.array([1e-9, 1e-10], np.float32)) * 0.02
        row = _mean(blur(anyway, 15, 2) + overall)
        near = _mean(blur(anyway, 4, 1.5) + prior * row)
        spread = pace + 0.4 * (np.roll(pace, 1, 3) + np.roll(pace, -1, 3))
        count, total = (blur(part, 2, 1) for part in spread)
        return np.asarray(
            (total + 4 * prior * near[..., 1:]) / (count + 4 * prior) + 1e-4, np.float32
        )

    @cached_property
    def gait(self) -> tuple[float, float]:
        """Its mean and its deviation."""
        count, total, squares = self._sums["gait"].tolist()
        mean = total / (count + 1e-6)
        return mean, max(squares / (count + 1e-6) - mean**2, 0.04) ** 0.5

    @cached_property
    def shapes(self) -> Floats:
        """All but those of about the present, or everyone would be matched with themselves."""
        stamps_s = self._sums["shape_times"]
        others = (stamps_s > 0) & (np.abs(stamps_s - self._now_s) > _SAME_PASS_S)
        return np.asarray(self._sums["shapes"][others] / 255, np.float32)

    @cached_property
    def visits(self) -> Floats:
        """`(rows, columns, directions)`: how often things have come by, near each place."""
        return blur(self._sums["visits"], 1, 1)

    @cached_property
    def nearest_visits(self) -> Floats:
        """The visits of the most visited place within two places of each."""
        return np.asarray(cv2.dilate(self._sums["visits"].sum(2), np.ones((5, 5))), np.float32)

    @cached_property
    def typical_visits(self) -> float:
        """The visits of the place that the typical visit goes to."""
        visits = self._sums["visits"].sum(2)
        return float((visits**2).sum() / (visits.sum() + 1e-6))

    @cached_property
    def trodden(self) -> Floats:
        """The share of all visits that went to ground as bright as each place's."""
        # People are seen against what is behind them, and stand on what is lower in the picture.
        underfoot = self._sums["ground"][np.minimum(np.arange(ROWS) + 2, ROWS - 1)]
        shades = (underfoot / 4).astype(int)
        visits = np.bincount(shades.ravel(), self._sums["visits"].sum(2).ravel(), 64)
        return np.asarray(
            np.convolve(visits, np.ones(13), "same")[shades] / (visits.sum() + 1), np.float32
        )

    @property
    def stays(self) -> Floats:
        return self._sums["stays"]

    def level(self, cue: str) -> tuple[float, float] | None:
        """The logarithms of a cue's median and of its 90th percentile, once they are known."""
        counts = self._sums["levels"][CALIBRATED.index(cue)].cumsum()
        if counts[-1] < 15:
            return None
        median, high = np.interp([0.5 * counts[-1], 0.9 * counts[-1]], counts, _LEVELS)
        return float(median), float(high)


def _mean(sums: Floats) -> Floats:
    """Sums divided by their first channel, the count."""
    return np.asarray(sums / sums[..., :1], np.float32)
