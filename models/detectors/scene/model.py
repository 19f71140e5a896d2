"""What one camera has learned: a few sums for each place, of a fixed size.

Each kind of light has its own, which keeps day and night apart.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import Floats, State
from oddframe.models.detectors.scene.kinds import KIND_SUMS, Kinds, NamedMover, count_kinds
from oddframe.models.detectors.scene.tracks import DIRECTIONS, SHAPE_SIZE, Movers, blur
from oddframe.models.video.clip import Clip

ROWS, COLUMNS = 28, 40
# Pace, gait and shapes fade over this much motion; paths, which need more evidence, over this time.
MOTION_MEMORY_S, PATH_MEMORY_S = 2 * 3600.0, 7 * 86400.0
CUES = ("speed", "crowd", "looks", "way", "place", "stay")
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
    **KIND_SUMS,
}

Sums = dict[str, NDArray[Any]]
Places = tuple[NDArray[np.intp], NDArray[np.intp]]

MOST_LIGHTINGS = 6
_UNALERTED = "unalerted."


def places(grid: tuple[int, int], y: NDArray[np.intp], x: NDArray[np.intp]) -> Places:
    """Places are shares of the view, so what was learned outlasts a change of picture size."""
    return y * ROWS // grid[0], x * COLUMNS // grid[1]


def shrink(cells: MatLike) -> Floats:
    return np.asarray(cv2.resize(cells, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA), np.float32)


@dataclass(frozen=True, slots=True, eq=False)
class PendingUpdate:
    """One step, as it will be learned. `arrived` marks movers that are new to their place.

    `ground` is each place's brightness, and `alarm` the cue that was past its limit, if any.
    `named` is None if objects were unchecked.
    `alert_cues` is not None if an alert was open, or would have been had none been learned.
    """

    seconds: float
    movers: Movers
    arrived: NDArray[np.bool_]
    levels: dict[str, float]
    ground: Floats
    shapes: Floats
    named: list[NamedMover] | None
    alarm: str | None
    alert_cues: frozenset[str] | None = None

    def under_alert(self, cues: Iterable[str | None]) -> "PendingUpdate":
        known = self.alert_cues or frozenset()
        return replace(self, alert_cues=known.union(filter(None, cues)))


class SceneModel:
    """What has been learned of one view in one kind of light, as sums.

    A verdict may come hours after an alert was learned. So from the first such update, `unalerted`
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

    def learn(self, update: PendingUpdate) -> None:
        if update.alert_cues is not None:
            self._note_alert(update.alert_cues)
        elif self.unalerted:
            self.unalerted.learn(update)
        sums, movers = self.sums, update.movers
        for cue, level in update.levels.items():
            place = np.searchsorted(_LEVELS[:-1], np.log(level + 1e-9))
            sums["levels"][CALIBRATED.index(cue), place] += 1
        if self._replayed_s is not None:
            self._replayed_s += update.seconds
            return
        # Small steps towards each picture make a running median, which passers-by do not darken.
        reach = 2 if sums["seconds"][WATCHED] else 255
        sums["ground"] += (update.ground - sums["ground"]).clip(-reach, reach)
        sums["seconds"][[WATCHED, OWN]] += update.seconds
        sums["alerts"] *= 1 - update.seconds / 86400
        for name in ("visits", "stays"):
            sums[name] *= 1 - update.seconds / PATH_MEMORY_S
        kept = movers.trust > 0.31
        if not kept.any():
            return
        sums["seconds"][[MOVED, LOOKED]] += update.seconds
        for name in ("pace", "gait", "levels"):
            sums[name] *= 1 - update.seconds / MOTION_MEMORY_S
        if update.named is not None:
            for name in KIND_SUMS:
                sums[name] *= 1 - update.seconds / PATH_MEMORY_S
            count_kinds(sums, update.named, update.seconds)
        where = places(movers.grid, movers.y, movers.x)
        at, way = (where[0][kept], where[1][kept]), movers.direction[kept]
        np.add.at(sums["pace"][0], (*at, way), 1)
        np.add.at(sums["pace"][1], (*at, way), movers.speed[kept].astype(float))
        sums["gait"] += [(movers.gait[kept] ** power).sum() for power in range(3)]
        self._remember(update.shapes)
        # A place that several cells reach at once is visited once.
        sums["visits"][
            (*(part[update.arrived] for part in where), movers.direction[update.arrived])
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
        """The place of the present in all that this model was learned from."""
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
        model = SceneModel(sums)
        model.unalerted = self.unalerted and self.unalerted.branch()
        model.alert_cues = set(self.alert_cues)
        return model


class SceneStatistics:
    """What the sums say, place by place. A place with little evidence leans on its surroundings.

    Perspective changes faster down a picture than across it, so evidence spreads further across.
    """

    def __init__(self, model: SceneModel) -> None:
        self._sums: Sums = {
            name: array.astype(np.uint8 if name == "shapes" else np.float32)
            for name, array in model.sums.items()
        }
        self.watched_s, self.moved_s, self.looked_s = map(float, model.sums["seconds"][:OWN])
        self._now_s = model.now_s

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

    def times_usual(self, movers: Movers) -> Floats:
        """Each mover's speed, over the usual one for its place and direction."""
        if not len(movers.y):
            return movers.speed
        at = places(movers.grid, movers.y, movers.x)
        return np.asarray(movers.speed / self.speed[(*at, movers.direction)])

    @cached_property
    def kinds(self) -> Kinds:
        return Kinds(self._sums, self.moved_s)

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
        return np.asarray(self._sums["shapes"][others] / np.float32(255), np.float32)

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
        return self._levels[CALIBRATED.index(cue)]

    @cached_property
    def _levels(self) -> list[tuple[float, float] | None]:
        return [_percentiles(counts) for counts in self._sums["levels"].cumsum(1)]


def _percentiles(counts: Floats) -> tuple[float, float] | None:
    if counts[-1] < 15:
        return None
    median, high = np.interp([0.5 * counts[-1], 0.9 * counts[-1]], counts, _LEVELS)
    return float(median), float(high)


def _mean(sums: Floats) -> Floats:
    """Sums divided by their first channel, the count."""
    return np.asarray(sums / sums[..., :1], np.float32)


def light_of(clip: Clip, slot: int) -> NDArray[np.float64]:
    """Brightness and colour. A distance of 1 is half the light, or from colour to infrared grey."""
    brightness = max(float(clip.luma(slot)[::8, ::8].mean()) - 8, 8)
    colour = np.abs(clip.frames[slot, clip.height :, ::8] - 128.0).mean()
    return np.array([np.log2(brightness), min(colour / 1.5, 1.2)])


class Lightings:
    """One camera's models of its view, one for each kind of light."""

    def __init__(self, state: State) -> None:
        self._lights: list[NDArray[np.float64]] = []
        self.models: list[SceneModel] = []
        self._current: int | None = None
        if not state.arrays:
            return
        count = len(np.atleast_1d(state.arrays.get("lights", ())))
        shapes = {name: (count, *shape) for name, shape in (LAYOUT | {"lights": (2,)}).items()}
        alert_cues = {int(n): cues for n, cues in state.values.get("alert_cues", {}).items()}
        if alert_cues:
            shapes |= {_UNALERTED + name: (len(alert_cues), *LAYOUT[name]) for name in LAYOUT}
        # A state from a release without objects lacks their sums.
        arrays = {n: np.zeros(s) for n, s in shapes.items() if n.endswith(tuple(KIND_SUMS))}
        arrays |= state.arrays
        if {name: array.shape for name, array in arrays.items()} != shapes:
            raise UserError("this is not what `scene` learns")

        def restored(row: int, prefix: str = "") -> SceneModel:
            return SceneModel({name: arrays[prefix + name][row].copy() for name in LAYOUT})

        self._lights = list(state.arrays["lights"])
        self.models = [restored(number) for number in range(count)]
        for row, number in enumerate(sorted(alert_cues)):
            self.models[number].unalerted = restored(row, _UNALERTED)
            self.models[number].alert_cues = set(alert_cues[number])

    def choose(self, light: NDArray[np.float64], may_add: bool) -> SceneModel:
        """A new kind of light starts from the nearest, so a camera's first night is not blind."""
        distances = [float(np.linalg.norm(light - known)) for known in self._lights]
        # The present one is favoured, so that dusk does not flicker between two.
        if self._current is not None and distances[self._current] < min(min(distances) + 0.25, 1):
            return self.models[self._current]
        nearest = int(np.argmin(distances)) if distances else None
        if nearest is None or (distances[nearest] >= 1 and may_add):
            fresh = SceneModel() if nearest is None else self.models[nearest].branch()
            if len(self.models) == MOST_LIGHTINGS:
                least = int(np.argmin([model.sums["seconds"][OWN] for model in self.models]))
                del self._lights[least], self.models[least]
            self._lights.append(light)
            self.models.append(fresh)
            nearest = len(self.models) - 1
        self._current = nearest
        # A light that came first, and saw nobody, would find everything that the others know odd.
        moved_s = [model.sums["seconds"][MOVED] for model in self.models]
        if moved_s[nearest] < LEARNING_MOTION_S <= max(moved_s):
            self.models[nearest] = self.models[int(np.argmax(moved_s))].branch()
        return self.models[nearest]

    def release(self) -> None:
        self._current = None

    def arrays(self) -> dict[str, NDArray[np.float64]]:
        if not self.models:
            return {}
        arrays = {"lights": np.stack(self._lights), **_stacked(self.models)}
        if unalerted := [model.unalerted for model in self.models if model.unalerted]:
            arrays |= {_UNALERTED + name: array for name, array in _stacked(unalerted).items()}
        return arrays

    def values(self) -> dict[str, object]:
        cues = {str(n): sorted(h.alert_cues) for n, h in enumerate(self.models) if h.unalerted}
        return {"alert_cues": cues} if cues else {}


def _stacked(models: list[SceneModel]) -> dict[str, NDArray[np.float64]]:
    return {name: np.stack([each.sums[name] for each in models]) for name in LAYOUT}
