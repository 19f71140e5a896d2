"""Checks receivers, by the same rules whether they come from the config file or the API."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from oddframe.models.core.errors import UserError
from oddframe.service.config.document import ConfigDocument, KeyPath, beside, section, validated
from oddframe.service.config.receiver import (
    MAX_RECEIVERS,
    RECEIVERS,
    AppriseReceiver,
    MqttReceiver,
    Receiver,
    chain_fault,
)
from oddframe.service.config.schedule import Period

SECRET_KEYS = (*RECEIVERS, "secret", "password")

_RECEIVER_KEYS = tuple(
    dict.fromkeys(key for each in RECEIVERS.values() for key in each.model_fields)
)
_PERIOD_KEYS = ("days", "from", "to")
_BY_NAME = "give each receiver a name: `phones:`, then `apprise: URL` indented below it"


def read_receivers(
    document: ConfigDocument, timezone: str | None, *, sends: bool
) -> dict[str, Receiver]:
    """Only the process that `sends` needs to have their files, and to load Apprise."""
    listed = document.values.get("notifications") or {}
    if not isinstance(listed, dict):
        raise document.error(("notifications",), _BY_NAME)
    if len(listed) > MAX_RECEIVERS:
        raise document.error(("notifications",), f"over {MAX_RECEIVERS} receivers; remove some")
    receivers: dict[str, Receiver] = {}
    for name, values in listed.items():
        receivers[name] = _receiver(document, name, values, timezone)
        _check_topic(document, name, receivers)
        if sends:
            _check_usable(document, name, receivers[name])
    for name in receivers:
        _check_chain(document, name, receivers)
    return receivers


class _Request(ConfigDocument):
    """A receiver's keys from the API. They have no file, so an error names only the key."""

    def __init__(self) -> None:
        pass

    def error(self, keys: KeyPath, problem: str) -> UserError:
        shown = [str(key) if re.fullmatch(r"\w{1,64}", str(key)) else "…" for key in keys[2:]]
        return UserError(f"{'.'.join(shown)}: {problem}" if shown else problem)


def added_receiver(
    name: str, values: dict[str, Any], timezone: str | None, others: Mapping[str, Receiver]
) -> Receiver:
    """An admin of the console need not be trusted with the server's files, or its broker."""
    for key in ("ca_file", "commands"):
        if values.get(key) not in (None, False):
            raise UserError(f"{key}: only a receiver in the config file can have it")
    receiver = _receiver(_Request(), name, values, timezone)
    _check_topic(_Request(), name, {**others, name: receiver})
    _check_usable(_Request(), name, receiver, from_client=True)
    return receiver


def check_added_chain(name: str, receivers: Mapping[str, Receiver]) -> None:
    _check_chain(_Request(), name, receivers)


def patched(values: dict[str, Any], change: dict[str, Any]) -> dict[str, Any]:
    """None takes a key out. A secret never follows a URL to another server."""
    if any(_server(change[key]) != _server(values.get(key)) for key in RECEIVERS if key in change):
        values = {key: value for key, value in values.items() if key not in ("secret", "password")}
    return {key: value for key, value in (values | change).items() if value is not None}


def _server(url: object) -> tuple[str, str] | None:
    try:
        parts = urlsplit(str(url).strip()) if url else None
    except ValueError:
        return None
    return parts and (parts.scheme, parts.netloc.rpartition("@")[2].lower())


def _receiver(document: ConfigDocument, name: str, values: Any, timezone: str | None) -> Receiver:
    keys = ("notifications", name)
    if not isinstance(values, dict):
        raise document.error(keys, _BY_NAME)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise document.error(keys, "a receiver's name is 1 to 64 letters, digits, '.', '_' or '-'")
    fields = section(document, keys, values, _RECEIVER_KEYS, _misplaced_in_receiver)
    if len(types := [key for key in RECEIVERS if key in fields]) != 1:
        raise document.error(keys, "give it exactly one of `webhook:`, `apprise:` and `mqtt:`")
    model = RECEIVERS[types[0]]
    section(document, keys, fields, model.model_fields, lambda _: f"is not for {types[0]}; drop it")
    if "schedule" in fields:
        fields["schedule"] = _periods(document, (*keys, "schedule"), fields["schedule"])
    if isinstance(fields.get("ca_file"), str):
        fields["ca_file"] = beside(document, fields["ca_file"])
    fields.setdefault("timezone", timezone)
    return validated(lambda: model(**fields), keys, document.error)


def _check_topic(document: ConfigDocument, name: str, receivers: Mapping[str, Receiver]) -> None:
    places = {
        key: (each.target, each.topic)
        for key, each in receivers.items()
        if isinstance(each, MqttReceiver)
    }
    for other, place in places.items():
        if other != name and place == places.get(name):
            problem = f"{other} has the same broker and `topic`; change one"
            raise document.error(("notifications", name), problem)


def _check_chain(document: ConfigDocument, name: str, receivers: Mapping[str, Receiver]) -> None:
    if fault := chain_fault(name, receivers):
        raise document.error(("notifications", name, "escalate_to"), fault)


def _periods(document: ConfigDocument, keys: KeyPath, given: Any) -> list[Period]:
    several = isinstance(given, list)
    periods = []
    for number, values in enumerate(given if several else [given]):
        here = (*keys, number) if several else keys
        if not isinstance(values, dict):
            raise document.error(here, "write it like {days: mon-fri, from: 22:00, to: 06:00}")
        fields = section(document, here, values, _PERIOD_KEYS, _misplaced_in_receiver)
        periods.append(validated(partial(Period.model_validate, fields), here, document.error))
    return periods


def _misplaced_in_receiver(key: str) -> str | None:
    if key in _PERIOD_KEYS:
        return "belongs to a schedule; indent it under `schedule:`"
    if key in _RECEIVER_KEYS:
        return "belongs to the receiver; put it beside `schedule:`, not under it"
    if key in ("url", "type"):
        return "the URL's key is the type; write `webhook: URL`, `apprise: URL` or `mqtt: URL`"
    return None


def _check_usable(
    document: ConfigDocument, name: str, receiver: Receiver, *, from_client: bool = False
) -> None:
    keys = ("notifications", name)
    if isinstance(receiver, AppriseReceiver):
        from oddframe.service.config.apprise_url import load_service, refuse_local

        try:
            if from_client:
                refuse_local(receiver)
            load_service(receiver)
        except UserError as error:
            raise document.error((*keys, "apprise"), str(error)) from None
    if isinstance(receiver, MqttReceiver) and receiver.ca_file:
        try:
            receiver.tls()
        except OSError:
            problem = f"{receiver.ca_file} holds no certificate that can be read; give a PEM file"
            raise document.error((*keys, "ca_file"), problem) from None
