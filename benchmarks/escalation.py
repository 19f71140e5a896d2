"""Escalations lost or doubled across kill -9. Needs redis-server and mosquitto.

Nobody acknowledges, so each alert is owed to a webhook three times, then to an MQTT broker twice,
and then to a second webhook. Half of the kills come at a random moment, and half at the worst:
when a receiver has a message and has not yet answered.

`doubled` counts messages that were queued twice, which shows in their `timestamp`, and `stray`
those that were not owed. `sent_again` is what at-least-once delivery leaves: the same bytes, with
the same id, because the process died before it could store that they had arrived.
"""

import argparse
import io
import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.escalating import Tally, drill


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=40)
    parser.add_argument("--alerts", type=int, default=10, help="before each kill")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        tallies = drill(Path(folder), options.kills, options.alerts, options.seed)
    print("receiver", *Tally._fields, sep=",")
    for name, tally in tallies.items():
        print(name, *tally, sep=",")


if __name__ == "__main__":
    main()
