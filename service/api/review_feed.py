"""The feed of /api/v1/ws/reviews: alerts that were acknowledged, judged, released or called off."""

from collections.abc import Collection

from starlette.concurrency import run_in_threadpool

from oddframe.service.alerts.review import Review
from oddframe.service.api.sockets import Batch
from oddframe.service.runtime.async_signal import AsyncSignal
from oddframe.service.store.stored_alert import StoredAlert


class ReviewMessage(StoredAlert):
    """A changed alert, as it stands."""

    seq: int


class ReviewFeed:
    """Only each alert's latest change is kept, so a client that is behind gets just that."""

    def __init__(self, review: Review) -> None:
        self.name = "reviews"
        self.signal = AsyncSignal()
        self._review = review
        review.listeners.append(self.signal.notify)

    async def last_seq(self) -> int:
        return (await run_in_threadpool(self._review.changes, None))[1]

    async def read(self, after: int, cameras: Collection[str]) -> Batch:
        changed, last, _ = await run_in_threadpool(self._review.changes, after)
        messages = [
            ReviewMessage(seq=seq, **dict(alert)).model_dump_json()
            for seq, alert in changed.items()
            if not cameras or alert.camera in cameras
        ]
        return Batch(messages, last)
