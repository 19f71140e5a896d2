"""The one path from clips to scores, for cameras and for files."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from oddframe.models.detectors.base import Detector, State
from oddframe.models.detectors.catalogue import Entry, Find, find_detector
from oddframe.models.detectors.prompts import ORDINARY
from oddframe.models.errors import UserError
from oddframe.models.features.backbone import ON_CPU, Backbone
from oddframe.models.features.observation import Observation, aimed, look
from oddframe.models.parallel import each
from oddframe.models.settings import DEFAULT_BACKBONE, WatchSettings
from oddframe.models.slot import Slot
from oddframe.models.video.clip import Clip
from oddframe.models.watch import Result, Watch

# After this many failures of a GPU that passed its trial, `auto` gives it up.
_MOST_GPU_FAILURES = 3


class Engine:
    """Holds what cameras share. Only `load_backbone` may be called from a second thread.

    A backbone that fails is dropped until it is loaded again, and `failure` says why. `problem`
    says why the CPU runs in place of the GPU. `build` makes a detector that needs the backbone,
    or gives None while another thread does.
    """

    def __init__(self, backbone: str = DEFAULT_BACKBONE, device: str = "auto") -> None:
        self._source, self._device = backbone, device
        self.failure = self.problem = ""
        self.build: Callable[[Entry, Backbone], Detector[Any] | None] = build_detector
        self._gpu_failures = 0
        self._backbone: Backbone | None = None
        self._detectors: WeakValueDictionary[Hashable, Detector[Any]] = WeakValueDictionary()

    def load_backbone(self, prompts: Sequence[str] = ()) -> Backbone:
        """Slow the first time. Detectors that wait for it join their watches at the next clip.

        `prompts` are read beforehand, so that their detectors join with the others.
        """
        if self._backbone is None:
            backbone = Backbone(self._source, self._device)
            # Without a text tower, `prompts` reports it when it is built.
            with suppress(UserError):
                if prompts:
                    backbone.embed_sentences([*prompts, *ORDINARY])
            self.failure, self.problem = "", backbone.gpu_problem or self.problem
            self._backbone = backbone
        return self._backbone

    @property
    def backbone(self) -> Backbone | None:
        """None until it is loaded."""
        return self._backbone

    def watch(
        self,
        settings: WatchSettings,
        states: Mapping[str, State] | None = None,
        find: Find = find_detector,
    ) -> Watch:
        watch = Watch(settings, states or {}, find)
        self._complete(watch, self._backbone)
        return watch

    def complete(self, watch: Watch) -> None:
        """Start the detectors that can start. `process` would, at the next clip."""
        self._complete(watch, self._backbone)

    def process(
        self,
        batch: Sequence[tuple[Watch, Clip]],
        looks: Sequence[bool] | None = None,
        runs: Sequence[bool] | None = None,
    ) -> list[Result]:
        """Score one clip for each of several watches.

        Where `looks` is false the backbone is spared, and the detectors that need it give no score.
        Where `runs` is false the costly detectors are spared, and to them that is a gap.
        """
        backbone, everywhere = self._backbone, [True] * len(batch)
        looks, runs = looks or everywhere, runs or everywhere
        for watch, _ in batch:
            self._complete(watch, backbone)
        errors: list[UserError] = []
        work = [(*item, may_look) for item, may_look in zip(batch, looks, strict=True)]
        observed = each(lambda item: _observe(*item, backbone, errors), work)
        observations, shed = [seen for seen, _ in observed], [spared for _, spared in observed]
        if backbone and backbone.batches:
            observations = _look(observations, backbone, errors)
        if backbone and errors:
            self._drop(backbone, errors[0])
        users: dict[Detector[Any], list[tuple[Slot, Observation]]] = defaultdict(list)
        costly: list[tuple[Slot, Observation | None]] = []
        for (watch, _), seen, spared, may_run in zip(batch, observations, shed, runs, strict=True):
            for slot in watch.slots:
                if (spared or errors) and slot.entry.build:
                    continue
                if slot.entry.costly:
                    costly.append((slot, watch.shown_to(slot, seen) if may_run else None))
                elif slot.detector and (slot.expendable or slot.entry.build):
                    with slot.guarded():
                        _push(slot.detector, [(slot, watch.shown_to(slot, seen))])
                elif slot.detector:
                    users[slot.detector].append((slot, seen))
        for detector, own in users.items():
            _push(detector, own)
        each(lambda item: _run_costly(*item), costly)
        return [watch.finish(seen) for (watch, _), seen in zip(batch, observations, strict=True)]

    def replay(self, settings: WatchSettings, clips: Iterable[Clip]) -> Iterator[Result]:
        """Score a whole video from a fresh start. A detector that cannot run is an error."""
        watch = self.watch(settings)
        if watch.needs_backbone:
            self._complete(watch, self.load_backbone())
        self._check(watch)
        try:
            for clip in clips:
                yield from self.process([(watch, clip)])
                self._check(watch)
        except UserError:
            yield watch.flush(last=True)
            raise
        yield watch.flush(last=True)
        self._check(watch)

    def _check(self, watch: Watch) -> None:
        problems = [self.failure * watch.needs_backbone, *(slot.problem for slot in watch.slots)]
        if problem := next(filter(None, problems), None):
            raise UserError(problem)

    def _drop(self, backbone: Backbone, error: UserError) -> None:
        self.failure, self._backbone = str(error), None
        self._gpu_failures += backbone.batches
        if self._device == "auto" and self._gpu_failures >= _MOST_GPU_FAILURES:
            self._device, self.problem = "cpu", f"{ON_CPU} {error}"

    def _complete(self, watch: Watch, backbone: Backbone | None) -> None:
        for slot in watch.slots:
            entry = slot.entry
            if entry.build and backbone is None:
                slot.leave()
            elif not (slot.scorer or slot.failed):
                detector = self._detectors.get(entry.identity) or entry.detector
                try:
                    if backbone and not detector:
                        detector = self.build(entry, backbone)
                except UserError as error:
                    slot.problem = str(error)
                if detector:
                    self._detectors[entry.identity] = detector
                    with slot.guarded():
                        watch.join(slot, detector)


def build_detector(entry: Entry, backbone: Backbone) -> Detector[Any]:
    assert entry.build
    return entry.build(backbone)


def _observe(
    watch: Watch, clip: Clip, may_look: bool, backbone: Backbone | None, errors: list[UserError]
) -> tuple[Observation, bool]:
    """The clip as the detectors see it, and whether it was spared a look that it needed.

    On a CPU the look is part of this, so that no core waits for the others between the steps.
    """
    seen = aimed(watch.begin(clip), watch.gaze if backbone and watch.needs_backbone else None)
    if seen.region and not may_look:
        return replace(seen, region=None), True
    return (
        _look([seen], backbone, errors)[0] if backbone and not backbone.batches else seen
    ), False


def _look(
    batch: list[Observation], backbone: Backbone, errors: list[UserError]
) -> list[Observation]:
    """If the backbone fails, the clips go on to the detectors that do without it."""
    try:
        return look(batch, backbone)
    except UserError as error:
        errors.append(error)
        return [replace(seen, region=None) for seen in batch]


def _run_costly(slot: Slot, seen: Observation | None) -> None:
    """Touches nothing but the slot, so that any number run side by side."""
    if seen is None:
        slot.drain()
    elif slot.detector:
        with slot.guarded():
            _push(slot.detector, [(slot, seen)])


def _push(detector: Detector[Any], work: Sequence[tuple[Slot, Observation]]) -> None:
    encoded = detector.encode([seen for _, seen in work])
    for (slot, seen), features in zip(work, encoded, strict=True):
        assert slot.scorer
        slot.pending += slot.scorer.push(seen.clip.span, features)
