"""An alert as clients get it, and how it is read from its row."""

import sqlite3
from datetime import datetime
from typing import Literal
from urllib.parse import quote

from pydantic import Field

from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.service.bus.messages import Alert, Message

SnapshotStatus = Literal["stored", "none", "failed", "deleted"]
ClipStatus = Literal["none", "pending", "stored", "failed", "deleted"]
VerdictValue = Literal["real", "false_alarm"]
ReviewState = Literal["pending", "real", "false_alarm", "suppressed"]

# An SQL condition on the `alerts` table, which the index `alerts_awaited` serves.
AWAITING = "awaited AND NOT held AND review = 'pending'"


class Verdict(Message):
    """What a person made of an alert. `by` is the name of their token."""

    value: VerdictValue
    by: str
    at: datetime
    note: str = Field(default="", description="The latest note; `history` says who wrote it.")


class Acknowledgement(Message):
    """Who first answered an alert: a token's name, or the receiver whose link was used."""

    by: str
    at: datetime


class ReviewEntry(Message):
    """A verdict, a note, or the undoing of a verdict."""

    action: Literal["real", "false_alarm", "note", "undo"]
    by: str
    at: datetime
    note: str
    undone: bool = Field(description="Its author has taken this verdict back.")


class StoredAlert(Alert):
    """One incident as it stands."""

    snapshot_status: SnapshotStatus = Field(
        description="`none`: it came with no picture. `failed`: the picture could not be saved. "
        "`deleted`: the picture was too old, or made way for a newer one."
    )
    snapshot_url: str | None
    # Messages that were logged before these existed are read with the defaults.
    number: int = Field(default=0, description="Rises in the order in which alerts were raised.")
    clip_status: ClipStatus = Field(
        default="none", description="Of its video. `pending`: the video is on its way."
    )
    clip_url: str | None = None
    protected: bool = Field(default=False, description="Retention spares it.")
    review: ReviewState = Field(default="pending", description="Its place in the review queue.")
    verdict: Verdict | None = Field(default=None, description="The latest that is not undone.")
    history: tuple[ReviewEntry, ...] = Field(default=(), description="Oldest first.")
    suppressed_by: str | None = Field(
        default=None, description="The id of the false alarm that it resembles. It does not notify."
    )
    suppressing_verdict: Verdict | None = Field(
        default=None, description="The verdict on that false alarm, unless it has been deleted."
    )
    awaiting: bool = Field(default=False, description="Somebody should acknowledge it.")
    acknowledged: Acknowledgement | None = None
    held: bool = Field(default=False, description="Its entry delay runs, so nobody is told yet.")
    called_off: datetime | None = Field(
        default=None, description="Its camera was disarmed in the entry delay. It does not notify."
    )


def kind_in(trait: Literal["scored", "learns_from_verdicts"]) -> str:
    """An SQL condition on the `alerts` table: the row's kind has this trait."""
    names = [f"'{name}'" for name, kind in ALERT_KINDS.items() if getattr(kind, trait)]
    return f"kind IN ({', '.join(names)})"


def read_alert(db: sqlite3.Connection, number: int) -> StoredAlert | None:
    rows = db.execute(
        "SELECT body, snapshot, clip, protected, review, verdict, suppressed_by, "
        "(SELECT cause.verdict FROM alerts AS cause WHERE cause.id = own.suppressed_by), "
        f"{AWAITING}, acknowledged, held, called_off FROM alerts AS own WHERE number = ?",
        [number],
    )
    for body, snapshot, clip, protected, review, verdict, suppressed_by, *rest in rows.fetchall():
        cause, awaiting, acknowledged, held, called_off = rest
        alert = Alert.model_validate_json(body)
        url = f"/api/v1/alerts/{quote(alert.id, '')}"
        return StoredAlert(
            **dict(alert),
            number=number,
            snapshot_status=snapshot,
            snapshot_url=f"{url}/snapshot.jpg" if snapshot == "stored" else None,
            clip_status=clip,
            clip_url=f"{url}/clip.mp4" if clip == "stored" else None,
            protected=protected,
            review=review,
            verdict=verdict and Verdict.model_validate_json(verdict),
            history=read_history(db, number),
            suppressed_by=suppressed_by,
            suppressing_verdict=cause and Verdict.model_validate_json(cause),
            awaiting=awaiting,
            acknowledged=acknowledged and Acknowledgement.model_validate_json(acknowledged),
            held=held,
            called_off=called_off,
        )
    return None


def read_history(db: sqlite3.Connection, number: int) -> tuple[ReviewEntry, ...]:
    rows = db.execute(
        "SELECT action, who, at, note, undone FROM review_entries WHERE alert = ? ORDER BY number",
        [number],
    )
    return tuple(
        ReviewEntry(action=action, by=who, at=at, note=note, undone=undone)
        for action, who, at, note, undone in rows.fetchall()
    )
