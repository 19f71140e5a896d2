"""Signed POSTs, as in the Standard Webhooks specification."""

import base64
import hmac
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from oddframe.service.config.receiver import WebhookReceiver, signing_key
from oddframe.service.notify.notification import (
    TIMEOUT_S,
    Notification,
    NotificationChannel,
    Undelivered,
    rate_limited,
)
from oddframe.service.runtime.clock import CLOCK

MAX_RETRY_AFTER_S = 600.0


class WebhookChannel(NotificationChannel):
    """Posts each notification to one URL."""

    takes_pictures = False

    def __init__(self, receiver: WebhookReceiver) -> None:
        self._url = receiver.webhook
        self._key = signing_key(receiver.secret)
        self._http = httpx.Client(timeout=TIMEOUT_S, follow_redirects=False)

    def send(self, notification: Notification, jpeg: bytes | None) -> None:
        timestamp = str(int(CLOCK.now()))
        digest = hmac.digest(
            self._key, f"{notification.id}.{timestamp}.{notification.body}".encode(), "sha256"
        )
        headers = {
            "content-type": "application/json",
            "user-agent": "oddframe",
            "webhook-id": notification.id,
            "webhook-timestamp": timestamp,
            "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
        }
        url = self._url.get_secret_value()
        try:
            # The reply's body is never read, so its size does not matter.
            with self._http.stream(
                "POST", url, content=notification.body, headers=headers
            ) as reply:
                status = reply.status_code
        except httpx.TimeoutException:
            raise Undelivered(f"no answer in {TIMEOUT_S:g} s; check that it is running") from None
        except httpx.TransportError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Undelivered("its certificate is not trusted; see SSL_CERT_FILE") from None
            raise Undelivered("no connection; check the URL, and that it is running") from None
        if 300 <= status < 400:
            raise Undelivered(f"it redirects (HTTP {status}); configure the final URL")
        if not reply.is_success:
            wait_s = _retry_after_s(reply.headers.get("retry-after", ""))
            if status == 429 and wait_s > 0:
                raise rate_limited(wait_s)
            raise Undelivered(f"it answers HTTP {status}; see its log", wait_s)

    def close(self) -> None:
        self._http.close()


def _retry_after_s(header: str) -> float:
    with suppress(ValueError, OverflowError):
        if header.isdecimal():
            return min(int(header), MAX_RETRY_AFTER_S)
        return min(parsedate_to_datetime(header).timestamp() - CLOCK.now(), MAX_RETRY_AFTER_S)
    return 0.0
