"""How the API asks ingest for video, and what ingest answers.

The API keeps posting the whole list of what it is owed. Ingest posts an answer for each order
that has none. Neither remembers what it has sent, so either, or Redis, may forget everything.
"""

from typing import Literal

from oddframe.models.settings import Polygon
from oddframe.service.bus.base import Bus, BusError
from oddframe.service.messages import Message

ORDERS_KEY = "evidence:orders"
# Orders outlive an API that is restarting, so that ingest holds on to their video.
LIFETIME_S = 300.0
POLL_S = 0.25
MAX_ORDERS = 2_048

NOTHING_SEEN = "the camera sent no video at that time, or the service was restarted"

Size = tuple[int, int]


class Order(Message):
    """Video from `start_s` to `end_s`, in Unix time. `masks` add to those that ingest knows.

    With `last_seen` it is as long as that, but ends with the last frame before `end_s`.
    Both times, and the answer's, ignore any step of the clock since it read `stamp_s`.
    A part that is to be joined to others must have their `size`.
    """

    key: str
    camera: str
    start_s: float
    end_s: float
    stamp_s: float | None = None
    size: Size | None = None
    last_seen: bool = False
    masks: tuple[Polygon, ...] = ()


class Answer(Message):
    """What the video covers and hides, or else the `failure` that says why there is none.

    `last`: ingest is stopping, and has not seen the end of what was ordered.
    """

    version: Literal[1] = 1
    start_s: float = 0.0
    end_s: float = 0.0
    masks: tuple[Polygon, ...] = ()
    size: Size | None = None
    last: bool = False
    failure: str = ""


class _Orders(Message):
    version: Literal[1] = 1
    orders: list[Order]


def post_orders(bus: Bus, orders: list[Order]) -> None:
    bus.post(ORDERS_KEY, _Orders(orders=orders).model_dump_json().encode(), LIFETIME_S)


def read_orders(bus: Bus) -> list[Order] | None:
    [posted] = bus.read([ORDERS_KEY])
    try:
        return None if posted is None else _Orders.model_validate_json(posted).orders
    except ValueError:
        raise BusError("cannot read the orders for video; run one version in every role") from None


def post_answer(bus: Bus, order: Order, answer: Answer, mp4: bytes = b"") -> None:
    bus.post(order.key, answer.model_dump_json().encode() + b"\n" + mp4, LIFETIME_S)


def parse_answer(posted: bytes) -> tuple[Answer, bytes]:
    header, _, mp4 = posted.partition(b"\n")
    try:
        return Answer.model_validate_json(header), mp4
    except ValueError:
        return Answer(failure="the service runs in more than one version"), b""
