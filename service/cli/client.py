"""The commands' way to a running service."""

import os
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import httpx
from pydantic import SecretStr

from oddframe.models.core.errors import UserError
from oddframe.service.config.loading import load_plain_settings
from oddframe.service.config.settings import Settings, check_token
from oddframe.service.config.tokens import admin_token_file, read_secret

_TIMEOUT_S = 60.0
_TOKEN_REMEDY = "set ODDFRAME_TOKEN, or give the service's --data-dir or --config"


class Client:
    """Finds the address and the token where `serve`, given the same options, would put them."""

    def __init__(self, server: str | None, config: Path | None, data_dir: Path | None) -> None:
        settings = load_plain_settings(config, os.environ, {"data_dir": data_dir})
        self.url = _parse(server or _own_address(settings))
        local = _is_loopback(self.url.host)
        told = settings.model_fields_set & {"token", "token_file", "data_dir"}
        if server and not (local or told):
            raise UserError(f"the token of a service here is not for {self.url}; {_TOKEN_REMEDY}")
        self._source = str(admin_token_file(settings) or "ODDFRAME_TOKEN or the config file")
        self._http = httpx.Client(
            base_url=f"{str(self.url).rstrip('/')}/api/v1",
            headers={"Authorization": f"Bearer {_token(settings)}"},
            timeout=_TIMEOUT_S,
            follow_redirects=False,
            # A proxy from the environment would read the token, and could not reach this machine.
            trust_env=not local,
        )

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, path: str, missing: str = "", **options: Any) -> dict[str, Any]:
        """`missing` is what to say instead of the service's own words for a 404."""
        try:
            reply = self._http.request(method, path, **options)
        except httpx.HTTPError as error:
            raise UserError(
                f"there is no answer from {self.url} ({error}); "
                "start `oddframe serve`, or give its address with --server"
            ) from None
        if reply.is_redirect:
            raise UserError(
                f"{self.url} redirects to {reply.headers.get('location')!r}, and the token was "
                "not sent there; if that is your server, give it with --server"
            )
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            raise UserError(f"{self.url} refused the token from {self._source}; {_TOKEN_REMEDY}")
        if reply.status_code == httpx.codes.NO_CONTENT:
            return {}
        try:
            body: dict[str, Any] = {**reply.json()}
        except (ValueError, TypeError):
            raise UserError(
                f"{self.url} answered {reply.status_code} {reply.reason_phrase}, and not as "
                "oddframe does; check --server, and the limits of a proxy in front of it"
            ) from None
        if reply.status_code == httpx.codes.NOT_FOUND and missing:
            raise UserError(missing)
        if reply.is_error:
            raise UserError(str(body.get("detail", reply.reason_phrase)))
        return body


def _token(settings: Settings) -> str:
    if settings.token:
        return settings.token.get_secret_value()
    file = admin_token_file(settings)
    if file is None or not file.exists():
        raise UserError(f"there is no token in {file}; {_TOKEN_REMEDY}")
    try:
        return check_token(SecretStr(read_secret(file))).get_secret_value()
    except ValueError as error:
        raise UserError(f"{file}: {error}") from None


def _own_address(settings: Settings) -> str:
    host = settings.host.strip("[]")
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]:{settings.port}" if ":" in host else f"{host}:{settings.port}"


def _parse(server: str) -> httpx.URL:
    server = server.strip()
    try:
        url = httpx.URL(server if "://" in server else f"http://{server}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise UserError("--server takes an address such as http://127.0.0.1:8000, with no login")
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/api/v1") or "/", fragment=None)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
