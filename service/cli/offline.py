"""`oddframe score` and `evaluate`: the live pipeline, on files."""

import csv
import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from typer import Argument, Exit, Option

from oddframe.models.core.errors import UserError, suggest
from oddframe.models.core.settings import (
    DEFAULT_BACKBONE,
    DEFAULT_DETECTORS,
    DEFAULT_OBJECT_MODEL,
    DEFAULT_PROMPTS,
    MAX_PROMPT_CHARS,
    MAX_PROMPTS,
    RULES,
    PipelineSettings,
)
from oddframe.service.runtime.spreadsheet import as_text

if TYPE_CHECKING:
    from oddframe.service.config.settings import Settings
    from oddframe.service.scoring import Alert, Score, Step

SCORE_COLUMNS = ("video", "detector", "start_s", "end_s", "score", "threshold", "label", "skipped")
ALERT_COLUMNS = ("video", "detector", "start_s", "end_s", "peak", "label")
OBJECT_COLUMNS = (
    "video",
    "time_s",
    "track",
    "class",
    "confidence",
    "left",
    "top",
    "right",
    "bottom",
)
EXPLAINED_COLUMNS = ("boxes", "reason")

BackboneOption = Annotated[
    str,
    Option(
        envvar="ODDFRAME_BACKBONE",
        help="X-CLIP: a model hub name or a folder. I3D: a .safetensors file, or a folder with "
        "rgb.safetensors and flow.safetensors.",
    ),
]
ObjectModelOption = Annotated[
    str,
    Option(
        envvar="ODDFRAME_OBJECT_MODEL",
        help="The object detector: a model hub name, a folder, an .onnx file, or none.",
    ),
]
DeviceOption = Annotated[
    str,
    Option(
        envvar="ODDFRAME_DEVICE", help="auto, cpu, cuda, cuda:N, or reference (fp32 torch, slow)."
    ),
]
PromptOption = Annotated[
    list[str] | None,
    Option("--prompt", help="A sentence for `prompts`, in place of the defaults. Repeatable."),
]


def score(
    videos: Annotated[list[str], Argument(help="Video files.", metavar="VIDEO...")],
    detector: Annotated[
        list[str] | None,
        Option(help="scene, events, prompts or a checkpoint. Repeatable; default: all three."),
    ] = None,
    prompt: PromptOption = None,
    alerts: Annotated[
        bool, Option("--alerts", help="Print the alerts that `serve` would have raised.")
    ] = False,
    objects: Annotated[
        bool, Option("--objects", help="Print the tracks of people, vehicles and other things.")
    ] = False,
    explain: Annotated[
        bool, Option("--explain", help="Add two columns: where (boxes) and why (reason).")
    ] = False,
    config: Annotated[
        Path | None,
        Option(help="Use a camera's settings from this file: zones, masks and all."),
    ] = None,
    camera: Annotated[str | None, Option(help="That camera's id, if the file has several.")] = None,
    start: Annotated[
        str | None,
        Option(
            metavar="TIME", help="When each video begins, for arming: 2026-05-04T03:10:00+02:00."
        ),
    ] = None,
    backbone: BackboneOption = DEFAULT_BACKBONE,
    object_model: ObjectModelOption = DEFAULT_OBJECT_MODEL,
    device: DeviceOption = "auto",
) -> None:
    """Score video files, and print CSV."""
    from oddframe.models.backbones.xclip_weights import BackboneError
    from oddframe.models.core.progress import track
    from oddframe.models.pipeline.engine import Engine
    from oddframe.models.video.files import VideoError, read_clips
    from oddframe.service.config.loading import load_settings
    from oddframe.service.scoring import step_of

    if objects and (alerts or explain or detector or prompt):
        raise UserError(
            "--objects prints only tracks. Leave out --alerts, --explain, --detector and --prompt."
        )
    if config is not None:
        site = load_settings(config, os.environ)
        settings = camera_settings(site, camera, detector, prompt)
        settings = replace(settings, shadow=()) if detector else settings
        backbone = site.backbone if backbone == DEFAULT_BACKBONE else backbone
        object_model = site.object_model if object_model == DEFAULT_OBJECT_MODEL else object_model
        device = site.device if device == "auto" else device
    elif camera is not None:
        raise UserError("--camera names a camera of a config file; add --config FILE.")
    else:
        settings = pipeline_settings(detector, prompt)
    settings = _started_at(settings, start)
    engine = Engine(backbone, device, object_model)
    if objects:
        settings = replace(settings, detectors=(), shadow=(), thresholds={}, track_closely=True)
    if settings.requires_objects:
        engine.load_object_detector()
    runners = engine.pipeline(settings).detectors.runners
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
    rows, failed = _alert_rows if alerts else _score_rows, False
    if objects:
        columns, rows = OBJECT_COLUMNS, _object_rows
    out.writerow(columns)
    # A bar would tear through rows that go to the same terminal.
    show_progress = sys.stderr.isatty() and (alerts or not sys.stdout.isatty())
    for video in videos:
        clips = read_clips(Path(video))
        try:
            results = engine.replay(settings, track(clips, video) if show_progress else clips)
            for step in map(step_of, results):
                out.writerows((as_text(video), *row)[: len(columns)] for row in rows(step))
                sys.stdout.flush()
        except VideoError as error:
            print(f"error: {error}", file=sys.stderr)
            failed = True
    raise Exit(int(failed))


