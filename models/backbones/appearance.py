"""What things look like, in SigLIP 2's space, on the CPU.

A cosine says little by itself: a blurred car is far from every sentence, and a sharp one near to
all that name a vehicle. So each picture has a `baseline`, from its cosine to the best of some
everyday descriptions, and a sentence counts by its lead over that. A white car then loses "a red
car" to "a white car", and "a forklift" to "a car". `benchmarks/appearance.py` measures it.
"""

from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from safetensors import SafetensorError

from oddframe.models.backbones import siglip_graph
from oddframe.models.backbones.hub import MODELS, OFFLINE_REMEDY, HubError, download
from oddframe.models.backbones.onnx_runtime import cached_session, weight_levels
from oddframe.models.backbones.siglip_graph import SIDE, to_patches, to_tokens
from oddframe.models.backbones.tensors import Tensors
from oddframe.models.backbones.xclip_weights import cache_folder
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import DEFAULT_SEARCH_MODEL, NO_SEARCH_MODEL
from oddframe.models.core.types import Box, Floats
from oddframe.models.video.jpeg import Picture, decode_image

# Raise this whenever a graph changes: it names the cached files.
GRAPH_VERSION = 1
FILES = MODELS[DEFAULT_SEARCH_MODEL].files
# Tells this training from any other, for which the rule of what matches would not hold.
_LOGIT_BIAS = -16.771725
_MARGIN = 1.15
# With all of it, every red car would tie at 0 for "a red car".
_BASELINE_SHARE = 0.75
_COLOURS = ("white", "black", "grey", "red", "blue", "green", "yellow", "brown")
_EVERYDAY = (
    *("a person", "a man", "a woman", "a car", "a van", "a truck", "a bus", "a motorcycle"),
    *("a bicycle", "a bag", "an animal", "something blurry"),
    *(f"a {colour} {vehicle}" for vehicle in ("car", "van") for colour in _COLOURS),
    *(f"a person in {colour} clothes" for colour in _COLOURS),
)


class SearchModelError(UserError):
    """SigLIP 2 cannot be loaded."""

    def __init__(self, problem: str) -> None:
        super().__init__(
            f"The model that searches things by their look {problem}. Or copy {', '.join(FILES)} "
            f"from https://huggingface.co/{DEFAULT_SEARCH_MODEL} into a folder, and name that as "
            f"`search_model:` in the config; `{NO_SEARCH_MODEL}` there turns it off."
        )


def find_search_model(source: str) -> Tensors:
    """`source` is the default's name, or a folder with its files."""
    try:
        default = source == DEFAULT_SEARCH_MODEL
        weights = Tensors(download(source, FILES) if default else Path(source).expanduser())
        if missing := [name for name in FILES if not (weights.folder / name).is_file()]:
            raise SearchModelError(f"lacks {', '.join(missing)} in {source}. Add what is missing")
        if not np.allclose(weights["logit_bias"], _LOGIT_BIAS):
            raise SearchModelError(f"must be {DEFAULT_SEARCH_MODEL}. Take {source} out")
    except HubError as error:
        raise SearchModelError(f"could not be downloaded ({error}). {OFFLINE_REMEDY}") from None
    except (SafetensorError, OSError) as error:
        raise SearchModelError(f"cannot be read from {source} ({error}). Check it") from None
    return weights


class AppearanceModel:
    """Gives unit vectors. The text tower takes memory only from the first search on."""

    def __init__(self, source: str = DEFAULT_SEARCH_MODEL) -> None:
        self._weights = find_search_model(source)
        self._everyday = np.stack([self.sentence(each) for each in _EVERYDAY])
        del self._text
        siglip_graph.tokenizer.cache_clear()
        self._pictures = self._open("picture")

    def thing(self, jpeg: bytes, box: Box) -> tuple[Floats, float]:
        """The vector of what is in the box, and its baseline."""
        if (picture := decode_image(jpeg)) is None:
            raise UserError("The picture of a thing is damaged.")
        # The square keeps its shape, and the stretched box leaves out its neighbours.
        cuts = [cut_thing(picture, box, square=square) for square in (True, False)]
        vector = np.sum([_run(self._pictures, to_patches(cut)) for cut in cuts], 0)
        vector /= np.linalg.norm(vector)
        return vector, _BASELINE_SHARE * float((self._everyday @ vector).max())

    def sentence(self, text: str) -> Floats:
        return _run(self._text, to_tokens(self._weights, f"a photo of {text.rstrip('.')}."))

    @cached_property
    def _text(self) -> onnxruntime.InferenceSession:
        return self._open("text")

    def _open(self, tower: str) -> onnxruntime.InferenceSession:
        levels = weight_levels()
        path = cache_folder() / f"siglip2-{tower}-w{levels}-v{GRAPH_VERSION}.onnx"
        builder = siglip_graph.__name__
        return cached_session("search model", path, builder, self._weights.folder, levels)


def cut_thing(picture: Picture, box: Box, *, square: bool) -> Picture:
    """The model's input, RGB `(224, 224, 3)`: a square round the box, or the box stretched."""
    corners = np.reshape(box, (2, 2)) * picture.shape[1::-1]
    middle, reach = corners.mean(0), np.maximum(_MARGIN * (corners[1] - corners[0]) / 2, 1)
    if square:
        reach = reach.max()
    left, top = np.maximum(middle - reach, 0).astype(int)
    right, bottom = np.ceil(middle + reach).astype(int)
    part = picture[top:bottom, left:right, ::-1]
    return cv2.resize(part, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def _run(session: onnxruntime.InferenceSession, given: Picture) -> Floats:
    vector = session.run(None, {session.get_inputs()[0].name: given})[0].ravel()
    return np.asarray(vector / np.linalg.norm(vector), np.float32)
