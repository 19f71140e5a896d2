"""One page of a list in time order, found by key, so that it costs the same at any depth."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FOR_EVER_US = 1 << 62

# A row's start in Unix microseconds, and a number that orders rows which start together.
Position = tuple[int, int]


def to_us(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1)


def from_us(time_us: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time_us)


@dataclass(frozen=True, slots=True)
class Window:
    """Up to `limit` rows that start from `since` to just before `until`, and follow `after`."""

    limit: int = 100
    since: datetime | None = None
    until: datetime | None = None
    after: Position | None = None
    newest_first: bool = True

    def sql(self, tie_column: str) -> tuple[str, list[int]]:
        """A condition, order and limit. One extra row tells whether there is another page."""
        low = -_FOR_EVER_US if self.since is None else to_us(self.since)
        high = _FOR_EVER_US if self.until is None else to_us(self.until) - 1
        sign, order = ("<", "DESC") if self.newest_first else (">", "ASC")
        beyond = ""
        if self.after is not None:
            # SQLite seeks by one bound a side, so the cursor has to be part of that bound.
            if self.newest_first:
                high = min(high, self.after[0])
            else:
                low = max(low, self.after[0])
            beyond = f"AND (+start_us, {tie_column}) {sign} (?, ?)"
        return (
            f"start_us BETWEEN ? AND ? {beyond} "
            f"ORDER BY start_us {order}, {tie_column} {order} LIMIT ?",
            [low, high, *(self.after or ()), self.limit + 1],
        )
