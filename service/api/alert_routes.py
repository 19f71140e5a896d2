"""/api/v1/alerts, with each alert's picture, video and verdicts, and /api/v1/review."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from oddframe.models.core.alert_kinds import AlertKindName
from oddframe.models.core.errors import UserError
from oddframe.models.core.types import Box, ObjectClass
from oddframe.service.access.principal import Principal
from oddframe.service.alerts.masking import Privacy
from oddframe.service.alerts.review import Review
from oddframe.service.api.auth import Reviewer, Who, visible_alert
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.api.paging import Page, TimeWindow, to_cursor
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.evidence.service import Evidence
from oddframe.service.runtime.errors import Forbidden, NotFound
from oddframe.service.store.alert_lists import AlertFilter
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.audit import record
from oddframe.service.store.database import Database, Transaction
from oddframe.service.store.retention import set_protected
from oddframe.service.store.stored_alert import ReviewState, StoredAlert, VerdictValue
from oddframe.service.store.videos import StoredVideo, find_video

_WHY_NO_SNAPSHOT = {
    "none": "this alert came with no picture",
    "failed": "this alert's picture could not be saved",
    "deleted": "this alert's picture was deleted for its age, or to make room",
    "stored": "this alert's picture is no longer in the data directory",
}

_UNMASKED = (
    "this video is older than one of the camera's privacy masks and does not hide it, so only an "
    "admin can see it"
)
_WHY_NO_VIDEO = {
    "none": "this alert is from before videos were kept",
    "pending": "the video is not ready yet",
    "failed": "the video could not be saved",
    "deleted": "the video was deleted, for its age or to make room",
}

MAX_NOTE_CHARS = 1_000

After = Annotated[int | None, Query(ge=0, lt=1 << 63, description="The last reply's `seq`.")]


class _VideoResponse(FileResponse):
    """A video file, which a longer one may replace before it is opened. `again` finds that."""

    def __init__(self, path: Path, again: Callable[[], Response]) -> None:
        headers = {"Cache-Control": "no-store"}
        super().__init__(path, media_type="video/mp4", headers=headers, stat_result=path.stat())
        self._again = again

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        except RuntimeError as error:
            if not isinstance(error.__context__, FileNotFoundError):
                raise
            response = await run_in_threadpool(self._again)
            await response(scope, receive, send)


class FrameObject(BaseModel):
    """One of an alert's things at one moment. If it has no name, `class` and `track` are null."""

    kind: ObjectClass | None = Field(serialization_alias="class")
    track: int | None
    box: Box


class TrackFrame(BaseModel):
    """An alert's things at one moment."""

    time: datetime
    objects: list[FrameObject]


class AlertTracks(BaseModel):
    """Where an alert's things were, about every 0.4 s."""

    frames: list[TrackFrame] = Field(description="Oldest first. Empty ones are left out.")


def alert_routes(alerts: AlertStore, privacy: Privacy) -> APIRouter:
    router = APIRouter(prefix="/alerts", tags=["alerts"])

    @router.get("", summary="List alerts")
    def list_alerts(
        who: Who,
        window: TimeWindow,
        camera: Annotated[str | None, Query(max_length=200)] = None,
        kind: AlertKindName | None = None,
        state: Literal["open", "closed"] | None = None,
        review: ReviewState | None = None,
        awaiting: bool | None = None,
        held: bool | None = None,
        rule: Annotated[str | None, Query(max_length=200, description="A rule's name.")] = None,
        object: Annotated[ObjectClass | None, Query(description="A class that it saw.")] = None,
        protected: bool | None = None,
        by: Annotated[
            Literal["number", "start"],
            Query(description="`start` orders them by time, which suits replayed recordings."),
        ] = "number",
        beyond: Annotated[
            int | None,
            Query(ge=0, lt=10**18, description="Only alerts past this `number`, in that order."),
        ] = None,
    ) -> Page[StoredAlert]:
        """By default they come in the order in which they were raised, whatever their times."""
        if beyond is not None and by == "start":
            raise UserError("beyond: it needs the order by number; with by=start, use `cursor`")
        if beyond is not None and window.after is None:
            window = replace(window, after=(0, beyond))
        wanted = AlertFilter(
            cameras=who.cameras,
            kind=kind,
            state=state,
            review=review,
            rule=rule,
            object=object,
            awaiting=awaiting,
            held=held,
            protected=protected,
        )
        items, more = alerts.find(window, wanted.of_camera(camera or None), by_start=by == "start")
        return Page(items=items, next=to_cursor(more))

    @router.get("/{id}", summary="Get an alert", responses=refusals(404))
    def get_alert(id: str, who: Who) -> StoredAlert:
        return visible_alert(alerts, id, who)

    @router.get(
        "/{id}/snapshot.jpg",
        summary="Get an alert's picture",
        response_class=Response,
        responses={200: {"content": {"image/jpeg": {}}}, **refusals(404)},
    )
    def get_snapshot(id: str, who: Who) -> Response:
        """The picture changes while the alert is open, whenever the score reaches a new peak."""
        alert = visible_alert(alerts, id, who)
        if jpeg := privacy.snapshot(id):
            return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "no-store"})
        raise NotFound(_WHY_NO_SNAPSHOT[alert.snapshot_status])

    @router.get("/{id}/tracks", summary="Get the paths of its things", responses=refusals(404))
    def get_tracks(id: str, who: Who) -> AlertTracks:
        """They grow while the alert is open, and are deleted with its video."""
        points = privacy.points(visible_alert(alerts, id, who))
        frames = [
            TrackFrame(
                time=datetime.fromtimestamp(time_ms / 1000, UTC),
                objects=[
                    FrameObject(kind=p.kind, track=p.track if p.kind else None, box=p.box)
                    for p in own
                ],
            )
            for time_ms, own in groupby(points, lambda point: point.time_ms)
        ]
        return AlertTracks(frames=frames)

    return router


