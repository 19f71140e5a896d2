"""Calls to one device, with a login that goes nowhere else and is never sent in the clear.

onveef writes the requests and reads the replies. Its client is not used, as that repeats a refused
login, which locks a camera, and falls back to Basic. onvif-zeep-async 4.3 has neither Media2 nor
HTTP Digest, and follows a redirect with the login.

As the ONVIF Core Specification has it, a call is first made with no login. A Digest challenge is
then answered with HTTP Digest, and any other refusal with a WS-Security digest.
"""

import re
import time
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from onveef import envelopes, parsers

from oddframe.models.core.errors import UserError
from oddframe.service.discovery.address import Address
from oddframe.service.discovery.replies import MAX_BYTES, soap_text

TIMEOUT_S = 10.0
_HEADERS = {"Content-Type": "application/soap+xml; charset=utf-8", "Accept-Encoding": "identity"}
_REFUSAL = re.compile("not ?authori[sz]ed|unauthori[sz]ed|authenticat|security", re.I)
_NOT_ONVIF = "does not answer as an ONVIF device; switch ONVIF on, and check its port"


class DeviceError(UserError):
    """What is wrong with a device. The message follows its address."""


class Declined(DeviceError):
    """The device works, but not for this call."""


@dataclass(frozen=True, slots=True)
class Login:
    """The username is empty for devices that need none."""

    username: str = ""
    password: str = field(default="", repr=False)


class BoundedTransport(httpx.AsyncHTTPTransport):
    """Limits every reply, even the challenge that httpx reads itself, and inflates none."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        body = bytearray()
        async with aclosing(await super().handle_async_request(request)) as reply:
            async for chunk in reply.aiter_raw():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise DeviceError(f"sent over {MAX_BYTES >> 20} MB; add its streams by hand")
        reply.headers.pop("Content-Encoding", None)
        return httpx.Response(reply.status_code, headers=reply.headers, content=bytes(body))


class Connection:
    """Follows no redirect and uses no proxy."""

    def __init__(self, address: Address, login: Login) -> None:
        self.address = address
        self._login = login
        self._digest: httpx.DigestAuth | None = None
        self._signing = False
        self._clock_offset_s = 0.0
        # Devices sign their own certificates. Only digests are sent, as over plain HTTP.
        transport = BoundedTransport(verify=False, trust_env=False)
        self._http = httpx.AsyncClient(transport=transport, timeout=TIMEOUT_S, trust_env=False)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def read_clock(self) -> None:
        """A WS-Security digest holds the time, and a device refuses one that is not its own."""
        reply = await self._post(self.address.path, envelopes.device_get_system_date_time())
        told: dict[str, Any] = parsers.parse_system_datetime(soap_text(reply.content))
        with suppress(KeyError, ValueError, OverflowError):
            if "UTCDateTime" in told:
                now = datetime(**told["UTCDateTime"], tzinfo=UTC)
            else:
                now = parsedate_to_datetime(reply.headers["Date"])
            self._clock_offset_s = now.timestamp() - time.time()

    async def call(self, path: str, body: str) -> str:
        """The reply's XML."""
        reply = await self._post(path, body)
        while _refuses(reply) and self._add_login(reply):
            reply = await self._post(path, body)
        if _refuses(reply):
            raise DeviceError(
                "refused the login; check it, and that the device has it as an ONVIF user"
                if self._login.username
                else "asks for a login; give its username and password"
            )
        if reply.is_redirect:
            raise DeviceError("redirects, and a login does not follow; try its https:// address")
        text = soap_text(reply.content)
        if not text or reply.is_error or parsers.has_soap_fault(text):
            raise Declined(_NOT_ONVIF)
        return text

    def _add_login(self, refusal: httpx.Response) -> bool:
        """False if the refusal is of the login itself, which is then not sent again."""
        if not self._login.username or self._signing:
            return False
        if self._digest:
            # Some devices pass HTTP Digest, and then want WS-Security too.
            self._signing = refusal.status_code not in (401, 403)
            return self._signing
        challenges = refusal.headers.get_list("WWW-Authenticate")
        if any(each.lower().startswith("digest ") for each in challenges):
            self._digest = httpx.DigestAuth(self._login.username, self._login.password)
        else:
            self._signing = True
        return True

    async def _post(self, path: str, body: str) -> httpx.Response:
        envelope = envelopes.build_envelope(
            body,
            username=self._login.username if self._signing else "",
            password=self._login.password,
            clock_offset_s=self._clock_offset_s,
        )
        try:
            return await self._http.post(
                self.address.url(path),
                content=envelope,
                headers=_HEADERS,
                auth=self._digest or httpx.USE_CLIENT_DEFAULT,
            )
        except (httpx.ConnectError, httpx.ConnectTimeout):
            raise DeviceError(
                "cannot be reached; check the address, and give ONVIF's port if it is not 80, "
                "such as :8000, :8080, :2020 or :8899"
            ) from None
        except httpx.TimeoutException:
            raise DeviceError(f"did not answer in {TIMEOUT_S:g} s; try again") from None
        except (httpx.HTTPError, httpx.InvalidURL):
            raise DeviceError(_NOT_ONVIF) from None


def _refuses(reply: httpx.Response) -> bool:
    """Makers word the fault's reason as they like, so its codes are read too."""
    if reply.status_code in (401, 403):
        return True
    root = parsers.parse_xml(soap_text(reply.content)) if b"Fault" in reply.content else None
    fault = None if root is None else parsers.find_local(root, "Fault")
    return fault is not None and bool(_REFUSAL.search(" ".join(fault.itertext())))
