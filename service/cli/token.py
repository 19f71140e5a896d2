"""`oddframe token`."""

import sys
from contextlib import closing
from typing import Annotated
from urllib.parse import quote

from typer import Argument, Option, Typer

from oddframe.service.cli.deploy import Config, DataDir, Server, camera_ids

token = Typer(no_args_is_help=True, help="Make, list and revoke a running service's tokens.")

Name = Annotated[str, Argument(help="Who or what holds it. The audit log shows this.")]

_NOT_THE_API = "that address keeps no tokens; give --server the address of the API role"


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
    from oddframe.service.cli.client import Client

    request = {
        "name": name,
        "role": "admin" if admin else "viewer",
        "may_review": review,
        "cameras": camera_ids(camera) if camera else None,
    }
    with closing(Client(server, config, data_dir)) as client:
        made = client.call("POST", "/tokens", _NOT_THE_API, json=request)
    print(f"the {made['role']} token of {made['name']}; it is not shown again:", file=sys.stderr)
    print(made["token"])


@token.command("list")
def list_tokens(server: Server = None, config: Config = None, data_dir: DataDir = None) -> None:
    """Print each token's name, role, cameras, date and maker, with tabs between."""
    from oddframe.service.access.tokens import MAX_TOKENS
    from oddframe.service.cli.client import Client

    with closing(Client(server, config, data_dir)) as client:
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
    from oddframe.service.cli.client import Client

    with closing(Client(server, config, data_dir)) as client:
        missing = f"{client.url} has no token {name}; `oddframe token list` shows them"
        # A name of dots would otherwise be a step up the path.
        client.call("DELETE", f"/tokens/{quote(name, safe='').replace('.', '%2E')}", missing)
    print(f"revoked {name}", file=sys.stderr)
