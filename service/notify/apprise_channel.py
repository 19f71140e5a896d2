"""Messages for people, through Apprise."""

import logging
import math
import re
import time
from collections.abc import Iterable
from datetime import datetime

from apprise import Apprise, NotifyFormat, NotifyLogEntry, NotifyType
from apprise.attachment.memory import AttachMemory

from oddframe.service.config.apprise_url import load_service
from oddframe.service.config.receiver import AppriseReceiver
from oddframe.service.notify.notification import (
    Notification,
    NotificationChannel,
    PictureLost,
    Unanswered,
    Undelivered,
    rate_limited,
)
from oddframe.service.notify.wording import words

# Slack and ntfy name their wait in a header, if at all, and Apprise logs no headers.
RATE_LIMIT_WAIT_S = 30.0
MAX_WAIT_S = 3600.0
LOGIN_WAIT_S = 120.0

_TYPES = {"test": NotifyType.INFO, "report": NotifyType.INFO, "closed": NotifyType.SUCCESS}

# Slack says these with status 200.
_BAD_TOKEN = r"invalid_auth|not_authed|token_revoked|token_expired|account_inactive|missing_scope"
_BAD_RECIPIENT = r"chat not found|channel_not_found|not_in_channel|is_archived"


class AppriseLog:
    """The log of one failed call. Apprise returns only success or failure, and logs the rest.

    It holds secrets, so none of its text is passed on.
    """

    def __init__(self, entries: Iterable[NotifyLogEntry]) -> None:
        self.words_arrived = False
        self._text = ""
        for entry in entries:
            text = entry.message
            if entry.level == "INFO":
                self.words_arrived |= text.startswith("Sent ") and "attachment" not in text
            # Other debug lines quote the message, whose words must not pass for the reply.
            elif entry.level != "DEBUG" or text.startswith(("Response Details", "Socket Exc")):
                self._text += f"{text}\n"
        # ntfy adds two digits to the HTTP status, and smtplib's errors are tuples.
        self._http = self._number(r"error=([0-9]{3})")
        self._smtp = self._number(r"Socket Exception: (?:\{.*: )?\(([0-9]{3}), b")

    @property
    def content_refused(self) -> bool:
        """Nothing arrived, and the picture may be why."""
        refused = self._http in (400, 403, 413, 415, 422) or self._smtp in (552, 554)
        return refused and not self._says(_BAD_RECIPIENT)

    def picture_loss(self) -> PictureLost:
        if self._says("missing_scope"):
            return PictureLost("give the Slack app the scope files:write")
        return PictureLost()

    def failure(self) -> Undelivered:
        if self._http == 429:
            wait_s = self._number(r"retry[_ ]after\W+([0-9]{1,9})") or RATE_LIMIT_WAIT_S
            return rate_limited(min(wait_s, MAX_WAIT_S))
        if self._http in (401, 403, 404) or self._smtp in (530, 535) or self._says(_BAD_TOKEN):
            return Undelivered(
                "it refuses the token or login; check that, and its right to reach the recipient. "
                f"The next try waits {LOGIN_WAIT_S:.0f} s",
                LOGIN_WAIT_S,
            )
        if self._says(_BAD_RECIPIENT) or self._smtp == 550:
            return Undelivered("it refuses the recipient; check the chat, channel or address")
        if code := self._http or self._smtp:
            remedy = "the fault is on its side" if self._http >= 500 else "check the URL"
            return Undelivered(f"it answers with error {code}; {remedy}")
        if self._says(r"Read timed out|unexpectedly closed: .*timed out"):
            return Unanswered("it does not answer in time; check the network")
        if self._says("[Cc]onnection"):
            return Undelivered("no connection; check the URL's host and login, and the network")
        return Undelivered("it could not be sent; try the URL with the apprise command to see why")

    def _says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self._text))

    def _number(self, pattern: str) -> int:
        found = re.search(pattern, self._text)
        return int(found[1]) if found else 0


class AppriseChannel(NotificationChannel):
    """Sends a title, a few lines and a picture to one chat, phone or mailbox.

    Apprise gives one result for a whole URL, so with more recipients a retry would repeat messages.
    """

    def __init__(self, receiver: AppriseReceiver) -> None:
        self._receiver = receiver
        self._service = service = load_service(receiver)
        self._requested_s = -math.inf
        service.throttle = self._throttle  # type: ignore[method-assign]
        self.takes_pictures = bool(service.attachment_support)
        self._apprise = Apprise(service, asset=service.asset)

    def send(self, notification: Notification, jpeg: bytes | None) -> None:
        if (log := self._notify(notification, jpeg)) is None:
            return
        if jpeg and log.words_arrived:
            raise log.picture_loss()
        if jpeg and log.content_refused:
            self.send(notification, None)
            raise log.picture_loss()
        raise log.failure()

    def _notify(self, notification: Notification, jpeg: bytes | None) -> AppriseLog | None:
        """Returns the log, if it failed."""
        title, lines = words(notification, self._receiver)
        picture = AttachMemory(jpeg, "snapshot.jpg", "image/jpeg") if jpeg else None  # type: ignore[no-untyped-call, unused-ignore]
        result = self._apprise.notify(
            title=title,
            body="\n".join(lines),
            # Once told that this is plain text, Apprise escapes it for each service's markup.
            body_format=NotifyFormat.TEXT,
            notify_type=_TYPES.get(notification.step, NotifyType.WARNING),
            attach=picture,
            log_level=logging.DEBUG,
        )
        with result:
            return None if result else AppriseLog(result.logs())

    def _throttle(self, last_io: datetime | None = None, wait: float | None = None) -> None:
        """Apprise's goes by local time, and would sleep for as long as that was set back."""
        gap_s = self._requested_s + self._service.request_rate_per_sec - time.monotonic()
        time.sleep(max(0.0, gap_s if wait is None else wait))
        self._requested_s = time.monotonic()
