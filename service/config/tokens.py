"""The API's tokens: given by the user, or generated once and kept in the data directory."""

import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile

from filelock import FileLock
from pydantic import SecretStr

from oddframe.models.core.errors import UserError
from oddframe.service.config.settings import Settings, check_token


@dataclass(frozen=True, slots=True)
class Tokens:
    """The configured tokens: `admin` opens everything, `metrics` only /metrics."""

    admin: str = field(repr=False)
    metrics: str = field(repr=False)


def load_tokens(settings: Settings) -> Tokens:
    tokens = Tokens(
        admin=_token(settings.token, settings.token_file, settings.data_dir / "token"),
        metrics=_token(
            settings.metrics_token, settings.metrics_token_file, settings.data_dir / "metrics-token"
        ),
    )
    if tokens.admin == tokens.metrics:
        raise UserError("metrics_token equals token, so it would open everything; change one")
    return tokens


def admin_token_file(settings: Settings) -> Path | None:
    """Where the user can read the token, unless they gave it as a value."""
    return None if settings.token else settings.token_file or settings.data_dir / "token"


def read_secret(path: Path) -> str:
    try:
        secret = path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; it should hold a secret") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as that") from None
    if not secret:
        raise UserError(f"{path} is empty; put a secret in it, or delete it")
    return secret


def generate_secret(path: Path, mode: int = 0o600) -> None:
    """Write a random secret unless there is one. Roles that start together get the same."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(".secrets.lock")):
        if path.exists():
            return
        with NamedTemporaryFile("w", dir=path.parent, prefix=".secret-", delete=False) as file:
            # Hex has no leading dash or other character that a shell or URL would interpret.
            file.write(secrets.token_hex(24) + "\n")
            file.flush()
            os.fsync(file.fileno())
        Path(file.name).chmod(mode)
        Path(file.name).replace(path)


def _token(given: SecretStr | None, file: Path | None, generated: Path) -> str:
    if given is not None:
        return given.get_secret_value()
    if file is None:
        generate_secret(file := generated)
    try:
        return check_token(SecretStr(read_secret(file))).get_secret_value()
    except ValueError as error:
        raise UserError(f"{file}: {error}") from None
