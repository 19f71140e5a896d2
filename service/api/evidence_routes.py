"""An alert's picture and video, singly and as a hand-over, and its protection."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, BinaryIO, Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from oddframe.service.access.principal import Principal
from oddframe.service.alerts.masking import Privacy
from oddframe.service.alerts.review import Review
from oddframe.service.api.auth import Reviewer, Who, visible_alert
from oddframe.service.api.errors import refusals
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.schedule import TimeZone
from oddframe.service.evidence.handover import handover_zip
from oddframe.service.evidence.handover_page import Incident
from oddframe.service.evidence.names import content_disposition, file_stem
from oddframe.service.evidence.service import Evidence
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.runtime.errors import Forbidden, NotFound
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.audit import record
from oddframe.service.store.database import Database, Transaction
from oddframe.service.store.retention import set_protected
from oddframe.service.store.stored_alert import StoredAlert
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
_GONE = "the video is no longer on the server's disk"
_SHOWS_MASKED = (
    "The video is older than one of the camera's privacy masks and does not hide it. "
    "Look at it before you pass it on."
)
_GROWING = "The video was still being recorded. A later download will hold a longer one."

ViewerZone = Annotated[
    TimeZone | None,
    Query(description="For local time, if neither the camera nor the site has a `timezone`."),
]


def _open_files() -> Iterator[ExitStack]:
    """Closed once the reply has been sent, or the client has left."""
    with ExitStack() as files:
        yield files


class _VideoResponse(FileResponse):
    """A video file, which a longer one may replace before it is opened. `again` finds that."""

    def __init__(self, path: Path, headers: dict[str, str], again: Callable[[], Response]) -> None:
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


def _video_caveats(clip: AlertVideo, *, included: bool) -> list[str]:
    if not included:
        return [f"There is no video in this download: {_GONE if clip.url else clip.detail}."]
    caveats = [f"The video is incomplete: {clip.detail}."] if clip.detail else []
    return caveats if clip.final else [*caveats, _GROWING]


def evidence_routes(
    alerts: AlertStore,
    evidence: Evidence,
    cameras: CameraRegistry,
    database: Database,
    review: Review,
    privacy: Privacy,
    site_zone: str | None,
) -> APIRouter:
    router = APIRouter(prefix="/alerts", tags=["evidence"], responses=refusals(404))

    def lacks_a_mask(video: StoredVideo, alert: StoredAlert) -> bool:
        return not video.masks.issuperset(cameras.masks(alert.camera))

    def withheld(video: StoredVideo, alert: StoredAlert, who: Principal) -> bool:
        return not who.admin and lacks_a_mask(video, alert)

    def zone_of(alert: StoredAlert, viewers: str | None) -> ZoneInfo | None:
        entry = cameras.find(alert.camera)
        name = (entry and entry.camera and entry.camera.timezone) or site_zone or viewers
        return ZoneInfo(name) if name else None

    def stem_of(alert: StoredAlert, viewers: str | None) -> str:
        local = alert.start.astimezone(zone_of(alert, viewers))
        return file_stem(cameras.name(alert.camera), local)

    def named(kind: str, name: str) -> dict[str, str]:
        return {"Cache-Control": "no-store", "Content-Disposition": content_disposition(kind, name)}

    def open_video(
        alert: StoredAlert, who: Principal, files: ExitStack
    ) -> tuple[StoredVideo, BinaryIO] | None:
        # A longer one may replace it just before it is opened. Once open, it stays readable.
        for _ in range(2):
            if (video := find_video(database, alert.id)) and not withheld(video, alert, who):
                with suppress(FileNotFoundError):
                    return video, files.enter_context(video.path.open("rb"))
        return None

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

    @router.get(
        "/{id}/snapshot.jpg",
        summary="Get an alert's picture",
        response_class=Response,
        responses={200: {"content": {"image/jpeg": {}}}},
    )
    def get_snapshot(id: str, who: Who, timezone: ViewerZone = None) -> Response:
        """The picture changes while the alert is open, whenever the score reaches a new peak."""
        alert = visible_alert(alerts, id, who)
        if jpeg := privacy.snapshot(id):
            headers = named("inline", f"{stem_of(alert, timezone)}.jpg")
            return Response(jpeg, media_type="image/jpeg", headers=headers)
        raise NotFound(_WHY_NO_SNAPSHOT[alert.snapshot_status])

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
    def get_clip_file(id: str, who: Who, timezone: ViewerZone = None) -> FileResponse:
        """H.264 in MP4. An open alert's video is replaced by a longer one, with a new `ETag`."""
        alert = visible_alert(alerts, id, who)
        if video := find_video(database, id):
            if withheld(video, alert, who):
                raise Forbidden(_UNMASKED)
            headers = named("inline", f"{stem_of(alert, timezone)}.mp4")
            with suppress(FileNotFoundError):
                return _VideoResponse(video.path, headers, lambda: get_clip_file(id, who, timezone))
        raise NotFound(get_clip(id, who).detail or _GONE)

    @router.get(
        "/{id}/handover.zip",
        summary="Get an alert's video, picture and record in one file",
        response_class=StreamingResponse,
        responses={200: {"content": {"application/zip": {}}}},
    )
    def get_handover(
        id: str,
        who: Who,
        files: Annotated[ExitStack, Depends(_open_files)],
        timezone: ViewerZone = None,
    ) -> StreamingResponse:
        """Its page says what is missing, such as a video that only an admin may see. Audited."""
        clip = get_clip(id, who)
        alert, jpeg = visible_alert(alerts, id, who), privacy.snapshot(id)
        video, file = (clip.url and open_video(alert, who, files)) or (None, None)
        caveats = _video_caveats(clip, included=video is not None)
        if video and lacks_a_mask(video, alert):
            caveats.append(_SHOWS_MASKED)
        if not jpeg:
            caveats.append(f"There is no picture: {_WHY_NO_SNAPSHOT[alert.snapshot_status]}.")
        incident = Incident(
            alert=alert,
            camera=cameras.name(alert.camera),
            zone=zone_of(alert, timezone),
            stem=stem_of(alert, timezone),
            jpeg=jpeg,
            video_span=(video.start, video.end) if video else None,
            caveats=caveats,
            made_by=who.name,
            made_at=CLOCK.utc(),
        )
        database.write(lambda db: record(db, who.name, "alert.handover", id, alert.camera))
        headers = named("attachment", f"{incident.stem}.zip")
        return StreamingResponse(handover_zip(incident, file), 200, headers, "application/zip")

    @router.put("/{id}/protected", summary="Keep an alert, its picture and its video for good")
    def protect_alert(id: str, who: Reviewer) -> StoredAlert:
        return protect(id, who, True)

    @router.delete("/{id}/protected", summary="Let retention delete an alert again")
    def unprotect_alert(id: str, who: Reviewer) -> StoredAlert:
        return protect(id, who, False)

    return router
