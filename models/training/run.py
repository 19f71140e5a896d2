"""What every method is given to train from."""

from collections.abc import Sequence
from dataclasses import dataclass

from oddframe.models.datasets.video import Video


@dataclass(frozen=True, slots=True)
class Run:
    """One training's videos and settings. `data` and `command` go into the manifest."""

    videos: Sequence[Video]
    data: str
    command: str
    seed: int
    backbone: str
    device: str
