"""`oddframe probe`: why a camera fails, or what it sends."""

from typing import Annotated

import typer

from oddframe.models.core.errors import UserError
from oddframe.service.config.source import parse_source, tls_server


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
    from oddframe.service.ingest.connection import Timeouts
    from oddframe.service.ingest.probe import probe_source
    from oddframe.service.ingest.tls import CertificatePins

    parsed = parse_source(source, username, password)
    patience, pins = Timeouts(), CertificatePins({})
    try:
        found = probe_source(parsed, patience, longest_s=patience.keyframe_s, pins=pins)
    except UserError as error:
        raise UserError(f"{parsed}: {error}") from None

    (width, height), (scored_width, scored_height) = found.size, found.scored_size
    rate = "a single frame" if found.fps is None else f"{found.fps:.3g} fps"
    typer.echo(f"{parsed} works")
    typer.echo(f"  codec        {found.codec}")
    typer.echo(f"  size         {width}x{height}, scored at {scored_width}x{scored_height}")
    typer.echo(f"  rate         {rate}")
    typer.echo(f"  keyframes    {found.keyframe_gap} apart")
    typer.echo(f"  first frame  after {found.first_frame_s:.1f} s")
    if fingerprint := pins.of(tls_server(parsed.display)):
        typer.echo(f"  certificate  {fingerprint}")
    for advice in found.advice(parsed):
        typer.echo(advice)
