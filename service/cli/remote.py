"""`oddframe deploy`, `rollback` and `token`: the commands on a running service."""

import re
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

from typer import Argument, Option, Typer

from oddframe.models.core.errors import UserError, suggest

if TYPE_CHECKING:
    from oddframe.service.cli.client import Client

_POLL_S = 0.25

Cameras = Annotated[
    list[str],
    Option("--camera", metavar="ID", help="Repeat it, or list ids with commas, for several."),
]
MoreCameras = Annotated[list[str] | None, Argument(hidden=True, metavar="ID")]
Server = Annotated[
    str | None,
    Option(
        metavar="URL",
        envvar="ODDFRAME_SERVER",
        help="The service's address.",
        show_default="the config's, or http://127.0.0.1:8000",
    ),
]
Config = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        envvar="ODDFRAME_CONFIG",
        help="The service's config file, for its address and token.",
    ),
]
DataDir = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="The service's data directory, for its token, unless ODDFRAME_TOKEN is set.",
        show_default="oddframe-data",
    ),
]
Wait = Annotated[
    float, Option(metavar="SECONDS", min=0, help="How long to wait for it to run; 0 not to.")
]

token = Typer(no_args_is_help=True, help="Make, list and revoke a running service's tokens.")

Name = Annotated[str, Argument(help="Who or what holds it. The audit log shows this.")]

_NOT_THE_API = "that address keeps no tokens; give --server the address of the API role"


def deploy(
    checkpoint: Annotated[
        str, Argument(help="A folder that `train` wrote, or an uploaded NAME or NAME@VERSION.")
    ],
    camera: Cameras,
    more: MoreCameras = None,
    shadow: Annotated[
        bool, Option("--shadow", help="Score, but open no alert. Deploy again without to promote.")
    ] = False,
    replace: Annotated[
        str | None,
        Option(metavar="DETECTOR", help="Stand in for this one, such as events, not beside it."),
    ] = None,
    name: Annotated[
        str | None, Option(help="The name to upload it under.", show_default="the folder's")
    ] = None,
    server: Server = None,
    config: Config = None,
    data_dir: DataDir = None,
    wait: Wait = 120,
) -> None:
    """Give a checkpoint to cameras of a running service."""
    cameras = _camera_ids([*camera, *(more or ())])
    with _connect(server, config, data_dir) as client:
        _check_cameras(client, cameras)
        id = _upload(client, checkpoint, name)
        request = {"cameras": cameras, "shadow": shadow, "replaces": replace}
        client.call("POST", f"/checkpoints/{id}/deploy", json=request)
        _report(client, cameras, wait, id)


def rollback(
    camera: Cameras,
    more: MoreCameras = None,
    server: Server = None,
    config: Config = None,
    data_dir: DataDir = None,
    wait: Wait = 120,
) -> None:
    """Undo the latest deployment to cameras. Repeat it to go further back."""
    cameras = _camera_ids([*camera, *(more or ())])
    with _connect(server, config, data_dir) as client:
        views = _check_cameras(client, cameras)
        if spent := [view["id"] for view in views if not view["can_roll_back"]]:
            raise UserError(f"{', '.join(spent)}: there is no deployment left to roll back")
        for id in cameras:
            client.call("POST", f"/cameras/{id}/rollback")
        _report(client, cameras, wait)


def _connect(server: str | None, config: Path | None, data_dir: Path | None) -> "closing[Client]":
    from oddframe.service.cli.client import Client

    return closing(Client(server, config, data_dir))


def _camera_ids(given: Sequence[str]) -> list[str]:
    from oddframe.service.config.camera import check_camera_id

    try:
        return list(
            dict.fromkeys(check_camera_id(id.strip()) for text in given for id in text.split(","))
        )
    except ValueError as error:
        raise UserError(f"--camera: {error}") from None


def _check_cameras(client: "Client", cameras: Sequence[str]) -> list[dict[str, Any]]:
    """Before anything is uploaded or changed."""

    views: dict[str, dict[str, Any]] = {}
    query: dict[str, Any] = {"limit": 1000, "cursor": ""}
    missing = f"{client.url} serves no cameras; give --server the address of the API role"
    while query["cursor"] is not None:
        page = client.call("GET", "/cameras", missing, params=query)
        views |= {view["id"]: view for view in page.get("items", ())}
        query["cursor"] = page.get("next")
    for id in cameras:
        if id not in views:
            remedy = suggest(id, views) if views else "add it first"
            raise UserError(f"{client.url} has no camera {id}; {remedy}")
    return [views[id] for id in cameras]


