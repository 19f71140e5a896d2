"""On a real, small tmpfs, mounted in a private namespace in which the test runs again."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from support.api import at, event, receive, running_api, score
from support.programs import wait_for

JPEG = b"\xff\xd8" + bytes(40_000)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    assert shutil.disk_usage(disk).free == 0


def test_alerts_go_out_on_a_full_disk_and_all_recovers(tmp_path, request):
    if "SMALL_DISK" in os.environ:
        return on_a_small_disk(Path(os.environ["SMALL_DISK"]))
    script = 'mount -t tmpfs -o size=16m none "$SMALL_DISK" && exec "$@"'
    mounted = ["unshare", "-Urm", "sh", "-c", script, "sh"]
    options = {"env": os.environ | {"SMALL_DISK": str(tmp_path)}, "capture_output": True}
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], **options).returncode:
        pytest.skip("needs Linux user namespaces, to mount a small tmpfs")

    again = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(request.path)]
    result = subprocess.run([*mounted, *again], text=True, timeout=300, **options)

    assert result.returncode == 0, result.stdout


def on_a_small_disk(disk):
    now = datetime.now(UTC)
    with running_api(disk / "data") as api, api.websocket("alerts") as alerts:
        api.commit(event("old", jpeg=JPEG, start=at(0)), event("newer", jpeg=JPEG, start=at(1)))
        receive(alerts, 2)

        fill(disk)
        api.commit(event("next", jpeg=JPEG, start=at(2)))
        assert receive(alerts)[0]["id"] == "next"
        assert api.get("/api/v1/alerts/old")["snapshot_status"] == "deleted"

        # Whatever filled the disk goes on taking all that is released.
        for number in range(150):
            fill(disk)
            api.commit(event(f"a{number}", jpeg=JPEG * 5, start=at(10 + number)))
            [message] = receive(alerts)
            assert (message["id"], message["snapshot_status"]) == (f"a{number}", "failed")
            assert (message["clip_status"], message["clip_url"]) == ("failed", None)
        assert "disk is full" in api.get("/api/v1/alerts/a0/clip")["detail"]
        assert api.metric("disk_full") == 1
        assert "is full" in api.get("/readyz")["problems"][0]

        with api.websocket("scores") as scores:
            api.bus.streams.put_scores([score(now)])
            assert receive(scores)[0]["camera"] == "yard"
        assert api.metric("score_history_dropped_total", cause="disk") == 1

    fill(disk)
    with running_api(disk / "data") as api:
        api.commit(event("after-restart"))
        assert len(api.everything("/api/v1/alerts")) == 154

        (disk / "filler").unlink()
        wait_for(lambda: api.metric("disk_full") == 0)
        api.commit(event("recovered", jpeg=JPEG))
        api.bus.streams.put_scores([score(now)])
        assert api.http.get("/api/v1/alerts/recovered/snapshot.jpg").content == JPEG
        wait_for(lambda: api.http.get("/api/v1/cameras/yard/scores").json().get("items"))
        wait_for(lambda: api.get("/readyz")["problems"] == [])
