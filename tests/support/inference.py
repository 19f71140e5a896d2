"""The inference role, with the test playing ingest and the API."""

from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

from prometheus_client import CollectorRegistry

from oddframe.models.pipeline.engine import Engine
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.inference.role import InferenceRole
from oddframe.service.inference.worker import InferenceTiming
from support.programs import wait_for
from support.service import camera_clip

PATIENT = InferenceTiming(
    tick_s=0.005, quiet_s=600, save_s=600, retry_s=0.05, backbone_retry_s=0.05, shed_after_s=600
)


def camera(name="door", **fields):
    return Camera(**{"id": name, "url": f"rtsp://h/{name}", "detectors": ["scene"]} | fields)


class HollowEngine(Engine):
    """Its backbone loads at once and never runs. `asked` tells whether each clip might use it."""

    def __init__(self):
        super().__init__()
        self.asked = []

    def load_backbone(self, prompts=()):
        self._backbone = SimpleNamespace(fingerprint="tiny", dimensions=1, batches=True)

    def process(self, batch, budgets):
        self.asked.extend(budget.backbone for budget in budgets)
        return Engine().process(batch)

    def pipeline(self, *arguments):
        return Engine().pipeline(*arguments)

    def start_detectors(self, pipeline, backbone):
        pass


class Rig:
    """Plays ingest and the API."""

    def __init__(self, folder, cameras, engine=None, object_model="none", **timing):
        self.cameras, self.events, self._next = list(cameras), [], {}
        self.bus, self.registry = MemoryBus(clip_lifetime_s=600), CollectorRegistry()
        self.role = InferenceRole(
            Settings(data_dir=folder, object_model=object_model, search_model="none"),
            self.bus,
            lambda: self.cameras,
            self.registry,
            engine,
            replace(PATIENT, **timing),
        )
        put_event = self.bus.streams.put_event

        def record(event):
            put_event(event)
            self.events += (events := self.bus.streams.take_events(0))
            self.bus.streams.commit_events(events)

        self.bus.streams.put_event = record

    def put(self, name="door", step=1):
        self._next[name] = self._next.get(name, -1) + 1
        self.bus.streams.put_clip(camera_clip(name, self._next[name], step))

    def feed(self, count=1, name="door", step=1):
        for _ in range(count):
            before = self.count("scored", name)
            self.put(name, step)
            wait_for(lambda before=before: self.count("scored", name) > before)

    def count(self, what, name="door"):
        total = f"oddframe_clips_{what}_total"
        return self.registry.get_sample_value(total, {"camera": name}) or 0

    def detectors(self, name="door", until=lambda detectors: True):
        def reported():
            found = [r.detectors for r in self.bus.streams.reports() if r.camera == name]
            return found and until(by_name := {d.name: d for d in found[0]}) and by_name

        return wait_for(reported)

    def learn(self):
        self.feed(1)
        while self.detectors()["scene"].status == "learning":
            self.feed(1)


@contextmanager
def running(folder, *cameras, **options):
    rig = Rig(folder, cameras or [camera()], **options)
    rig.role.start()
    try:
        yield rig
    finally:
        rig.role.stop()
