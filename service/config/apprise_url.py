"""Turns a receiver's Apprise URL into its service. Import it only for such a receiver."""

import logging
import re

from apprise import Apprise, AppriseAsset, NotifyBase
from apprise.plugins import N_MGR, url_to_dict

from oddframe.models.core.errors import UserError
from oddframe.service.config.receiver import AppriseReceiver

# Apprise's own 4 s are too few for a picture, which then arrives although the attempt has failed.
SOCKET_TIMEOUT_S = 30.0

_ON_THIS_MACHINE = r"(blink1|dbus|gio|glib|gnome|kde|macosx|qt|syslog|windows)://"
_FILE_OPTION = r"keyfile|subfile|pgp\w*"

# Their warnings quote URLs, topics and replies, any of which can be the secret.
for _name in ("apprise", "urllib3"):
    logging.getLogger(_name).propagate = False
    logging.getLogger(_name).addHandler(logging.NullHandler())
# Only at this level does it log the replies, which `AppriseLog` reads.
logging.getLogger("apprise").setLevel(logging.DEBUG)


def refuse_local(receiver: AppriseReceiver) -> None:
    """Raises `UserError` if the URL would make Apprise read a file, or use the server's desktop."""
    url = receiver.apprise.get_secret_value().strip()
    if re.match(_ON_THIS_MACHINE, url, re.IGNORECASE):
        raise UserError("only a receiver in the config file can notify the server itself")
    parsed = re.match(r"\w{1,32}://", url) and url_to_dict(url)  # type: ignore[no-untyped-call]
    if not parsed:
        return
    # For some services a template is only a name.
    template = N_MGR[parsed["schema"]].template_args.get("template", {}).get("name", "")
    files = _FILE_OPTION + ("|template" if str(template).endswith("Path") else "")
    if any(re.fullmatch(files, key) for key in parsed.get("qsd", ())):
        raise UserError("it names a file, as only a receiver in the config file can; take that out")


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
