"""`oddframe models`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import DEFAULT_SEARCH_MODEL
from oddframe.service.cli.data import Config


def models(
    folder: Annotated[Path, Argument(help="Where to put them. It may hold an earlier set.")],
    config: Config = None,
) -> None:
    """Gather the models, and any that the config names, for a site with no internet."""
    from oddframe.models.backbones.hub import MODELS, HubError, copy_cached, download, is_model_name
    from oddframe.models.backbones.object_detector import find_model
    from oddframe.models.backbones.xclip_weights import find_weights
    from oddframe.service.config.loading import load_plain_settings

    settings = load_plain_settings(config, os.environ, {})
    folder.mkdir(parents=True, exist_ok=True)
    found = {}
    for name, model in MODELS.items():
        # It is larger than the others together.
        if name == DEFAULT_SEARCH_MODEL != settings.search_model:
            continue
        try:
            found[name] = download(name, model.files)
        except HubError as error:
            raise UserError(
                f"{name} could not be downloaded ({error}); run this where huggingface.co answers"
            ) from None
    for name, find in (
        (settings.backbone, lambda name: find_weights(name).folder),
        (settings.object_model, find_model),
    ):
        if Path(name).expanduser().exists():
            print(f"Left out {name}, which is on this disk. Copy it yourself.", file=sys.stderr)
        elif is_model_name(name) and name not in found:
            found[name] = find(name)
    for name, path in found.items():
        print(f"{name}: {copy_cached(path, folder) / 1e6:.0f} MB", file=sys.stderr)
    print(f"Copy {folder} to the site, and set HF_HOME to its path there.", file=sys.stderr)
