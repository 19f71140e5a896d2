"""A model's files from the model hub, by way of its cache."""

import logging
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from oddframe.models.core.errors import UserError

_TIMEOUT_S = 20
PRETRAINED_FILES = ("config.json", "model.safetensors")


class HubModel(NamedTuple):
    """The commit that the figures were measured with, and the files that are read."""

    revision: str
    files: tuple[str, ...] = PRETRAINED_FILES


# All that oddframe downloads by itself, and so all that `oddframe models` gathers. A model that
# the user names follows its main.
MODELS = {
    "microsoft/xclip-base-patch32": HubModel(
        "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963",
        ("config.json", "tokenizer.json", "model.safetensors"),
    ),
    "facebook/detr-resnet-50": HubModel("1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"),
    "microsoft/resnet-50": HubModel("34c2154c194f829b11125337b98c8f5f9965ff19"),
    "google/siglip2-base-patch16-224": HubModel(
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2", ("tokenizer.json", "model.safetensors")
    ),
}
OFFLINE_REMEDY = "With no internet, set HF_HOME to a folder that `oddframe models` filled"


class HubError(Exception):
    """A failed download. Its text holds no address, which might hold a password."""


def is_model_name(source: str) -> bool:
    """Whether it is spelled as the hub's `owner/name`."""
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", source))


def download(model: str, files: Sequence[str]) -> Path:
    """The folder that holds `files`. What is cached is used without the network."""
    import huggingface_hub as hub

    # Its own handler would print each message a second time.
    logging.getLogger("huggingface_hub").handlers.clear()
    revision = MODELS[model].revision if model in MODELS else None
    try:
        paths = [hub.try_to_load_from_cache(model, name, revision=revision) for name in files]
        if not all(isinstance(path, str) for path in paths):
            # A download retries for minutes before it admits that there is no network.
            url = hub.hf_hub_url(model, files[0], revision=revision)
            hub.get_hf_file_metadata(url, timeout=_TIMEOUT_S)
            paths = [hub.hf_hub_download(model, name, revision=revision) for name in files]
    # The hub's errors share no base class, and every one has the same remedy.
    except Exception as error:
        raise HubError(type(error).__name__) from None
    return Path(str(paths[-1])).parent


class PretrainedError(UserError):
    """A pretrained network cannot be had."""


def fetch(model: str) -> Path:
    """The folder of a hub model's `PRETRAINED_FILES`."""
    try:
        return download(model, PRETRAINED_FILES)
    except HubError as error:
        raise PretrainedError(
            f"This method needs {model}, which could not be downloaded ({error}). {OFFLINE_REMEDY}."
        ) from None


def copy_cached(path: Path, home: Path) -> int:
    """Copies the downloaded model that `path` is part of to `home`, and returns its bytes.

    `home` can then be HF_HOME. It has no links, which a USB stick's file system would lose.
    """
    snapshot = next(each for each in (path, *path.parents) if each.parent.name == "snapshots")
    model = snapshot.parents[1]
    files = [each for each in (*snapshot.rglob("*"), *model.glob("refs/*")) if each.is_file()]
    for file in files:
        copy = home / "hub" / file.relative_to(model.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        # The hub's client takes any file of the right name for a whole one.
        draft = copy.with_name(f".{copy.name}.tmp")
        try:
            shutil.copyfile(file, draft)
            draft.replace(copy)
        finally:
            draft.unlink(missing_ok=True)
    return sum(file.stat().st_size for file in files)
