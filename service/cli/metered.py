"""The command line with its stages timed: the process that `oddframe bench` measures."""

from oddframe.service.bench.stages import start_meter
from oddframe.service.cli.main import main

if __name__ == "__main__":
    start_meter()
    main()
