"""Acknowledgements, verdicts and notes on /api/v1/alerts, and /api/v1/review."""

from collections.abc import Callable, Iterable
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from oddframe.service.access.principal import Principal
from oddframe.service.alerts.review import Review
from oddframe.service.api.auth import Reviewer, Who, visible_alert
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.runtime.errors import Conflict, NotFound
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.stored_alert import StoredAlert, VerdictValue

MAX_NOTE_CHARS = 1_000
MAX_AT_ONCE = 100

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


class SeveralAlerts(BaseModel):
    """Alerts to change at once."""

    model_config = ConfigDict(extra="forbid")

    alerts: list[Annotated[str, Field(max_length=200)]] = Field(
        min_length=1, max_length=MAX_AT_ONCE, description="Their ids."
    )


class SeveralVerdicts(SeveralAlerts):
    """One verdict to give to several alerts."""

    value: VerdictValue


class Outcomes(BaseModel):
    """What became of several alerts. Those in neither list were already as wanted."""

    changed: list[StoredAlert] = Field(description="As they stand now.")
    refused: dict[str, str] = Field(description="By id, why it was left as it is.")


class RuleNames(BaseModel):
    """The rules that have raised alerts."""

    items: list[str]


class Changes(BaseModel):
    """The alerts that reviewers have changed."""

    items: list[StoredAlert] = Field(description="As they stand now.")
    seq: int = Field(description="Pass as `after` the next time.")
    more: bool = Field(description="There are more already, so ask again at once.")


def review_routes(review: Review, alerts: AlertStore) -> APIRouter:
    router = APIRouter(tags=["review"])

    def change_each(
        ids: Iterable[str], who: Principal, change: Callable[[str], StoredAlert]
    ) -> Outcomes:
        # A transaction for each, so that new alerts do not wait for the whole of it.
        outcomes = Outcomes(changed=[], refused={})
        for id in dict.fromkeys(ids):
            try:
                before, after = visible_alert(alerts, id, who), change(id)
            except (NotFound, Conflict) as error:
                outcomes.refused[id] = str(error)
                continue
            if any(entry.by == who.name for entry in after.history[len(before.history) :]):
                outcomes.changed.append(after)
        return outcomes

    @router.put(
        "/alerts/{id}/acknowledged", summary="Acknowledge an alert", responses=refusals(404)
    )
    def acknowledge_alert(id: str, who: Reviewer) -> StoredAlert:
        """It is repeated and escalated no further. The first stays, and a verdict counts as one."""
        visible_alert(alerts, id, who)
        return review.acknowledge(id, who.name)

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

    @router.post(
        "/review/verdicts", summary="Judge several alerts", responses={**refusals(400), **TOO_LARGE}
    )
    def judge_several(verdicts: SeveralVerdicts, who: Reviewer) -> Outcomes:
        """Each is judged, and audited, as if it were alone. One that is refused stops no other."""
        return change_each(
            verdicts.alerts, who, lambda id: review.judge(id, who.name, verdicts.value, "")
        )

    @router.post(
        "/review/undo",
        summary="Undo your last verdict on several alerts",
        responses={**refusals(400), **TOO_LARGE},
    )
    def undo_several(several: SeveralAlerts, who: Reviewer) -> Outcomes:
        return change_each(several.alerts, who, lambda id: review.undo(id, who.name))

    @router.get("/review/rules", summary="List the rules that have alerts")
    def list_rules(who: Who) -> RuleNames:
        return RuleNames(items=alerts.rule_names(who.cameras))

    @router.get("/review/changes", summary="List the alerts that reviewers have changed")
    def list_changes(who: Who, after: After = None) -> Changes:
        """Without `after`, it gives only the `seq` to start from."""
        changed, seq, more = review.changes(after)
        return Changes(
            items=[each for each in changed.values() if who.sees(each.camera)], seq=seq, more=more
        )

    return router