def _upload(client: "Client", checkpoint: str, name: str | None) -> str:
    from oddframe.models.checkpoints.checkpoint import NAME, CheckpointBundle

    folder = Path(checkpoint).expanduser()
    if not folder.is_dir():
        if name is None and re.fullmatch(rf"{NAME}(@\d+)?", checkpoint) and not folder.exists():
            missing = f"{checkpoint} is neither a folder here nor a checkpoint on {client.url}"
            return str(client.call("GET", f"/checkpoints/{checkpoint}", missing)["id"])
        raise UserError(f"{checkpoint} is not a folder; give one that `oddframe train` wrote")
    # Not resolved: a link called `latest` keeps its name, whatever it points to.
    own = folder.resolve().name if folder.name in ("", "..") else folder.name
    if name is None and not re.fullmatch(NAME, name := re.sub(r"\s+", "-", own)):
        raise UserError(f"{own} cannot be a checkpoint's name; give one with --name")
    upload = client.call(
        "POST",
        "/checkpoints",
        params={"name": name},
        content=CheckpointBundle.read(folder).zip(),
        headers={"Content-Type": "application/zip"},
    )
    print(f"uploaded as {upload['id']}", file=sys.stderr)
    return str(upload["id"])


def _report(client: "Client", cameras: Sequence[str], wait_s: float, id: str | None = None) -> None:
    """Waits for inference to take up `id`, or else the whole change, and says what runs."""
    deadline, problems = time.monotonic() + wait_s, []
    for camera in cameras if wait_s else ():
        while waiting := _waiting(view := client.call("GET", f"/cameras/{camera}"), id):
            if time.monotonic() >= deadline:
                problems.append(f"{camera}: the change is saved, but {waiting}")
                break
            time.sleep(_POLL_S)
        problems += [
            f"{camera}: {each['checkpoint']} was refused, and the old detectors run on until it "
            f"can: {each['detail']} (`oddframe rollback --camera {camera}` takes it back)"
            for each in view["deployed"]
            if each["status"] == "unavailable" and id in (None, each["checkpoint"])
        ]
        running = [
            each["name"] + " (shadow)" * each["shadow"]
            for each in view["detector_reports"]
            if each["status"] in ("running", "learning")
        ]
        print(f"{camera}: {', '.join(running) or 'nothing runs yet'}")
    if problems:
        raise UserError("\n".join(problems))


def _waiting(view: dict[str, Any], id: str | None) -> str:
    if not view["deployment_heard"]:
        return "inference has not taken it up yet; check that it runs"
    for each in view["deployed"]:
        if each["status"] == "loading" and id in (None, each["checkpoint"]):
            return f"{each['checkpoint']} does not run yet: {each['detail']}"
    return ""


@token.command()
def create(
    name: Name,
    admin: Annotated[bool, Option("--admin", help="May change everything.")] = False,
    review: Annotated[bool, Option("--review", help="A viewer who may give verdicts.")] = False,
    camera: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Repeat it, or list ids with commas.", show_default="all"),
    ] = None,
    server: Server = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Make a token, a read-only viewer by default, and print it this once."""
    request = {
        "name": name,
        "role": "admin" if admin else "viewer",
        "may_review": review,
        "cameras": _camera_ids(camera) if camera else None,
    }
    with _connect(server, config, data_dir) as client:
        made = client.call("POST", "/tokens", _NOT_THE_API, json=request)
    print(f"the {made['role']} token of {made['name']}; it is not shown again:", file=sys.stderr)
    print(made["token"])


@token.command("list")
def list_tokens(server: Server = None, config: Config = None, data_dir: DataDir = None) -> None:
    """Print each token's name, role, cameras, date and maker, with tabs between."""
    from oddframe.service.access.tokens import MAX_TOKENS

    with _connect(server, config, data_dir) as client:
        tokens = client.call("GET", "/tokens", _NOT_THE_API, params={"limit": MAX_TOKENS})["items"]
    for each in tokens:
        role = each["role"] + "+review" * (each["may_review"] and not each["admin"])
        cameras = ",".join(each["cameras"] or ["*"])
        print(each["name"], role, cameras, each["created_at"][:10], each["created_by"], sep="\t")
    if not tokens:
        print("there are no named tokens; `oddframe token create NAME` makes one", file=sys.stderr)


@token.command()
def revoke(
    name: Name, server: Server = None, config: Config = None, data_dir: DataDir = None
) -> None:
    """End a token, its cookies and its open websockets."""
    with _connect(server, config, data_dir) as client:
        missing = f"{client.url} has no token {name}; `oddframe token list` shows them"
        # A name of dots would otherwise be a step up the path.
        client.call("DELETE", f"/tokens/{quote(name, safe='').replace('.', '%2E')}", missing)
    print(f"revoked {name}", file=sys.stderr)
