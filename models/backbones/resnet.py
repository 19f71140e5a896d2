"""The pretrained ResNet-50 that methods train on top of. Scoring finds it in the checkpoint."""

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from oddframe.models.backbones.hub import PRETRAINED_FILES, PretrainedError, fetch

RESNET = "microsoft/resnet-50"


def resnet50() -> nn.Module:
    """Frozen and in eval mode, which `train()` on a module that holds it would undo."""
    from transformers import ResNetConfig, ResNetForImageClassification

    config, weights = (fetch(RESNET) / name for name in PRETRAINED_FILES)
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
