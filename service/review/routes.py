"""/api/v1/alerts/{id}/verdict, /notes and /api/v1/review/changes."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from oddframe.service.access.principal import Reviewer, Who
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.api.role import ApiRole
from oddframe.service.review.part import Changes
from oddframe.service.store.stored_alert import StoredAlert, VerdictValue

MAX_NOTE_CHARS = 1_000

After = Annotated[int | None, Query(ge=0, lt=1 << 63, description="The last reply's `seq`.")]


class NewVerdict(BaseModel):
    model_config = ConfigDict(extra="forbid")

    value: VerdictValue
    note: str = Field(default="", max_length=MAX_NOTE_CHARS)


class NewNote(BaseModel):
    model_config = ConfigDict(extra="forbid")

    note: str = Field(min_length=1, max_length=MAX_NOTE_CHARS)


def review_routes(api: ApiRole) -> APIRouter:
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
        return api.review.judge(id, who, verdict.value, verdict.note)

    @router.post(
        "/alerts/{id}/notes",
        summary="Add a note to an alert",
        responses={**refusals(400, 404, 409), **TOO_LARGE},
    )
    def post_note(id: str, new: NewNote, who: Reviewer) -> StoredAlert:
        return api.review.annotate(id, who, new.note)

    @router.delete(
        "/alerts/{id}/verdict", summary="Undo your last verdict", responses=refusals(404, 409)
    )
    def delete_verdict(id: str, who: Reviewer) -> StoredAlert:
        """The verdict before it is in force again, and notes stay."""
        return api.review.undo(id, who)

    @router.get("/review/changes", summary="List the alerts that reviewers have changed")
    def list_changes(who: Who, after: After = None) -> Changes:
        """Without `after`, it gives only the `seq` to start from."""
        return api.review.changes(after, who)

    return router
