"""A model's files from the model hub, by way of its cache."""

import logging
from collections.abc import Sequence
from pathlib import Path

_TIMEOUT_S = 20


class HubError(Exception):
    """Its text names the kind of failure, and holds no address, which might hold a password."""


def download(model: str, files: Sequence[str]) -> Path:
    """The folder that holds `files`. What is cached is used without the network."""
    import huggingface_hub as hub

    # Its own handler would print each message a second time.
    logging.getLogger("huggingface_hub").handlers.clear()
    try:
        paths = [hub.try_to_load_from_cache(model, name) for name in files]
        if not all(isinstance(path, str) for path in paths):
            # A download retries for minutes before it admits that there is no network.
            hub.get_hf_file_metadata(hub.hf_hub_url(model, files[0]), timeout=_TIMEOUT_S)
            paths = [hub.hf_hub_download(model, name) for name in files]
    # The hub's errors share no base class, and every one has the same remedy.
    except Exception as error:
        raise HubError(type(error).__name__) from None
    return Path(str(paths[-1])).parent
