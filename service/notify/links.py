"""The links that acknowledge the alerts of one message, with no sign-in.

A link's token is `RECEIVER~ALERTS~EXPIRY~SIGNATURE`. ALERTS are numbers, such as `7` or `12-41_45`.
The signature also covers the first alert's id, as a restored backup can give a number out again.
"""

import hmac
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from oddframe.service.runtime.clock import Clock
from oddframe.service.runtime.errors import NotFound
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import Database
from oddframe.service.store.responses import link_key
from oddframe.service.store.stored_alert import StoredAlert

LIFETIME_S = 24 * 3600
PATH = "/acknowledge/"
NO_SUCH_LINK = "This link has expired, or is not whole. Acknowledge the alert in the console."

_TOKEN = re.compile(r"(([\w.-]{1,64})~((\d{1,15})[\d_-]*)~(\d{1,12}))~([0-9a-f]{32})", re.ASCII)


@dataclass(frozen=True, slots=True)
class Link:
    """The receiver that a link was sent to, and the alerts of its message."""

    receiver: str
    alerts: list[StoredAlert]


class Links:
    """Makes links and checks them. They are stored nowhere, so a full disk stops none."""

    def __init__(
        self, database: Database, alerts: AlertStore, public_url: str | None, clock: Clock
    ) -> None:
        self.public_url = public_url
        self._alerts = alerts
        self._clock = clock
        with database.read() as db:
            self._key = link_key(db)

    def url(self, receiver: str, alerts: dict[int, str]) -> str | None:
        """`alerts` has their ids by their numbers."""
        claim = f"{receiver}~{_runs(alerts)}~{self._clock.now() + LIFETIME_S:.0f}"
        signature = self._signature(claim, alerts[min(alerts)])
        return self.public_url and f"{self.public_url}{PATH}{claim}~{signature}"

    def check(self, token: str) -> Link:
        """Raises `NotFound`, in the same words whatever is wrong."""
        if match := _TOKEN.fullmatch(token):
            claim, receiver, runs, first, expiry_s, signature = match.groups()
            alert = self._alerts.numbered(int(first))
            signed = hmac.compare_digest(
                signature, self._signature(claim, alert.id if alert else "")
            )
            if signed and self._clock.now() < int(expiry_s):
                ends = ([int(end) for end in run.split("-")] for run in runs.split("_"))
                numbers = (number for run in ends for number in range(run[0], run[-1] + 1))
                return Link(receiver, list(filter(None, map(self._alerts.numbered, numbers))))
        raise NotFound(NO_SUCH_LINK)

    def _signature(self, claim: str, first_id: str) -> str:
        return hmac.digest(self._key, f"{claim}~{first_id}".encode(), "sha256").hex()[:32]


def _runs(numbers: Iterable[int]) -> str:
    """
    >>> _runs([9, 3, 4, 5])
    '3-5_9'
    """
    groups = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return "_".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
