"""Asks the chosen devices for their cameras, with one login."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from oddframe.models.core.errors import UserError
from oddframe.service.config.settings import MAX_CAMERAS
from oddframe.service.config.source import parse_source
from oddframe.service.discovery.address import Address
from oddframe.service.discovery.channels import Channel, read_channels, read_name
from oddframe.service.discovery.connection import Connection, DeviceError, Login
from oddframe.service.importing.proposal import Proposal

AT_ONCE = 32
LIMIT_S = 100.0


@dataclass(frozen=True, slots=True)
class Answers:
    """`present` has, for each of `cameras`, the id of one that shows it already, or None.

    `failures` says why a device gave no camera.
    """

    cameras: list[Proposal]
    present: list[str | None]
    failures: dict[Address, str]


def ask_devices(addresses: Sequence[Address], login: Login, known: Mapping[str, str]) -> Answers:
    """`known` has the URL of each camera that is added already, by id."""
    # A login that no camera could be added with is refused before any device sees it.
    parse_source("rtsp://device", login.username, login.password)
    failures: dict[Address, str] = {}
    devices = asyncio.run(_ask_all(addresses, login, known, failures))
    if sum(len(channels) for _, channels in devices.values()) > MAX_CAMERAS:
        raise UserError(f"these devices have over {MAX_CAMERAS} cameras, the limit; choose fewer")
    names = Counter(name for name, _ in devices.values())
    answers = Answers([], [], {each: failures[each] for each in addresses if each in failures})
    for address in filter(devices.__contains__, addresses):
        name, channels = devices[address]
        # Out of the box, all cameras of one make have the same name.
        title = name if name and names[name] == 1 else f"{name or 'Camera'} {address.host}"
        for channel in channels:
            answers.cameras.append(_proposal(f"{title} {channel.label}", address, channel, login))
            answers.present.append(channel.present)
    return answers


async def _ask_all(
    addresses: Sequence[Address],
    login: Login,
    known: Mapping[str, str],
    failures: dict[Address, str],
) -> dict[Address, tuple[str, list[Channel]]]:
    devices = {}
    turn = asyncio.Semaphore(AT_ONCE)

    async def ask(address: Address) -> None:
        try:
            async with (
                asyncio.timeout(LIMIT_S),
                turn,
                aclosing(Connection(address, login)) as device,
            ):
                await device.read_clock()
                channels = await read_channels(device, known)
                devices[address] = await read_name(device), channels
        except DeviceError as error:
            failures[address] = str(error)
        except TimeoutError:
            failures[address] = f"had not finished after {LIMIT_S:g} s; try it alone"
        except Exception as error:
            # One device must not cost the others, and the error's text may quote a secret.
            failures[address] = (
                f"sent what cannot be read ({type(error).__name__}); add its streams by hand"
            )

    await asyncio.gather(*map(ask, addresses))
    return devices


def _proposal(name: str, address: Address, channel: Channel, login: Login) -> Proposal:
    return Proposal(
        name.strip(),
        channel.url,
        login.username,
        login.password,
        place=f"{address}, {channel.stream}" if channel.stream else str(address),
        notes=channel.notes,
        problem=channel.problem,
    )
