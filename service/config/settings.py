"""Everything that `serve` can be told, from the file, the environment or its options."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qs, unquote, urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from oddframe.models.core.settings import (
    DEFAULT_BACKBONE,
    DEFAULT_OBJECT_MODEL,
    DEFAULT_SEARCH_MODEL,
)
from oddframe.service.config.camera import Camera, CameraDefaults, NodeName
from oddframe.service.config.receiver import PublicUrl, Receiver
from oddframe.service.config.schedule import TimeZone

MAX_CAMERAS = 1024
MAX_PROCESSES = 64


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


def check_token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{1,512}", token.get_secret_value()):
        raise ValueError("a token travels in a header: use up to 512 ASCII characters, no spaces")
    return token


def _check_device(device: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise ValueError("use auto, cpu, cuda, or cuda:N for one GPU of several")
    return device


def _check_hwaccel(hwaccel: str) -> str:
    if not re.fullmatch(
        r"off|videotoolbox|(cuda|d3d11va)(:\d{1,3})?|vaapi(:/dev/[\w/.:-]+)?", hwaccel
    ):
        raise ValueError(
            "use off, cuda, cuda:N, vaapi, vaapi:/dev/dri/NODE, videotoolbox or d3d11va"
        )
    return hwaccel


def _check_processes(given: Any) -> Any:
    if given == "auto":
        return given
    if not (re.fullmatch(r"[1-9][0-9]?", str(given)) and int(given) <= MAX_PROCESSES):
        raise ValueError(f"use auto, or a whole number from 1 to {MAX_PROCESSES}")
    return int(given)


def _check_origins(given: Any) -> tuple[str, ...]:
    words = re.findall(
        r"[^\s,;]+", " ".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    )
    origins = tuple(word.rstrip("/").lower() for word in words)
    if not all(re.fullmatch(r"https?://[a-z0-9.-]{1,253}(:[0-9]{1,5})?", each) for each in origins):
        raise ValueError("write each like http://homeassistant.local:8123, with no path")
    return origins


Token = Annotated[SecretStr, AfterValidator(check_token)]


class Settings(BaseModel):
    """One process's settings. Its `cameras` are as the file gives them, not yet resolved."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8000, ge=0, le=65535)
    timezone: TimeZone | None = None
    public_url: PublicUrl | None = None
    frame_origins: Annotated[
        tuple[str, ...], BeforeValidator(_check_origins), Field(max_length=32)
    ] = ()
    data_dir: Path = Path("oddframe-data")
    role: Literal["all", "ingest", "inference", "api"] = "all"
    node: NodeName | None = None
    redis: Annotated[SecretStr, AfterValidator(check_redis_url)] | None = None
    redis_password_file: Path | None = None
    token: Token | None = None
    token_file: Path | None = None
    metrics_token: Token | None = None
    metrics_token_file: Path | None = None
    backbone: str = Field(default=DEFAULT_BACKBONE, min_length=1)
    object_model: str = Field(default=DEFAULT_OBJECT_MODEL, min_length=1)
    search_model: str = Field(default=DEFAULT_SEARCH_MODEL, min_length=1)
    device: Annotated[str, AfterValidator(_check_device)] = "auto"
    hwaccel: Annotated[str, AfterValidator(_check_hwaccel)] = "off"
    processes: Annotated[int | Literal["auto"], BeforeValidator(_check_processes)] = "auto"
    score_retention_days: float = Field(default=7, gt=0, le=36500)
    score_max_gb: float = Field(default=10, gt=0, le=100_000)
    alert_retention_days: float = Field(default=36500, gt=0, le=36500)
    media_retention_days: float = Field(default=30, gt=0, le=36500)
    media_max_gb: float = Field(default=10, gt=0, le=100_000)
    search_retention_days: float = Field(default=7, ge=0, le=36500)
    search_max_gb: float = Field(default=10, gt=0, le=100_000)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    defaults: CameraDefaults = CameraDefaults()
    cameras: dict[str, Camera] = Field(default_factory=dict, max_length=MAX_CAMERAS)
    notifications: dict[str, Receiver] = Field(default_factory=dict)

    def runs(self, role: Literal["ingest", "inference", "api"]) -> bool:
        return self.role in ("all", role)
