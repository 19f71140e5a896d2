"""How the commands find the service, and what they say when it will not do."""

import os

import pytest
from fastapi import FastAPI, Request
from fastapi.responses import RedirectResponse

from oddframe.models.core.errors import UserError
from oddframe.service.bus.messages import DetectorReport, InferenceReport
from oddframe.service.cli.remote import deploy, rollback
from oddframe.service.config.camera import Camera
from support.api import TOKENS, running_api, serving
from support.checkpoints import head_checkpoint


@pytest.fixture
def api(tmp_path, monkeypatch):
    """On the port and with the token that a `serve` in this folder would have."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("ODDFRAME_")]:
        monkeypatch.delenv(name)
    head_checkpoint(tmp_path / "fights")
    cameras = {id: Camera(id=id, url="demo:") for id in ("door", "yard")}
    with running_api(tmp_path / "oddframe-data", cameras=cameras) as api:
        (tmp_path / "oddframe-data" / "token").write_text(f"{TOKENS.admin}\n")
        monkeypatch.setenv("ODDFRAME_PORT", str(api.port))
        yield api


def test_mistakes_are_named_and_change_nothing(api, tmp_path, monkeypatch):
    for cause, attempt in {
        "did you mean yard": lambda: deploy("fights", ["door", "yart"]),
        "neither a folder here nor": lambda: deploy("figths", ["door"]),
        "has no manifest.json": lambda: deploy("oddframe-data", ["door"]),
        "a checkpoint's name": lambda: deploy("fights", ["door"], name="a/b"),
        "no token in": lambda: deploy("fights", ["door"], data_dir=tmp_path / "other"),
        "with no login": lambda: deploy("fights", ["door"], server=f"me:pw@127.0.0.1:{api.port}"),
        # The same service, by a name that does not show it to be this machine.
        "is not for": lambda: deploy("fights", ["door"], server=f"127.1:{api.port}"),
        "no deployment left": lambda: rollback(["door"]),
    }.items():
        with pytest.raises(UserError, match=cause):
            attempt()
    monkeypatch.setenv("ODDFRAME_TOKEN", "wrong")
    with pytest.raises(UserError, match="refused the token from ODDFRAME_TOKEN"):
        deploy("fights", ["door"])

    assert api.everything("/api/v1/checkpoints") == []


def test_it_fails_unless_inference_runs_it(api):
    with pytest.raises(UserError, match=r"door: the change is saved, but inference(?s:.*)yard:"):
        deploy("fights", ["door, yard"], wait=0.01)

    refused = DetectorReport(name="fights@1", status="unavailable", detail="no such luck")
    heard = api.role.directory.get("door").camera.deployed
    api.bus.streams.put_reports(
        [InferenceReport(camera="door", detectors=(refused,), deployed=heard)]
    )
    with pytest.raises(UserError, match=r"fights@1 was refused.*no such luck"):
        deploy("fights@1", ["door"])

    rollback(["door"], ["yard"], wait=0)
    assert not any(camera.deployed for camera in api.role.cameras())


def test_the_token_follows_no_redirect_and_takes_no_proxy(api, monkeypatch):
    app, paths = FastAPI(), []

    @app.get("/{path:path}")
    def redirect(request: Request):
        paths.append(request.url.path)
        return RedirectResponse("/elsewhere")

    with serving(app) as (_, port):
        with pytest.raises(UserError, match="redirects to '/elsewhere'"):
            deploy("fights", ["door"], server=f"http://127.0.0.1:{port}/api/v1/")
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("no_proxy", "")
        deploy("fights", ["door"], wait=0)

    assert paths == ["/api/v1/cameras"]
