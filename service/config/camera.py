"""The schema of a camera's settings, and the resolved camera that workers get.

The file's keys, the API's bodies and replies, their versions and `oddframe check` all derive from
`CameraSettings`. To add a setting, declare it there, or in `CameraDefaults` if `defaults:` may give
it too, and read it from `Camera` where it is used.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from pathlib import PurePath
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    StringConstraints,
    ValidationInfo,
    field_validator,
)

from oddframe.models.core.errors import UserError, suggest
from oddframe.models.core.schedule import Arming, ByHand
from oddframe.models.core.settings import (
    BUILT_IN_DETECTORS,
    DEFAULT_DETECTORS,
    DEFAULT_FALSE_ALERTS_PER_DAY,
    DEFAULT_PROMPTS,
    MAX_PROMPT_CHARS,
    MAX_PROMPTS,
    PipelineSettings,
    Zones,
)
from oddframe.models.core.types import FixedObject
from oddframe.service.config.recorder import RecorderUrl
from oddframe.service.config.rules import MAX_RULES, Name, RuleSettings, check_rules, resolved_rules
from oddframe.service.config.schedule import NEEDS_ZONE, Period, Periods, TimeZone, schedule_of
from oddframe.service.config.shapes import MAX_SHAPES, LineShape, Shape, Shapes
from oddframe.service.config.source import Source, parse_source

MAX_DETECTORS = 16
LOGIN_KEYS = ("url", "username", "password")
ZONE_KEYS = ("watch_zones", "ignore_zones", "privacy_masks")
SEALED_PROBLEM = "its login was sealed with another token; give every role the same ODDFRAME_TOKEN"

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_SHAPES = "Each is [[x, y], ...] or [left, top, right, bottom], in shares of the picture."


def check_camera_id(text: str) -> str:
    """Ids become file names, Redis keys, metric labels and parts of a URL."""
    if not _ID.fullmatch(text):
        raise ValueError(
            "a camera id is 1 to 64 letters, digits, '.', '_' or '-' and starts with a letter or "
            "digit, such as front-door; any other text can go in its name"
        )
    return text


def _check_node(text: str) -> str:
    if not _ID.fullmatch(text):
        raise ValueError("a node is 1 to 64 letters, digits, '.', '_' or '-', such as warehouse-1")
    return text


def detector_names(detectors: Sequence[str]) -> list[str]:
    """A checkpoint folder goes by its last name."""
    return [PurePath(detector).name for detector in detectors]


class Editable(Enum):
    """Marks a setting that an operator may change also on a camera from the config file."""

    BY_PATCH = auto()
    BY_PATCH_OR_TUNING = auto()


Learning = Literal["on", "frozen"]
Origin = Literal["config", "api", "demo", "replay"]
NodeName = Annotated[str, AfterValidator(_check_node)]
CameraId = Annotated[str, AfterValidator(check_camera_id)]
Prompt = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_PROMPT_CHARS)
]
Threshold = Annotated[float, Field(gt=0, le=1, allow_inf_nan=False)]


def _check_rate(per_day: float) -> float:
    if not 0.01 <= per_day <= 1000:
        raise ValueError(f"{per_day:g} is not from 0.01 to 1000; one a week is 0.14")
    return per_day


AlertRate = Annotated[float, AfterValidator(_check_rate)]
T = TypeVar("T")
Tunable = Annotated[T, Editable.BY_PATCH_OR_TUNING]
Patchable = Annotated[T, Editable.BY_PATCH]
MAX_DELAY_S = 600
Delay = Annotated[float, Field(ge=0, le=MAX_DELAY_S, allow_inf_nan=False)]


def _check_distinct(detectors: Sequence[str]) -> None:
    names = detector_names(detectors)
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two detectors are called {name}; remove or rename one")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _leaves_some_picture(fields: dict[str, Any]) -> bool:
    from oddframe.models.video.zones import watched_area

    return bool(watched_area(Zones(*(fields.get(key, ()) for key in ZONE_KEYS))))


class CameraDefaults(BaseModel):
    """The settings that `defaults:` may give to every camera."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    detectors: tuple[str, ...] = Field(
        default=DEFAULT_DETECTORS,
        max_length=MAX_DETECTORS,
        description="Built-in detectors, or checkpoints that the config file names.",
    )
    shadow: tuple[str, ...] = Field(
        default=(), max_length=MAX_DETECTORS, description="Like `detectors`, but with no alerts."
    )
    prompts: Tunable[tuple[Prompt, ...]] = Field(default=DEFAULT_PROMPTS, max_length=MAX_PROMPTS)
    thresholds: Tunable[dict[str, Threshold]] = Field(
        default_factory=dict, description="Fixed ones. Scores carry the one in force."
    )
    false_alerts_per_day: Tunable[AlertRate] = DEFAULT_FALSE_ALERTS_PER_DAY
    learning: Patchable[Learning] = "on"
    group: Patchable[Name | None] = Field(default=None, description="To arm and notify by.")
    timezone: Patchable[TimeZone | None] = Field(default=None, description="As Europe/Berlin.")
    armed: Patchable[Periods | None] = Field(
        default=None, description="Null for always. An empty list for only by hand."
    )
    exit_delay_s: Patchable[Delay] = Field(default=30, description="After arming by hand.")
    entry_delay_s: Patchable[Delay] = Field(
        default=0, description="To disarm before anybody is told."
    )
    usual_hours: Patchable[bool] = Field(default=True, description="Alert at an unusual hour.")
    recorder_url: Patchable[RecorderUrl | None] = Field(
        default=None, description="Its recorder at a time, with {camera}, {start} and {end}."
    )

    @field_validator("armed")
    @classmethod
    def _zoned(
        cls, armed: tuple[Period, ...] | None, info: ValidationInfo
    ) -> tuple[Period, ...] | None:
        # The machine's own zone would do until it ran in a container, where that is UTC.
        if armed and not (info.data.get("timezone") or schedule_of(armed, None).constant):
            raise ValueError(NEEDS_ZONE)
        return armed

    @field_validator("detectors")
    @classmethod
    def _some_and_distinct(cls, detectors: tuple[str, ...]) -> tuple[str, ...]:
        if not detectors:
            raise ValueError(f"list at least one of {', '.join(BUILT_IN_DETECTORS)}")
        _check_distinct(detectors)
        return detectors

    @field_validator("shadow")
    @classmethod
    def _not_live(cls, shadow: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        _check_distinct(info.data.get("detectors", ()) + shadow)
        return shadow

    @field_validator("prompts")
    @classmethod
    def _some(cls, prompts: tuple[str, ...]) -> tuple[str, ...]:
        if not prompts:
            raise ValueError("list at least one sentence, or take prompts out of its detectors")
        return tuple(dict.fromkeys(prompts))

    @field_validator("thresholds")
    @classmethod
    def _of_detectors(cls, thresholds: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        own = info.data.get("detectors", ()) + info.data.get("shadow", ())
        known = dict.fromkeys(detector_names(BUILT_IN_DETECTORS + own))
        for name in thresholds:
            if name not in known:
                raise ValueError(f"{name} is not a detector here; {suggest(name, known)}")
        return thresholds

    def camera(self, **fields: Any) -> "Camera":
        """A camera with these defaults. Lists replace them; thresholds merge by detector."""
        given = {key: value for key, value in fields.items() if value is not None}
        # A camera promotes one of the default shadow by listing it among its detectors.
        live = given.get("detectors")
        shadow = [
            each for each in self.shadow if not isinstance(live, list | tuple) or each not in live
        ]
        camera = Camera(**self.model_dump(exclude={"thresholds"}) | {"shadow": shadow} | given)
        names = detector_names(camera.detectors + camera.shadow)
        inherited = {name: value for name, value in self.thresholds.items() if name in names}
        return camera.model_copy(update={"thresholds": inherited | camera.thresholds})


class CameraSettings(CameraDefaults):
    """Everything that a user can say of one camera, in the config file or through the API."""

    url: SecretStr = Field(max_length=4096)
    username: str | None = Field(default=None, max_length=256)
    password: SecretStr | None = Field(default=None, max_length=1024)
    name: str | None = Field(default=None, max_length=200)
    node: NodeName | None = Field(
        default=None, description="Only a worker with this `node` opens the camera."
    )
    watch_zones: Tunable[Shapes] = Field(default=(), description=_SHAPES)
    ignore_zones: Tunable[Shapes] = Field(default=(), description=_SHAPES)
    privacy_masks: Tunable[Shapes] = Field(default=(), description=_SHAPES)
    zones: Patchable[dict[Name, Shape]] = Field(
        default_factory=dict, max_length=MAX_SHAPES, description=f"For rules, by name. {_SHAPES}"
    )
    lines: Patchable[dict[Name, LineShape]] = Field(
        default_factory=dict, max_length=MAX_SHAPES, description="For rules, by name: two ends."
    )
    rules: Patchable[dict[Name, RuleSettings]] = Field(default_factory=dict, max_length=MAX_RULES)

    @field_validator("rules")
    @classmethod
    def _placed(
        cls, rules: dict[str, RuleSettings], info: ValidationInfo
    ) -> dict[str, RuleSettings]:
        check_rules(rules, info.data.get("zones", {}), info.data.get("lines", {}))
        return rules

    @field_validator(*ZONE_KEYS)
    @classmethod
    def _leave_something(cls, shapes: Shapes, info: ValidationInfo) -> Shapes:
        if shapes and not _leaves_some_picture(info.data | {str(info.field_name): shapes}):
            raise ValueError("this leaves nothing of the picture to watch; make it smaller")
        return shapes


def _marked(*marks: Editable) -> tuple[str, ...]:
    fields = CameraSettings.model_fields
    return tuple(key for key in fields if any(mark in fields[key].metadata for mark in marks))


CAMERA_KEYS = tuple(CameraSettings.model_fields)
EDITABLE_KEYS = _marked(*Editable)
TUNING_KEYS = _marked(Editable.BY_PATCH_OR_TUNING)


class Assignment(BaseModel):
    """An uploaded checkpoint that a camera was given. Once live, it stops the one it `replaces`.

    `fallback` are those that it displaced, which run for as long as it cannot.
    """

    model_config = ConfigDict(frozen=True)

    # Both name a worker's files.
    checkpoint: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}@[0-9]{1,9}$")
    digest: str = Field(pattern=r"^[0-9a-f]{64}$")
    shadow: bool = False
    replaces: str | None = None
    fallback: tuple["Assignment", ...] = ()


def with_fallbacks(deployment: Sequence[Assignment]) -> Iterator[Assignment]:
    for each in deployment:
        yield each
        yield from with_fallbacks(each.fallback)


class Camera(CameraSettings):
    """A camera's settings with its identity. Workers get it resolved by the `CameraRegistry`."""

    id: CameraId
    origin: Origin = "config"
    # Its id is only its place on the command line.
    numbered: bool = False
    # It came over the bus with a login that this process cannot open.
    sealed: bool = False
    # The internal id, which no other camera ever has. It names the folder of learned state.
    key: str = Field(default="", pattern=r"^([A-Za-z0-9][A-Za-z0-9._-]*-[0-9a-f]{12})?$")
    # A digest of the URL without its login.
    address: str = ""
    # Only alerts with the same one are compared. A reset changes it, and a new address does not.
    view_key: str = ""
    reset_at_s: float = 0.0
    deployed: tuple[Assignment, ...] = ()
    real_cues: tuple[str, ...] = ()
    certificate: str | None = None
    by_hand: ByHand | None = None
    fixed_objects: tuple[FixedObject, ...] = ()

    def model_post_init(self, context: object) -> None:
        """Derives the keys that are not given. Stored data depends on these very formulas."""
        view = self.view
        derived = {
            "key": f"{self.id}-{_digest(f'{self.id} {view}')[:12]}",
            "address": _digest(view)[:16],
            "view_key": _digest(ascii((view, self.reset_at_s)))[:16],
        }
        vars(self).update({key: value for key, value in derived.items() if not getattr(self, key)})

    def source(self) -> Source:
        """Raises `UserError` if the camera cannot be opened as given."""
        if self.sealed:
            raise UserError(SEALED_PROBLEM)
        password = None if self.password is None else self.password.get_secret_value()
        return parse_source(
            self.url.get_secret_value(), self.username, password, trusted=self.origin == "config"
        )

    @property
    def display(self) -> str:
        """Its URL without secrets, or "" if that is not valid."""
        if self.sealed:
            return self.url.get_secret_value()
        try:
            return self.source().display
        except UserError:
            return ""

    @property
    def view(self) -> str:
        """What the camera looks at. Compare it, but never show it: its path may be a secret."""
        try:
            return self.source().view
        except UserError:
            return ""

    @property
    def arming(self) -> Arming:
        schedule = None if self.armed is None else schedule_of(self.armed, self.timezone)
        return Arming(schedule, self.by_hand)

    def pipeline_settings(self) -> PipelineSettings:
        """Without `deployed`, whose files only inference has."""
        names = detector_names(self.detectors + self.shadow)
        thresholds = {name: value for name, value in self.thresholds.items() if name in names}
        return PipelineSettings(
            self.detectors,
            self.prompts,
            thresholds,
            self.false_alerts_per_day,
            Zones(self.watch_zones, self.ignore_zones, self.privacy_masks),
            frozen=self.learning == "frozen",
            reset_at_s=self.reset_at_s,
            shadow=self.shadow,
            real_cues=frozenset(self.real_cues),
            address=self.address,
            rules=resolved_rules(self.rules, self.zones, self.lines),
            usual_hours=self.usual_hours,
            fixed_objects=self.fixed_objects,
            arming=self.arming,
            entry_delay_s=self.entry_delay_s,
            timezone=self.timezone,
            epoch_s=0.0,
        )