class AlertVideo(BaseModel):
    """What there is of an alert's video."""

    status: Literal["none", "pending", "stored", "failed", "deleted"]
    detail: str = Field(description="Why there is no video, or why it is not the whole of it.")
    final: bool = Field(description="False while a video, or a longer one, is still to come.")
    url: str | None
    start: datetime | None = Field(description="When the first frame was seen.")
    end: datetime | None
    size_bytes: int | None


def _shortfall(cause: str, covered_s: float | None) -> str:
    notes = [f"part of the video is missing, because {cause}"] if cause else []
    if covered_s is not None:
        length = f"{covered_s // 60:.0f} minutes" if covered_s >= 120 else f"{covered_s:.0f} s"
        notes.insert(0, f"the video ends after the first {length}, but the alert went on")
    return "; ".join(notes)


def evidence_routes(
    alerts: AlertStore,
    evidence: Evidence,
    cameras: CameraRegistry,
    database: Database,
    review: Review,
) -> APIRouter:
    router = APIRouter(prefix="/alerts", tags=["evidence"], responses=refusals(404))

    def withheld(video: StoredVideo, alert: StoredAlert, who: Principal) -> bool:
        return not who.admin and not video.masks.issuperset(cameras.masks(alert.camera))

    def protect(id: str, who: Principal, protected: bool) -> StoredAlert:
        camera = visible_alert(alerts, id, who).camera

        def change(db: Transaction) -> None:
            if set_protected(db, id, protected):
                record(
                    db, who.name, "alert.protect" if protected else "alert.unprotect", id, camera
                )

        database.write(change)
        review.announce()
        return visible_alert(alerts, id, who)

    @router.get("/{id}/clip", summary="Describe an alert's video, or say why there is none")
    def get_clip(id: str, who: Who) -> AlertVideo:
        # Read first: what is final stays so, and then the rest is final too.
        owed, detail, covered_s = evidence.videos.progress(id)
        alert, video = visible_alert(alerts, id, who), find_video(database, id)
        status = alert.clip_status
        if status == "stored":
            detail = _shortfall(detail, covered_s)
        elif not (status == "failed" and detail):
            detail = _WHY_NO_VIDEO[status]
        url = alert.clip_url
        if video and withheld(video, alert, who):
            url, detail = None, _UNMASKED
        return AlertVideo(
            status=status,
            detail=detail,
            final=not owed,
            url=url,
            start=video.start if video else None,
            end=video.end if video else None,
            size_bytes=video.size_bytes if video else None,
        )

    @router.get(
        "/{id}/clip.mp4",
        summary="Get an alert's video",
        response_class=FileResponse,
        responses={
            200: {"content": {"video/mp4": {}}},
            206: {"content": {"video/mp4": {}}, "description": "The bytes that `Range` names"},
            416: {"description": "`Range` lies beyond the end"},
            **refusals(403),
        },
    )
    def get_clip_file(id: str, who: Who) -> FileResponse:
        """H.264 in MP4. An open alert's video is replaced by a longer one, with a new `ETag`."""
        alert = visible_alert(alerts, id, who)
        if video := find_video(database, id):
            if withheld(video, alert, who):
                raise Forbidden(_UNMASKED)
            with suppress(FileNotFoundError):
                return _VideoResponse(video.path, lambda: get_clip_file(id, who))
        raise NotFound(get_clip(id, who).detail or "the video is no longer on the server's disk")

    @router.put("/{id}/protected", summary="Keep an alert, its picture and its video for good")
    def protect_alert(id: str, who: Reviewer) -> StoredAlert:
        return protect(id, who, True)

    @router.delete("/{id}/protected", summary="Let retention delete an alert again")
    def unprotect_alert(id: str, who: Reviewer) -> StoredAlert:
        return protect(id, who, False)

    return router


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

    @router.get("/review/changes", summary="List the alerts that reviewers have changed")
    def list_changes(who: Who, after: After = None) -> Changes:
        """Without `after`, it gives only the `seq` to start from."""
        changed, seq, more = review.changes(after)
        return Changes(
            items=[each for each in changed.values() if who.sees(each.camera)], seq=seq, more=more
        )

    return router
