"""`oddframe evaluate`: one detector against a data set's test split."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import DEFAULT_BACKBONE
from oddframe.service.cli.offline import BackboneOption, DeviceOption, PromptOption, watch_settings


def evaluate(
    detector: Annotated[str, typer.Argument(help="scene, events, prompts or a checkpoint.")],
    dataset: Annotated[Path, typer.Argument(help="A data set: videos, frames or features.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write report.html here: curves, timelines and mistakes."),
    ] = None,
    camera: Annotated[
        str | None,
        typer.Option(help="Only this camera's videos. Default: the checkpoint's, if it is there."),
    ] = None,
    prompt: PromptOption = None,
    backbone: BackboneOption = DEFAULT_BACKBONE,
    device: DeviceOption = "auto",
) -> None:
    """Measure a detector on the test split, with the code that runs live."""
    from oddframe.models.datasets.reading import read_dataset
    from oddframe.models.datasets.video import select
    from oddframe.models.evaluation import measure, wording
    from oddframe.models.evaluation.measure import Subject
    from oddframe.models.pipeline.engine import Engine

    subject = Subject(Engine(backbone, device), watch_settings([detector], prompt))
    videos = select(read_dataset(dataset), "test", camera)
    own = subject.manifest.camera if subject.manifest else None
    if camera is None and own and own in {video.camera for video in videos}:
        print(f"Using the videos of the checkpoint's camera, {own}.", file=sys.stderr)
        videos = select(videos, "test", own)
    subject.check_fits(videos)
    if report:
        _check_writable(report)
    name = (dataset if dataset.is_dir() else dataset.parent).resolve().name
    evaluation = measure.evaluate(subject, videos, name)
    for warning in evaluation.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(json.dumps(evaluation.as_json()) if as_json else wording.table(evaluation), flush=True)
    if report:
        from oddframe.models.evaluation.report import write_report

        print(f"Wrote {write_report(evaluation, report)}.", file=sys.stderr)


def _check_writable(folder: Path) -> None:
    """Before the scoring, which may take hours."""
    if not folder.exists():
        folder.mkdir(parents=True)
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"{folder} is not a folder that can be written. Give --report another.")
