"""Messages for people, through Apprise."""

import logging
import math
import re
import time
from datetime import datetime

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from apprise.attachment.memory import AttachMemory

from oddframe.models.errors import UserError
from oddframe.service.config.receiver import AppriseReceiver
from oddframe.service.notify.apprise_log import AppriseLog
from oddframe.service.notify.notice import Channel, Notice

# Apprise's own 4 s are too few for a picture, which then arrives although the attempt has failed.
SOCKET_TIMEOUT_S = 30.0

# Their warnings quote URLs, topics and replies, any of which can be the secret.
for _name in ("apprise", "urllib3"):
    logging.getLogger(_name).propagate = False
    logging.getLogger(_name).addHandler(logging.NullHandler())
# Only at this level does it log the replies, which `AppriseLog` reads.
logging.getLogger("apprise").setLevel(logging.DEBUG)


def load_service(receiver: AppriseReceiver) -> NotifyBase:
    """Contacts nobody. Raises `UserError`."""
    asset = AppriseAsset(
        app_id="oddframe",
        app_desc="oddframe",
        app_url="",
        image_url_mask="",
        image_url_logo="",
        async_mode=False,
        http_redirects=False,
        interpret_emojis=False,
        # Past this limit Apprise would report a failure, and go on sending.
        service_timeout=0,
    )
    url = receiver.apprise.get_secret_value().strip()
    service = Apprise.instantiate(url, asset) if re.match(r"\w{1,32}://", url) else None
    if service is None:
        raise UserError(
            "this is not a URL that Apprise can use; write one like tgram://BOT_TOKEN/CHAT_ID, "
            "and try it with `apprise -vv -b test URL`"
        )
    if len(service) > 1:
        raise UserError(
            f"it has {len(service)} recipients, and retrying for one would repeat the message to "
            "the others; give each a receiver of its own, or use a group or `cc=`"
        )
    # The first also bounds the upload, and all of a mail's exchange.
    if not re.search(r"[?&;]cto=", url, re.IGNORECASE):
        service.socket_connect_timeout = SOCKET_TIMEOUT_S
    if not re.search(r"[?&;]rto=", url, re.IGNORECASE):
        service.socket_read_timeout = SOCKET_TIMEOUT_S
    return service


class People(Channel):
    def __init__(self, receiver: AppriseReceiver) -> None:
        self._receiver = receiver
        self._service = service = load_service(receiver)
        self._requested_s = -math.inf
        service.throttle = self._throttle  # type: ignore[method-assign]
        self.takes_pictures = bool(service.attachment_support)
        self._apprise = Apprise(service, asset=service.asset)

    def send(self, notice: Notice, jpeg: bytes | None) -> None:
        if (log := self._notify(notice, jpeg)) is None:
            return
        if jpeg and log.words_arrived:
            raise log.picture_loss()
        if jpeg and log.content_refused:
            self.send(notice, None)
            raise log.picture_loss()
        raise log.failure()

    def _notify(self, notice: Notice, jpeg: bytes | None) -> AppriseLog | None:
        """Returns the log, if it failed."""
        title, lines = self._words(notice)
        picture = AttachMemory(jpeg, "snapshot.jpg", "image/jpeg") if jpeg else None  # type: ignore[no-untyped-call]
        result = self._apprise.notify(
            title=title,
            body="\n".join(filter(None, [*lines, notice.data["url"]])),
            # Once told that this is plain text, Apprise escapes it for each service's markup.
            body_format=NotifyFormat.TEXT,
            notify_type=NotifyType.INFO if notice.step == "test" else NotifyType.WARNING,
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

    def _words(self, notice: Notice) -> tuple[str, list[str]]:
        if notice.step == "test":
            return "Test from oddframe", ["Alerts will arrive here."]
        data = notice.data
        start = self._receiver.local(datetime.fromisoformat(data["start"]))
        title = _inert(f"{data['camera_name']}: {data['label']}")
        return title, [_inert(data["reason"]), f"Began {start:%a %d %b %H:%M:%S %Z}"]


def _inert(text: str) -> str:
    """One line, fit for a header. Chats ring for @everyone even in plain text, unless it is cut."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
    return re.sub(r"@(?=[\w&!])", "@\u200b", line)
