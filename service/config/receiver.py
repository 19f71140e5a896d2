"""The receivers of notifications: what each wants, when it is on duty, and who comes after it.

Their URLs are secrets, so no error repeats one.
"""

import base64
import re
import ssl
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.models.core.errors import suggest
from oddframe.models.core.schedule import DAY_MINUTES
from oddframe.service.config.camera import Camera, CameraId
from oddframe.service.config.rules import Name, check_object
from oddframe.service.config.schedule import (
    MAX_PERIODS,
    NEEDS_ZONE,
    Minute,
    Period,
    TimeZone,
    schedule_of,
)

MAX_RECEIVERS = 32
MAKE_SECRET = "make one with: echo whsec_$(openssl rand -base64 32)"


def check_url(text: str, schemes: tuple[str, str]) -> str:
    url = text.strip()
    with suppress(ValueError):
        parts = urlsplit(url)
        whole = parts.hostname and parts.port != 0 and not re.search(r"[\s#\x00-\x1f]", url)
        # An unescaped / or ? in a password would make a host name of the user name.
        if parts.scheme in schemes and whole and not re.match(r"[^@]*:[^@]*[/?].*@", _rest(url)):
            return url
    raise ValueError(
        f"expected {schemes[0]}://HOST or {schemes[1]}://HOST, with no space or #; "
        "percent-encode any punctuation in a login"
    )


def _rest(url: str) -> str:
    """After the scheme; empty if it plainly starts with a host and a port."""
    rest = url.partition("://")[2]
    return "" if re.match(r"([^/?@:]*|\[[^]]*])(:[0-9]+)?[/?]", rest) else rest


def _check_public_url(text: str) -> str:
    url = check_url(text.strip().removesuffix("#/"), ("http", "https"))
    if "@" in url or "?" in url:
        raise ValueError("it is sent to every receiver; take the login or query out of it")
    return url.rstrip("/")


def _as_list(given: Any) -> Any:
    return re.findall(r"[^\s,;]+", given) if isinstance(given, str) else given


def _as_phrases(given: Any) -> Any:
    return [each.strip() for each in given.split(",")] if isinstance(given, str) else given


def _plain(label: str) -> str:
    return " ".join(label.casefold().split())


def _usual_kinds(fields: dict[str, Any]) -> tuple[str, ...]:
    """The kinds of alert that the other filters can match."""
    if fields.get("labels") or not (fields.get("rules") or fields.get("objects")):
        return tuple(ALERT_KINDS)
    if fields.get("rules"):
        return ("rule",)
    return tuple(name for name, kind in ALERT_KINDS.items() if not kind.fault)


def _check_kind(kind: str) -> str:
    if kind.lower() not in ALERT_KINDS:
        raise ValueError(f"{kind[:20]} is not a kind of alert; {suggest(kind, tuple(ALERT_KINDS))}")
    return kind.lower()


def _check_topic(topic: str) -> str:
    if not re.fullmatch(r"[\w-]{1,64}(/[\w-]{1,64}){0,3}", topic.strip("/"), re.ASCII):
        raise ValueError("use up to four levels of letters, digits, '_' and '-', such as site/cams")
    return topic.strip("/")


PublicUrl = Annotated[str, Field(max_length=500), AfterValidator(_check_public_url)]
Secret = Annotated[SecretStr, Field(max_length=4096)]
Kind = Annotated[str, AfterValidator(_check_kind)]
Label = Annotated[str, Field(max_length=500, pattern=r"\S"), AfterValidator(_plain)]
Object = Annotated[str, BeforeValidator(check_object)]
Topic = Annotated[str, AfterValidator(_check_topic)]


