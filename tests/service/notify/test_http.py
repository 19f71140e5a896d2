import base64
import html
import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from email import message_from_string, policy
from pathlib import Path
from threading import Event
from unittest.mock import patch

import pytest

from oddframe.service.config.camera import Camera
from oddframe.service.config.receiver import AppriseReceiver
from oddframe.service.notify.apprise_channel import AppriseChannel
from oddframe.service.notify.notification import Undelivered, notification_of, trial_notification
from oddframe.service.notify.webhook import WebhookChannel
from oddframe.service.store.stored_alert import StoredAlert
from support.api import NOON, event, running_api
from support.programs import wait_for
from support.receivers import http_receiver
from support.review import BICYCLE, CART, judge, seen

JPEG = b"\xff\xd8 a picture"
CAMERAS = {id: Camera(id=id, url="demo:", name=f"{id.title()} é") for id in ("yard", "door")}
NAME = "<b>A&B</b> *x* [l](u) <!channel> @everyone\r\nBcc: z"


@pytest.fixture
def receiver():
    with http_receiver() as receiver:
        yield receiver


def phone(receiver, **fields):
    return AppriseReceiver(apprise=f"json://127.0.0.1:{receiver.port}/", **fields)


def test_a_webhook_is_signed_and_a_retry_repeats_its_id_and_body(tmp_path, receiver):
    receiver.answer = lambda request: 500 if len(receiver.requests) == 1 else 200
    settings = {"cameras": CAMERAS, "public_url": "https://cams.example/site/"}
    with running_api(tmp_path, notifications={"hook": receiver.webhook()}, **settings) as api:
        api.commit(event("a"), event("a", 1, closed=True))
        wait_for(lambda: api.metric("notifications_delivered_total", receiver="hook") == 2)

    first, again, closed = receiver.requests
    assert all(request.signed for request in receiver.requests)
    assert first.body == again.body
    assert first.headers["webhook-id"] == again.headers["webhook-id"] == first.json["id"]
    assert closed.headers["webhook-id"] != first.headers["webhook-id"]
    assert closed.event == ("a", "closed")
    assert first.json["data"]["url"] == "https://cams.example/site/#/alerts/a"
    assert first.json["data"]["camera_name"] == "Yard é"


def test_redirects_are_not_followed_and_retry_after_is_kept(receiver):
    receiver.answer = lambda request: 307
    receiver.reply_headers = {"Location": f"{receiver.url}/elsewhere", "Retry-After": "120"}
    hook = WebhookChannel(receiver.webhook())
    for channel in (hook, AppriseChannel(phone(receiver))):
        with pytest.raises(Undelivered, match="307"):
            channel.send(trial_notification(NOON, None), None)
    assert [request.path for request in receiver.requests] == ["/", "/"]

    receiver.answer = lambda request: 429
    with pytest.raises(Undelivered) as caught:
        hook.send(trial_notification(NOON, None), None)
    assert caught.value.wait_s == 120


def test_people_get_the_picture_while_another_receiver_hangs(tmp_path, receiver):
    released = Event()
    with http_receiver() as slow:
        slow.answer = lambda request: released.wait(60) and 200
        receivers = {"slow": slow.webhook(), "phone": phone(receiver, timezone="Asia/Tokyo")}
        with running_api(tmp_path, notifications=receivers, cameras=CAMERAS) as api:
            api.commit(event("a", jpeg=JPEG, reason="fast motion"), event("b"))
            wait_for(lambda: len(receiver.accepted) == 2 and slow.requests)
            assert api.metric("notifications_failed_total", receiver="slow") == 0
            assert api.get("/api/v1/notifications")["items"][0]["waiting"] == 2
            released.set()

    message = receiver.accepted[0].json
    assert message["title"] == "Yard é: fight"
    assert message["message"].splitlines() == ["fast motion", "Began Mon 04 May 21:00:00 JST"]
    assert base64.b64decode(message["attachments"][0]["base64"]) == JPEG


def test_a_server_that_refuses_pictures_still_gets_the_words(tmp_path, receiver):
    receiver.answer = lambda request: 413 if request.json["attachments"] else 200
    with running_api(tmp_path, notifications={"phone": phone(receiver)}) as api:
        api.commit(event("a", jpeg=JPEG))
        assert wait_for(lambda: receiver.accepted)[0].json["title"] == "yard: fight"


