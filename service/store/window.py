"""One page of a list, found by key, so that it costs the same at any depth."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FOR_EVER_US = 1 << 62
# As in the table `blocks`.
_BLOCK = 1024

# A row's start in Unix microseconds, and a number that orders rows which start together.
Position = tuple[int, int]


def to_us(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1)


def from_us(time_us: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time_us)


@dataclass(frozen=True, slots=True)
class Window:
    """A page: up to `limit` rows that start from `since` to before `until`, and follow `after`."""

    limit: int = 100
    since: datetime | None = None
    until: datetime | None = None
    after: Position | None = None
    newest_first: bool = True

    def sql(self, tie_column: str) -> tuple[str, list[int]]:
        """A condition, order by time and limit. One extra row tells of another page."""
        low, high = self._starts_us()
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

    def by_number(
        self, db: sqlite3.Connection, table: str, query: str, values: Sequence[object]
    ) -> tuple[list[Any], Position | None]:
        """A page in the order in which rows were added, and where the next starts, if any.

        `query` selects `start_us, number, ...` from `table`, and ends in a condition.
        """
        order = "DESC" if self.newest_first else "ASC"
        rows: list[Any] = []
        for numbers in self._numbers(db, table):
            rows += db.execute(
                f"{query} AND number BETWEEN ? AND ? AND +start_us BETWEEN ? AND ? "
                f"ORDER BY number {order} LIMIT ?",
                [*values, *numbers, *self._starts_us(), self.limit + 1 - len(rows)],
            )
            if len(rows) > self.limit:
                return rows[:-1], rows[-2][:2]
        return rows, None

    def _numbers(self, db: sqlite3.Connection, table: str) -> list[tuple[int, int]]:
        """The ranges of numbers that may hold the page, in its order."""
        first, last = 0, _FOR_EVER_US
        if self.after and self.newest_first:
            last = self.after[1] - 1
        elif self.after:
            first = self.after[1] + 1
        if self.since is None and self.until is None:
            return [(first, last)]
        ranges: list[tuple[int, int]] = []
        for (block,) in db.execute(
            "SELECT block FROM blocks WHERE list = ? AND block BETWEEN ? AND ? "
            "AND high_us >= ? AND low_us <= ? ORDER BY block",
            [table, first // _BLOCK, last // _BLOCK, *self._starts_us()],
        ):
            adjoins = ranges and ranges[-1][1] + 1 == block * _BLOCK
            low = ranges.pop()[0] if adjoins else max(first, block * _BLOCK)
            ranges.append((low, min(last, (block + 1) * _BLOCK - 1)))
        return ranges[::-1] if self.newest_first else ranges

    def _starts_us(self) -> tuple[int, int]:
        return (
            -_FOR_EVER_US if self.since is None else to_us(self.since),
            _FOR_EVER_US if self.until is None else to_us(self.until) - 1,
        )
