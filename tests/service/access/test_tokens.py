import json
import sqlite3
from contextlib import closing
from threading import Event
from urllib.parse import quote

import pytest
from typer.testing import CliRunner
from websockets.exceptions import ConnectionClosed, InvalidStatus

from oddframe.models.checkpoints.checkpoint import CheckpointBundle
from oddframe.models.core.errors import UserError
from oddframe.service.access.principal import ROOT
from oddframe.service.cli.main import app
from oddframe.service.store import audit
from oddframe.service.store.database import MIGRATIONS
from oddframe.service.store.window import Window
from support.api import TOKENS, running_api
from support.checkpoints import head_checkpoint
from support.programs import wait_for

ROUTE = "/api/v1/tokens"
ME = "/api/v1/session"


def test_a_token_is_shown_once_kept_hashed_and_good_until_revoked(tmp_path):
    with running_api(tmp_path) as api:
        boss, guard = api.token("boss", role="admin"), api.token(" Zoë (night) ")
        assert api.ask("POST", ROUTE, boss, json={"name": "रात"}).status_code == 201
        assert api.ask("DELETE", f"{ROUTE}/BOSS", boss).status_code == 204
        assert api.ask("GET", ME, boss).status_code == 401

    with running_api(tmp_path) as api:
        assert api.ask("GET", ME, boss).status_code == 401
        me = api.ask("GET", ME, guard).json()
        listed, log = api.everything(ROUTE, limit=1), api.everything("/api/v1/audit", limit=1)
        assert len(api.everything("/api/v1/audit", who="boss")) == 2

    assert (me["name"], me["role"], me["may_review"]) == ("Zoë (night)", "viewer", False)
    assert [(t["name"], t["created_by"]) for t in listed] == [(me["name"], "root"), ("रात", "boss")]
    assert [(each["who"], each["action"]) for each in log[:3]] == [
        *(("boss", "token.revoke"), ("boss", "token.create"), ("root", "token.create"))
    ]
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("oddframe.db*"))
    assert b"(night)" in stored
    assert guard["Authorization"][-32:].encode() not in stored + json.dumps([listed, log]).encode()


def test_an_unclear_request_makes_no_token(api):
    api.token("Gate")
    for body, status, advice in [
        ({"name": "gate"}, 409, "already"),
        ({"name": "Root"}, 409, "already"),
        ({"name": "a/b"}, 422, "letter"),
        ({"name": "a\u202eb"}, 422, "letter"),
        ({"name": " "}, 422, "letter"),
        ({"name": "a", "cameras": []}, 422, "at least 1"),
        ({"name": "a", "camera": ["yard"]}, 422, "camera"),
        ({"name": "a", "cameras": ["yrad"]}, 422, "yard"),
        ({"name": "a", "cameras": ["yard"], "role": "admin"}, 422, "make a viewer"),
    ]:
        reply = api.http.post(ROUTE, json=body)
        assert (reply.status_code, advice in reply.json()["detail"]) == (status, True), reply.text
    assert [token["name"] for token in api.everything(ROUTE)] == ["Gate"]
    assert api.http.delete(f"{ROUTE}/root").status_code == 409


def test_a_websocket_closes_when_its_tokens_cameras_change(api):
    guard = api.token("guard", cameras=["yard"])
    with api.websocket("scores", guard) as socket:
        moved = """UPDATE tokens SET cameras = '["yard~1"]'"""
        api.role.database.write(lambda db: db.execute(moved))
        api.role.access.tokens.reload()
        with pytest.raises(ConnectionClosed, match="1008"):
            socket.recv(30)


def test_revoking_closes_that_tokens_websockets_and_no_other(api):
    gone, kept = api.token("gone"), api.token("kept")
    with api.websocket("scores", gone) as closed, api.websocket("scores", kept) as open:
        api.http.delete(f"{ROUTE}/gone")
        with pytest.raises(ConnectionClosed, match="1008"):
            closed.recv(30)
        api.bus.streams.put_scores([api.clock.score()])
        assert "yard" in open.recv(30)
        wait_for(lambda: api.metric("websocket_clients", stream="scores") == 1)
    with pytest.raises(InvalidStatus, match="401"):
        api.websocket("scores", gone)


def test_a_change_whose_body_comes_after_the_revocation_is_refused(api, monkeypatch):
    boss, tokens, admitted = api.token("boss", role="admin"), api.role.access.tokens, Event()
    find = tokens.find
    monkeypatch.setattr(tokens, "find", lambda digest: (find(digest), admitted.set())[0])

    def slowly():
        yield b'{"name": '
        assert admitted.wait(30)
        tokens.revoke("boss", ROOT)
        yield b'"late"}'

    reply = api.ask("POST", ROUTE, boss | {"Content-Type": "application/json"}, content=slowly())
    assert (reply.status_code, api.everything(ROUTE)) == (401, [])


def test_the_command_makes_lists_and_revokes(api):
    def run(*words):
        variables = {"ODDFRAME_TOKEN": TOKENS.admin, "ODDFRAME_SERVER": f"127.0.0.1:{api.port}"}
        return CliRunner().invoke(app, ["token", *words], env=variables, catch_exceptions=False)

    secret = run("create", "J. Doe", "--review", "--camera", "yard, vault").stdout.strip()
    headers = {"Authorization": f"Bearer {secret}"}
    assert api.ask("GET", ME, headers).json()["cameras"] == ["vault", "yard"]
    assert run("list").stdout.split("\t")[:3] == ["J. Doe", "viewer+review", "vault,yard"]
    for name in ("..", quote("J. Doe")):
        with pytest.raises(UserError, match="has no token"):
            run("revoke", name)
    assert run("revoke", "J. Doe").exit_code == 0
    assert api.ask("GET", ME, headers).status_code == 401


def test_changes_to_checkpoints_name_who_made_them(api, tmp_path):
    boss, archive = (
        api.token("boss", role="admin"),
        CheckpointBundle.read(head_checkpoint(tmp_path / "a")),
    )
    for name in ("used", "used", "spare"):
        api.ask("POST", f"/api/v1/checkpoints?name={name}", boss, content=archive.zip())
    for cameras in (["yard", "vault"], ["nowhere"]):
        body = {"cameras": cameras, "shadow": True}
        api.ask("POST", "/api/v1/checkpoints/used/deploy", boss, json=body)
    api.ask("DELETE", "/api/v1/checkpoints/spare@1", boss)

    log = api.everything("/api/v1/audit", who="boss", order="oldest")
    assert [(each["action"], each["subject"], each["camera"]) for each in log] == [
        ("checkpoint.upload", "used@1", None),
        ("checkpoint.upload", "spare@1", None),
        ("checkpoint.deploy", "used@1 in shadow", "vault"),
        ("checkpoint.deploy", "used@1 in shadow", "yard"),
        ("checkpoint.delete", "spare@1", None),
    ]


def test_the_audit_log_keeps_only_the_latest(monkeypatch):
    monkeypatch.setattr(audit, "MAX_ENTRIES", 3)
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript("".join(MIGRATIONS))
        for number in range(5):
            audit.record(db, "root", "set", str(number) * 1000, "yard" if number % 2 else None)
        kept, more = audit.entries(db, Window(), None, None)
        assert audit.entries(db, Window(), "root", "yard") == ([kept[1]], None)

    assert [each.subject for each in kept] == [n * audit.MAX_SUBJECT_CHARS for n in "432"]
    assert more is None
