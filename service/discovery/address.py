"""Where a device's ONVIF service is."""

import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address
from urllib.parse import urlsplit

from oddframe.models.core.errors import UserError
from oddframe.service.config.source import parse_source

MAX_DEVICES = 256
DEVICE_PATH = "/onvif/device_service"


@dataclass(frozen=True, slots=True)
class Address:
    """`host` is as a URL spells it, with brackets round an IPv6 address."""

    scheme: str
    host: str
    port: int
    path: str = DEVICE_PATH

    def __str__(self) -> str:
        """As short as `parse_address` can read back."""
        port = "" if self.port == (443 if self.scheme == "https" else 80) else f":{self.port}"
        path = "" if self.path == DEVICE_PATH else self.path
        return f"{self.scheme}://{self.host}{port}{path}".removeprefix("http://")

    def url(self, path: str) -> str:
        return f"{self.scheme}://{self.host}:{self.port}/{path.lstrip('/')}"


def parse_address(typed: str) -> Address:
    """Errors never quote the text, which may hold a password.

    >>> parse_address("192.168.1.20:8000").url(DEVICE_PATH)
    'http://192.168.1.20:8000/onvif/device_service'
    """
    text = typed.strip()
    if "@" in text:
        raise UserError("give the login apart from the address")
    if text.lower().startswith(("rtsp://", "rtsps://")):
        raise UserError("that is a stream; give only the device's host, such as 192.168.1.20")
    if re.fullmatch(r"[0-9.]+(/[0-9]+|-[0-9.]+|\*)", text):
        raise UserError("a range is not searched; give each device's address")
    with suppress(ValueError):
        text = f"[{IPv6Address(text)}]"
    if "://" not in text:
        text = f"http{'s' if re.match(r'[^/]*:443(/|$)', text) else ''}://{text}"
    try:
        source = parse_source(text.partition("#")[0], trusted=False)
    except UserError:
        raise UserError(
            "it is not valid; write it like 192.168.1.20, 192.168.1.20:8000 or https://recorder"
        ) from None
    parts, (host, port) = urlsplit(source.target), source.address
    # Any other path is the device's web page, copied from a browser.
    path = parts.path if re.search("onvif|service", parts.path, re.I) else DEVICE_PATH
    return Address(parts.scheme, f"[{host}]" if ":" in host else host, port, path)


def parse_addresses(typed: list[str]) -> list[Address]:
    """Each device comes once, so that a wrong password does too."""
    if len(typed) > MAX_DEVICES:
        raise UserError(f"there are {len(typed)} addresses; give at most {MAX_DEVICES} at a time")
    found: dict[tuple[str, int], Address] = {}
    for number, text in enumerate(typed, 1):
        try:
            address = parse_address(text)
        except UserError as error:
            raise UserError(f"address {number}: {error}") from None
        found.setdefault((address.host, address.port), address)
    return list(found.values())
