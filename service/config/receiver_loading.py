"""The receivers of a config file."""

import re
from functools import partial
from typing import Any

from oddframe.models.core.errors import UserError
from oddframe.service.config.document import ConfigDocument, KeyPath, beside, section, validated
from oddframe.service.config.receiver import (
    MAX_RECEIVERS,
    RECEIVERS,
    AppriseReceiver,
    MqttReceiver,
    Receiver,
)
from oddframe.service.config.schedule import Period

_RECEIVER_KEYS = tuple(
    dict.fromkeys(key for each in RECEIVERS.values() for key in each.model_fields)
)
_PERIOD_KEYS = ("days", "from", "to")
_BY_NAME = "give each receiver a name: `phones:`, then `apprise: URL` indented below it"


def read_receivers(document: ConfigDocument, *, sends: bool) -> dict[str, Receiver]:
    """Only the process that `sends` needs to have their files, and to load Apprise."""
    listed = document.values.get("notifications") or {}
    if not isinstance(listed, dict):
        raise document.error(("notifications",), _BY_NAME)
    if len(listed) > MAX_RECEIVERS:
        raise document.error(("notifications",), f"over {MAX_RECEIVERS} receivers; remove some")
    receivers: dict[str, Receiver] = {}
    topics: dict[tuple[str, str], str] = {}
    for name, values in listed.items():
        keys = ("notifications", name)
        receivers[name] = receiver = _receiver(document, name, values)
        if isinstance(receiver, MqttReceiver):
            other = topics.setdefault((receiver.target, receiver.topic), name)
            if other != name:
                raise document.error(keys, f"{other} has the same broker and `topic`; change one")
        if sends:
            _check_usable(document, keys, receiver)
    return receivers


def _receiver(document: ConfigDocument, name: str, values: Any) -> Receiver:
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
    return validated(lambda: model(**fields), keys, document.error)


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


def _check_usable(document: ConfigDocument, keys: KeyPath, receiver: Receiver) -> None:
    if isinstance(receiver, AppriseReceiver):
        from oddframe.service.config.apprise_url import load_service

        try:
            load_service(receiver)
        except UserError as error:
            raise document.error((*keys, "apprise"), str(error)) from None
    if isinstance(receiver, MqttReceiver) and receiver.ca_file:
        try:
            receiver.tls()
        except OSError:
            problem = f"{receiver.ca_file} holds no certificate that can be read; give a PEM file"
            raise document.error((*keys, "ca_file"), problem) from None
