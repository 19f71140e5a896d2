"""The pretrained networks that methods train on top of. Scoring finds them in the checkpoint."""

from pathlib import Path
from typing import TYPE_CHECKING

from oddframe.models.errors import UserError
from oddframe.models.features.hub import HubError, download

if TYPE_CHECKING:
    from transformers import ResNetForImageClassification

RESNET = "microsoft/resnet-50"
FILES = ("config.json", "model.safetensors")


class PretrainedError(UserError):
    """A pretrained network cannot be had."""


def fetch(model: str) -> Path:
    """The folder of a hub model's `FILES`. What is cached is used without the network."""
    try:
        return download(model, FILES)
    except HubError as error:
        raise PretrainedError(
            f"This method needs {model}, which could not be downloaded ({error}). Run "
            f"`hf download {model} {' '.join(FILES)}` where there is a network, copy its cache "
            "folder here, and name that in HF_HOME."
        ) from None


def resnet50() -> "ResNetForImageClassification":
    """Frozen and in eval mode, which `train()` on a module that holds it would undo."""
    import torch
    from safetensors import SafetensorError
    from safetensors.torch import load_file
    from transformers import ResNetConfig, ResNetForImageClassification

    config, weights = (fetch(RESNET) / name for name in FILES)
    try:
        # With no storage, nothing is initialised only to be overwritten.
        with torch.device("meta"):
            network = ResNetForImageClassification(ResNetConfig.from_json_file(config))
        network.load_state_dict(load_file(weights), assign=True)
    except (SafetensorError, OSError, ValueError) as error:
        raise PretrainedError(
            f"{RESNET} cannot be read ({error}). Delete {weights.parents[2]} to download it again."
        ) from None
    network.requires_grad_(False).train(False)
    return network
