"""Which worker handles which camera: each camera has one owner in each role."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from oddframe.service.bus.messages import Message

WorkerRole = Literal["ingest", "inference"]


@dataclass(frozen=True, slots=True)
class WorkerId:
    """Identifies a process. `name` is the same after a restart, and no two live ones share it.

    `node` is the name, chosen by the user, that cameras are pinned to.
    """

    name: str
    node: str | None = None


@dataclass(frozen=True, slots=True)
class Lease:
    """A worker's right to one camera.

    A `leaving` camera should go to another replica, and a `lost` one has gone to one.
    `inherited`: another process had the camera a moment ago, and may have left alerts open.
    """

    state: Literal["held", "leaving", "lost"] = "held"
    inherited: bool = False


class CameraLeases:
    """The leases of one worker in one role. No method but `stop` waits for the bus.

    A process that runs alone holds every camera for ever. `RedisLeases` shares them out.
    """

    def start(self, on_change: Callable[[], None] = lambda: None) -> None:
        """Begin to take and renew leases."""

    def stop(self) -> None:
        """Give up every camera."""

    def current(self, nodes: Mapping[str, str | None], *, able: bool = True) -> dict[str, Lease]:
        """This worker's leases, by camera. Each stays until it is released.

        `nodes` has every camera that the worker may take, and the node that it is pinned to. A
        replica on that node comes first. One that is not `able` would serve a camera worse.
        """
        return dict.fromkeys(nodes, Lease())

    def release(self, camera: str) -> None:
        """Let another replica have the camera."""

    def is_sure(self, camera: str) -> bool:
        """Whether the lease cannot have run out, by this machine's clock."""
        return True

    def has_successor(self, camera: str) -> bool:
        """Whether another live replica may take the camera."""
        return False


class Replica(Message):
    """What a worker says of itself. Only a `settled` one is handed cameras that have an owner."""

    token: str
    known: frozenset[str]
    pinned: frozenset[str] = frozenset()
    able: bool = True
    settled: bool = True


def assign_cameras(replicas: Sequence[Replica], owners: Mapping[str, str]) -> dict[str, str]:
    """Each camera's owner to be, as a token. `owners` are those that hold a lock now.

    Every replica works this out alike, and acts on its own part.
    A camera moves only to a replica that it is pinned to, or that has at least two fewer.
    Each such move evens the loads, so the moves come to an end.
    """
    by_token = {each.token: each for each in replicas}
    suited: dict[str, list[Replica]] = {}
    for camera in sorted({camera for each in replicas for camera in each.known}):
        knowing = [each for each in replicas if camera in each.known]
        suited[camera] = [each for each in knowing if camera in each.pinned] or knowing
    plan = {camera: owners[camera] for camera in suited if camera in owners}
    load = Counter(plan.values())

    def best(among: Sequence[Replica]) -> str:
        return min(among, key=lambda each: (not each.able, load[each.token], each.token)).token

    # Those with the least choice go first, so that the others can make up for them.
    for camera in sorted(suited.keys() - plan.keys(), key=lambda id: (len(suited[id]), id)):
        plan[camera] = best(suited[camera])
        load[plan[camera]] += 1

    held = {token: [id for id in suited if plan[id] == token] for token in by_token}

    def moves() -> Iterator[tuple[str, str]]:
        """From the fullest first, so that no replica gives a camera only to be given another."""
        for token in sorted(by_token, key=lambda token: (-load[token], token)):
            owner = by_token[token]
            for camera in held[token]:
                among = suited[camera]
                if successors := [
                    each for each in among if each.settled and each.able >= owner.able
                ]:
                    successor = best(successors)
                    if (
                        all(each is not owner for each in among)
                        or load[token] - load[successor] >= 2
                    ):
                        yield camera, successor

    while move := next(moves(), None):
        camera, successor = move
        held[plan[camera]].remove(camera)
        load[plan[camera]] -= 1
        held[successor].append(camera)
        load[successor] += 1
        plan[camera] = successor
    return plan
