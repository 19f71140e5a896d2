"""A round that does not recover says why, and its cluster is still audited."""

import json
from types import SimpleNamespace

import httpx
import pytest

from support import faults
from support.faults import Drill, Outcome
from support.programs import wait_for

LOST_DASH = ("door", 0.4)


class FakeNode:
    """A running process with these readiness problems and these alerts."""

    def __init__(self, name, problems=(), alerts=()):
        self.name, self.log, self._problems, self._alerts = name, "", problems, alerts
        self.link = SimpleNamespace(carried_bytes=0)
        self.process = SimpleNamespace(poll=lambda: None)

    def get(self, path):
        body, status = {"items": list(self._alerts), "next": None}, 200
        if path == "/readyz":
            body, status = {"problems": self._problems}, 503 if self._problems else 200
        return httpx.Response(status, json=body, request=httpx.Request("GET", path))

    def wait_until(self, path, timeout_s):
        wait_for(lambda: self.get(path).is_success, timeout_s)


@pytest.mark.parametrize(
    ("problems", "awaited"),
    [
        (["the backbone is loading"], ["/readyz of inference0", "the backbone is loading"]),
        ([], ["for scores of yard"]),
    ],
)
def test_it_names_the_faults_and_the_wait_and_audits(tmp_path, monkeypatch, problems, awaited):
    for name in ("RECOVERY_S", "CLIP_S", "_SPREAD_S"):
        monkeypatch.setattr(faults, name, 0.05)
    monkeypatch.setattr(faults, "audit_states", lambda cluster: (1, []))
    cluster = SimpleNamespace(
        api=FakeNode("api"),
        workers=[FakeNode("inference0", problems)],
        replicas=lambda role: [],
        redis=SimpleNamespace(client=SimpleNamespace(flushall=lambda: None)),
        cameras={"door": None, "yard": None},
        first_dash_s={"door": 0},
        disk=tmp_path / "disk",
        witness=SimpleNamespace(
            scored_after=lambda camera, since_s: since_s + 1 if camera == "door" else None,
            offered={"a": LOST_DASH},
            alarming=[LOST_DASH],
            messages=[],
        ),
    )

    Drill(cluster, 0, outcome := Outcome()).run([["empty redis"]] * 2)

    [problem] = outcome.problems["never_recovered"]
    assert all(words in problem for words in ["round 1 (empty redis)", *awaited])
    assert outcome.faults.total() == len(outcome.problems["lost"]) == 1
    assert "empty redis" in json.loads((tmp_path / "seen.json").read_text())["faults"][0]


def test_stalled_clients_ask_for_a_stored_video():
    alerts = [{"clip_url": None}, {"clip_url": "/api/v1/alerts/a/clip.mp4"}]

    assert faults._stored_video(FakeNode("api", alerts=alerts)) == alerts[1]["clip_url"]
    assert faults._stored_video(FakeNode("api", alerts=alerts[:1])) is None


def test_only_a_disk_of_its_own_is_filled(tmp_path):
    # It does not exist, so that nothing is written even if the check is lost.
    drill = Drill(SimpleNamespace(disk=tmp_path / "absent"), 0, Outcome())

    with pytest.raises(RuntimeError, match="shared disk"):
        drill._fill("disk", None)
