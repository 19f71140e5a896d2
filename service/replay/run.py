"""One replay: recordings go through the live camera's worker, as fast as they can be scored.

Reading waits for scoring, and nothing goes by the machine's clock but when to save. So no clip is
shed, and the alerts do not depend on the machine's speed.
"""

import math
import time
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from threading import Event

from oddframe.models.core.errors import UserError, name_of
from oddframe.models.pipeline.engine import Engine
from oddframe.models.pipeline.saved_states import THINGS_STATE
from oddframe.models.video.clip import Clip
from oddframe.models.video.files import VideoError, open_video
from oddframe.service.backup.upgrade import back_up_before_migration
from oddframe.service.bus.base import CameraClip
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.cameras.recorded import recorded_camera
from oddframe.service.config.camera import Camera
from oddframe.service.config.data_dir import claim_data_dir
from oddframe.service.config.settings import Settings
from oddframe.service.inference.loader import CheckpointCache, ModelLoaders
from oddframe.service.inference.states import StateSync
from oddframe.service.inference.taps import searchable
from oddframe.service.inference.worker import CameraWorker, InferenceTiming
from oddframe.service.replay.folder import Listing, Recording
from oddframe.service.replay.reader import SEAM_S, Gap, RecordingReader
from oddframe.service.replay.record import ReplayStore
from oddframe.service.replay.things import ReplayedThings
from oddframe.service.store.cameras import CameraStore
from oddframe.service.store.database import Database
from oddframe.service.store.replays import alerts_until
from oddframe.service.store.retention import keep_periods, resume_periods

# A replay that is killed does this much again.
SAVE_EVERY_S = 15.0
_POLL_S = 0.05
_CLIPS_AHEAD = 6


@dataclass
class Summary:
    """What this run did. `alerts`, by kind, and the two times are of all runs together."""

    since_s: float = 0.0
    until_s: float = 0.0
    scored_s: float = 0.0
    earlier_files: int = 0
    repeats: int = 0
    gaps: int = 0
    without_video: int = 0
    finished: bool = True
    alerts: Counter[str] = field(default_factory=Counter)
    learning: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Watcher:
    """`progress` hears the files begun and the time reached. `stop` ends the replay in order."""

    problem: Callable[[str], None]
    progress: Callable[[int, float], None] = lambda files, time_s: None
    stop: Event = field(default_factory=Event)


def replay(
    settings: Settings,
    camera: Camera,
    listing: Listing,
    watcher: Watcher,
    *,
    configured: bool = True,
) -> Summary:
    """Unless the camera is `configured`, it keeps the settings of its last replay."""
    with ExitStack() as stack:
        stack.enter_context(claim_data_dir(settings))
        back_up_before_migration(settings.data_dir)
        database = stack.enter_context(closing(Database(settings.data_dir)))
        resume_periods(database)
        stack.callback(keep_periods, database)
        known = CameraStore(database).records().get(camera.id)
        if not configured and known and known.replayed:
            zone = {"timezone": camera.timezone} if camera.timezone else {}
            camera = recorded_camera(camera.id, zone | _given(known.replayed.settings))
        store = ReplayStore(settings, database, camera, listing)
        summary = _Replay(settings, store, watcher).run(listing.recordings)
        summary.since_s, summary.until_s = store.done.since_s, store.done.until_s
        for alert in alerts_until(database, camera.id, 0):
            summary.alerts[alert.kind] += 1
            summary.without_video += alert.clip_status == "failed"
        return summary