def send_marked_up(url):
    alert = dict(event("a", reason=NAME).alert)
    stored = StoredAlert(**alert, snapshot_status="none", snapshot_url=None)
    AppriseChannel(AppriseReceiver(apprise=url)).send(
        notification_of(stored, "opened", NOON, NAME, None), None
    )


@pytest.mark.parametrize("url", ["tgram://123456789:abcdefg/42", "slack://T1JJ3/A1BRT/TIiaj"])
def test_names_stay_text_in_chats(url):
    # These services have fixed hosts, so the request is caught before it leaves.
    with patch("requests.sessions.Session.request") as request:
        reply = request.return_value
        reply.status_code, reply.content, reply.text, reply.headers = 200, b"ok", "ok", {}
        send_marked_up(url)

    sent = json.loads(request.call_args.kwargs["data"])
    if url.startswith("slack"):
        assert sent["mrkdwn"] is False
        text = sent["attachments"][0]["title"] + sent["attachments"][0]["text"]
    else:
        assert sent["parse_mode"] == "HTML"
        text = sent["text"].replace("<b>", "", 1).replace("</b>", "", 1)
    assert "<" not in text
    assert "@everyone" not in text
    assert html.unescape(text).count("<b>A&B</b> *x* [l](u) <!channel>") == 2


def test_names_stay_text_in_mail():
    with patch("smtplib.SMTP") as smtp:
        smtp.return_value.sendmail.return_value = {}
        send_marked_up("mailto://127.0.0.1?from=a@example.org&to=b@example.org")

    mail = message_from_string(smtp.return_value.sendmail.call_args.args[2], policy=policy.default)
    assert mail["Bcc"] is None
    assert mail["Subject"].startswith("<b>A&B</b> *x*")
    assert mail.get_body().get_content_type() == "text/plain"
    assert "<b>A&B</b> *x*" in mail.get_body().get_content()


def test_a_test_says_what_happened_and_only_admins_see_receivers(tmp_path, receiver):
    receivers = {"hook": receiver.webhook("/hidden", cameras="yrad")}
    with running_api(tmp_path, notifications=receivers) as api:
        route = "/api/v1/notifications"
        assert api.http.post(f"{route}/hook/test").json() == {"delivered": True, "problem": ""}
        receiver.answer = lambda request: 404
        refused = api.http.post(f"{route}/hook/test").json()
        assert refused == {"delivered": False, "problem": "it answers HTTP 404; see its log"}
        assert api.http.post(f"{route}/absent/test").status_code == 404
        assert "hidden" not in api.http.get(route).text
        assert "lists yrad, which is no camera" in api.http.get("/readyz").text

        viewer = api.token("guard", may_review=True)
        assert api.ask("GET", route, viewer).status_code == 403
        assert api.ask("POST", f"{route}/hook/test", viewer).status_code == 403
    assert receiver.events() == [(None, "test")]


def test_a_reviewer_mutes_only_their_own_cameras_and_it_is_audited(tmp_path, receiver):
    receivers = {"hook": receiver.webhook()}
    with running_api(tmp_path, notifications=receivers, cameras=CAMERAS) as api:
        guard, viewer = api.token("guard", may_review=True, cameras=["yard"]), api.token("viewer")

        def mute(who, camera, minutes=30):
            body = {"camera": camera, "minutes": minutes}
            return api.ask("PUT", "/api/v1/mute", who, json=body).status_code

        assert [mute(guard, camera) for camera in (None, "door", "yard")] == [403, 404, 200]
        assert [mute(viewer, "yard"), mute(guard, "yard", 0)] == [403, 422]
        assert api.ask("DELETE", "/api/v1/mute", guard).status_code == 403
        api.commit(event("muted"), event("heard", camera="door"))
        assert wait_for(receiver.events) == [("heard", "opened")]

        api.http.put("/api/v1/mute", json={"camera": "door", "minutes": 5}).raise_for_status()
        [shown] = api.ask("GET", "/api/v1/mute", guard).json()["items"]
        assert (shown["camera"], shown["by"]) == ("yard", "guard")
        assert api.ask("DELETE", "/api/v1/mute?camera=yard", guard).status_code == 204
        wait_for(lambda: ("muted", "opened") in receiver.events())
        actions = [each["action"] for each in api.everything("/api/v1/audit", who="guard")]
        assert actions == ["mute.end", "mute.begin"]


