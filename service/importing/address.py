"""One URL from a spreadsheet's address, port, path and protocol."""

import re
from collections.abc import Mapping

from oddframe.models.core.errors import UserError
from oddframe.service.config.source import DEFAULT_PORTS, DEMO

_ADDRESS = re.compile(r"(?:([A-Za-z][A-Za-z0-9+.-]*)://)?([^/?#]*@)?([^/?#]*)(.*)", re.S)
_WEB_PORTS = {80: "http", 443: "https"}
_WEB_STREAM = re.compile(r"mjpe?g|\.cgi|cgi-bin|flv|m3u8", re.I)
# What people write under "Stream" besides a path: a word, a size, a codec or a channel.
REMARK = re.compile(
    r"[^\W\d]+|[^/\s]*\s[^/]*|\d{3,4}[x\xd7*]\d{3,4}\b.*|\d[\d.]*(p|mp|k|fps)?|h\.?26[45]\+?", re.I
)
_NO_HOST = re.compile(r"dhcp|tb[acd]|ip([_-]?address)?|none|no|unknown|x+(\.x+)*", re.I)
_SUBNET = re.compile(r"(?<=\d)/(1[6-9]|2\d|30)$")


def url_of(row: Mapping[str, str], notes: list[str]) -> str:
    """Errors quote no cell: one in the wrong column may be a password."""
    listed_host = _SUBNET.sub("", row["host"]) if row["host"].count("/") == 1 else row["host"]
    address, path = row["url"] or listed_host, row["path"]
    if address.lower() == DEMO:
        return DEMO
    if listed_host and "://" not in address and listed_host not in address:
        # Beside an IP address, a column such as "Stream" holds the path.
        if not path and REMARK.fullmatch(address):
            raise UserError("its stream is neither a URL nor a path; give one such as /stream2")
        address, path = listed_host, path or address
    if "://" in path or ("." in address and path.startswith((f"{address}/", f"{address}:"))):
        address, path = path, ""
    elif re.match(r":\d+/", path):
        address, path = address + path, ""
    parts = _ADDRESS.fullmatch(address)
    assert parts
    scheme, login, server, rest = parts.groups("")
    if "@" in rest:
        # Part of the password may pass for the host. `parse_source` says what to do.
        return address if scheme else f"rtsp://{address}"
    host, port = _host_and_port(server)
    if (
        path
        and not rest.strip("/")
        and scheme.lower() in _WEB_PORTS.values()
        and not _WEB_STREAM.search(path)
    ):
        notes.append("its address is taken for the camera's web page, and its path for RTSP's")
        scheme, port = "", None
    if path:
        path = "/" + path.replace("\\", "/").removeprefix("/")
        if rest.strip("/") and path.rstrip("/") not in rest:
            raise UserError("its address has another path than its path column; keep one")
        rest = rest if rest.strip("/") else path
    listed = _port(row["port"])
    scheme = scheme.lower() or _scheme(row["protocol"], port or listed, rest)
    if port and listed and port != listed:
        notes.append(f"port {port} of its address is used, not {listed} of the port column")
    elif scheme.startswith("rtsp") and listed in _WEB_PORTS and not port:
        notes.append(f"port {listed} is not used: it is that of a web page")
    elif listed != DEFAULT_PORTS.get(scheme):
        port = port or listed
    if not rest.strip("/"):
        notes.append("it has no path, which most cameras need; add one, or use discovery")
    return f"{scheme}://{login}{host}{f':{port}' if port else ''}{rest}"


def _host_and_port(server: str) -> tuple[str, int | None]:
    if server.count(":") > 1 and not server.startswith("["):
        return f"[{server}]", None
    found = re.fullmatch(r"(.*?)(?::([0-9]{1,5}))?", server, re.S)
    assert found
    host, port = found[1], int(found[2]) if found[2] else None
    if _NO_HOST.fullmatch(host):
        raise UserError("its address is a placeholder; write the camera's IP address or host name")
    if re.fullmatch(r"[0-9., ]+(?:E\+[0-9]+)?", host, re.I):
        # Where a point groups thousands, a spreadsheet takes 192.168.100.101 for one number.
        grouped = f"{int(host):,}" if re.fullmatch("[0-9]{10,12}", host) else host
        numbers = re.split(r" *[.,] *", grouped)
        if len(numbers) != 4 or not all(
            re.fullmatch("[01]?[0-9]?[0-9]|2[0-4][0-9]|25[0-5]", n) for n in numbers
        ):
            raise UserError("its IP address is not four numbers up to 255, such as 192.168.1.20")
        # With a leading zero, the system would read a number as octal.
        host = ".".join(str(int(number)) for number in numbers)
    if port == 0:
        raise UserError("its port is 0; write one such as 554")
    return host, port


def _port(text: str) -> int | None:
    if not text:
        return None
    grouped = re.fullmatch(r"([0-9]{1,2})[.,'\u2019\s]([0-9]{3})(?:[.,]00?)?", text)
    found = grouped or re.fullmatch(r"([0-9]{1,6})(?:[.,]0+)?", text)
    if not (found and 0 < (port := int("".join(found.groups()))) < 65536):
        raise UserError("its port is not a number from 1 to 65535; write one such as 554")
    return port


def _scheme(protocol: str, port: int | None, path: str) -> str:
    word = protocol.lower().removesuffix("://")
    if word in DEFAULT_PORTS:
        return word
    if word not in ("", "onvif", "tcp", "udp"):
        raise UserError(f"its protocol is none of {', '.join(DEFAULT_PORTS)}; write one of them")
    if _WEB_STREAM.search(path) and port != DEFAULT_PORTS["rtsp"]:
        return _WEB_PORTS.get(port or 0, "http")
    return "rtsp"
