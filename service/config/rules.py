"""Named zones and lines, and the rules on them, as users write them."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from oddframe.models.core.errors import suggest
from oddframe.models.core.settings import Rule
from oddframe.models.core.types import DIRECTIONS, Direction, Line, ObjectClass, Polygon
from oddframe.service.config.keys import error_at, refuse_unknown

MAX_RULES = 32
When = Literal["always", "armed"]

# Within 20 degrees of a line, a direction tells too little about which way it is crossed.
_LEAST_SINE = math.sin(math.radians(20))
_OTHER_WORDS = {
    "person": ("people", "persons", "human", "pedestrian"),
    "vehicle": ("car", "van", "truck", "lorry", "bus", "motorcycle", "motorbike"),
    "bicycle": ("bike", "cyclist"),
    "animal": ("dog", "cat", "bird", "horse"),
    "bag": ("luggage", "suitcase", "backpack", "handbag"),
}


def _check_name(text: str) -> str:
    if not re.fullmatch(r"\w([\w .-]{0,62}[\w.-])?", text):
        raise ValueError(
            "a name is 1 to 64 letters, digits, spaces, '.', '_' or '-', such as fire-door"
        )
    return text


Name = Annotated[str, AfterValidator(_check_name)]


def object_meant(word: str) -> str | None:
    """The class that a word such as `cars` belongs to."""
    meant = (
        kind for kind, words in _OTHER_WORDS.items() if word == kind or {word, word[:-1]} & {*words}
    )
    return next(meant, None)


def check_object(given: Any) -> str:
    word = str(given).strip().lower()
    if word in get_args(ObjectClass):
        return word
    meant = object_meant(word)
    remedy = f"write {meant}" if meant else suggest(word, get_args(ObjectClass))
    raise ValueError(f"{word[:20]!r} is not an object that oddframe tells apart; {remedy}")


def _check_objects(given: Any) -> tuple[str, ...]:
    words = given if isinstance(given, list | tuple) else str(given or "").split(",")
    if not any(words):
        raise ValueError(f"name what the rule is about: {', '.join(get_args(ObjectClass))}")
    return tuple(dict.fromkeys(map(check_object, words)))


class RuleSettings(BaseModel):
    """An object in a zone, for a time, in a number, or across a line."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    object: Annotated[
        tuple[ObjectClass, ...],
        BeforeValidator(_check_objects, ObjectClass | list[ObjectClass]),
        Field(validate_default=True, description="One, or a list of which any will do."),
    ] = ()
    zone: str | None = Field(default=None, description="Null for the whole watched view.")
    line: str | None = None
    toward: Direction | None = Field(default=None, description="In the picture. Null for both.")
    for_s: float = Field(default=0, ge=0, le=7 * 86400, allow_inf_nan=False)
    at_least: int = Field(default=1, ge=1, le=100)
    when: When = "always"

    @model_validator(mode="before")
    @classmethod
    def _keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("write a rule like {object: person, zone: gate, for_s: 60}")
        refuse_unknown(given, cls.model_fields)
        return {key: value for key, value in given.items() if value is not None}

    @field_validator("toward", "when", mode="before")
    @classmethod
    def _word(cls, given: Any, info: ValidationInfo) -> str:
        known = get_args(When if info.field_name == "when" else Direction)
        if (word := str(given).strip().lower()) not in known:
            raise ValueError(f"{word[:20]!r} is not known here; {suggest(word, known)}")
        return word

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.line is None and self.toward:
            raise error_at(("toward",), "a direction is across a line; add `line: NAME`")
        for key in ("zone", "for_s", "at_least") if self.line is not None else ():
            if getattr(self, key) != RuleSettings.model_fields[key].default:
                raise error_at((key,), "it does not go with `line`; make that a second rule")
        return self


def check_rules(
    rules: Mapping[str, RuleSettings], zones: Mapping[str, Polygon], lines: Mapping[str, Line]
) -> None:
    for name, rule in rules.items():
        for key, wanted, known in (("zone", rule.zone, zones), ("line", rule.line, lines)):
            if wanted is not None and wanted not in known:
                remedy = suggest(wanted, known) if known else f"add it under `{key}s:`"
                raise error_at((name, key), f"this camera has no {key} {wanted[:64]!r}; {remedy}")
        if rule.line and rule.toward and not _crosses(lines[rule.line], rule.toward):
            across = " or ".join(each for each in DIRECTIONS if _crosses(lines[rule.line], each))
            problem = f"{rule.toward} runs along the line {rule.line}, not across it; use {across}"
            raise error_at((name, "toward"), problem)


def _crosses(line: Line, toward: Direction) -> bool:
    (x0, y0), (x1, y1) = line
    x, y = DIRECTIONS[toward]
    return abs(x * (y1 - y0) - y * (x1 - x0)) >= _LEAST_SINE * math.dist(*line)


def resolved_rules(
    rules: Mapping[str, RuleSettings], zones: Mapping[str, Polygon], lines: Mapping[str, Line]
) -> tuple[Rule, ...]:
    return tuple(
        Rule(
            name,
            rule.object,
            place=rule.zone or rule.line or "",
            zone=zones[rule.zone] if rule.zone else None,
            line=lines[rule.line] if rule.line else None,
            toward=rule.toward,
            for_s=rule.for_s,
            at_least=rule.at_least,
            only_armed=rule.when == "armed",
        )
        for name, rule in rules.items()
    )
