"""Where a camera's video comes from, checked and safe to print."""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import quote, quote_plus, unquote, unquote_to_bytes, urlsplit

from oddframe.models.core.errors import UserError

DEMO = "demo:"
MAX_LENGTH = 2048
DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}

# FFmpeg's RTSP client cuts a longer `user:password` short, and says nothing.
_MAX_RTSP_LOGIN = 127
_LOGIN_SAFE = "!$&'()*+,;="
_URL_SAFE = _LOGIN_SAFE + "%/:?@[]{}|"
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/?#]*)(.*)")
_HOST = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_.-]+)(?::([0-9]{1,5}))?")
_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}")
_SECRET_FIELD = re.compile(
    r"(?:pass|pw|loginpas|secret|token|key|auth|sig|credential|session)[a-z_-]*=([^&]*)", re.I
)
# Makers name their secrets as they like, so a query shows only what is known to be harmless.
_PLAIN_FIELD = re.compile(
    r"(action|camera|channel|chn|fps|profile|resolution|src|stream|subtype|videocodec)=[\w.-]*",
    re.I,
)
# A part of a path is shown only if it reads as words and small numbers, as `h264Preview_01` does.
_CODEC = re.compile(r"[hH]26[45]|(?i:mj?pe?g|rtsp|https?)")
_WORDS = re.compile(
    r"(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,7})?(?:[A-Z][a-z]{2,9}){0,2}[0-9]{0,5}p?|[a-z0-9]{1,4}"
)
_NOT_WORDS = re.compile(r"[A-Za-z0-9]{16}|[b-df-hj-np-tv-xz]{5}")
# A long run of lower-case letters may be random, unless it has a word that streams are named with.
_LONG_RUN = re.compile(r"[a-z0-9]{8}")
_USUAL = re.compile(
    r"stream|video|live|channel|profile|preview|media|main|camera|monitor|onvif|unicast|image|snap"
    r"|password|default|play|encoder|door|yard|gate|front|back|drive|garage|park|entr|office|room|hall",
    re.I,
)
_ADVICE = (
    "give the login in the username and password fields, or percent-encode it "
    "(@ is %40, / is %2F, ? is %3F, # is %23, % is %25)"
)


