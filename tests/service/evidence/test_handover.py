"""The download that holds an incident."""

import hashlib
import io
import random
import re
import subprocess
from contextlib import contextmanager
from datetime import datetime
from html import unescape
from urllib.parse import unquote
from zipfile import ZipFile

import pytest

from oddframe.service.bus.requests import VideoAnswer
from oddframe.service.config.camera import Camera
from oddframe.service.evidence.names import content_disposition, file_stem
from support.api import AUTH, NOON, at, event, running_api
from support.evidence import BOTTOM_LEFT
from support.review import judge
from support.search import WHITE

ALERT = "/api/v1/alerts/a"
# Longer than the chunks in which the zip is sent.
VIDEO = random.Random(0).randbytes(700_000)
MARKUP = '<img src=x onerror="alert(1)">{{ 7 * 7 }}&amp;</td>'


@contextmanager
def incident(folder, camera, settings=(), **alert):
    cameras = {"yard": Camera(id="yard", url="demo:", **camera)}
    with running_api(folder / "data", cameras=cameras, **dict(settings)) as api:
        api.commit(event("a", **{"closed": True, "jpeg": WHITE, **alert}))
        yield api


def film(api):
    [owed] = api.role.evidence.videos.owed()
    answer = VideoAnswer(start_s=at(-5).timestamp(), end_s=at(14).timestamp())
    api.role.evidence.videos.save(owed, answer, VIDEO)


def name_of(reply):
    return unquote(reply.headers["Content-Disposition"].rpartition("''")[2])


def download(api, who=AUTH, **query):
    """The zip's name, and its files by their suffix."""
    reply = api.ask("GET", f"{ALERT}/handover.zip", who, params=query)
    assert reply.status_code == 200, reply.text
    archive = ZipFile(io.BytesIO(reply.content))
    stem = name_of(reply).removesuffix(".zip")
    return stem, {name.removeprefix(stem): archive.read(name) for name in archive.namelist()}


def test_it_holds_video_picture_and_page_whose_checksums_verify(tmp_path):
    with incident(tmp_path, {"name": "Tor Süd", "timezone": "Europe/Berlin"}) as api:
        film(api)
        judge(api, "a", "real", note="police called")
        stem, files = download(api, api.token("ann"))
        singly = [name_of(api.http.get(f"{ALERT}/{end}")) for end in ("clip.mp4", "snapshot.jpg")]
        [logged] = api.everything("/api/v1/audit", who="ann")

    assert stem == "Tor-Süd_2026-05-04_14-00-00+0200"
    assert singly == [f"{stem}.mp4", f"{stem}.jpg"]
    assert list(files) == [".mp4", ".jpg", ".html", ".sha256"]
    assert (files[".mp4"], files[".jpg"]) == (VIDEO, WHITE)
    assert (logged["action"], logged["subject"]) == ("alert.handover", "a")
    page = re.sub("<.*?>", "", files[".html"].decode())
    sums = [hashlib.sha256(each).hexdigest() for each in (VIDEO, WHITE)]
    times = ["2026-05-04 14:00:00 (UTC+02:00)", "2026-05-04 12:00:09 UTC"]
    for fact in ("Tor Süd", "Real, by root", "police called", "by ann", *times, *sums):
        assert fact in page

    def check():
        command = ["sha256sum", "-c", f"{stem}.sha256"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)

    for suffix, content in files.items():
        (tmp_path / f"{stem}{suffix}").write_bytes(content)
    assert (check().returncode, len(check().stdout.splitlines())) == (0, 3)
    (tmp_path / f"{stem}.html").write_bytes(files[".html"].replace(b"Real", b"False"))
    assert check().returncode == 1


@pytest.mark.parametrize(
    ("camera", "site", "time"),
    [
        ("Asia/Tokyo", "America/New_York", "21-00-00+0900"),
        (None, "America/New_York", "08-00-00-0400"),
        (None, None, "17-30-00+0530"),
    ],
)
def test_local_time_is_the_cameras_or_the_sites_or_else_the_viewers(tmp_path, camera, site, time):
    with incident(tmp_path, {"timezone": camera}, {"timezone": site}) as api:
        # Chromium still gives this zone its old name.
        assert download(api, timezone="Asia/Calcutta")[0] == f"yard_2026-05-04_{time}"
        assert api.http.get(f"{ALERT}/handover.zip?timezone=Mars").status_code == 422


def test_users_text_stays_text(tmp_path):
    with incident(tmp_path, {"name": MARKUP}, label=MARKUP, reason=MARKUP, jpeg=None) as api:
        judge(api, "a", note=MARKUP)
        page = download(api)[1][".html"].decode()

    assert "<img" not in page
    # The camera's name is there twice.
    assert unescape(page).count(MARKUP) == 5


def test_the_page_says_what_is_missing_and_a_later_mask_holds(tmp_path):
    with incident(tmp_path, {}) as api:
        assert b"the video is not ready yet" in download(api)[1][".html"]
        film(api)
        masks = {"privacy_masks": [BOTTOM_LEFT]}
        api.http.patch("/api/v1/cameras/yard/tuning", json=masks).raise_for_status()

        _, guards = download(api, api.token("guard"))
        assert list(guards) == [".jpg", ".html", ".sha256"]
        assert b"only an admin can see it" in guards[".html"]
        assert guards[".jpg"] == api.http.get(f"{ALERT}/snapshot.jpg").content != WHITE

        _, admins = download(api)
        assert admins[".mp4"] == VIDEO
        assert b"does not hide" in admins[".html"]


def test_any_cameras_name_gives_a_plain_file_name_and_header():
    rng = random.Random(0)
    for _ in range(300):
        name = "".join(rng.choices('aZ9é門 ./\\:*?"<>|%;\r\n\0\u202e🙂', k=rng.randrange(90)))
        stem = file_stem(name, NOON)
        assert re.fullmatch(r"\w[\w-]*_2026-05-04_12-00-00\+0000", stem)
        assert len(stem.encode()) < 100
        header = content_disposition("inline", stem)
        assert re.fullmatch(r"inline; filename=\"[\w+-]+\"; \S+''[\w%-]+", header, re.ASCII)


def test_the_hour_that_comes_twice_gives_two_names():
    first, second = (datetime.fromisoformat(f"2026-10-25T02:30+0{n}:00") for n in (2, 1))
    assert file_stem("yard", first) != file_stem("yard", second)