class Receiver(BaseModel):
    """Where notifications go, and which. The key that holds its URL is also its `type`."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    type: ClassVar[Literal["webhook", "apprise", "mqtt"]]

    cameras: Annotated[tuple[CameraId, ...] | None, BeforeValidator(_as_list)] = None
    groups: Annotated[tuple[Name, ...] | None, BeforeValidator(_as_phrases)] = None
    rules: Annotated[tuple[Name, ...] | None, BeforeValidator(_as_phrases)] = None
    labels: Annotated[tuple[Label, ...] | None, BeforeValidator(_as_phrases)] = None
    objects: Annotated[tuple[Object, ...] | None, BeforeValidator(_as_list)] = None
    kinds: Annotated[tuple[Kind, ...], BeforeValidator(_as_list)] = Field(
        default_factory=_usual_kinds
    )
    timezone: TimeZone | None = None
    schedule: tuple[Period, ...] | None = Field(default=None, max_length=MAX_PERIODS)
    acknowledge_within_s: float | None = Field(default=None, ge=1, le=3600)
    repeats: int = Field(default=1, ge=0, le=20)
    escalate_to: str | None = Field(default=None, min_length=1, max_length=64)
    escalations_only: bool = False
    report_at: Minute | None = None
    report_only: bool = False

    @field_validator("cameras", "groups", "rules", "labels", "objects", "kinds", "schedule")
    @classmethod
    def _some(cls, chosen: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
        if chosen == ():
            raise ValueError("an empty list lets nothing through; leave the key out for all")
        return chosen and tuple(dict.fromkeys(chosen))

    @field_validator("kinds")
    @classmethod
    def _with_rules(cls, kinds: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if info.data.get("rules") and "rule" not in kinds:
            raise ValueError("it leaves out the alerts of the `rules`; add rule to it")
        return kinds

    @field_validator("repeats", "escalate_to")
    @classmethod
    def _timed(cls, given: int | str | None, info: ValidationInfo) -> int | str | None:
        if given and not info.data.get("acknowledge_within_s"):
            raise ValueError("say how long to wait first; add `acknowledge_within_s: 120`")
        return given

    @field_validator("report_at")
    @classmethod
    def _local(cls, minute: int | None, info: ValidationInfo) -> int | None:
        if minute is not None and not info.data.get("timezone"):
            raise ValueError(NEEDS_ZONE.replace("a schedule", "a report's time"))
        return minute and minute % DAY_MINUTES

    @field_validator("report_only")
    @classmethod
    def _reported(cls, only: bool, info: ValidationInfo) -> bool:
        if only and info.data.get("report_at") is None:
            raise ValueError("it would get nothing; add `report_at: 07:00`")
        return only

    @model_validator(mode="after")
    def _zoned(self) -> Self:
        # The machine's own zone would do until it ran in a container, where that is UTC.
        if self.schedule and not self.timezone:
            raise ValueError(NEEDS_ZONE)
        return self

    @property
    def target(self) -> str:
        """Where it sends, as far as that is no secret."""
        url: SecretStr = getattr(self, self.type)
        return urlsplit(url.get_secret_value()).netloc.rpartition("@")[2]

    @property
    def hours(self) -> str | None:
        return f"{'; '.join(map(str, self.schedule))} ({self.timezone})" if self.schedule else None

    def watches(self, camera: str, group: str | None = None) -> bool:
        if self.cameras is None and self.groups is None:
            return True
        return camera in (self.cameras or ()) or group in (self.groups or ())

    def wants(self, kind: str, label: str, objects: Collection[str] | None) -> bool:
        """`objects` is None if nobody looked for them, and then any may have been there."""
        if kind not in self.kinds or self.report_only:
            return False
        labelled = _plain(label) in (self.labels or ())
        if ALERT_KINDS[kind].fault:
            # A fault has no rule and no object, so naming its kind is enough.
            return labelled or not self.labels or "kinds" in self.model_fields_set
        rules = self.rules if kind == "rule" else None
        if (self.labels or rules) and not (labelled or label in (rules or ())):
            return False
        return not self.objects or objects is None or not set(objects).isdisjoint(self.objects)

    def misspelt(self, cameras: Mapping[str, Camera | None]) -> Iterator[tuple[str, str]]:
        """Each name in its filters that matches nothing, and what it should be.

        A camera that cannot run is None.
        """
        known = [camera for camera in cameras.values() if camera]
        groups = {camera.group for camera in known}
        rules = {rule for each in known if self.watches(each.id, each.group) for rule in each.rules}
        for listed, names, lack in (
            (self.cameras, cameras, "camera"),
            (self.groups, groups, "camera's group"),
            (self.rules, rules, "camera's rule among those that it watches"),
        ):
            yield from ((each, lack) for each in listed or () if each not in names)

    def local(self, time: datetime) -> datetime:
        return time.astimezone(ZoneInfo(self.timezone) if self.timezone else None)

    def on_duty(self, time: datetime) -> bool:
        return not self.schedule or schedule_of(self.schedule, self.timezone).covers(
            time.timestamp()
        )


class WebhookReceiver(Receiver):
    """An HTTP endpoint that gets signed JSON."""

    type = "webhook"

    webhook: Secret
    secret: Secret = Field(default=SecretStr(""), validate_default=True)

    @field_validator("webhook")
    @classmethod
    def _url(cls, url: SecretStr) -> SecretStr:
        return SecretStr(check_url(url.get_secret_value(), ("http", "https")))

    @field_validator("secret")
    @classmethod
    def _key(cls, secret: SecretStr) -> SecretStr:
        with suppress(ValueError):
            if 24 <= len(signing_key(secret)) <= 64:
                return secret
        raise ValueError(f"a webhook is signed with 24 to 64 bytes in base64; {MAKE_SECRET}")


def signing_key(secret: SecretStr) -> bytes:
    text = secret.get_secret_value().strip().removeprefix("whsec_")
    return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)


class AppriseReceiver(Receiver):
    """A service for people, reached through Apprise."""

    type = "apprise"

    apprise: Secret

    @property
    def target(self) -> str:
        """What looks like the host of such a URL is often a token."""
        return self.apprise.get_secret_value().strip().partition("://")[0].lower()


class MqttReceiver(Receiver):
    """An MQTT broker, and through it Home Assistant."""

    type = "mqtt"

    mqtt: Secret
    username: str | None = Field(default=None, max_length=256)
    password: Secret | None = None
    ca_file: Path | None = None
    topic: Topic = "oddframe"
    discovery: bool = True
    discovery_prefix: Topic = "homeassistant"
    commands: bool = False

    @field_validator("mqtt")
    @classmethod
    def _url(cls, given: SecretStr) -> SecretStr:
        url = check_url(given.get_secret_value(), ("mqtt", "mqtts"))
        if urlsplit(url).path.strip("/") or urlsplit(url).query:
            raise ValueError("end it after the port; use the keys `topic` and `password`")
        return SecretStr(url)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        url = urlsplit(self.mqtt.get_secret_value())
        if (self.username and url.username) or (self.password and url.password):
            raise ValueError("the login is in the URL too; keep one of them")
        if self.password and not (self.username or url.username):
            raise ValueError("there is a password but no `username`; add it")
        if self.ca_file and url.scheme != "mqtts":
            raise ValueError("`ca_file` is for TLS; start the URL with mqtts://")
        return self

    def tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.ca_file)


RECEIVERS: dict[str, type[Receiver]] = {
    each.type: each for each in (WebhookReceiver, AppriseReceiver, MqttReceiver)
}


def chain_from(name: str, receivers: Mapping[str, Receiver]) -> Iterator[str]:
    """Those to whom it escalates, in order, up to one that is missing or has been passed."""
    seen = {name}
    while (name := receivers[name].escalate_to or "") in receivers and name not in seen:
        seen.add(name)
        yield name


def chain_fault(name: str, receivers: Mapping[str, Receiver]) -> str:
    """What is wrong with this receiver's `escalate_to`, if anything."""
    chain, following = [name, *chain_from(name, receivers)], receivers[name].escalate_to
    if following and following not in receivers:
        others = [each for each in receivers if each != name]
        remedy = suggest(following, others) if others else "add it first"
        return f"{following} is no receiver; {remedy}"
    if receivers[chain[-1]].escalate_to == name:
        return f"{', '.join(chain)}, {name} is a circle; take `escalate_to` off the last receiver"
    return ""


def is_unreached(name: str, receivers: Mapping[str, Receiver]) -> bool:
    """It takes only escalations, and gets none."""
    senders = (each for each in receivers.values() if each.escalate_to == name)
    return receivers[name].escalations_only and not any(senders)
