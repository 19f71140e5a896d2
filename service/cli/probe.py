"""`oddframe probe`: why a camera fails, or what it sends."""

from typing import Annotated

import typer

from oddframe.models.errors import UserError
from oddframe.service.ingest.source import parse_source

_FULL_HD = 1920 * 1080
_SLOW_FPS = 4.5


def probe(
    source: Annotated[str, typer.Argument(help="An RTSP or HTTP URL, a device or a file.")],
    username: Annotated[
        str | None, typer.Option(envvar="ODDFRAME_CAMERA_USERNAME", help="The camera's user.")
    ] = None,
    password: Annotated[
        str | None,
        typer.Option(
            envvar="ODDFRAME_CAMERA_PASSWORD",
            help="Exactly as it is, with no percent-encoding. Other users of this machine can "
            "read an option, so prefer the variable.",
        ),
    ] = None,
) -> None:
    """Try a camera once, and say what it sends or why it fails."""
    # FFmpeg and OpenCV take a moment to load, which --help should not wait for.
    from oddframe.service.ingest.connection import Patience
    from oddframe.service.ingest.survey import survey

    parsed = parse_source(source, username, password)
    try:
        found = survey(parsed, Patience())
    except UserError as error:
        raise UserError(f"{parsed}: {error}") from None

    (width, height), (scored_width, scored_height) = found.size, found.scored_size
    rate = "a single frame" if found.fps is None else f"{found.fps:.3g} fps"
    typer.echo(f"{parsed} works")
    typer.echo(f"  codec        {found.codec}")
    typer.echo(f"  size         {width}x{height}, scored at {scored_width}x{scored_height}")
    typer.echo(f"  rate         {rate}")
    typer.echo(f"  first frame  after {found.first_frame_s:.1f} s")
    if found.damaged_frames:
        typer.echo(f"Damaged frames: {found.damaged_frames}. Check the camera's network link.")
    if width * height >= _FULL_HD and parsed.kind == "rtsp":
        typer.echo("The camera's sub-stream, at about 640x360, would cost far less to decode.")
    if found.fps is not None and found.fps < _SLOW_FPS:
        typer.echo("Fast motion is lost at this rate. Set the camera to 10 fps if it allows.")
