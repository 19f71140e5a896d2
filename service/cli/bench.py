"""`oddframe bench`."""

import json
import math
import os
import signal
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import DEFAULT_BACKBONE, DEFAULT_OBJECT_MODEL, NO_OBJECT_MODEL
from oddframe.service.cli.offline import BackboneOption, DeviceOption, ObjectModelOption

_BUSY_S = 20.0
_WEEK_S = 7 * 24 * 3600


def bench(
    videos: Annotated[
        list[Path] | None,
        Argument(
            metavar="[VIDEO]...",
            help="Footage like your cameras'. Two minutes are used. Default: generated footage.",
            show_default=False,
            readable=False,
        ),
    ] = None,
    cameras: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Run one trial of this many, with no torch baseline."),
    ] = None,
    seconds: Annotated[
        float | None,
        Option(
            min=2,
            max=_WEEK_S,
            help="How long each trial measures.",
            show_default="20; with --activity, long enough for a still camera's periodic look",
        ),
    ] = None,
    activity: Annotated[
        float,
        Option(
            min=0,
            max=1,
            help="The share of the time that a camera is busy. 0 also measures bare decoding.",
        ),
    ] = 1,
    detector: Annotated[
        list[Path] | None,
        Option(metavar="CHECKPOINT", help="Run this beside the defaults. Repeatable."),
    ] = None,
    config: Annotated[
        Path | None,
        Option(help="Give the cameras this file's rules, a camera's each in turn, and arm them."),
    ] = None,
    baseline: Annotated[
        bool, Option(help="Also measure OpenCV with eager fp32 torch, and `motion` if it is here.")
    ] = True,
    as_object: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    backbone: BackboneOption = DEFAULT_BACKBONE,
    object_model: ObjectModelOption = DEFAULT_OBJECT_MODEL,
    device: DeviceOption = "auto",
    hwaccel: Annotated[
        str, Option(envvar="ODDFRAME_HWACCEL", help="Hardware decoding, as for `serve`.")
    ] = "off",
) -> None:
    """Find how many cameras this machine sustains, and where the CPU goes. Takes some minutes."""
    from oddframe.models.core.parallel import CORES
    from oddframe.models.detectors.vetting import vet
    from oddframe.service.bench.cameras import find_mediamtx
    from oddframe.service.bench.footage import reel
    from oddframe.service.bench.motion import find_motion
    from oddframe.service.bench.report import STILL_CYCLE_S, Report, as_json, as_text, trial_line
    from oddframe.service.bench.run import SMALL_CAMERAS, Bench
    from oddframe.service.config.settings import MAX_CAMERAS

    if cameras and cameras > MAX_CAMERAS:
        raise UserError(f"--cameras is {cameras}; one process takes up to {MAX_CAMERAS}")
    if seconds is None:
        seconds = _BUSY_S if activity == 1 else STILL_CYCLE_S
    if math.isnan(seconds + activity):
        raise UserError("--seconds and --activity must be numbers, not nan")
    checkpoints = [folder.expanduser().resolve() for folder in detector or ()]
    for folder in checkpoints:
        vet(folder)
    rules = _rules_in(config) if config else []
    if rules and object_model == NO_OBJECT_MODEL:
        raise UserError("rules need objects; leave --object-model none out")
    # Unwinding stops the child processes, as it does after Ctrl-C.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    videos = videos or []
    run = Bench(
        "oddframe.service.cli.metered",
        reel(videos, float(activity)),
        find_mediamtx(),
        seconds,
        {
            "ODDFRAME_BACKBONE": backbone,
            "ODDFRAME_OBJECT_MODEL": object_model,
            "ODDFRAME_DEVICE": device,
            "ODDFRAME_HWACCEL": hwaccel,
            "ODDFRAME_PROCESSES": os.environ.get("ODDFRAME_PROCESSES", "auto"),
        },
        lambda subject, trial: echo(trial_line(subject, trial), err=True),
        checkpoints,
        rules,
        rest=activity < 1,
    )
    echo("Running trials. Other work on this machine lowers the result.", err=True)
    if cameras:
        small = run.small_trial() if cameras > SMALL_CAMERAS else None
        trials = [run.trial(cameras)]
    else:
        small = run.small_trial()
        trials = run.search(small)
    rtsp = run.mediamtx is not None
    report = Report(CORES, len(videos), rtsp, activity, bool(cameras), trials, small)
    names = dict.fromkeys(name for each in rules for name in each["rules"])
    report = replace(report, checkpoints=[each.name for each in checkpoints], rules=list(names))
    if activity == 0:
        report = replace(report, bare_decoding_cores=run.bare_decoding_cores(report.shown.cameras))
    # The trials so far took minutes, and are worth printing without a peer.
    if baseline and rtsp and (motion := find_motion()):
        try:
            cores = run.motion_cores(motion, report.shown.cameras)
            report = replace(report, motion_cores_per_camera=cores)
        except UserError as error:
            report = replace(report, motion_skipped=str(error))
    if baseline and not cameras:
        try:
            report = replace(report, baseline=run.baseline_search())
        except UserError as error:
            report = replace(report, baseline_skipped=str(error))
    echo(json.dumps(as_json(report)) if as_object else as_text(report))


def _rules_in(config: Path) -> list[dict[str, Any]]:
    from oddframe.service.config.loading import load_settings

    cameras = load_settings(config, os.environ, {"role": "all"}).cameras.values()
    if not any(camera.rules for camera in cameras):
        raise UserError(f"{config} has no camera with `rules:`; leave --config out")
    return [each.model_dump(mode="json", include={"zones", "lines", "rules"}) for each in cameras]
