"""What one false alarm silences, through the engine, the record and the verdicts that run live.

python benchmarks/feedback.py DATA [ped2] [ped2_default] [runners] [umn] [falls] [fights] [again]

Every choice of the one false alarm is tried, each on a camera of its own. An alert counts as
silenced only if none of its messages is free of `suppressed_by`.
"""

import sys
import tempfile
import uuid
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice, takewhile
from pathlib import Path

from prometheus_client import CollectorRegistry

from oddframe.models.alerting.describing import descriptors_of
from oddframe.models.checkpoints.checkpoint import save_checkpoint
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.datasets.reading import read_dataset
from oddframe.models.datasets.video import LabelledVideo, select
from oddframe.models.pipeline.engine import Engine
from oddframe.models.training.run import TrainingRun
from oddframe.models.training.scene import train_scene
from oddframe.models.video.clip import Clip
from oddframe.models.video.files import read_clips
from oddframe.service.access.principal import ROOT
from oddframe.service.app import ApiRole
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.bus.messages import AlertEvent
from oddframe.service.config.settings import Settings
from oddframe.service.inference.events import AlertEventBuilder

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.disturbances import read_pictures
from support.scenes import clips_of

DATA = Path(sys.argv[1])
SCRATCH = tempfile.TemporaryDirectory()
ENGINE = Engine()
API = ApiRole(Settings(data_dir=Path(SCRATCH.name, "data")), MemoryBus(), CollectorRegistry())
BACKBONE = ("events", "prompts")
# Model-labelled, from frames of the test videos. 04 has a bicycle too, and so have 07 and 08.
BICYCLES = ("01", "02", "03", "05", "06", "09", "10", "11")
CART, SKATERS = "04", ("07", "08", "12")
# Low enough for calm footage to raise the false alarms that the default does not.
JUMPY = 0.35

Story = list[AlertEvent]


@cache
def scene(name: str, camera: str) -> str:
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name), "scene")
    videos = select(read_dataset(DATA / name), "train", camera)
    save_checkpoint(folder, train_scene(TrainingRun(videos, "", "", 0, "", "")))
    return str(folder)


def stories(settings: PipelineSettings, clips: Iterable[Clip]) -> list[Story]:
    """The events of each anomaly, as they come off the bus."""
    alerts, found = AlertEventBuilder("camera"), {}
    for result in ENGINE.replay(settings, clips):
        descriptors = descriptors_of([score for _, score in result.scores], result.seen)
        for event in alerts.take(result.changes, None, descriptors, "view"):
            if event.alert.kind == "anomaly":
                sent = AlertEvent.model_validate_json(event.model_dump_json())
                found.setdefault(event.alert.id, []).append(sent)
    return list(found.values())


def record(story: Story, camera: str) -> list:
    named = {"id": uuid.uuid4().hex, "camera": camera}
    events = [e.model_copy(update={"alert": e.alert.model_copy(update=named)}) for e in story]
    return [message for event in events for message in API.alerts.record([event])]


def held_back(false_alarm: Story, others: Sequence[Story]) -> list[int | None]:
    """For each, how many messages came before one that notifies. None if it was silenced."""
    camera = uuid.uuid4().hex
    API.review.judge(record(false_alarm, camera)[0].id, ROOT.name, "false_alarm", "")
    return [
        next((n for n, each in enumerate(record(story, camera)) if not each.suppressed_by), None)
        for story in others
    ]


def ped2(beside: tuple[str, ...] = ()) -> None:
    settings = PipelineSettings((scene("ped2", "walkway"), *beside))
    tests = select(read_dataset(DATA / "ped2"), "test")
    raised = {video.path.stem: stories(settings, read_clips(video.path)) for video in tests}
    print(f"ped2 with {', '.join(('scene', *beside))}:")
    for chosen in BICYCLES:
        groups = ([name for name in BICYCLES if name != chosen], [CART], SKATERS)
        bicycles, cart, skaters = (
            held_back(raised[chosen][0], [story for name in names for story in raised[name]])
            for names in groups
        )
        print(
            f"  false alarm on {chosen}: silenced {bicycles.count(None)} of {len(bicycles)} other "
            f"bicycles, {cart.count(None)} of {len(cart)} carts (messages held back: {cart}), "
            f"{skaters.count(None)} of {len(skaters)} with a skater"
        )


def ped2_default() -> None:
    ped2(BACKBONE)


