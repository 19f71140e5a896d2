"""`oddframe discover`: ONVIF devices' cameras, as a config's `cameras:`."""

import os
import sys
from dataclasses import replace
from getpass import getpass
from typing import Annotated

from typer import Abort, Argument, Option

from oddframe.models.core.errors import UserError, name_of
from oddframe.service.cli.importing import EnvFile, print_cameras
from oddframe.service.discovery.address import MAX_DEVICES, Address, parse_addresses

PASSWORD = "ODDFRAME_CAMERA_PASSWORD"


def discover(
    addresses: Annotated[
        list[str] | None,
        Argument(help="Devices, like 192.168.1.20:8000. With none, it searches the network."),
    ] = None,
    username: Annotated[
        str,
        Option(
            envvar="ODDFRAME_CAMERA_USERNAME",
            help=f"The devices' user. The password is asked for, unless {PASSWORD} is set.",
        ),
    ] = "",
    everyone: Annotated[
        bool, Option("--all", help="Log in to every device that answers the search.")
    ] = False,
    env_file: EnvFile = None,
) -> None:
    """Find ONVIF cameras and recorders, and print a config's `cameras:` with their sub-streams."""
    from oddframe.service.discovery.asking import ask_devices
    from oddframe.service.discovery.connection import Login

    if addresses and everyone:
        raise UserError("Give addresses or --all, not both.")
    if env_file and os.path.lexists(env_file):
        raise UserError(f"{name_of(env_file)} exists, and may hold passwords. Name a new file.")
    interactive = sys.stdin.isatty()
    chosen = parse_addresses(addresses) if addresses else _search()
    if not (addresses or everyone):
        if interactive:
            chosen = _choose(chosen)
        elif username:
            raise UserError("Choose which get the login: give their addresses, or --all.")
    if interactive and not username:
        username = _ask("Username (none for devices without a login): ")
    password = os.environ.get(PASSWORD) if username else ""
    inherited = bool(password)
    if password is None:
        if not interactive:
            raise UserError(f"There is a username but no password. Set {PASSWORD}.")
        password = getpass("Password: ")

    answers = ask_devices(chosen, Login(username, password), {})
    for address, problem in answers.failures.items():
        _tell(f"left out: {address} {problem}")
    cameras = answers.cameras
    if inherited and not env_file:
        reference = f"${{{PASSWORD}}}"
        cameras = [replace(each, password=reference, variables=(PASSWORD,)) for each in cameras]
    usable = any(not each.problem for each in cameras)
    print_cameras(cameras, env_file if usable else None)
    if not usable:
        raise UserError("No device gave a camera.")


def _search() -> list[Address]:
    from oddframe.service.discovery.multicast import find_devices

    devices, more = find_devices()
    if not devices:
        raise UserError(
            "No ONVIF device answered. A search does not cross a router or leave a container; "
            "give addresses instead, as in `oddframe discover 192.168.1.20`."
        )
    for number, device in enumerate(devices, 1):
        _tell(f"{number:3}  {device.address!s:21}  {device.name}  {device.model}".rstrip())
    if more:
        _tell(f"Only {MAX_DEVICES} are listed. Give the addresses of the others.")
    return [device.address for device in devices]


def _choose(found: list[Address]) -> list[Address]:
    while True:
        answer = _ask("Log in to which? Numbers such as 1 3 5-8, or all: ")
        if chosen := numbered(answer, len(found)):
            return [found[number - 1] for number in chosen]


def numbered(answer: str, count: int) -> list[int]:
    """The numbers from 1 to `count` that it names, or none if any part of it is not understood.

    >>> numbered("4, 1-2", 5), numbered("all", 2), numbered("1 6", 5)
    ([1, 2, 4], [1, 2], [])
    """
    numbers: set[int] = set()
    for part in answer.lower().replace("all", f"1-{count}").replace(",", " ").split():
        first, dash, last = part.partition("-")
        last = last if dash else first
        if not (first.isdecimal() and last.isdecimal() and 1 <= int(first) <= int(last) <= count):
            return []
        numbers.update(range(int(first), int(last) + 1))
    return sorted(numbers)


def _ask(question: str) -> str:
    """Typer's prompt writes a space to stdout, which would indent the config."""
    print(question, end="", file=sys.stderr, flush=True)
    if not (line := sys.stdin.readline()):
        raise Abort
    return line.strip()


def _tell(line: str) -> None:
    print(line, file=sys.stderr)
