"""Seeded faults in small clusters of real processes. Needs Linux, redis-server, mediamtx
and faketime, and user namespaces to mount its small disks.

    python benchmarks/faults.py --faults 24 --clusters 1 --seed 7
    python benchmarks/faults.py --clusters 1 --round 'kill inference,cut api' --keep logs

A cluster is Redis, mediamtx, the API, two replicas each of ingest and inference, and four cameras,
with the default lease. Each camera shows a generated figure that dashes once in 16 s, and runs
`scene` alone. A round injects one fault into a worker, Redis or a clock, and two into the API, a
camera, the disk or the clients, all within 2 s. It then waits until every camera scores again. The
seed fixes the faults and their lengths, not the timing of the processes.

A dash counts as raised if a worker put an alert event for it on its link, cut or not, or published
a score that reached the threshold. Neither passes through the API. A dash that nothing saw, as
while a camera changed workers, is not raised.

Prints one JSON object, and fails if it has any of these problems:

- lost: a raised dash that no alert spans. doubled: two alerts for one dash or flapping camera.
- unnoticed: a flapping camera with no alert after 60 s.
- deleted: a snapshot, video or score that is gone after a step of the clock, with no full disk.
- starved: the API ran out of descriptors.
- left_open: an anomaly that is still open 45 s after the video has stopped.
- client_lost, client_doubled: a websocket client, resuming every 3 s, missed or repeated an event.
- damaged: a learned state that does not load, or a database that fails its integrity check.
- crashed: a traceback in a log, an API that has died, or a worker that does not stop cleanly.
- never_recovered: a process not ready, or a camera not scored, 90 s after a round. It names the
  round's faults and what was awaited. That cluster gets no more rounds, and is still audited.

`joined` counts raised dashes that were added to an alert still open after a takeover. `takeover_s`
runs from a kill until every camera, but a stalled one, has a published score of later video.
`stalls_on_a_video` counts the rounds in which stalled clients had a stored video to ask for.
"""

import argparse
import json
import os
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.faults import KINDS, Drill, Outcome, plan
from support.faults_cluster import cluster, prepare

_INSIDE = "FAULTS_IN_NAMESPACE"


def run(folder: Path, rounds: list[list[str]], options: argparse.Namespace) -> Outcome:
    outcome, media = Outcome(), prepare(folder, options.cameras)

    def drill(number: int) -> None:
        site = folder / f"cluster{number}"
        setup = {
            "replicas": options.replicas,
            "small_disk": _INSIDE in os.environ,
            "fake_clocks": any(fault.startswith("step") for each in rounds for fault in each),
        }
        try:
            with cluster(site, *media, **setup) as it:
                own = rounds[number :: options.clusters]
                Drill(it, f"{options.seed}-{number}", outcome).run(own)
        except (AssertionError, pytest.fail.Exception) as error:
            outcome.problems["never_recovered"].append(f"{site.name}: {str(error)[-300:]}")

    with ThreadPoolExecutor(options.clusters) as pool:
        list(pool.map(drill, range(min(options.clusters, len(rounds)))))
    return outcome


def faults_of(text: str) -> list[str]:
    faults = text.split(",")
    if unknown := set(faults) - set(KINDS):
        raise argparse.ArgumentTypeError(f"{min(unknown)} is none of {', '.join(KINDS)}")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=201)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--clusters", type=int, default=3, help="side by side")
    parser.add_argument("--replicas", type=int, default=2, help="of ingest, and of inference")
    parser.add_argument("--cameras", type=int, default=4, help="in each cluster")
    parser.add_argument(
        "--round", type=faults_of, action="append", help="instead of a plan: 'kill api,fill disk'"
    )
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    options = parser.parse_args()
    rounds = options.round or plan(options.faults, options.seed, options.clusters)
    if any("fill disk" in faults for faults in rounds) and _INSIDE not in os.environ:
        # The disks that fill are mounted where only this run sees them.
        command = ["unshare", "-Urm", sys.executable, *sys.argv]
        os.execvpe(command[0], command, os.environ | {_INSIDE: "1"})

    # For the stalled clients.
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    started_at = time.monotonic()
    with nullcontext(options.keep) if options.keep else TemporaryDirectory() as name:
        Path(name).mkdir(exist_ok=not options.keep)
        outcome = run(Path(name).absolute(), rounds, options)
    takeovers = {
        role: {"kills": len(times), "median": round(median(times), 1), "max": round(max(times), 1)}
        for role, times in outcome.takeovers_s.items()
    }
    report = {
        "seconds": round(time.monotonic() - started_at),
        "faults": outcome.faults.total(),
        "by_kind": dict(sorted(outcome.faults.items())),
        **outcome.counts,
        "takeover_s": takeovers,
        "flapping_noticed_s": sorted(round(each, 1) for each in outcome.noticed_s),
        "problems": outcome.problems,
    }
    print(json.dumps(report, indent=2))
    sys.exit(any(outcome.problems.values()))


if __name__ == "__main__":
    main()
