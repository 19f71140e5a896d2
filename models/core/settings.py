"""What to look for in one camera or video."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from oddframe.models.core.schedule import Arming
from oddframe.models.core.types import Direction, FixedObject, Line, ObjectClass, Polygon

BUILT_IN_DETECTORS = ("scene", "events", "prompts")
DEFAULT_DETECTORS = ("scene", "events", "prompts")
# The detector that the alerts of rules name.
RULES = "rules"
DEFAULT_BACKBONE = "microsoft/xclip-base-patch32"
DEFAULT_OBJECT_MODEL = "facebook/detr-resnet-50"
# In place of a model, it turns objects off.
NO_OBJECT_MODEL = "none"
DEFAULT_SEARCH_MODEL = "google/siglip2-base-patch16-224"
NO_SEARCH_MODEL = NO_OBJECT_MODEL
DEFAULT_PROMPTS = ("people fighting, punching and wrestling", "a fallen person")
MAX_PROMPTS = 32
MAX_PROMPT_CHARS = 200
DEFAULT_FALSE_ALERTS_PER_DAY = 1.0
# Of those, for the usual hours. The detectors get the rest.
HOURS_SHARE = 0.5


@dataclass(frozen=True, slots=True)
class Zones:
    """The parts of the picture that are watched.

    Motion counts inside `watch`, or everywhere if that is empty, and outside the other two.
    `masks` are also blacked out.
    """

    watch: tuple[Polygon, ...] = ()
    ignore: tuple[Polygon, ...] = ()
    masks: tuple[Polygon, ...] = ()


@dataclass(frozen=True, slots=True)
class Rule:
    """Things of these `kinds` across `line`, or else in `zone`, or else anywhere that is watched.

    `place` is the name of the line or zone.
    """

    name: str
    kinds: tuple[ObjectClass, ...]
    place: str = ""
    zone: Polygon | None = None
    line: Line | None = None
    toward: Direction | None = None
    for_s: float = 0.0
    at_least: int = 1
    only_armed: bool = False


@dataclass(frozen=True, slots=True)
class PipelineSettings:
    """One pipeline's settings.

    `detectors` holds built-in names and checkpoint folders; a folder goes by its last name.

    `thresholds` fixes a detector's threshold, by name; the others follow `false_alerts_per_day`.
    Nothing is learned while `frozen`. What was learned before the reset at `reset_at_s` is dropped.
    Those in `shadow` score like `detectors`, but open no alert and have no effect on the others.
    One that is `expendable` or in `shadow` stops alone if it fails, and its status says why.
    `real_cues` raised alerts that were judged real: nothing is learned from alerts with them.
    `address` is a digest of where the video comes from. A new one may show another view.
    `track_closely`: the tracks themselves are wanted, so the object detector runs far more often.

    Clip times plus `epoch_s` are Unix time. If that is unknown, the camera counts as armed, and
    has no usual hours. Neither those nor rules heed the `fixed_objects`.
    """

    detectors: tuple[str, ...] = DEFAULT_DETECTORS
    prompts: tuple[str, ...] = DEFAULT_PROMPTS
    thresholds: Mapping[str, float] = field(default_factory=dict)
    false_alerts_per_day: float = DEFAULT_FALSE_ALERTS_PER_DAY
    zones: Zones = Zones()
    frozen: bool = False
    reset_at_s: float = 0.0
    shadow: tuple[str, ...] = ()
    expendable: tuple[str, ...] = ()
    real_cues: frozenset[str] = frozenset()
    address: str = ""
    track_closely: bool = False
    rules: tuple[Rule, ...] = ()
    usual_hours: bool = True
    fixed_objects: tuple[FixedObject, ...] = ()
    arming: Arming = field(default_factory=Arming)
    entry_delay_s: float = 0.0
    timezone: str | None = None
    epoch_s: float | None = None

    @property
    def requires_objects(self) -> bool:
        return self.track_closely or bool(self.rules)

    @property
    def learns_hours(self) -> bool:
        return self.usual_hours and self.epoch_s is not None

    @property
    def detector_alerts_per_day(self) -> float:
        return self.false_alerts_per_day * (1 - HOURS_SHARE * self.usual_hours)

    @property
    def reads_objects(self) -> bool:
        """Whatever its detectors do."""
        return self.requires_objects or self.learns_hours
