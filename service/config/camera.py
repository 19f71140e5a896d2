"""One camera's settings, whether they come from the config file or through the API."""

import hashlib
import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import PurePath
from typing import Annotated, Any, Literal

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

from oddframe.models.errors import UserError
from oddframe.models.settings import (
    BUILT_IN_DETECTORS,
    DEFAULT_FALSE_ALERTS_PER_DAY,
    DEFAULT_PROMPTS,
    MAX_PROMPT_CHARS,
    MAX_PROMPTS,
    WatchSettings,
    Zones,
)
from oddframe.service.config.shapes import Shapes
from oddframe.service.control import Control
from oddframe.service.ingest.source import Source, parse_source
from oddframe.service.messages import Assignment, Learning

MAX_DETECTORS = 16
ZONE_KEYS = ("watch_zones", "ignore_zones", "privacy_masks")
SEALED_PROBLEM = "its login was sealed with another token; give every role the same ODDFRAME_TOKEN"


def check_camera_id(text: str) -> str:
    """Ids become file names, Redis keys, metric labels and parts of a URL."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", text):
        raise ValueError(
            "a camera id is 1 to 64 letters, digits, '.', '_' or '-' and starts with a letter or "
            "digit, such as front-door; any other text can go in its name"
        )
    return text


def detector_names(detectors: Sequence[str]) -> list[str]:
    """A checkpoint folder goes by its last name."""
    return [PurePath(detector).name for detector in detectors]


def suggest(word: str, known: Collection[str]) -> str:
    """The remedy for a word that is not one of `known`."""
    if close := get_close_matches(word.lower(), known, n=1):
        return f"did you mean {close[0]}?"
    return f"use one of {', '.join(known)}"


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


def _check_distinct(detectors: Sequence[str]) -> None:
    names = detector_names(detectors)
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two detectors are called {name}; remove or rename one")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _watches(fields: dict[str, Any]) -> bool:
    from oddframe.models.zones import watched_area

    return bool(watched_area(Zones(*(fields.get(key, ()) for key in ZONE_KEYS))))


class _Watched(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    detectors: tuple[str, ...] = Field(default=BUILT_IN_DETECTORS, max_length=MAX_DETECTORS)
    shadow: tuple[str, ...] = Field(default=(), max_length=MAX_DETECTORS)
    prompts: tuple[Prompt, ...] = Field(default=DEFAULT_PROMPTS, max_length=MAX_PROMPTS)
    thresholds: dict[str, Threshold] = Field(default_factory=dict)
    false_alerts_per_day: AlertRate = DEFAULT_FALSE_ALERTS_PER_DAY
    learning: Learning = "on"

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


class Camera(_Watched):
    """`sealed` marks a camera that came over the bus with a login this process cannot open.

    `sealed_keys` then stand in for a secret path: its `state_key`, and its first `view_key`.
    `reset_at_s` is the Unix time of its latest reset. Only the API gives it, `deployed` and
    `real_cues`.
    """

    id: CameraId
    url: SecretStr = Field(max_length=4096)
    username: str | None = Field(default=None, max_length=256)
    password: SecretStr | None = Field(default=None, max_length=1024)
    name: str | None = Field(default=None, max_length=200)
    origin: Literal["config", "api"] = "config"
    sealed: bool = False
    sealed_keys: tuple[str, str] | None = None
    watch_zones: Shapes = ()
    ignore_zones: Shapes = ()
    privacy_masks: Shapes = ()
    reset_at_s: float = 0.0
    deployed: tuple[Assignment, ...] = ()
    real_cues: tuple[str, ...] = ()

    @field_validator(*ZONE_KEYS)
    @classmethod
    def _leave_something(cls, shapes: Shapes, info: ValidationInfo) -> Shapes:
        if shapes and not _watches(info.data | {str(info.field_name): shapes}):
            raise ValueError("this leaves nothing of the picture to watch; make it smaller")
        return shapes

    def under(self, control: Control) -> "Camera":
        given = {key: value for key, value in control.overrides if value is not None}
        masks = self.privacy_masks + control.masks + given.get("privacy_masks", ())
        update = given | {
            "thresholds": self.thresholds | given.get("thresholds", {}),
            "learning": control.learning or self.learning,
            "reset_at_s": max(control.reset_at_s, self.reset_at_s),
            "privacy_masks": tuple(dict.fromkeys(masks)),
            "deployed": control.deployed or self.deployed,
            "real_cues": control.real_cues or self.real_cues,
        }
        camera = self.model_copy(update=update)
        # The file may have changed since the zones were drawn, and together they must not blind it.
        if given.keys() & ZONE_KEYS and not _watches(dict(camera)):
            zones = {"watch_zones": self.watch_zones, "ignore_zones": self.ignore_zones}
            return camera.model_copy(update=zones)
        return camera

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
        if self.sealed:
            return " ".join((self.display, *(self.sealed_keys or ())))
        try:
            return self.source().view
        except UserError:
            return ""

    @property
    def state_key(self) -> str:
        """Names its learned state. Another URL changes it, and a new password does not."""
        return self.sealed_keys[0] if self.sealed_keys else _digest(f"{self.id} {self.view}")[:12]

    @property
    def view_key(self) -> str:
        """Which alerts compare. It changes with the view, and when the camera is reset."""
        if self.sealed_keys and not self.reset_at_s:
            return self.sealed_keys[1]
        return _digest(ascii((self.view, self.reset_at_s)))[:16]

    def watch_settings(self) -> WatchSettings:
        """Without `deployed`, whose files only inference has."""
        names = detector_names(self.detectors + self.shadow)
        thresholds = {name: value for name, value in self.thresholds.items() if name in names}
        return WatchSettings(
            self.detectors,
            self.prompts,
            thresholds,
            self.false_alerts_per_day,
            Zones(self.watch_zones, self.ignore_zones, self.privacy_masks),
            frozen=self.learning == "frozen",
            reset_at_s=self.reset_at_s,
            shadow=self.shadow,
            real_cues=frozenset(self.real_cues),
        )


class CameraDefaults(_Watched):
    """What a camera gets unless it says otherwise."""

    def camera(self, **fields: Any) -> Camera:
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
