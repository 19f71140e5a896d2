"""One copy of the networks for all processes: the first holds it, and the others call it.

A network gives up the GIL while it runs, so one process can fill every core with them. A GPU gets
one context and one copy of the weights. What crosses is the network's input, never a whole clip.
"""

import uuid
from collections.abc import Callable, Sequence
from threading import Lock
from types import NoneType
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from oddframe.models.backbones.backbone import Backbone
from oddframe.models.backbones.object_detector import Guesses, ObjectDetector
from oddframe.models.core.errors import UserError
from oddframe.models.pipeline.engine import Engine
from oddframe.service.bus.link import Link, Methods

_Network = Backbone | ObjectDetector
_REPLACED = "A network has failed in another process, and is being loaded again."


class HostEngine(Engine):
    """The first process's engine, which also runs the networks for the others."""

    def __init__(self, backbone: str, device: str, object_model: str) -> None:
        super().__init__(backbone, device, object_model)
        self._loading_backbone, self._loading_objects = Lock(), Lock()
        self._lent: WeakValueDictionary[str, Any] = WeakValueDictionary()

    def load_backbone(self, prompts: Sequence[str] = ()) -> Backbone:
        with self._loading_backbone:
            return super().load_backbone(prompts)

    def load_object_detector(self) -> ObjectDetector:
        with self._loading_objects:
            return super().load_object_detector()

    def methods(self) -> Methods:
        """What it answers, for a `LinkedEngine`."""
        return {
            "load_backbone": lambda prompts: self._lend(self.load_backbone(prompts)),
            "load_object_detector": lambda: self._lend(self.load_object_detector()),
            "embed_sentences": lambda key, texts: self._find(key).embed_sentences(texts),
            "embed_views": lambda key, views: self._run(key, Backbone.embed_views, views),
            "detect": lambda key, pictures: self._run(key, ObjectDetector.detect, pictures),
        }

    def _lend(self, network: _Network) -> dict[str, object]:
        """Its plain attributes, and a key to it."""
        key = uuid.uuid4().hex
        self._lent[key] = network
        plain = str, int, float, list, NoneType
        fields = {name: each for name, each in vars(network).items() if isinstance(each, plain)}
        return fields | {"_key": key}

    def _find(self, key: str) -> Any:
        """One that was loaded again may be on another device, and want other input."""
        network = self._lent.get(key)
        if network is None or network not in (self.backbone, self.object_detector):
            raise UserError(_REPLACED)
        return network

    def _run(self, key: str, method: Callable[[Any, Any], object], inputs: object) -> object:
        network = self._find(key)
        try:
            return method(network, inputs)
        except UserError as error:
            self._drop(network, error)
            raise


class _LinkedBackbone(Backbone):
    """Cuts views here, and has them embedded in the first process."""

    _key: str

    def __init__(self, link: Link, prompts: Sequence[str]) -> None:
        vars(self).update(link.call("load_backbone", list(prompts)))
        self._link = link

    def embed_views(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        return np.asarray(self._link.call("embed_views", self._key, list(views)))

    def embed_sentences(self, sentences: Sequence[str]) -> NDArray[np.float32]:
        return np.asarray(self._link.call("embed_sentences", self._key, list(sentences)))


class _LinkedObjectDetector(ObjectDetector):
    """Has objects found in the first process."""

    _key: str

    def __init__(self, link: Link) -> None:
        vars(self).update(link.call("load_object_detector"))
        self._link = link

    def detect(self, pictures: Sequence[NDArray[np.uint8]]) -> list[Guesses]:
        return [Guesses(*each) for each in self._link.call("detect", self._key, list(pictures))]


class LinkedEngine(Engine):
    """A further process's engine. It loads no network, and its results are the first one's."""

    holds_networks = False

    def __init__(self, link: Link, object_model: str) -> None:
        super().__init__(device="cpu", object_model=object_model)
        self._link = link

    def load_backbone(self, prompts: Sequence[str] = ()) -> Backbone:
        if self._backbone is None:
            self._backbone, self.failure = _LinkedBackbone(self._link, prompts), ""
        return self._backbone

    def load_object_detector(self) -> ObjectDetector:
        if self.object_detector is None:
            self.object_detector, self.object_failure = _LinkedObjectDetector(self._link), ""
        return self.object_detector
