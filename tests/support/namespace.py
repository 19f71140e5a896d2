"""A network of a test's own, where multicast reaches nothing else."""

import functools
import os
import socket
import subprocess
import sys

import pytest

from support.data import REPOSITORY
from support.programs import program

LINKS = {"lo", "near", "far"}
_INSIDE = "TEST_IN_NAMESPACE"


def in_namespace(test):
    """Runs the test in a second pytest, where every address of 10.77.0.0/24 can be listened on."""

    @functools.wraps(test)
    def moved(**fixtures):
        if _INSIDE in os.environ:
            assert {name for _, name in socket.if_nameindex()} >= LINKS
            return test(**fixtures)
        ip = program("ip")
        steps = [
            "link set lo up",
            "link add near type veth peer name far",
            "address add 10.77.0.1/24 dev near",
            "link set near up",
            "link set far up",
            "route add local 10.77.0.0/24 dev lo",
            "route add default dev near",
        ]
        # What leaves by `near` arrives at `far`, with a source address that is local there too.
        settings = {"far/accept_local": 1, "far/rp_filter": 0, "all/rp_filter": 0}
        lines = [f"{ip} {step}" for step in steps]
        lines += [f"echo {v} > /proc/sys/net/ipv4/conf/{key}" for key, v in settings.items()]
        setup = " && ".join([*lines, 'exec "$@"'])
        enter = [program("unshare"), "--map-root-user", "--net", "sh", "-c", setup, "sh"]
        trial = subprocess.run([*enter, "true"], capture_output=True, text=True)
        if trial.returncode:
            pytest.skip(f"cannot make a network namespace: {trial.stderr.strip()}")
        name = f"{test.__code__.co_filename}::{test.__name__}"
        outer = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        done = subprocess.run(
            [*enter, sys.executable, "-m", "pytest", "-qrsP", "-p", "no:cacheprovider", name],
            env=outer | {_INSIDE: "1", "HF_HUB_OFFLINE": "1"},
            cwd=REPOSITORY,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(done.stdout)
        assert done.returncode == 0
        if "SKIPPED" in done.stdout:
            pytest.skip(done.stdout.partition("SKIPPED")[2].splitlines()[0])

    return moved
