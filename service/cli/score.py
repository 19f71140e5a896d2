"""`oddframe score`: the live pipeline, on files."""

import csv
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import DEFAULT_BACKBONE, DEFAULT_DETECTORS
from oddframe.service.cli.offline import (
    BackboneOption,
    DeviceOption,
    PromptOption,
    camera_settings,
    watch_settings,
)

if TYPE_CHECKING:
    from oddframe.models.alerting.incidents import Incident
    from oddframe.models.detectors.base import Score
    from oddframe.models.pipeline.camera import Result

SCORE_COLUMNS = ("video", "detector", "start_s", "end_s", "score", "threshold", "label", "skipped")
ALERT_COLUMNS = ("video", "detector", "start_s", "end_s", "peak", "label")
EXPLAINED_COLUMNS = ("boxes", "reason")


def score(
    videos: Annotated[list[str], typer.Argument(help="Video files.", metavar="VIDEO...")],
    detector: Annotated[
        list[str] | None,
        typer.Option(
            help="scene, events, prompts or a checkpoint. Repeatable; default: all three."
        ),
    ] = None,
    prompt: PromptOption = None,
    alerts: Annotated[
        bool, typer.Option("--alerts", help="Print the alerts that `serve` would have raised.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add two columns: where (boxes) and why (reason).")
    ] = False,
    config: Annotated[
        Path | None,
        typer.Option(help="Use a camera's settings from this file: zones, masks and all."),
    ] = None,
    camera: Annotated[
        str | None, typer.Option(help="That camera's id, if the file has several.")
    ] = None,
    backbone: BackboneOption = DEFAULT_BACKBONE,
    device: DeviceOption = "auto",
) -> None:
    """Score video files, and print CSV."""
    from dataclasses import replace

    from oddframe.models.backbones.xclip_weights import BackboneError
    from oddframe.models.core.progress import track
    from oddframe.models.pipeline.engine import Engine
    from oddframe.models.video.files import VideoError, read_clips
    from oddframe.service.config.loading import load_settings

    if config is not None:
        site = load_settings(config, os.environ)
        settings = camera_settings(site, camera, detector, prompt)
        settings = replace(settings, shadow=()) if detector else settings
        backbone = site.backbone if backbone == DEFAULT_BACKBONE else backbone
        device = site.device if device == "auto" else device
    elif camera is not None:
        raise UserError("--camera names a camera of a config file; add --config FILE.")
    else:
        settings = watch_settings(detector, prompt)
    engine = Engine(backbone, device)
    runners = engine.watch(settings).detectors.runners
    if any(runner.spec.needs_backbone for runner in runners):
        try:
            engine.load_backbone()
        except BackboneError as error:
            if detector or prompt or settings.detectors != DEFAULT_DETECTORS:
                raise
            print(f"warning: {error}", file=sys.stderr)
            specs = [runner.spec for runner in runners if not runner.shadow]
            without = tuple(spec.name for spec in specs if not spec.needs_backbone)
            settings = replace(settings, detectors=without, shadow=())
    out = csv.writer(sys.stdout, lineterminator="\n")
    columns = (ALERT_COLUMNS if alerts else SCORE_COLUMNS) + (EXPLAINED_COLUMNS if explain else ())
    out.writerow(columns)
    rows, failed = _alert_rows if alerts else _score_rows, False
    # A bar would tear through rows that go to the same terminal.
    show_progress = sys.stderr.isatty() and (alerts or not sys.stdout.isatty())
    for video in videos:
        clips = read_clips(Path(video))
        try:
            for result in engine.replay(settings, track(clips, video) if show_progress else clips):
                out.writerows((_as_text(video), *row)[: len(columns)] for row in rows(result))
                sys.stdout.flush()
        except VideoError as error:
            print(f"error: {error}", file=sys.stderr)
            failed = True
    raise typer.Exit(int(failed))


def _score_rows(result: "Result") -> Iterator[tuple[str, ...]]:
    for name, item in result.scores:
        times = (f"{item.span.start_s:.3f}", f"{item.span.end_s:.3f}")
        levels = (f"{item.value:.8f}", f"{item.threshold:.8f}")
        yield (
            _as_text(name),
            *times,
            *levels,
            _as_text(item.label),
            str(item.skipped).lower(),
            *_explained(item),
        )


def _alert_rows(result: "Result") -> Iterator[tuple[str, ...]]:
    for item in (change.incident for change in result.changes if change.type == "closed"):
        times = (f"{item.opened_s:.3f}", f"{max(item.end_s, item.opened_s):.3f}")
        yield (
            _as_text(item.detector),
            *times,
            f"{item.peak:.8f}",
            _as_text(item.label),
            *_explained(item),
        )


def _explained(item: "Score | Incident") -> tuple[str, str]:
    boxes = [[round(float(side), 3) for side in box] for box in item.boxes]
    return json.dumps(boxes), _as_text(item.reason)


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