class _Replay:
    def __init__(self, settings: Settings, store: ReplayStore, watcher: Watcher) -> None:
        self._settings, self._store, self._watcher = settings, store, watcher
        self._engine = Engine(settings.backbone, settings.device, settings.object_model)
        self._states = StateSync(settings.data_dir / "state", None)
        timing = InferenceTiming(save_s=math.inf)
        self._loaders = ModelLoaders(timing.retry_s)
        cache = CheckpointCache(settings.data_dir / "deployed", MemoryBus(), timing.tick_s)
        states = self._states.of(store.camera, lambda camera: True)
        self._worker = CameraWorker(
            store.camera, self._engine, cache, self._loaders, states, store, timing
        )
        self._learned_s, self._before_s = store.done.learned_s, store.done.until_s
        self._frozen = store.camera.model_copy(update={"learning": "frozen"})
        self._summary = Summary()
        self._begun = 0
        self._things = ReplayedThings(settings, store)

    def run(self, recordings: list[Recording]) -> Summary:
        store, summary, last = self._store, self._summary, recordings[-1]
        last_file = f"{last.start_s} {last.size_bytes}"
        summary.earlier_files = self._name_missed(recordings)
        if last_file == store.done.last_file or last.start_s < store.done.since_s:
            return summary
        since_s = store.resumption.since_s
        self._begun = max(0, bisect_right(recordings, since_s, key=lambda each: each.start_s) - 1)
        reader = RecordingReader(store.buffer, since_s, self._watcher.problem)
        try:
            self._forget_things()
            self._start()
            with closing(_read_ahead(reader.read(self._counted(recordings)))) as items:
                summary.finished = self._play(items)
            self._finish(last_file if summary.finished else "")
        finally:
            self._loaders.stop()
            self._states.stop()
        summary.repeats = reader.repeats
        return summary

    def _name_missed(self, recordings: list[Recording]) -> int:
        """Learning goes forward only, so a file from before where it stands cannot be added."""
        store, earlier = self._store, 0
        for each in recordings if self._learned_s else ():
            if each.start_s > self._learned_s - SEAM_S:
                break
            if store.scores.any_between(store.camera.id, each.start_s - 3, each.start_s + 10):
                earlier += 1
                continue
            try:
                open_video(each.path).close()
                self._watcher.problem(
                    f"{name_of(each.path)}: later video has been replayed already; "
                    "to include it, replay into a new --data-dir"
                )
            except VideoError as error:
                self._watcher.problem(str(error))
        return earlier

    def _counted(self, recordings: list[Recording]) -> Iterator[Recording]:
        for recording in recordings[self._begun :]:
            yield recording
            self._begun += 1

    def _forget_things(self) -> None:
        """They were saved at a later time than the one at which reading goes on."""
        folder = self._settings.data_dir / "state" / self._store.camera.key
        (folder / f"{THINGS_STATE}.safetensors").unlink(missing_ok=True)

    def _start(self) -> None:
        """Unlike a live camera, it waits for every model, and one that is missing is an error."""
        worker = self._worker
        while True:
            self._loaders.poll()
            worker.maintain(-math.inf)
            if worker.needs_backbone and self._engine.backbone is None:
                self._engine.load_backbone()
            elif refusals := worker.resolved.refusals:
                raise UserError(refusals[0])
            elif worker.resolved.missing:
                raise UserError("a deployed checkpoint has not been fetched; run `serve` once")
            elif worker.pipeline and not worker.resolved.absent:
                return self._engine.prepare(worker.pipeline)
            else:
                time.sleep(_POLL_S)

    def _play(self, items: Iterator[Clip | Gap]) -> bool:
        """Whether it came to the end."""
        store, save_at = self._store, time.monotonic() + SAVE_EVERY_S
        for item in items:
            if isinstance(item, Clip):
                self._score(item)
                store.cut_videos()
                self._watcher.progress(self._begun, store.now_s)
            elif store.now_s > -math.inf:
                self._summary.gaps += item.until_s > self._before_s
                self._worker.skip(item.until_s - item.since_s)
                store.cut_videos(item.until_s)
                store.gap = item
            if self._watcher.stop.is_set():
                return False
            if time.monotonic() >= save_at:
                self._worker.save()
                self._note_learned()
                save_at = time.monotonic() + SAVE_EVERY_S
        return True

    def _score(self, clip: Clip) -> None:
        worker, store, span = self._worker, self._store, clip.span
        camera = self._frozen if span.end_s <= self._learned_s else store.camera
        if worker.camera is not camera:
            worker.change(camera)
        # It arrives as it ends, as a live clip does. So a gap is no step of the clock.
        clip = worker.receive(CameraClip(camera.id, clip, span.end_s, queued_at=span.end_s))
        assert worker.pipeline
        [result] = self._engine.process([(worker.pipeline, clip)])
        self._engine.check(worker.pipeline)
        store.now_s = span.end_s
        if found := searchable(camera, result, self._engine.backbone):
            store.send_clip(found.search_clip())
        self._things.see(result)
        store.send_scores(worker.publish(result, clip))
        self._summary.scored_s += max(0.0, span.end_s - max(span.start_s, self._before_s))

    def _finish(self, last_file: str) -> None:
        runners = self._worker.pipeline.detectors.runners if self._worker.pipeline else []
        self._summary.learning = [each.spec.name for each in runners if each.status == "learning"]
        self._worker.release()
        self._things.flush()
        self._store.cut_videos(math.inf)
        self._note_learned(last_file)

    def _note_learned(self, last_file: str = "") -> None:
        written = Event()
        self._states.after_sending(written.set)
        written.wait()
        if problems := self._worker.states.problems():
            raise UserError(problems[0])
        self._store.flush(learned_s=max(self._learned_s, self._store.now_s), last_file=last_file)


def _read_ahead(items: Generator[Clip | Gap, None, None]) -> Generator[Clip | Gap, None, None]:
    """Reads on another thread, but not past a gap: that would drop the video that alerts need."""
    at_gap = False

    def take() -> Clip | Gap | None:
        nonlocal at_gap
        item = None if at_gap else next(items, None)
        at_gap |= isinstance(item, Gap)
        return item

    with closing(items), ThreadPoolExecutor(1, "read recordings") as thread:
        ahead = deque(thread.submit(take) for _ in range(_CLIPS_AHEAD))
        while (item := ahead.popleft().result()) is not None:
            yield item
            if isinstance(item, Gap):
                wait(ahead)
                ahead, at_gap = deque(), False
            ahead.extend(thread.submit(take) for _ in range(_CLIPS_AHEAD - len(ahead)))


def _given(settings: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in settings.items() if value is not None}