def test_a_tests_result_is_the_receivers_state(tmp_path, receiver):
    with running_api(tmp_path, notifications={"hook": receiver.webhook()}) as api:
        times = []
        for status, expected in ((200, "ok"), (500, "failing"), (200, "ok")):
            receiver.answer = lambda request, status=status: status
            result = api.http.post("/api/v1/notifications/hook/test").json()
            [state] = api.get("/api/v1/notifications")["items"]
            assert (state["status"], state["problem"]) == (expected, result["problem"])
            said = api.http.get("/readyz").text
            assert ("cannot notify hook" in said) == (expected == "failing")
            assert "/api/" not in said
            if expected == "failing":
                times.append(state["last_attempt"]["at"])
        assert state["last_attempt"]["test"]
        assert state["last_attempt"]["at"] > times[0]


@pytest.mark.parametrize("public_url", [None, "https://cams.example"])
def test_the_log_says_when_notifications_have_no_link(tmp_path, receiver, caplog, public_url):
    with running_api(tmp_path, notifications={"hook": receiver.webhook()}, public_url=public_url):
        assert ("no link" in caplog.text) == (public_url is None)


def test_a_mute_names_the_one_that_it_replaces(tmp_path):
    with running_api(tmp_path, cameras=CAMERAS) as api:
        guard = api.token("guard", may_review=True)
        first = api.ask("PUT", "/api/v1/mute", guard, json={"minutes": 480}).json()
        beside = api.http.put("/api/v1/mute", json={"minutes": 5, "camera": "yard"}).json()
        second = api.http.put("/api/v1/mute", json={"minutes": 5}).json()

        assert "replacing a mute by guard with 480" in api.http.get("/api/v1/audit").text
        assert beside["replaced"] is None
        assert second["replaced"] == {"camera": None, "until": first["until"], "by": "guard"}


def test_a_suppressed_alert_notifies_nobody_and_a_freed_one_does(tmp_path, receiver):
    with running_api(tmp_path) as api:
        api.commit(seen("first", BICYCLE, closed=True))
        judge(api, "first")

    def heard():
        return [each.json["message"].splitlines()[0] for each in guard.accepted]

    with http_receiver() as guard:
        receivers = {"hook": receiver.webhook(), "phone": phone(guard)}
        with running_api(tmp_path, notifications=receivers) as api:
            api.commit(
                seen("over", BICYCLE, closed=True, reason="over"),
                *(seen(id, BICYCLE, reason=id) for id in ("joined", "undone")),
                seen("cart", CART, reason="cart"),
            )
            # They leave in order, so the last one shows that the others were passed over.
            assert wait_for(receiver.events) == [("cart", "opened")]
            assert wait_for(heard) == ["cart"]

            api.commit(seen("joined", BICYCLE, CART, revision=1, reason="joined"))
            wait_for(lambda: len(receiver.accepted) == len(guard.accepted) == 2)
            api.http.delete("/api/v1/alerts/first/verdict").raise_for_status()
            wait_for(lambda: len(receiver.accepted) == len(guard.accepted) == 3)

    assert receiver.events() == [(id, "opened") for id in ("cart", "joined", "undone")]
    assert heard() == ["cart", "joined", "undone"]


def test_they_go_out_on_a_really_full_disk(tmp_path, receiver, request):
    if "SMALL_DISK" not in os.environ:
        script = 'mount -t tmpfs -o size=16m none "$SMALL_DISK" && exec "$@"'
        mounted = ["unshare", "-Urm", "sh", "-c", script, "sh"]
        options = {"env": os.environ | {"SMALL_DISK": str(tmp_path)}, "capture_output": True}
        if not shutil.which("unshare") or subprocess.run([*mounted, "true"], **options).returncode:
            pytest.skip("needs Linux user namespaces, to mount a small tmpfs")
        test = f"{request.path}::{request.node.name}"
        again = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
        result = subprocess.run([*mounted, *again], text=True, timeout=300, **options)
        assert result.returncode == 0, result.stdout
        return

    disk = Path(os.environ["SMALL_DISK"])
    with running_api(disk / "data", notifications={"hook": receiver.webhook()}) as api:
        for number in range(20):
            with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
                while True:
                    filler.write(bytes(4096))
            api.commit(event(f"a{number}", jpeg=JPEG))
        wait_for(lambda: len(receiver.accepted) >= 20)
        assert api.metric("disk_full") == 1
    assert receiver.events() == [(f"a{number}", "opened") for number in range(20)]
