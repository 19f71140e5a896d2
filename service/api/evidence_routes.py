"""/api/v1/alerts/{id}: its video, and its protection from deletion."""

import sqlite3
from contextlib import suppress
from datetime import datetime
from typing import Literal

from fastapi import APIRouter
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from oddframe.service.access.principal import Principal
from oddframe.service.api.errors import refusals
from oddframe.service.api.rights import Reviewer, Who
from oddframe.service.api.role import ApiRole
from oddframe.service.runtime.errors import Forbidden, NotFound
from oddframe.service.store.alerts import StoredAlert
from oddframe.service.store.audit import record
from oddframe.service.store.retention import set_protected
from oddframe.service.store.videos import StoredVideo, find_video

_NO_ALERT = "there is no such alert; it may have been deleted for its age"
_GONE = "the video was deleted, for its age or to make room"
_UNMASKED = (
    "this video is older than one of the camera's privacy masks and does not hide it, so only an "
    "admin can see it"
)
_WHY_NO_VIDEO = {
    "none": "this alert is from before videos were kept",
    "pending": "the video is not ready yet",
    "failed": "the video could not be saved",
    "deleted": _GONE,
}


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


def evidence_routes(api: ApiRole) -> APIRouter:
    database = api.core.database
    router = APIRouter(prefix="/alerts", tags=["evidence"], responses=refusals(404))

    def visible(id: str, who: Principal) -> StoredAlert:
        alert = api.alerts.get(id)
        if alert is None or not who.sees(alert.camera):
            raise NotFound(_NO_ALERT)
        return alert

    def withheld(video: StoredVideo, alert: StoredAlert, who: Principal) -> bool:
        return not who.admin and not video.masks.issuperset(api.directory.masks(alert.camera))

    def protect(id: str, who: Principal, protected: bool) -> StoredAlert:
        camera = visible(id, who).camera

        def change(db: sqlite3.Connection) -> None:
            if set_protected(db, id, protected):
                record(
                    db, who.name, "alert.protect" if protected else "alert.unprotect", id, camera
                )

        database.write(change)
        return visible(id, who)

    @router.get("/{id}/clip", summary="Describe an alert's video, or say why there is none")
    def get_clip(id: str, who: Who) -> AlertVideo:
        # Read first: what is final stays so, and then the rest is final too.
        owed, detail, covered_s = api.evidence.videos.progress(id)
        alert, video = visible(id, who), find_video(database, id)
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
        alert = visible(id, who)
        if video := find_video(database, id):
            if withheld(video, alert, who):
                raise Forbidden(_UNMASKED)
            with suppress(FileNotFoundError):
                return FileResponse(
                    video.path,
                    media_type="video/mp4",
                    headers={"Cache-Control": "no-store"},
                    stat_result=video.path.stat(),
                )
        raise NotFound(get_clip(id, who).detail or "the video is no longer on the server's disk")

    @router.put("/{id}/protected", summary="Keep an alert, its picture and its video for good")
    def protect_alert(id: str, who: Reviewer) -> StoredAlert:
        return protect(id, who, True)

    @router.delete("/{id}/protected", summary="Let retention delete an alert again")
    def unprotect_alert(id: str, who: Reviewer) -> StoredAlert:
        return protect(id, who, False)

    return router
