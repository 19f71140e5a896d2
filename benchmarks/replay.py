"""The speed and memory of `oddframe replay`, and whether cutting a video changes its alerts.

    python benchmarks/replay.py DATA [day] [noisy] [pieces] [--hours 24] [--keep FOLDER]

day      a 360p camera at 25 fps in files of a minute, with the default detectors and two rules.
         Its view is a real one with a sensor's noise. Every ten minutes a real person is in it for
         12 s. It runs for a tenth of `--hours`, and then for all of them.
noisy    the same for the tenth only, at a constant 800 kb/s and with noise that keeps it awake
pieces   real footage, whole and cut into files of 20 s, with the same detectors and two rules

Times are of the whole command, the loading of the models included.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import chain, islice, repeat
from pathlib import Path

import av
import cv2

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.recordings import cut_up, named, outline
from support.stillness import ENCODINGS, filmed

FPS, VISIT_S, VISIT_EVERY_MINUTES = 25, 12, 10
DESK = "ordinary/one-by-one-person-detection.mp4"
CUT = (DESK, *(f"field/incidents/{name}.mp4" for name in ("bag", "bar", "counter1")))
CONFIG = """
timezone: UTC
cameras:
  yard:
    rules:
      intruder: {object: person}
      loitering: {object: person, for_s: 25}
"""


def pictures(path, size=None):
    """At `FPS`, as RGB."""
    with av.open(str(path)) as container:
        shown = 0
        for frame in container.decode(video=0):
            picture = frame.to_ndarray(format="rgb24")
            picture = cv2.resize(picture, size or (frame.width // 2 * 2, frame.height // 2 * 2))
            while shown <= frame.time * FPS:
                shown += 1
                yield picture


def encoded(path, frames, encoding):
    if not path.exists():
        filmed(path.with_suffix(".part.mp4"), frames, ENCODINGS[encoding], FPS).rename(path)
    return path


def replayed(folder, scratch):
    """The data directory, and the command's seconds, CPU seconds and peak megabytes."""
    (config := scratch / "site.yaml").write_text(CONFIG)
    data_dir = scratch / f"{folder.name}-data"
    command = [sys.executable, "-m", "oddframe.service.cli.main", "replay", folder]
    command += ["--camera", "yard", "--data-dir", data_dir, "--config", config]
    began_s = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    took_s = time.monotonic() - began_s
    return data_dir, took_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def day(data, kept, scratch, encoding, lengths_h):
    visit = list(islice(pictures(data / DESK, (640, 360)), VISIT_S * FPS))
    rest = repeat(visit[0], (60 - VISIT_S) * FPS)
    still = encoded(kept / f"still-{encoding}.mp4", repeat(visit[0], 60 * FPS), encoding)
    busy = encoded(kept / f"visit-{encoding}.mp4", chain(visit, rest), encoding)
    print("| Video | Real time × | By CPU time × | Peak memory | Alerts |\n|---|---|---|---|---|")
    for minutes in (round(60 * hours) for hours in lengths_h):
        folder = scratch / f"{encoding}-{minutes}"
        for minute in range(minutes):
            source = busy if minute % VISIT_EVERY_MINUTES == 1 else still
            named(folder, 60 * minute).symlink_to(source)
        data_dir, took_s, cpu_s, peak_mb = replayed(folder, scratch)
        speeds = f"{60 * minutes / took_s:.0f} | {60 * minutes / cpu_s:.0f}"
        print(f"| {minutes} min | {speeds} | {peak_mb:.0f} MB | {len(outline(data_dir))} |")


def pieces(data, kept, scratch):
    print("| Video | Files | Alerts, whole | In pieces | The same |\n|---|---|---|---|---|")
    for path in (data / name for name in CUT):
        video = encoded(kept / path.name, pictures(path), "h264-b-frames-clock")
        shutil.copy(video, named(scratch / f"{path.stem}-whole", 0))
        files = cut_up(video, scratch / f"{path.stem}-cut", 20)
        whole, cut = (
            outline(replayed(scratch / f"{path.stem}-{how}", scratch)[0])
            for how in ("whole", "cut")
        )
        print(f"| {path.stem} | {len(files)} | {len(whole)} | {len(cut)} | {whole == cut} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["day", "noisy", "pieces"])
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--keep", type=Path, help="Saves the encoded videos for another run.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (kept := (options.keep or scratch).absolute()).mkdir(exist_ok=True)
        if "day" in options.parts:
            day(options.data, kept, scratch, "h264-variable", (options.hours / 10, options.hours))
        if "noisy" in options.parts:
            day(options.data, kept, scratch, "h264-constant", (options.hours / 10,))
        if "pieces" in options.parts:
            pieces(options.data, kept, scratch)


if __name__ == "__main__":
    main()
