"""Things that are sure to be there, each followed for as long as it stays."""

from dataclasses import dataclass

from oddframe.models.core.types import TrackedObject


@dataclass(slots=True, eq=False)
class Thing:
    """`seen` is its latest sighting. It came at `since_s`, and last travelled at `moved_s`."""

    number: int
    seen: TrackedObject
    since_s: float
    moved: bool = False
    moved_s: float = 0.0
