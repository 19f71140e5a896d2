"""Whether a checkpoint can watch a camera, found out before it takes another's place."""

from pathlib import Path

from oddframe.models.backbones.backbone import Backbone
from oddframe.models.checkpoints.checkpoint import Manifest, check_servable, load_checkpoint
from oddframe.models.core.errors import UserError
from oddframe.models.detectors.catalogue import checkpoint_spec


def vet(folder: Path, backbone: Backbone | None = None) -> Manifest:
    """Raises `UserError` with the cause. Without `backbone`, it checks all that needs none."""
    try:
        checkpoint = load_checkpoint(folder)
        check_servable(folder.name, checkpoint.manifest)
        checkpoint_spec(folder.name, checkpoint).build(backbone).start(None)
    except UserError as error:
        named = folder.name in str(error)
        raise error if named else UserError(f"{folder.name} does not fit: {error}") from None
    # Its bytes are the user's, and whatever they break must not take a camera with it.
    except Exception as error:
        raise UserError(f"{folder.name} cannot be loaded ({error!r}). Train it again.") from None
    return checkpoint.manifest