@dataclass(frozen=True, slots=True)
class Source:
    """A checked camera address.

    `display` is for people. `target` is for FFmpeg alone: it holds the login.
    `view` tells one stream from another, whatever the login. It may hold a secret path.
    `secrets` lists every spelling of the source's secrets, longest first.
    """

    kind: Literal["rtsp", "http", "device", "file", "demo"]
    display: str
    view: str = field(repr=False)
    target: str = field(repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return self.display

    @property
    def address(self) -> tuple[str, int]:
        """A network source's host and port."""
        return _address(self.display)

    @property
    def has_login(self) -> bool:
        return self.kind in ("rtsp", "http") and "@" in urlsplit(self.target).netloc


def _address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or DEFAULT_PORTS[parts.scheme]


def tls_server(display: str) -> str:
    """The host and port whose certificate is checked, or "" for a source without TLS."""
    secure = display.startswith(("rtsps://", "https://"))
    return "{}:{}".format(*_address(display)) if secure else ""


def parse_source(
    url: str, username: str | None = None, password: str | None = None, *, trusted: bool = True
) -> Source:
    """Check a source without opening it. Only a trusted one may be a file or a device.

    Errors never quote the text: in a mistyped URL, any part may be the password.
    """
    text = url.strip()
    if not text:
        raise UserError("the source is empty; give a URL such as rtsp://192.168.1.20/stream")
    for name, value in (("source", text), ("username", username), ("password", password)):
        if len(value or "") > MAX_LENGTH:
            raise UserError(f"the {name} is longer than {MAX_LENGTH} characters")
        if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", value or ""):
            raise UserError(f"the {name} holds a line break or a control character; remove it")
    if text.lower() == DEMO:
        return Source("demo", DEMO, DEMO, DEMO)
    match = _URL.fullmatch(text)
    scheme = match[1].lower() if match else None
    if match and scheme in DEFAULT_PORTS:
        return _network(scheme, match[2], match[3], username, password)
    if not trusted:
        raise UserError(
            "the source must start with rtsp://, rtsps://, http:// or https://; "
            "files and devices can be named only in the config file or on the command line"
        )
    if match and scheme == "file":
        return _local(unquote(match[2].removeprefix("localhost") + match[3]))
    if match:
        raise UserError(
            "the source's protocol is not supported; use rtsp://, rtsps://, http:// or https://"
        )
    return _local(text)


def _local(text: str) -> Source:
    if text.startswith(("/dev/video", "/dev/v4l/", "device:")):
        return Source("device", text, text, text.removeprefix("device:"))
    mistyped_url = re.search(r":.*@|://", text) or _SECRET_FIELD.search(text)
    if mistyped_url and not (len(text.encode()) < 256 and Path(text).is_file()):
        raise UserError(
            "the source is neither a file nor a URL; "
            "a URL looks like rtsp://192.168.1.20/stream, with no quotes round it"
        )
    path = Path.home() / text[2:] if text.startswith("~/") else Path(text)
    return Source("file", text, text, str(path))


def _network(
    scheme: str, authority: str, rest: str, username: str | None, password: str | None
) -> Source:
    if "@" in rest and ":" in authority + rest.rpartition("@")[0]:
        raise UserError(f"the URL is ambiguous, with an @ after a /, ? or #; {_ADVICE}")
    if "#" in rest:
        raise UserError("the URL holds a #, and what follows it would not be sent; write %23")
    typed_login, _, host = authority.rpartition("@")
    match = _HOST.fullmatch(host)
    if not match or not 0 < int(match[2] or 1) < 65536 or not _splits(host):
        raise UserError(
            "the URL's host or port is not valid; it should look like rtsp://192.168.1.20:554/path"
        )
    typed_username, _, typed_password = typed_login.partition(":")
    user = _choose("username", typed_username, username)
    secret = _choose("password", typed_password, password)
    if b":" in user:
        raise UserError("a username cannot hold a colon; give the password in its own field")
    if password and not user:
        raise UserError("there is a password but no username; give both")

    login = f"{quote(user, _LOGIN_SAFE)}:{quote(secret, _LOGIN_SAFE)}" if user or secret else ""
    kind: Literal["rtsp", "http"] = "rtsp" if scheme.startswith("rtsp") else "http"
    if kind == "rtsp" and len(login) > _MAX_RTSP_LOGIN:
        raise UserError(
            f"the login is longer than {_MAX_RTSP_LOGIN} characters once percent-encoded; "
            "use a shorter password"
        )
    rest = quote(rest, _URL_SAFE)
    path, mark, query = _without_secrets(rest).partition("?")
    hidden = [part for part in path.split("/") if _may_be_secret(part)]
    shown = "/".join("***" if part in hidden else part for part in path.split("/"))
    secrets = set()
    for typed in (typed_password, quote(secret), *_SECRET_FIELD.findall(rest), *hidden):
        secrets |= _spellings(typed)
    if secret:
        secrets.add(b64encode(user + b":" + secret).decode())
    return Source(
        kind,
        display=f"{scheme}://{host}{shown}{mark}{query}",
        view=f"{scheme}://{host}{path}{mark}{query}",
        target=f"{scheme}://{login}{'@' if login else ''}{host}{rest}",
        secrets=tuple(sorted(secrets - {""}, key=lambda secret: (-len(secret), secret))),
    )


def _splits(host: str) -> bool:
    try:
        urlsplit(f"//{host}")
    except ValueError:
        return False
    return True


def _choose(name: str, typed: str, given: str | None) -> bytes:
    """One half of the login, from the URL or from its own field."""
    if _ESCAPE.search(typed) and re.search("[%@ ]", _ESCAPE.sub("", typed)):
        raise UserError(f"the {name} in the URL is only partly percent-encoded; {_ADVICE}")
    in_url = unquote_to_bytes(typed)
    if in_url and given and in_url != given.encode():
        raise UserError(f"the URL and the {name} field give different {name}s; keep one")
    return given.encode() if given else in_url


def _spellings(typed: str) -> set[str]:
    plain = unquote(typed)
    return {typed, plain, quote(plain, ""), quote(plain, _LOGIN_SAFE), quote_plus(plain)}


def _may_be_secret(part: str) -> bool:
    pieces = re.split(r"[^A-Za-z0-9]", _CODEC.sub(" ", unquote(part)))
    return any(
        _NOT_WORDS.search(piece)
        or not _WORDS.fullmatch(piece)
        or (_LONG_RUN.search(piece) and not _USUAL.search(piece))
        for piece in pieces
    )


def _without_secrets(rest: str) -> str:
    path, mark, query = rest.partition("?")
    # Some recorders take the login in the path, with separators of their own.
    if secret := _SECRET_FIELD.search(path):
        return path[: secret.start(1)] + "***"
    shown = []
    for part in query.split("&") if query else ():
        name, equals, _ = part.partition("=")
        hidden = f"{name}=***" if equals else "***"
        shown.append(part if _PLAIN_FIELD.fullmatch(part) else hidden)
    return path + mark + "&".join(shown)
