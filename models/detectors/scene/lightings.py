"""Keeps day and night apart: separate habits for each kind of light that a camera sees."""

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State
from oddframe.models.detectors.scene.model import LAYOUT, LEARNING_MOTION_S, MOVED, OWN, SceneModel
from oddframe.models.video.clip import Clip

MOST_LIGHTINGS = 6
_UNALERTED = "unalerted."


def light_of(clip: Clip, slot: int) -> NDArray[np.float64]:
    """Brightness and colour. A distance of 1 is half the light, or from colour to infrared grey."""
    brightness = max(float(clip.luma(slot)[::8, ::8].mean()) - 8, 8)
    colour = np.abs(clip.frames[slot, clip.height :, ::8] - 128.0).mean()
    return np.array([np.log2(brightness), min(colour / 1.5, 1.2)])


class Lightings:
    """One camera's models of its view, one for each kind of light."""

    def __init__(self, state: State) -> None:
        self._lights: list[NDArray[np.float64]] = []
        self.habits: list[SceneModel] = []
        self._current: int | None = None
        if not state.arrays:
            return
        count = len(np.atleast_1d(state.arrays.get("lights", ())))
        shapes = {name: (count, *shape) for name, shape in (LAYOUT | {"lights": (2,)}).items()}
        alert_cues = {int(n): cues for n, cues in state.values.get("alert_cues", {}).items()}
        if alert_cues:
            shapes |= {_UNALERTED + name: (len(alert_cues), *LAYOUT[name]) for name in LAYOUT}
        if {name: array.shape for name, array in state.arrays.items()} != shapes:
            raise UserError("this is not what `scene` learns")

        def habits(row: int, prefix: str = "") -> SceneModel:
            return SceneModel({name: state.arrays[prefix + name][row].copy() for name in LAYOUT})

        self._lights = list(state.arrays["lights"])
        self.habits = [habits(number) for number in range(count)]
        for row, number in enumerate(sorted(alert_cues)):
            self.habits[number].unalerted = habits(row, _UNALERTED)
            self.habits[number].alert_cues = set(alert_cues[number])

    def choose(self, light: NDArray[np.float64], may_add: bool) -> SceneModel:
        """A new kind of light starts from the nearest, so a camera's first night is not blind."""
        distances = [float(np.linalg.norm(light - known)) for known in self._lights]
        # The present one is favoured, so that dusk does not flicker between two.
        if self._current is not None and distances[self._current] < min(min(distances) + 0.25, 1):
            return self.habits[self._current]
        nearest = int(np.argmin(distances)) if distances else None
        if nearest is None or (distances[nearest] >= 1 and may_add):
            fresh = SceneModel() if nearest is None else self.habits[nearest].branch()
            if len(self.habits) == MOST_LIGHTINGS:
                least = int(np.argmin([habits.sums["seconds"][OWN] for habits in self.habits]))
                del self._lights[least], self.habits[least]
            self._lights.append(light)
            self.habits.append(fresh)
            nearest = len(self.habits) - 1
        self._current = nearest
        # A light that came first, and saw nobody, would find everything that the others know odd.
        moved_s = [habits.sums["seconds"][MOVED] for habits in self.habits]
        if moved_s[nearest] < LEARNING_MOTION_S <= max(moved_s):
            self.habits[nearest] = self.habits[int(np.argmax(moved_s))].branch()
        return self.habits[nearest]

    def release(self) -> None:
        self._current = None

    def arrays(self) -> dict[str, NDArray[np.float64]]:
        if not self.habits:
            return {}
        arrays = {"lights": np.stack(self._lights), **_stacked(self.habits)}
        if unalerted := [habits.unalerted for habits in self.habits if habits.unalerted]:
            arrays |= {_UNALERTED + name: array for name, array in _stacked(unalerted).items()}
        return arrays

    def values(self) -> dict[str, object]:
        cues = {str(n): sorted(h.alert_cues) for n, h in enumerate(self.habits) if h.unalerted}
        return {"alert_cues": cues} if cues else {}


def _stacked(habits: list[SceneModel]) -> dict[str, NDArray[np.float64]]:
    return {name: np.stack([each.sums[name] for each in habits]) for name in LAYOUT}
