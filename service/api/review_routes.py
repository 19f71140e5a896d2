"""/api/v1/alerts/{id}/verdict, /notes and /api/v1/review/changes."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from oddframe.service.alerts.review import Review
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.api.rights import Reviewer, Who, visible_alert
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.stored_alert import StoredAlert, VerdictValue

MAX_NOTE_CHARS = 1_000

After = Annotated[int | None, Query(ge=0, lt=1 << 63, description="The last reply's `seq`.")]


class NewVerdict(BaseModel):
    """A verdict to give."""

    model_config = ConfigDict(extra="forbid")

    value: VerdictValue
    note: str = Field(default="", max_length=MAX_NOTE_CHARS)


class NewNote(BaseModel):
    """A note to add."""

    model_config = ConfigDict(extra="forbid")

    note: str = Field(min_length=1, max_length=MAX_NOTE_CHARS)


class Changes(BaseModel):
    """The alerts that reviewers have changed."""

    items: list[StoredAlert] = Field(description="As they stand now.")
    seq: int = Field(description="Pass as `after` the next time.")
    more: bool = Field(description="There are more already, so ask again at once.")


def review_routes(review: Review, alerts: AlertStore) -> APIRouter:
    router = APIRouter(tags=["review"])

    @router.put(
        "/alerts/{id}/verdict",
        summary="Judge an alert",
        responses={**refusals(400, 404, 409), **TOO_LARGE},
    )
    def put_verdict(id: str, verdict: NewVerdict, who: Reviewer) -> StoredAlert:
        """After `false_alarm`, similar anomalies stop notifying on that camera.

        A note that comes with the verdict already in force is added, and changes nothing else.
        """
        visible_alert(alerts, id, who)
        return review.judge(id, who.name, verdict.value, verdict.note)

    @router.post(
        "/alerts/{id}/notes",
        summary="Add a note to an alert",
        responses={**refusals(400, 404, 409), **TOO_LARGE},
    )
    def post_note(id: str, new: NewNote, who: Reviewer) -> StoredAlert:
        visible_alert(alerts, id, who)
        return review.annotate(id, who.name, new.note)

    @router.delete(
        "/alerts/{id}/verdict", summary="Undo your last verdict", responses=refusals(404, 409)
    )
    def delete_verdict(id: str, who: Reviewer) -> StoredAlert:
        """The verdict before it is in force again, and notes stay."""
        visible_alert(alerts, id, who)
        return review.undo(id, who.name)

    @router.get("/review/changes", summary="List the alerts that reviewers have changed")
    def list_changes(who: Who, after: After = None) -> Changes:
        """Without `after`, it gives only the `seq` to start from."""
        changed, seq, more = review.changes(after)
        return Changes(
            items=[each for each in changed if who.sees(each.camera)], seq=seq, more=more
        )

    return router
