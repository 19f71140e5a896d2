"""Every figure of `scene`, through the engine that runs live, with default settings.

python benchmarks/scene.py DATA [accuracy] [boxes] [perspective] [nuisances] [contamination]
    [calm] [cpu]
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from sklearn.metrics import roc_auc_score

from oddframe.models.checkpoints.checkpoint import save_checkpoint
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.datasets.reading import read_dataset
from oddframe.models.datasets.video import LabelledVideo, select
from oddframe.models.evaluation.measure import frame_values
from oddframe.models.pipeline.engine import Engine
from oddframe.models.training.run import TrainingRun
from oddframe.models.training.scene import train_scene
from oddframe.models.video.clip import CLIP_S, Clip
from oddframe.models.video.files import frame_times, read_clips

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.disturbances import DISTURBANCES, read_pictures
from support.media import write_video
from support.nuisances import NUISANCES, OTHER_NUISANCES
from support.scenes import clips_of

DATA = Path(sys.argv[1])
SCRATCH = tempfile.TemporaryDirectory()
ENGINE = Engine()
# UMN's labels begin about a second after the running does.
LABEL_LAG_S = 1.5


@cache
def trained(videos: tuple[LabelledVideo, ...]) -> PipelineSettings:
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    save_checkpoint(folder, train_scene(TrainingRun(videos, "", "", 0, "", "")))
    return PipelineSettings((str(folder),))


def watch(settings: PipelineSettings, clips: Iterable[Clip]) -> tuple[list, list]:
    results = list(ENGINE.replay(settings, clips))
    alerts = [c.incident for result in results for c in result.changes if c.type == "closed"]
    return [score for result in results for _, score in result.scores], alerts


def tested(videos: Sequence[LabelledVideo]) -> Iterator[tuple[LabelledVideo, list, list]]:
    for video in select(videos, "test"):
        settings = trained(tuple(select(videos, "train", video.camera)))
        yield video, *watch(settings, read_clips(video.path))


def report(name: str, videos: Sequence[LabelledVideo]) -> None:
    truths, values, caught, false = [], [], [], 0
    for video, scores, alerts in tested(videos):
        times_s, (event,) = frame_times(video.path), video.events
        truths.append(video.truth(times_s))
        values.append(frame_values(scores, times_s))
        true = [a for a in alerts if event.start_s - LABEL_LAG_S <= a.start_s < event.end_s]
        caught.append(any(alert.kind == "anomaly" for alert in true))
        false += len(alerts) - len(true)
    auc = roc_auc_score(np.concatenate(truths), np.concatenate(values))
    print(f"{name}: AUC {auc:.4f}, {sum(caught)} of {len(caught)} alerted, {false} false alerts")


def rewritten(video: LabelledVideo, name: str, pictures: Iterable[np.ndarray]) -> LabelledVideo:
    path = Path(SCRATCH.name, f"{name}-{video.split}-{video.path.name}")
    return replace(video, path=write_video(path, pictures, options={"preset": "fast", "crf": "16"}))


def accuracy() -> None:
    for name in ("ped2", "umn"):
        report(name, read_dataset(DATA / name))


def boxes() -> None:
    masks, hits, areas = np.load(DATA / "ped2" / "masks.npz"), [], []
    for video, scores, _ in tested(read_dataset(DATA / "ped2")):
        for number, mask in enumerate(masks[video.path.stem]):
            score = next(s for s in scores if number / 10 + 1e-6 < s.span.end_s)
            marked = np.zeros_like(mask)
            for box in score.boxes:
                left, top, right, bottom = np.multiply(box, mask.shape[::-1] * 2).astype(int)
                marked[top:bottom, left:right] = True
            if mask.any():
                hits.append((marked & mask).any())
                areas.append(marked.mean())
    print(f"boxes: {np.mean(hits):.1%} overlap; they cover {np.mean(areas):.1%} of the picture")


def perspective() -> None:
    """Ped2 at 238×158, warped so that its walkway runs away from the camera, or off to the right.

    The first lays people on their sides, and the object detector finds few of them.
    """
    walkway = np.float32([[0, 40], [360, 40], [360, 230], [0, 230]])
    corners = {
        "away": [[476, 316], [400, 0], [220, 0], [40, 316]],
        "upright": [[0, 20], [476, 0], [476, 130], [0, 380]],
    }

    def warped(video: LabelledVideo, name: str) -> Iterator[np.ndarray]:
        warp = cv2.getPerspectiveTransform(walkway, np.float32(corners[name]))
        for picture in read_pictures(video.path)[0]:
            large = cv2.warpPerspective(picture, warp, (476, 316), borderValue=(120,) * 3)
            yield cv2.resize(large, (238, 158), interpolation=cv2.INTER_AREA)

    videos = read_dataset(DATA / "ped2")
    for name in corners:
        report(f"ped2 warped {name}", [rewritten(v, name, warped(v, name)) for v in videos])


def nuisances() -> None:
    """Each is drawn, from 1.5 s on, over 10 s of ordinary walking and 10 s with a cyclist."""
    settings = trained(tuple(select(read_dataset(DATA / "ped2"), "train")))
    calm, cyclist = (
        list(islice(read_pictures(DATA / path)[0], 80, 176))
        for path in ("nuisances/control-day.mp4", "ped2/test/02.mp4")
    )
    for name, draw in (NUISANCES | OTHER_NUISANCES).items():
        false, true = (watch(settings, clips_of(draw(p, 10, 1.5)))[1] for p in (calm, cyclist))
        print(f"{name}: {len(false)} false alerts; cyclist: {true[0].reason if true else 'missed'}")


def contamination() -> None:
    """13.5 s of unlabelled anomalies join the 255 s that are learned: the very ones of the test."""
    videos = read_dataset(DATA / "ped2")
    for first in range(3):
        spoilt = [
            rewritten(
                replace(v, split="train", events=()),
                "spoilt",
                islice(read_pictures(v.path)[0], start, start + 34),
            )
            for v in select(videos, "test")[first::3]
            for start in [round(10 * v.events[0].start_s) + 40]
        ]
        report(f"ped2 with 5% anomalous, draw {first}", videos + spoilt)


def calm() -> None:
    """Normal footage that was not learned, untouched and under each disturbance from 2.1 s on."""
    ped2, umn = select(read_dataset(DATA / "ped2"), "train"), read_dataset(DATA / "umn")
    cases = [(trained(tuple(ped2[1 - n % 2 :: 2])), v.path, np.inf) for n, v in enumerate(ped2)]
    for video in select(umn, "test"):
        settings = trained(tuple(select(umn, "train", video.camera)))
        cases.append((settings, video.path, video.events[0].start_s - LABEL_LAG_S))
    cases += [(PipelineSettings(("scene",)), path, np.inf) for path in DATA.glob("ordinary/*.mp4")]
    kinds: dict[str, Callable] = {"untouched": lambda pictures, *_: pictures, **DISTURBANCES}
    found, seconds = {name: [] for name in kinds}, 0.0
    for settings, path, until_s in cases:
        pictures, fps = read_pictures(path)
        step = round(fps / 10)
        # Only the frames that would be sampled, to save time.
        pictures = [p for n, p in enumerate(pictures) if n % step == 0 and n / fps < until_s]
        seconds += len(pictures) * step / fps
        for name, disturb in kinds.items():
            _, alerts = watch(settings, clips_of(disturb(pictures, fps / step, 2.1), fps / step))
            found[name] += [
                f"{path.parent.name}/{path.name}: {a.label}, {a.reason}" for a in alerts
            ]
    for name, alerts in found.items():
        print(f"{name}: {len(alerts)} alerts in {seconds:.0f} s", *alerts, sep="\n  ")


def cpu() -> None:
    """Flow, `scene`, thresholds and tamper checks, on crowds scaled to 640×360."""
    for name, camera in (("ped2", "walkway"), ("umn", "plaza")):
        videos = read_dataset(DATA / name)
        settings, spent_s, count = trained(tuple(select(videos, "train", camera))), 0.0, 0
        for video in select(videos, "test", camera)[:4]:
            pictures, fps = read_pictures(video.path)
            clips = clips_of((cv2.resize(picture, (640, 360)) for picture in pictures), fps)
            started_s = time.process_time()
            watch(settings, clips)
            spent_s, count = spent_s + time.process_time() - started_s, count + len(clips)
        print(f"{name}: {1000 * spent_s / count:.1f} ms, {spent_s / count / CLIP_S:.2%} of a core")


if __name__ == "__main__":
    every = (accuracy, boxes, perspective, nuisances, contamination, calm, cpu)
    parts = {part.__name__: part for part in every}
    for chosen in sys.argv[2:] or parts:
        parts[chosen]()
