"""The page behind a message's link. Chat apps fetch links to preview them, so a GET only asks."""

from html import escape

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from oddframe.service.alerts.review import Review
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.notify.links import NO_SUCH_LINK, PATH
from oddframe.service.notify.notifier import Notifier
from oddframe.service.notify.wording import local_time
from oddframe.service.runtime.errors import NotFound
from oddframe.service.store.database import StoreError

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; base-uri 'none'; form-action 'self'; style-src 'self'; img-src 'self'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Robots-Tag": "noindex",
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>oddframe</title>
<link rel="icon" href="../static/icon.svg">
<link rel="stylesheet" href="../static/css/base.css">
<link rel="stylesheet" href="../static/css/link.css">
<main><h1>{}</h1><p>{}</p>{}</main>
"""
_BUTTON = '<form method="post"><button>Acknowledge</button></form>'


def link_routes(notifier: Notifier, review: Review, cameras: CameraRegistry) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    def page(token: str, *, act: bool) -> HTMLResponse:
        """An alert's label, its picture and who answered it may all be news since the message."""
        try:
            link = notifier.links.check(token)
            if (receiver := notifier.registry.usable.get(link.receiver)) is None:
                raise NotFound(NO_SUCH_LINK)
            left = [alert for alert in link.alerts if not alert.acknowledged]
            for alert in left if act else ():
                review.acknowledge(alert.id, f"link sent to {link.receiver}")
        except NotFound:
            return _html("Nothing was acknowledged", NO_SUCH_LINK, status=404)
        except StoreError:
            return _html("Not acknowledged", "The server cannot store it just now.", _BUTTON, 503)
        first, count = link.alerts[0], len(link.alerts)
        who = f"{count} cameras" if count > 1 else cameras.name(first.camera)
        about = f"{who}, {local_time(min(each.start for each in link.alerts), receiver)}"
        if left and not act:
            return _html("Will you deal with this alert?", about, _BUTTON)
        return _html("Acknowledged" if left else "Already acknowledged", about)

    @router.get(PATH + "{token}")
    def show_link(token: str) -> HTMLResponse:
        return page(token, act=False)

    @router.post(PATH + "{token}")
    def use_link(token: str) -> HTMLResponse:
        return page(token, act=True)

    return router


def _html(title: str, text: str, form: str = "", status: int = 200) -> HTMLResponse:
    return HTMLResponse(_PAGE.format(title, escape(text), form), status, _HEADERS)
