"""What every method is given to train from."""

from collections.abc import Sequence
from dataclasses import dataclass

from oddframe.models.datasets.video import LabelledVideo


@dataclass(frozen=True, slots=True)
class TrainingRun:
    """One training's videos and settings. `data` and `command` go into the manifest."""

    videos: Sequence[LabelledVideo]
    data: str
    command: str
    seed: int
    backbone: str
    device: str
