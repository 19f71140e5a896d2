"""What a device sends is checked before the library's parsers or a person see it."""

from urllib.parse import unquote

from onveef.parsers import parse_xml

# A recorder with 256 channels describes them in about 3 MB and 120,000 tags.
MAX_BYTES = 4 * 2**20
_MAX_TAGS = 200_000
# ONVIF nests about 12 deep. The parsers take time with the square of the depth.
_MAX_DEPTH = 32
_MAX_NAME = 80


def soap_text(data: bytes) -> str:
    """The reply as text, or "" unless it is a SOAP envelope within the limits."""
    # ONVIF demands UTF-8, and a name in another encoding must not cost the whole reply.
    text = data.decode("utf-8-sig", "replace").strip()
    root = parse_xml(text) if text.count("<") <= _MAX_TAGS else None
    if root is None or not root.tag.endswith("}Envelope"):
        return ""
    level = [root]
    for _ in range(_MAX_DEPTH):
        level = [child for element in level for child in element]
    return "" if level else text


def one_line(text: str) -> str:
    """A device's words, short and with no control character."""
    printable = "".join(each if each.isprintable() else " " for each in text[: 4 * _MAX_NAME])
    return " ".join(printable.split())[:_MAX_NAME].strip()


def scope(scopes: list[str], kind: str) -> str:
    """The first value of a kind of scope, such as `name`, or ""."""
    prefix = f"onvif://www.onvif.org/{kind}/"
    values = (each.removeprefix(prefix) for each in scopes if each.startswith(prefix))
    return one_line(unquote(next(values, "")))
