"""/openapi.json, and /docs: the same as one page, which has no script and fetches nothing."""

import json
from base64 import b64encode
from functools import cache
from hashlib import sha256
from typing import Any

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import HTMLResponse, JSONResponse
from jinja2 import Environment
from markupsafe import Markup, escape

from oddframe.service.api.application import POLICY

_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: auto; padding: 1rem; overflow-wrap: break-word }
details, section { border-top: 1px solid #8884; padding: .4rem 0; overflow-x: auto }
summary { cursor: pointer } summary b { display: inline-block; width: 4.5rem }
summary code { margin-right: .6rem } p { white-space: pre-line }
th, td { padding: .15rem 1rem .15rem 0; text-align: left; vertical-align: top }
h3 { margin: .3rem 0 } section:target { background: #8882 }
"""

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>oddframe API</title><style>{{ style|safe }}</style>
{% macro row(name, schema, required, text) %}
<tr><td><code>{{ name }}</code>{{ " (required)" if required }}<td>{{ schema|kind }}
<td>{{ text|prose }}
{% endmacro %}
{% macro content(holder) %}{% for type, each in holder.get("content", {}).items() %}
{{ each.get("schema", {})|kind if type == "application/json" else type }}
{% endfor %}{% endmacro %}
<h1>oddframe API {{ info.version }}</h1>
<p>{{ info.description|prose }}</p>
<p>Made from <a href="openapi.json">openapi.json</a>, which any OpenAPI client reads.</p>
<h2>Routes</h2>
{% for path, operations in paths.items() %}{% for method, operation in operations.items() %}
<details><summary><b>{{ method|upper }}</b><code>{{ path }}</code> {{ operation.summary }}</summary>
<p>{{ operation.description|prose }}</p>
<table>{% for each in operation.parameters %}
{{ row(each.name, each.schema, each.required, each.description) }}{% endfor %}
{% if operation.requestBody %}<tr><th>Body<td>{{ content(operation.requestBody) }}{% endif %}
{% for status, reply in operation.responses|dictsort %}
<tr><th>{{ status }}<td>{{ content(reply) }}<td>{{ reply.description|prose }}{% endfor %}
</table></details>
{% endfor %}{% endfor %}
<h2>Objects</h2>
{% for name, schema in components.schemas.items() %}
<section id="{{ name }}"><h3>{{ name }}</h3>{{ schema.description|prose }}
<table>{% for field, each in schema.get("properties", {}).items() %}
{{ row(field, each, field in schema.required, each.description) }}
{% else %}<tr><td>{{ schema|kind }}{% endfor %}</table>
{% for example in schema.examples %}<p>Example: <code>{{ example|tojson }}</code></p>{% endfor %}
</section>
{% endfor %}
</html>
"""

_BOUNDS = ("format", "minimum", "exclusiveMinimum", "maximum", "maxLength", "maxItems", "default")


def reference_routes(app: FastAPI) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    style_hash = b64encode(sha256(_STYLE.encode()).digest()).decode()
    policy = f"{POLICY}; style-src 'sha256-{style_hash}'"

    @cache
    def page() -> str:
        environment = Environment(autoescape=True)
        environment.filters |= {"kind": _kind, "prose": _prose}
        return environment.from_string(_PAGE).render(app.openapi(), style=_STYLE)

    # It is public, and to serialise it holds the event loop for several milliseconds.
    @cache
    def document() -> bytes:
        return bytes(JSONResponse(app.openapi()).body)

    @router.api_route("/openapi.json", methods=["GET", "HEAD"])
    async def openapi() -> Response:
        return Response(document(), media_type="application/json")

    @router.get("/docs")
    def docs() -> HTMLResponse:
        return HTMLResponse(page(), headers={"Content-Security-Policy": policy})

    return router


def _prose(text: str) -> Markup:
    parts = map(escape, str(text).split("`"))
    return Markup().join(Markup("<code>%s</code>") % p if n % 2 else p for n, p in enumerate(parts))


def _kind(schema: dict[str, Any]) -> Markup:
    if "$ref" in schema:
        return Markup('<a href="#{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        kind = Markup(" or ").join(map(_kind, schema["anyOf"]))
    elif "enum" in schema:
        kind = _prose(", ".join(f"`{value}`" for value in schema["enum"]))
    elif "items" in schema:
        kind = "list of " + _kind(schema["items"])
    else:
        kind = escape(schema.get("type", "any"))
    bounds = ", ".join(f"{key} {json.dumps(schema[key])}" for key in _BOUNDS if key in schema)
    return kind + Markup(" <small>(%s)</small>") % bounds if bounds else kind
