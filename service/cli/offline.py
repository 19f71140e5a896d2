"""Options that `score`, `train` and `evaluate` share."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import (
    DEFAULT_DETECTORS,
    DEFAULT_PROMPTS,
    MAX_PROMPT_CHARS,
    MAX_PROMPTS,
    PipelineSettings,
)

if TYPE_CHECKING:
    from oddframe.service.config.settings import Settings

BackboneOption = Annotated[
    str,
    typer.Option(
        envvar="ODDFRAME_BACKBONE",
        help="X-CLIP: a model hub name or a folder. I3D: a .safetensors file, or a folder with "
        "rgb.safetensors and flow.safetensors.",
    ),
]
DeviceOption = Annotated[
    str,
    typer.Option(
        envvar="ODDFRAME_DEVICE", help="auto, cpu, cuda, cuda:N, or reference (fp32 torch, slow)."
    ),
]
PromptOption = Annotated[
    list[str] | None,
    typer.Option(
        "--prompt", help="A sentence for `prompts`, in place of the defaults. Repeatable."
    ),
]


def watch_settings(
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
    from oddframe.service.config.camera import suggest

    if not site.cameras:
        raise UserError("The config file has no cameras. Add one under `cameras:`.")
    if id is None and len(site.cameras) > 1:
        raise UserError(f"Choose with --camera: {', '.join(site.cameras)}.")
    if id is not None and id not in site.cameras:
        raise UserError(f"The config file has no camera {id}; {suggest(id, site.cameras)}")
    own = site.cameras[id or next(iter(site.cameras))].watch_settings()
    # As in `thresholds`, the camera's checkpoints go by their last names.
    folders = {Path(detector).name: detector for detector in own.detectors}
    named = [folders.get(detector, detector) for detector in detectors or own.detectors]
    chosen = watch_settings(named, prompts)
    return replace(
        own, detectors=chosen.detectors, prompts=chosen.prompts if prompts else own.prompts
    )
