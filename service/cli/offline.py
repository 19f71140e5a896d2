"""Options that `score`, `train` and `evaluate` share."""

from collections.abc import Sequence
from typing import Annotated

import typer

from oddframe.models.errors import UserError
from oddframe.models.settings import (
    BUILT_IN_DETECTORS,
    DEFAULT_PROMPTS,
    MAX_PROMPT_CHARS,
    MAX_PROMPTS,
    WatchSettings,
)

BackboneOption = Annotated[
    str, typer.Option(envvar="ODDFRAME_BACKBONE", help="X-CLIP: a model hub name or a folder.")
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


def watch_settings(detectors: Sequence[str] | None, prompts: Sequence[str] | None) -> WatchSettings:
    chosen = tuple(dict.fromkeys(detectors or BUILT_IN_DETECTORS))
    sentences = tuple(dict.fromkeys(prompt.strip() for prompt in prompts or DEFAULT_PROMPTS))
    if prompts and "prompts" not in chosen:
        raise UserError("--prompt is for the detector `prompts`, which is not among those chosen.")
    if len(sentences) > MAX_PROMPTS or not all(0 < len(s) <= MAX_PROMPT_CHARS for s in sentences):
        raise UserError(
            f"Give at most {MAX_PROMPTS} prompts, of 1 to {MAX_PROMPT_CHARS} characters."
        )
    return WatchSettings(chosen, sentences)
