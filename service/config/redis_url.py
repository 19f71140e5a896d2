"""The Redis address, which may hold a password."""

import re
from urllib.parse import parse_qs, unquote, urlsplit

from pydantic import SecretStr


def check_redis_url(url: SecretStr) -> SecretStr:
    """redis-py's own errors quote the URL, and it reads a bad one as localhost."""
    try:
        parts = urlsplit(url.get_secret_value())
        if parts.scheme == "unix":
            valid = bool(parts.path)
        else:
            valid = parts.scheme in ("redis", "rediss") and bool(parts.hostname) and parts.port != 0
            valid = valid and re.fullmatch(r"/?\d*", parts.path) is not None
        valid = valid and "@" not in parts.path + parts.query and not parts.fragment
    except ValueError:
        valid = False
    if not valid:
        raise ValueError(
            "expected redis://[:PASSWORD@]HOST[:PORT][/DB], rediss://… or unix://PATH, "
            "with the password percent-encoded or in redis_password_file"
        )
    return url


def redis_display(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def redis_secrets(url: str) -> list[str]:
    parts = urlsplit(url)
    typed = parts.password or ""
    return [typed, unquote(typed), *parse_qs(parts.query).get("password", ())]
