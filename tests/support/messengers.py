"""Local servers that answer as Telegram, Slack and ntfy document, and a real SMTP server."""

import json
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email import message_from_bytes, policy
from email.header import decode_header, make_header
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram

from support.programs import free_port
from support.receivers import Request


@dataclass
class Message:
    text: str
    picture: bytes | None = None


class Messenger:
    """`messages` is what the guard sees. `url` is its Apprise URL.

    It refuses pictures unless `takes_pictures`, and is `slow_s` late in confirming one.
    It refuses everything for its rate limit while `limited`, and any token but `token`.
    """

    def __init__(self):
        self.port = free_port()
        self.base = f"http://127.0.0.1:{self.port}"
        self.messages, self.asked_at = [], []
        self.token = "s3cret"
        self.takes_pictures, self.limited, self.slow_s = True, False, 0.0

    def show(self, text, picture=None):
        self.messages.append(Message(text, picture))
        time.sleep(self.slow_s if picture else 0)

    @contextmanager
    def running(self):
        messenger = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                headers = {name.lower(): value for name, value in self.headers.items()}
                body = self.rfile.read(int(headers.get("content-length", 0)))
                messenger.asked_at.append(time.monotonic())
                status, reply = messenger.answer(Request(self.command, self.path, headers, body))
                with suppress(OSError):
                    self.send_response(status)
                    self.end_headers()
                    self.wfile.write(reply if type(reply) is bytes else json.dumps(reply).encode())

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        with (
            ThreadingHTTPServer(("127.0.0.1", self.port), Handler) as server,
            patch.object(NotifyTelegram, "notify_url", f"{self.base}/bot"),
            patch.object(NotifySlack, "api_url", f"{self.base}/api/{{}}"),
            patch.object(NotifySlack, "request_rate_per_sec", 0),
        ):
            Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()


def _form(request):
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + request.body, policy=policy.HTTP).iter_parts()
    return {
        part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
        for part in parts
    }


class Telegram(Messenger):
    url = "tgram://123456789:s3cret/42"
    retry_after_s = 2

    def answer(self, request):
        def error(code, description, **more):
            return code, {"ok": False, "error_code": code, "description": description, **more}

        bot, _, method = request.path.lower().rpartition("/")
        if bot != f"/bot123456789:{self.token}":
            return error(401, "Unauthorized")
        if self.limited:
            wait = {"retry_after": self.retry_after_s}
            return error(
                429, f"Too Many Requests: retry after {self.retry_after_s}", parameters=wait
            )
        if method == "sendmessage":
            if len(request.json["text"]) > 4096:
                return error(400, "Bad Request: message is too long")
            self.show(request.json["text"])
        elif method != "sendphoto":
            return error(404, "Not Found")
        elif not self.takes_pictures:
            return error(400, "Bad Request: not enough rights to send photos to the chat")
        elif len(caption := _form(request).get("caption", b"").decode()) > 1024:
            return error(400, "Bad Request: message caption is too long")
        else:
            self.show(caption, _form(request)["photo"])
        return 200, {"ok": True, "result": {"message_id": len(self.messages)}}


class Slack(Messenger):
    """A picture follows its message in three more requests. Most errors have status 200."""

    url = "slack://xoxb-1234-s3cret/#guards"

    def answer(self, request):
        method = urlsplit(request.path).path.removeprefix("/api/")
        if method == "/upload":
            self._upload = _form(request)["file"]
            time.sleep(self.slow_s)
            return 200, f"OK - {len(self._upload)}".encode()
        if request.headers["authorization"] != f"Bearer xoxb-1234-{self.token}":
            return 200, {"ok": False, "error": "invalid_auth"}
        if self.limited:
            return 429, {"ok": False, "error": "ratelimited"}
        if method == "chat.postMessage":
            self.show("{title}\n{text}".format_map(request.json["attachments"][0]))
            return 200, {"ok": True, "channel": "C123", "ts": "1503435956.000247"}
        if not self.takes_pictures:
            return 200, {"ok": False, "error": "missing_scope", "needed": "files:write"}
        if method == "files.getUploadURLExternal":
            return 200, {"ok": True, "upload_url": f"{self.base}/upload", "file_id": "F123"}
        if method == "files.completeUploadExternal":
            self.messages[-1].picture = self._upload
            return 200, {"ok": True, "files": request.json["files"]}
        return 200, {"ok": False, "error": "unknown_method"}


class Ntfy(Messenger):
    @property
    def url(self):
        return f"ntfy://127.0.0.1:{self.port}/guards?mode=private&token=tk_s3cret"

    def answer(self, request):
        def error(code, text):
            return code // 100, {"code": code, "http": code // 100, "error": text}

        if request.headers.get("authorization") != f"Bearer tk_{self.token}":
            return error(40101, "unauthorized")
        if self.limited:
            return error(42901, "limit reached: too many requests")
        url = urlsplit(request.path)
        picture = request.body if url.path == "/guards" else None
        if picture and not self.takes_pictures:
            return error(40014, "invalid request: attachments not allowed")
        # Beside a picture, ntfy reads the words from headers (RFC 2047) or from the query.
        headers = {
            name.removeprefix("x-"): str(make_header(decode_header(value)))
            for name, value in request.headers.items()
        }
        fields = dict(parse_qsl(url.query)) | headers if picture else request.json
        self.show("{title}\n{message}".format_map(fields), picture)
        return 200, {"id": "sPs71M8A2T", "event": "message", "topic": "guards"}


class Mail(Messenger):
    @property
    def url(self):
        people = "from=cameras@example.org&to=guard@example.org"
        return f"mailto://site:s3cret@127.0.0.1:{self.port}?smtp=127.0.0.1&mode=insecure&{people}"

    async def handle_DATA(self, server, session, envelope):
        mail = message_from_bytes(envelope.content, policy=policy.default)
        picture = next((part.get_content() for part in mail.iter_attachments()), None)
        if envelope.rcpt_tos != ["guard@example.org"]:
            return "550 5.1.1 No such user"
        if picture and not self.takes_pictures:
            return "552 5.3.4 Message size exceeds fixed limit"
        self.show(f"{mail['Subject']}\n{mail.get_body().get_content()}", picture)
        return "250 OK"

    def _log_in(self, server, session, envelope, mechanism, login):
        self.asked_at.append(time.monotonic())
        return AuthResult(success=login.password == self.token.encode(), handled=False)

    @contextmanager
    def running(self):
        login = {"authenticator": self._log_in, "auth_require_tls": False}
        controller = Controller(
            self, "127.0.0.1", self.port, server_hostname="localhost", ready_timeout=30, **login
        )
        controller.start()
        try:
            yield self
        finally:
            controller.stop()
