"""`oddframe train`, and `oddframe methods`, which lists what can be trained."""

import json
import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import DEFAULT_BACKBONE, DEFAULT_OBJECT_MODEL
from oddframe.models.detectors.normal.options import Measure, Options
from oddframe.models.training.normal.methods import normal_methods
from oddframe.service.cli.offline import BackboneOption, DeviceOption, ObjectModelOption

if TYPE_CHECKING:
    from oddframe.models.checkpoints.checkpoint import Checkpoint

MAX_STEPS, MAX_STRIDE = 10_000_000, 4
_PANEL = "Normal-only methods"


def train(
    method: Annotated[str, Argument(help="One that `oddframe methods` lists.")],
    dataset: Annotated[
        Path, Argument(help="A data set; or, to learn what is normal, just videos.")
    ],
    out: Annotated[Path, Option(help="The checkpoint folder to write.")],
    camera: Annotated[str | None, Option(help="Use only this camera's videos.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    backbone: BackboneOption = DEFAULT_BACKBONE,
    device: DeviceOption = "auto",
    object_model: ObjectModelOption = DEFAULT_OBJECT_MODEL,
    steps: Annotated[
        int | None,
        Option(min=0, max=MAX_STEPS, help="0 leaves it untrained.", rich_help_panel=_PANEL),
    ] = None,
    max_stride: Annotated[
        int,
        Option(
            min=1,
            max=MAX_STRIDE,
            help="Also train on every 2nd to Nth frame.",
            rich_help_panel=_PANEL,
        ),
    ] = 1,
    score: Annotated[
        Measure,
        Option(
            case_sensitive=False,
            help="The worst region's error, or the whole picture's PSNR.",
            rich_help_panel=_PANEL,
        ),
    ] = Measure.ERROR,
    refeed: Annotated[
        bool,
        Option("--refeed", help="Score after a second pass.", rich_help_panel=_PANEL),
    ] = False,
    variant: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="A method's own choice.", rich_help_panel=_PANEL),
    ] = None,
    adapt: Annotated[
        Path | None,
        Option(
            metavar="CHECKPOINT",
            help="AdaBN: move this checkpoint to the footage, in place of training.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
) -> None:
    """Train a detector on the train split."""
    from oddframe.models.checkpoints.checkpoint import check_destination, save_checkpoint
    from oddframe.models.datasets.reading import read_dataset, read_normal_footage
    from oddframe.models.datasets.video import select
    from oddframe.models.detectors.designs import DESIGNS
    from oddframe.models.training.overview import known_method
    from oddframe.models.training.run import TrainingRun

    method = known_method(method)
    pairs = [text.lower().partition("=") for text in variant or ()]
    chosen = tuple((name.strip(), value.strip()) for name, _, value in pairs)
    options = Options(steps, tuple(range(1, max_stride + 1)), score, refeed, chosen)
    extra = _words(options) + (["--adapt", adapt.resolve().name] if adapt else [])
    if extra and method not in normal_methods():
        raise UserError(f"{extra[0]} is not for {method}. `oddframe train --help` says for which.")
    if adapt and adapt.resolve() == out.resolve():
        raise UserError(f"--adapt would overwrite {adapt}. Give --out a new folder.")
    source = _to_adapt(adapt, method, options) if adapt else None

    every = (read_dataset if method in DESIGNS else read_normal_footage)(dataset)
    videos = select(every, "train", camera)
    if method in DESIGNS:
        own = {video.camera for video in videos}
        videos += [v for v in every if v.split == "val" and (camera is None or v.camera in own)]
    elif method != "scene" and len(views := sorted({video.camera for video in videos})) > 1:
        print(f"One network for {', '.join(views)}. --camera picks one.", file=sys.stderr)
    check_destination(out)
    # Last names only: a checkpoint is passed on, and should not tell where files lay.
    name = (dataset if dataset.is_dir() else dataset.parent).resolve().name
    words = ["oddframe", "train", method, name, "--out", out.resolve().name, "--seed", str(seed)]
    command = shlex.join(words + (["--camera", camera] if camera else []) + extra)
    run = TrainingRun(
        videos, f"{name}, {len(videos)} training videos", command, seed, backbone, device
    )
    if method == "scene":
        from oddframe.models.training.scene import train_scene

        checkpoint = train_scene(run, object_model)
    elif method in DESIGNS:
        from oddframe.models.training.events.train import train_events

        checkpoint = train_events(run, method)
    else:
        from oddframe.models.training.normal.train import adapt_normal, train_normal

        checkpoint = adapt_normal(run, source) if source else train_normal(run, method, options)
    save_checkpoint(out, checkpoint)
    for figure, value in checkpoint.manifest.metrics.items():
        print(f"{figure}: {value:.4g}", file=sys.stderr)
    following = ["evaluate", str(out), str(dataset)]
    if not any(video.split in ("test", "") for video in every):
        following = ["score", "VIDEO", "--detector", str(out)]
    print(f"Wrote {out}. Measure it: oddframe {shlex.join(following)}", file=sys.stderr)


def _words(options: Options) -> list[str]:
    words = [] if options.steps is None else ["--steps", str(options.steps)]
    words += ["--max-stride", str(options.strides[-1])] * (len(options.strides) > 1)
    words += ["--score", options.score] * (options.score is not Measure.ERROR)
    words += ["--refeed"] * options.refeed
    return words + [word for pair in options.variant for word in ("--variant", "=".join(pair))]


def _to_adapt(folder: Path, method: str, options: Options) -> "Checkpoint":
    from oddframe.models.checkpoints.checkpoint import load_checkpoint

    if words := _words(options):
        raise UserError(f"--adapt keeps the checkpoint's own options. Leave out {words[0]}.")
    checkpoint = load_checkpoint(folder)
    if checkpoint.manifest.method != method:
        raise UserError(
            f"{folder} holds {checkpoint.manifest.method}, not {method}. Give one of {method}."
        )
    return checkpoint


def methods(
    name: Annotated[
        str | None, Argument(metavar="[METHOD]", help="Describe this one in full.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """List the methods, with the labels that each needs, its delay and its cost."""
    from oddframe.models.training.overview import describe, known_method, method_names

    found = [describe(each) for each in ([known_method(name)] if name else method_names())]
    if as_json:
        print(json.dumps([asdict(each) for each in found]))
        return
    rows = [("method", "family", "labels", "delay", "CPU a camera")]
    for each in found:
        delay = "not live" if each.delay_s is None else f"{each.delay_s:g} s"
        cost = "not measured" if each.cores is None else f"{each.cores:.1%} of a core"
        rows.append((each.name, each.family, each.labels, delay, cost))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if not name:
        print(
            "\nDelay is beyond the 1.6 s of a clip. CPU is for a busy 360p camera on a Zen 5 core,"
            "\nwith decoding. Pick scene for normal footage, and cu-mcr for labelled events."
        )
        return
    (one,) = found
    print(f"\nSource: {one.source}\n\n{one.about}".rstrip())
    for variant, values in one.variants.items():
        print(f"\n--variant {variant}={'|'.join(values)} (default {values[0]})", end="")
    print(end="\n" * bool(one.variants))
