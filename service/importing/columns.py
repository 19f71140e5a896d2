"""What each column of a camera spreadsheet means, by its heading."""

import re
from collections import defaultdict
from functools import lru_cache
from unicodedata import normalize

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.table import column_name

_OF = r"(?:(?:ip)?(?:camera|cam|kamera|camara|device)s?)?"
_LINK = r"(?:url|uri|link|address|addr)"
# Headings without spaces or accents. Of two columns with one meaning, the one named first is read.
_HEADINGS = {
    "url": (
        rf"(?:rtsp)?(?:sub|secondary|low(?:res)?)(?:stream)?(?:rtsp)?{_LINK}?|(?:rtsp|{_LINK})+sub(?:stream)?",
        rf"(?:rtsp|stream)+{_LINK}?2{_LINK}?",
        rf"(?:rtsp|stream(?:ing)?|video|feed|source)+{_LINK}?|{_LINK}(?:rtsp|stream)",
        rf"(?:rtsp|stream)+{_LINK}?1{_LINK}?",
        rf"(?:rtsp)?(?:main|primary)(?:stream)?(?:rtsp)?{_LINK}?|(?:rtsp|{_LINK})+main(?:stream)?",
        r"(?:full)?(?:urls?|uri|link)",
    ),
    "host": (
        r"(?:static|lan|local)?ip(?:v4)?(?:addr(?:ess)?|adresse?|host(?:name)?)?|(?:adresse|direccion)ip",
        r"host(?:name)?(?:or)?(?:ip|address)?",
        r"addr(?:ess)?|adresse?",
    ),
    "port": (r"(?:rtsp|stream)port|portrtsp", r"port(?:number|no|nr)?|puerto"),
    "path": (
        r"(?:rtsp)?sub(?:stream)?path",
        r"(?:rtsp|stream|url|main)*(?:path|suffix|pfad)|(?:chemin|ruta)(?:rtsp)?",
    ),
    "protocol": (r"protocol|scheme|protokoll",),
    "username": (
        r"(?:rtsp|stream)user(?:name)?",
        r"(?:onvif|admin|login)?user(?:name|id)?|benutzer(?:name)?|utilisateur|usuario",
        r"login(?:name)?|account",
    ),
    "password": (
        r"(?:rtsp|stream)(?:pass(?:word)?|pwd?)",
        r"(?:onvif|admin)?(?:pass(?:word|wd|wort|code)?|ps?wd?)|kennwort|motdepasse|contrasena",
    ),
    "name": (
        r"(?:display|friendly|channel)?name|bezeichnung|nom|nombre",
        r"title|label",
        r"camera|cam|kamera|camara|device",
        r"location|position|standort",
        r"description",
    ),
    "id": (r"id",),
    "group": (r"groups?(?:name)?|gruppe|groupe|grupo",),
    "timezone": (r"timezone|tz|zeitzone",),
    "enabled": (r"enabled?|active|aktiv",),
}
MEANINGS = tuple(_HEADINGS)
_PATTERNS = [
    (meaning, rank, re.compile(f"{_OF}(?:{pattern})"))
    for meaning, patterns in _HEADINGS.items()
    for rank, pattern in enumerate(patterns)
]
# Left unread, such a column would give cameras that cannot log in.
_NEAR = {"password": r"pas+w|pwd|credential", "username": r"user"}
_MAX_HEADING = 60


def _plain(heading: str) -> str:
    return re.sub("[^a-z0-9]", "", normalize("NFKD", column_name(heading[:_MAX_HEADING])))


@lru_cache(maxsize=1024)
def _meaning(heading: str) -> tuple[str, int] | None:
    """A remark in brackets counts only if it helps, as in "URL (sub)"."""
    for text in (heading, re.sub(r"[(\[].*", "", heading, flags=re.S)):
        plain = _plain(text)
        for meaning, rank, pattern in _PATTERNS:
            if pattern.fullmatch(plain):
                return meaning, rank
    return None


def is_header(cells: list[str], least: int) -> bool:
    """Whether it names `least` columns, with an address among them."""
    meanings = [found[0] for cell in cells if (found := _meaning(cell[:_MAX_HEADING]))]
    return len(meanings) >= least and not {"url", "host"}.isdisjoint(meanings)


def find_columns(header: list[str], name: str) -> dict[str, list[int]]:
    """The columns with each meaning, best first."""
    ranked: dict[str, dict[int, int]] = defaultdict(dict)
    unknown = []
    for column, heading in enumerate(header):
        if (found := _meaning(heading[:_MAX_HEADING])) is None:
            unknown.append(heading)
        elif (other := ranked[found[0]].setdefault(found[1], column)) != column:
            raise UserError(
                f"{name}: the columns {label(header, other)} and {label(header, column)} both "
                f"give the {found[0]}. Remove or rename one."
            )
    for meaning, pattern in _NEAR.items():
        for heading in unknown:
            if meaning not in ranked and re.search(pattern, _plain(heading)):
                raise UserError(
                    f"{name} has a column {label([heading], 0)} but no {meaning}. Name it "
                    f"{meaning}, with nothing else in it, or remove it."
                )
    return {meaning: [at[rank] for rank in sorted(at)] for meaning, at in ranked.items()}


def label(header: list[str], column: int) -> str:
    heading = " ".join(header[column].split())[:_MAX_HEADING] if column < len(header) else ""
    return f"`{heading}`" if heading else f"number {column + 1}"
