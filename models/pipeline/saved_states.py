"""Decides which of a camera's saved states still hold, by stamps that are saved with each."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State

T = TypeVar("T")

TAMPER_STATE, FORMER_VIEW_STATE = "camera.tamper", "camera.former_view"
THINGS_STATE, HOURS_STATE = "camera.things", "camera.hours"
_STAMP = "stamp"


def tail_state(detector: str) -> str:
    return f"{detector}.threshold"


def state_names(detectors: Iterable[str]) -> list[str]:
    """Every name under which a pipeline with these detectors may save something."""
    own = (name for each in detectors for name in (each, tail_state(each)))
    return [TAMPER_STATE, FORMER_VIEW_STATE, THINGS_STATE, HOURS_STATE, *own]


def packed(states: Mapping[str, State], **values: object) -> State:
    """Several states as one, so that they are saved and replaced together."""
    arrays = {f"{name}/{key}": a for name, one in states.items() for key, a in one.arrays.items()}
    return State(arrays, {**values, "states": {n: dict(one.values) for n, one in states.items()}})


def unpacked(state: State) -> dict[str, State]:
    arrays: dict[str, dict[str, Any]] = {name: {} for name in state.values["states"]}
    for path, array in state.arrays.items():
        name, _, key = path.partition("/")
        arrays[name][key] = array
    return {name: State(arrays[name], values) for name, values in state.values["states"].items()}


@dataclass(frozen=True, slots=True)
class _Stamp:
    """What a state was learned under."""

    origin: str
    view: str
    reset_at_s: float


class SavedStates:
    """One camera's saved states, until a stage recalls its own.

    A state from before the latest reset is dropped. As each state says which reset it follows,
    a reset happens once, however often it is heard of and whenever the process stops.

    `rejected` says why a state was not usable.
    """

    def __init__(self, states: Mapping[str, State], reset_at_s: float) -> None:
        self.rejected: dict[str, str] = {}
        self._states: dict[str, State] = {}
        self._stamps: dict[str, _Stamp] = {}
        self.add(states)
        self.reset_at_s = max([reset_at_s, *(each.reset_at_s for each in self._stamps.values())])

    def add(self, states: Mapping[str, State]) -> None:
        self._states |= states
        for name, state in states.items():
            try:
                self._stamps[name] = _Stamp(**state.values[_STAMP])
            except (KeyError, TypeError):
                self.rejected[name] = "it was not saved by a camera"

    def recall(
        self, name: str, start: Callable[[State | None], T], origin: str = ""
    ) -> tuple[T, str]:
        """What `start` makes of the state, and the `view` that it was stamped with, if it holds.

        Whoever replaces a checkpoint wants the new one, so another `origin` starts afresh.
        """
        state, stamp = self._states.pop(name, None), self._stamps.get(name)
        if state and stamp and (stamp.origin, stamp.reset_at_s) == (origin, self.reset_at_s):
            values = {key: value for key, value in state.values.items() if key != _STAMP}
            try:
                return start(State(state.arrays, values)), stamp.view
            except UserError as error:
                self.rejected[name] = str(error)
        return start(None), ""

    def stamped(self, state: State, origin: str = "", view: str = "") -> State:
        stamp = asdict(_Stamp(origin, view, self.reset_at_s))
        return State(state.arrays, {**state.values, _STAMP: stamp})