def runners() -> None:
    """Ped2 has no runner. Its walkers are sped up, and UMN's taken as if its camera saw them."""

    def raised(name: str, videos: Iterable[LabelledVideo], pace: int = 1) -> list[Story]:
        found = []
        for video in videos:
            pictures, fps = read_pictures(video.path)
            faster = islice(pictures, None, None, pace)
            clips = read_clips(video.path) if pace == 1 else clips_of(faster, fps)
            found += stories(PipelineSettings((scene(name, video.camera),)), clips)
        return found

    walkway, crowds = (read_dataset(DATA / name) for name in ("ped2", "umn"))
    bicycles = raised("ped2", (v for v in select(walkway, "test") if v.path.stem in BICYCLES))
    for what, running in (
        ("running crowds", raised("umn", select(crowds, "test"))),
        ("walkers at three times their speed", raised("ped2", select(walkway, "train"), 3)),
    ):
        outcomes = [each for story in bicycles for each in held_back(story, running)]
        print(
            f"{what} after a false alarm on a bicycle: silenced {outcomes.count(None)} and "
            f"delayed {sum(map(bool, outcomes))} of {len(outcomes)}"
        )


def report(name: str, cameras: Iterable[tuple[list[Story], list[Story]]]) -> None:
    """Takes each camera's false and real alerts."""
    after_false, after_real, repeats, cameras = [], [], [], list(cameras)
    for false, real in cameras:
        for story in false:
            after_false += held_back(story, real)
            repeats += held_back(story, [other for other in false if other is not story])
        for story in real:
            after_real += held_back(story, [other for other in real if other is not story])
    falses, reals = (sum(len(each[side]) for each in cameras) for side in (0, 1))
    print(f"{name}: {falses} false and {reals} real alerts; in pairs of one camera:")
    for what, outcomes in (
        ("real events silenced by a false alarm", after_false),
        ("real events silenced by another, wrongly called false", after_real),
        ("false alarms silenced by another", repeats),
    ):
        print(f"  {what}: {outcomes.count(None)} of {len(outcomes)}")


def staged(name: str, beside: tuple[str, ...]) -> None:
    """Each test video is calm, and then has one event."""

    def alerts(camera: str) -> tuple[list[Story], list[Story]]:
        detectors, false, real = (scene(name, camera), *beside), [], []
        for video in select(videos, "test", camera):
            start_s, clips = video.events[0].start_s, list(read_clips(video.path))
            # Labels can lag the event by over a second.
            calm = takewhile(lambda clip: clip.span.end_s <= start_s - 1.5, clips)  # noqa: B023
            false += stories(PipelineSettings(detectors, thresholds={"scene": JUMPY}), calm)
            raised = stories(PipelineSettings(detectors), clips)
            real += [story for story in raised if story[-1].alert.end.timestamp() > start_s]
        return false, real

    videos = read_dataset(DATA / name)
    report(f"{name} with {', '.join(('scene', *beside))}", map(alerts, {v.camera for v in videos}))


def umn() -> None:
    staged("umn", ())


def falls() -> None:
    staged("falls", BACKBONE)


def fights() -> None:
    """Its clips are too short for `scene` to learn. A camera is a source video."""

    def alerts(chosen: Iterable[LabelledVideo]) -> list[Story]:
        settings = PipelineSettings(BACKBONE)
        return [story for video in chosen for story in stories(settings, read_clips(video.path))]

    videos = read_dataset(DATA / "fights")
    cameras = [[v for v in videos if v.camera == name] for name in {v.camera for v in videos}]
    report(
        "fights with events, prompts",
        (
            (alerts(v for v in own if not v.events), alerts(v for v in own if v.events))
            for own in cameras
        ),
    )


def again() -> None:
    """The very same footage, cut into clips 0.3 s later: the closest that a repeat can be."""
    for name in ("ped2", "umn", "fights"):
        outcomes, videos = [], read_dataset(DATA / name)
        calm = [video for video in videos if not video.events]
        for video in calm if name == "fights" else select(videos, "test"):
            detectors = BACKBONE if name == "fights" else (scene(name, video.camera),)
            settings = PipelineSettings(detectors)
            for first in stories(settings, read_clips(video.path))[:1]:
                pictures, fps = read_pictures(video.path)
                later = clips_of(islice(pictures, round(0.3 * fps), None), fps)
                outcomes += held_back(first, stories(settings, later))
        print(f"{name}, the same footage again: silenced {outcomes.count(None)} of {len(outcomes)}")


if __name__ == "__main__":
    parts = {
        each.__name__: each for each in (ped2, ped2_default, runners, umn, falls, fights, again)
    }
    for part in sys.argv[2:] or parts:
        parts[part]()
