"""From an alert to the guard's screen, through Apprise and a local server for each service."""

import io
import logging
import time
from contextlib import contextmanager
from datetime import datetime, timedelta

import pytest

from oddframe.models.core.types import WHOLE
from oddframe.service.config.receiver import AppriseReceiver
from oddframe.service.notify.apprise_channel import AppriseChannel
from oddframe.service.notify.notification import trial_notification
from support.api import NOON, event, running_api
from support.messengers import Mail, Ntfy, Slack, Telegram
from support.programs import wait_for
from support.search import WHITE

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")
every_service = pytest.mark.parametrize("kind", [Telegram, Slack, Ntfy, Mail])


@pytest.fixture
def guard(tmp_path, monkeypatch):
    # Not caplog, which also listens to the loggers that are kept from the service's log.
    log = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log)])

    @contextmanager
    def guard(kind, query="", **behaviour):
        with kind().running() as service:
            vars(service).update(behaviour)
            receivers = {"guard": AppriseReceiver(apprise=service.url + query)}
            with running_api(
                tmp_path, notifications=receivers, public_url="https://cams.example"
            ) as api:
                yield api, service
                assert "s3cret" not in str(state(api)) + log.getvalue()

    return guard


def state(api):
    return api.get("/api/v1/notifications")["items"][0]


def deliver(api, **fields):
    api.commit(event("a", jpeg=WHITE, **fields))
    wait_for(lambda: state(api)["delivered"])


def trial(api):
    return api.http.post("/api/v1/notifications/guard/test").json()


@every_service
def test_an_alert_and_a_test_arrive_with_their_pictures(guard, kind):
    with guard(kind) as (api, service):
        deliver(api, reason="fast motion", objects=[{"class": "bag", "track": 1, "box": WHOLE}])
        assert trial(api) == {"delivered": True, "problem": ""}

    alert, test = service.messages
    for words in ("yard: fight", "fast motion", "Saw 1 bag", "https://cams.example/#/alerts/a"):
        assert words in alert.text
    assert alert.picture == WHITE
    assert "Test from oddframe" in test.text
    assert test.picture.startswith(b"\xff\xd8")


def test_an_unchecked_alert_says_so(guard):
    with guard(Ntfy) as (api, service):
        deliver(api, unchecked=True)

    assert "Unchecked: the object detector was not running" in service.messages[0].text


@every_service
def test_words_whose_picture_is_refused_arrive_once_and_a_test_shows_it(guard, kind):
    with guard(kind, takes_pictures=False) as (api, service):
        deliver(api)
        assert [message.picture for message in service.messages] == [None]
        assert api.metric("notifications_failed_total", receiver="guard") == 0
        assert api.metric("notifications_without_picture_total", receiver="guard") == 1

        result = trial(api)
        assert (result["delivered"], state(api)["status"]) == (True, "ok")
        assert ("files:write" if kind is Slack else "picture") in result["problem"]
    assert len(service.messages) == 2


def test_a_slow_upload_arrives_once(guard):
    with guard(Telegram, slow_s=4.5) as (api, telegram):
        deliver(api)
    assert [message.picture for message in telegram.messages] == [WHITE]


@pytest.mark.parametrize(
    ("kind", "query", "pictures"), [(Slack, "?rto=2", [None]), (Telegram, "?rto=2", [WHITE, None])]
)
def test_an_upload_that_is_never_confirmed_is_not_repeated(guard, kind, query, pictures):
    with guard(kind, query, slow_s=20) as (api, service):
        deliver(api)
    assert [message.picture for message in service.messages] == pictures


def test_telegrams_wait_is_kept_to_and_named(guard):
    with guard(Telegram, limited=True) as (api, telegram):
        api.commit(event("a", jpeg=WHITE), event("b"))
        problem = wait_for(lambda: state(api)["problem"])
        assert problem == "it asks for fewer messages; the next try waits 2 s"
        telegram.limited = False
        wait_for(lambda: state(api)["delivered"] == 2)

    assert telegram.asked_at[1] - telegram.asked_at[0] >= 2
    assert len(telegram.messages) == 2


@pytest.mark.parametrize(
    ("kind", "fault", "expected"),
    [
        *((kind, {"token": "other"}, "token or login") for kind in (Telegram, Slack, Ntfy, Mail)),
        *((kind, {"limited": True}, "fewer messages") for kind in (Slack, Ntfy)),
    ],
)
def test_a_refusal_is_retried_slowly_until_a_test_passes(guard, kind, fault, expected):
    with guard(kind, **fault) as (api, service):
        api.commit(event("a", jpeg=WHITE, reason="error=500"), event("b"))
        assert expected in wait_for(lambda: state(api)["problem"])
        for _ in range(5):
            api.role.notify.workers["guard"].step()
        assert api.metric("notifications_failed_total", receiver="guard") == 1

        service.token, service.limited = "s3cret", False
        assert trial(api)["delivered"]
        wait_for(lambda: state(api)["delivered"] == 2)
    assert len(service.messages) == 3


def test_local_time_going_back_holds_up_no_message(monkeypatch):
    class Earlier(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) - timedelta(hours=1)

    with Telegram().running() as telegram, monkeypatch.context() as patches:
        people, slept = AppriseChannel(AppriseReceiver(apprise=telegram.url)), []
        people.send(trial_notification(NOON, None), None)
        patches.setattr("apprise.url.datetime", Earlier)
        patches.setattr(time, "sleep", slept.append)
        people.send(trial_notification(NOON, None), None)

    assert len(telegram.messages) == 2
    assert max(slept) < 60
