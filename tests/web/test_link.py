"""The page behind a message's link, in a browser that has not signed in."""

from support.api import event, running_api
from support.programs import wait_for
from support.receivers import http_receiver


def test_the_button_acknowledges_and_the_page_alone_does_not(browser, tmp_path):
    with http_receiver() as receiver:
        settings = {"notifications": {"hook": receiver.webhook()}, "public_url": "http://site"}
        with running_api(tmp_path, **settings) as api, browser.new_context() as context:
            api.commit(event("a"))
            link = wait_for(lambda: receiver.accepted)[0].json["data"]["acknowledge_url"]
            page, errors = context.new_page(), []
            page.on("console", lambda message: errors.append(message.text))
            page.goto(link.replace("site", f"127.0.0.1:{api.port}", 1))
            assert api.get("/api/v1/alerts/a")["awaiting"]

            page.get_by_role("button", name="Acknowledge").click()
            page.get_by_role("heading", name="Acknowledged", exact=True).wait_for()
            assert api.get("/api/v1/alerts/a")["acknowledged"]["by"] == "link sent to hook"
            assert errors == []
