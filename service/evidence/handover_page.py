"""The page of a hand-over. It has no script and fetches nothing, so it opens anywhere."""

from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from jinja2 import Environment, StrictUndefined

from oddframe.service.store.stored_alert import StoredAlert

_ACTIONS = {"real": "Real", "false_alarm": "False alarm", "note": "Note", "undo": "Verdict undone"}

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{{ it.stem }}</title>
<style>
@page { margin: 15mm }
body { max-width: 46rem; margin: auto; padding: 1rem; font: 10.5pt/1.4 system-ui, sans-serif }
h1 { margin: 0 0 .6rem; font-size: 1.5em; overflow-wrap: anywhere }
h2 { margin: 1.1rem 0 .3rem; font-size: 1.1em; break-after: avoid }
img { display: block; max-width: 100%; max-height: 75mm; margin-top: .8rem }
table { width: 100%; border-collapse: collapse; table-layout: fixed; overflow-wrap: anywhere }
tr { border-top: 1px solid #bbb; break-inside: avoid }
th, td { padding: .2rem .6rem .2rem 0; text-align: left; vertical-align: top }
th { width: 7.5em }
p { margin: .4rem 0; overflow-wrap: anywhere }
blockquote { margin: .2rem 0; padding-left: .6rem; border-left: 2px solid #888;
  white-space: pre-wrap; unicode-bidi: plaintext }
.caveat { padding: .4rem .6rem; border: 2px solid; font-weight: 600 }
</style>
{% macro both(time) %}{{ local(time) }}<br>{{ utc(time) }}{% endmacro %}
<h1>Incident at <bdi>{{ it.camera }}</bdi></h1>
{% for caveat in it.caveats %}<p class="caveat">{{ caveat }}</p>{% endfor %}
<table>
<tr><th>Camera<td><bdi>{{ it.camera }}</bdi> (id {{ alert.camera }})
<tr><th>Time zone<td>{{ it.zone or "That of the server" }}
<tr><th>Began<td>{{ both(alert.start) }}
<tr><th>Ended<td>{{ both(alert.end) if alert.end else "It was still going on." }}
<tr><th>Alert<td>{{ alert.traits.title }}: <bdi>{{ alert.label }}</bdi>
{% if alert.reason %}<br><bdi>{{ sentence(alert.reason) }}</bdi>{% endif %}
{% if seen %}<tr><th>Seen<td>{{ seen }}{% endif %}
{% if it.video_span %}
<tr><th>Video<td>From {{ local(it.video_span[0]) }}<br>to {{ local(it.video_span[1]) }}
{% endif %}
<tr><th>Acknowledged<td>
{% if alert.acknowledged %}
By <bdi>{{ alert.acknowledged.by }}</bdi>, {{ local(alert.acknowledged.at) }}
{% else %}By nobody{% endif %}
{% if alert.called_off %}
<tr><th>Called off<td>The camera was disarmed in time, {{ local(alert.called_off) }}
{% endif %}
<tr><th>Verdict<td>
{% if alert.verdict %}
{{ actions[alert.verdict.value] }}, by <bdi>{{ alert.verdict.by }}</bdi>
{% if alert.review == "pending" %}<br>More has happened since, which nobody has judged.{% endif %}
{% elif alert.suppressed_by %}None. It resembled an earlier false alarm, and was suppressed.
{% else %}Nobody has judged it.{% endif %}
</table>
{% if picture %}
<img alt="Picture of the alert" src="data:image/jpeg;base64,{{ picture }}">
{% endif %}
<p>Software raised this alert and described it, and may have drawn boxes on the picture.
Verdicts and notes come from its users. Privacy masks are black.
{% if alert.history %}
<h2>Verdicts and notes</h2>
<table>
{% for entry in alert.history %}
<tr><th>{{ actions[entry.action] }}<td>By <bdi>{{ entry.by }}</bdi>, {{ local(entry.at) }}
{% if entry.undone %}(later undone){% endif %}
{% if entry.note %}<blockquote>{{ entry.note }}</blockquote>{% endif %}
{% endfor %}
</table>
{% endif %}
{% if checksums %}
<h2>Files and their SHA-256 checksums</h2>
<table>
{% for file in checksums %}
<tr><td><bdi>{{ file.name }}</bdi>, {{ "{:,}".format(file.size_bytes) }} bytes<br>
<code>{{ file.sha256 }}</code>
{% endfor %}
</table>
{% endif %}
<p>To check that the files and this page are unchanged, run <code>sha256sum -c *.sha256</code>.
On Windows, <code>certutil -hashfile FILE SHA256</code> shows a file's checksum.
<p>Downloaded from oddframe by <bdi>{{ it.made_by }}</bdi>, {{ local(it.made_at) }}.
Alert {{ alert.id }}.
</html>
"""
_TEMPLATE = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(
    _PAGE
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    """What is handed over. With no `zone`, local time is the machine's.

    `caveats` are sentences on what is missing or may still change.
    """

    alert: StoredAlert
    camera: str
    zone: tzinfo | None
    stem: str
    jpeg: bytes | None
    video_span: tuple[datetime, datetime] | None
    caveats: Sequence[str]
    made_by: str
    made_at: datetime


@dataclass(frozen=True, slots=True)
class Checksum:
    """Of one file in the zip."""

    name: str
    size_bytes: int
    sha256: str


def render_page(incident: Incident, checksums: Sequence[Checksum]) -> str:
    def local(time: datetime) -> str:
        text = time.astimezone(incident.zone).isoformat(" ", "seconds")
        return f"{text[:19]} (UTC{text[19:]})"

    counts = Counter(each.kind for each in incident.alert.objects)
    return _TEMPLATE.render(
        it=incident,
        alert=incident.alert,
        checksums=checksums,
        actions=_ACTIONS,
        seen=", ".join(_counted(name, count) for name, count in counts.items()),
        picture=incident.jpeg and b64encode(incident.jpeg).decode(),
        local=local,
        utc=lambda time: f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC",
        sentence=lambda text: f"{text[:1].upper()}{text[1:]}.",
    )


def _counted(name: str, count: int) -> str:
    return f"{count} {name if count == 1 else 'people' if name == 'person' else f'{name}s'}"