def _started_at(settings: PipelineSettings, start: str | None) -> PipelineSettings:
    if start is None:
        if settings.arming.schedule and any(rule.only_armed for rule in settings.rules):
            print("warning: without --start TIME, the camera counts as armed", file=sys.stderr)
        return replace(settings, epoch_s=None)
    example = "write it like 2026-05-04T03:10:00+02:00"
    try:
        time = datetime.fromisoformat(start.strip().upper())
    except ValueError:
        raise UserError(f"--start: {start[:40]!r} is not a date and time; {example}") from None
    if not (time.tzinfo or settings.timezone):
        raise UserError(f"--start: the time has no zone, nor has the camera; {example}")
    if not 1970 < time.year < 9000:
        raise UserError(f"--start: no video is from the year {time.year}; {example}")
    zone = time.tzinfo or ZoneInfo(settings.timezone or "")
    return replace(settings, epoch_s=time.replace(tzinfo=zone).timestamp())


def _score_rows(step: "Step") -> Iterator[tuple[str, ...]]:
    for item in step.scores:
        yield (
            as_text(item.detector),
            *(f"{item.start_s:.3f}", f"{item.end_s:.3f}"),
            *(f"{item.score:.8f}", f"{item.threshold:.8f}"),
            as_text(item.label),
            str(item.skipped).lower(),
            *_explained(item),
        )


def _alert_rows(step: "Step") -> Iterator[tuple[str, ...]]:
    for item in step.alerts:
        if item.type == "closed":
            measures = (f"{item.opened_s:.3f}", f"{item.end_s:.3f}", f"{item.peak:.8f}")
            yield as_text(item.detector), *measures, as_text(item.label), *_explained(item)


def _object_rows(step: "Step") -> Iterator[tuple[str, ...]]:
    for item in step.tracks:
        measures = (f"{value:.4f}" for value in (item.confidence, *item.box))
        yield f"{item.time_s:.3f}", str(item.track), item.kind, *measures


def _explained(item: "Score | Alert") -> tuple[str, str]:
    boxes = [[round(float(side), 3) for side in box] for box in item.boxes]
    mark = " (unchecked)" if item.reason and item.unchecked else ""
    return json.dumps(boxes), as_text(item.reason + mark)


def evaluate(
    detector: Annotated[str, Argument(help="scene, events, prompts or a checkpoint.")],
    dataset: Annotated[Path, Argument(help="A data set: videos, frames or features.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    report: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write report.html here: curves, timelines and mistakes."),
    ] = None,
    camera: Annotated[
        str | None,
        Option(help="Only this camera's videos. Default: the checkpoint's, if it is there."),
    ] = None,
    prompt: PromptOption = None,
    backbone: BackboneOption = DEFAULT_BACKBONE,
    object_model: ObjectModelOption = DEFAULT_OBJECT_MODEL,
    device: DeviceOption = "auto",
) -> None:
    """Measure a detector on the test split, with the code that runs live.

    The figures, by their keys in --json, where `intervals` has their ranges:

    caught_share: incidents with any alert open during them, or within 2 s.
    false_alerts_per_hour: for each hour of normal footage; tampering is apart.
    delay_s: the median video time from an incident's start to its alert.
    frame_auc, frame_ap: ROC area (micro) and average precision of all frames.
    macro_auc: the mean of the videos' own ROC areas.
    video_auc: the ROC area of videos ranked by their highest score.
    false_alarm_rate: the share of normal videos' frames above 0.5.
    false_alarm_rate_at_threshold: the same at the detector's threshold.
    """
    from oddframe.models.datasets.reading import read_dataset
    from oddframe.models.datasets.video import select
    from oddframe.models.evaluation import measure, wording
    from oddframe.models.evaluation.measure import Subject
    from oddframe.models.pipeline.engine import Engine

    engine = Engine(backbone, device, object_model)
    subject = Subject(engine, pipeline_settings([detector], prompt))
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


def pipeline_settings(
    detectors: Sequence[str] | None, prompts: Sequence[str] | None
) -> PipelineSettings:
    chosen = tuple(dict.fromkeys(detectors or DEFAULT_DETECTORS))
    sentences = tuple(dict.fromkeys(prompt.strip() for prompt in prompts or DEFAULT_PROMPTS))
    if prompts and "prompts" not in chosen:
        raise UserError("--prompt is for the detector `prompts`, which is not among those chosen.")
    if len(sentences) > MAX_PROMPTS or not all(0 < len(s) <= MAX_PROMPT_CHARS for s in sentences):
        raise UserError(
            f"Give at most {MAX_PROMPTS} prompts, of 1 to {MAX_PROMPT_CHARS} characters."
        )
    return PipelineSettings(chosen, sentences)


def camera_settings(
    site: "Settings", id: str | None, detectors: Sequence[str] | None, prompts: Sequence[str] | None
) -> PipelineSettings:
    """One camera's, but for the detectors and prompts given. Its source is not opened."""

    if not site.cameras:
        raise UserError("The config file has no cameras. Add one under `cameras:`.")
    if id is None and len(site.cameras) > 1:
        raise UserError(f"Choose with --camera: {', '.join(site.cameras)}.")
    if id is not None and id not in site.cameras:
        raise UserError(f"The config file has no camera {id}; {suggest(id, site.cameras)}")
    own = site.cameras[id or next(iter(site.cameras))].pipeline_settings()
    # As in `thresholds`, the camera's checkpoints go by their last names.
    folders = {Path(detector).name: detector for detector in own.detectors}
    named = [folders.get(detector, detector) for detector in detectors or own.detectors]
    chosen = pipeline_settings(named, prompts)
    # A camera's rules always run, so naming only them leaves out the rest.
    kept = tuple(each for each in chosen.detectors if not (each == RULES and own.rules))
    return replace(own, detectors=kept, prompts=chosen.prompts if prompts else own.prompts)
