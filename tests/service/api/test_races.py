"""What may change between a request's check and its answer."""

from starlette import responses
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from oddframe.service.bus.requests import VideoAnswer
from support.api import at, event
from support.media import write_video
from support.programs import wait_for


def test_a_video_that_goes_just_before_it_is_opened_is_a_plain_404(api, tmp_path, monkeypatch):
    api.commit(event("a", closed=True))
    [pending] = api.role.evidence.videos.owed()
    answer = VideoAnswer(start_s=at(0).timestamp(), end_s=at(1).timestamp())
    api.role.evidence.videos.save(pending, answer, write_video(tmp_path / "a.mp4").read_bytes())
    open_file = responses._open_regular_file
    monkeypatch.setattr(
        responses, "_open_regular_file", lambda path: path.unlink() or open_file(path)
    )

    reply = api.http.get("/api/v1/alerts/a/clip.mp4")

    assert reply.status_code == 404
    assert "no longer on the server's disk" in reply.json()["detail"]


def test_a_websocket_that_the_server_has_given_up_ends_quietly(api, monkeypatch, caplog):
    send = WebSocketsSansIOProtocol.send

    async def after_a_missed_ping(protocol, message):
        protocol.close_sent |= message["type"] == "websocket.send"
        await send(protocol, message)

    monkeypatch.setattr(WebSocketsSansIOProtocol, "send", after_a_missed_ping)
    with api.websocket("alerts", close_timeout=0):
        api.commit(event("a"))
        wait_for(lambda: api.metric("websocket_clients", stream="alerts") == 0)
        api.get("/healthz")

    assert "Exception in ASGI application" not in caplog.text
