"""What one role lays over a camera's settings, whichever role gave those."""

from oddframe.models.settings import Polygon
from oddframe.service.messages import Assignment, Learning, Message


class Overrides(Message):
    """What an operator changed of a camera whose file the API cannot write. None follows the file.

    `thresholds` merge by detector, `privacy_masks` add to the file's, and the others replace.
    """

    watch_zones: tuple[Polygon, ...] | None = None
    ignore_zones: tuple[Polygon, ...] | None = None
    privacy_masks: tuple[Polygon, ...] | None = None
    prompts: tuple[str, ...] | None = None
    false_alerts_per_day: float | None = None
    thresholds: dict[str, float] | None = None


class Control(Message):
    """`learning` replaces the camera's unless it is None, and `masks` add to the camera's.

    `real_cues` raised alerts that were judged real.
    """

    learning: Learning | None = None
    reset_at_s: float = 0.0
    masks: tuple[Polygon, ...] = ()
    deployed: tuple[Assignment, ...] = ()
    overrides: Overrides = Overrides()
    real_cues: tuple[str, ...] = ()
