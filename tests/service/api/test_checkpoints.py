import shutil
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from oddframe.models.checkpoints.checkpoint import (
    MAX_ARCHIVE_BYTES,
    MAX_CHECKPOINT_BYTES,
    PRECOMPUTED,
    CheckpointBundle,
)
from oddframe.service.bus.messages import DetectorReport, InferenceReport, IngestReport
from oddframe.service.bus.requests import CheckpointRequest
from oddframe.service.config.camera import Camera
from support.api import running_api
from support.checkpoints import head_checkpoint, scene_checkpoint
from support.programs import wait_for

CHECKPOINTS, YARD = "/api/v1/checkpoints", "/api/v1/cameras/yard"
CAMERAS = {"yard": Camera(id="yard", url="demo:")}


def upload(api, archive, name="fights"):
    content = archive if isinstance(archive, bytes) else CheckpointBundle.read(archive).zip()
    return api.http.post(CHECKPOINTS, params={"name": name}, content=content)


def deploy(api, id, **fields):
    return api.http.post(f"{CHECKPOINTS}/{id}/deploy", json={"cameras": ["yard"], **fields})


def deployed(api):
    return [(each["checkpoint"], each["shadow"]) for each in api.get(YARD)["deployed"]]


def zipped(files):
    with ZipFile(archive := BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as file:
        for name, content in files.items():
            file.writestr(name, content)
    return archive.getvalue()


def test_versions_add_up_and_a_number_is_never_used_again(api, tmp_path):
    first, second = (head_checkpoint(tmp_path / label, label=label) for label in "ab")
    by_hand = shutil.make_archive(tmp_path / "hand", "zip", tmp_path, "a")

    replies = [upload(api, first), upload(api, (tmp_path / by_hand).read_bytes())]
    replies.append(upload(api, second, "Fights"))

    assert [(reply.status_code, reply.json()["id"]) for reply in replies] == [
        (201, "fights@1"),
        (200, "fights@1"),
        (201, "fights@2"),
    ]
    assert [each["manifest"]["label"] for each in api.everything(CHECKPOINTS, limit=1)] == [
        "a",
        "b",
    ]
    assert api.get(f"{CHECKPOINTS}/fights")["version"] == 2
    assert api.http.delete(f"{CHECKPOINTS}/fights").status_code == 422
    assert api.http.delete(f"{CHECKPOINTS}/fights@2").status_code == 204
    assert len(list(tmp_path.glob("checkpoints/*"))) == 1
    assert upload(api, second).json()["id"] == "fights@3"


def test_what_cannot_run_is_refused_with_the_cause_and_not_kept(api, tmp_path):
    good = CheckpointBundle.read(head_checkpoint(tmp_path / "good"))
    features = {"name": PRECOMPUTED, "fingerprint": ""}
    wrong = {"hidden.weight": np.zeros((3, 3), np.float32)}
    for cause, archive in [
        ("damaged", CheckpointBundle(good.manifest, good.weights[:-1]).zip()),
        ("non-causal", head_checkpoint(tmp_path / "a", causal=False)),
        ("precomputed", head_checkpoint(tmp_path / "b", backbone=features)),
        ("unknown method", head_checkpoint(tmp_path / "c", method="guess")),
        ("weights", head_checkpoint(tmp_path / "d", wrong)),
        ("not what `scene` learns", scene_checkpoint(tmp_path / "e", wrong)),
        ("Upgrade", head_checkpoint(tmp_path / "f", format=99)),
        ("backbone", head_checkpoint(tmp_path / "g", backbone=None)),
        ("label", head_checkpoint(tmp_path / "h", label="x" * 201)),
        ("fights", CheckpointBundle(b"[" * 100_000, good.weights).zip()),
        ("zip archive cannot be read", good.zip()[:-30]),
        ("zip archive cannot be read", b""),
        ("0 files called weights", zipped({"manifest.json": good.manifest})),
        ("2 files called manifest", zipped({"a/manifest.json": b"", "b/manifest.json": b""})),
        (
            "over the limit",
            zipped({"manifest.json": b"", "weights.safetensors": bytes(MAX_CHECKPOINT_BYTES + 1)}),
        ),
    ]:
        reply = upload(api, archive)
        assert (reply.status_code, cause in reply.text) == (422, True), reply.text
        assert "/tmp" not in reply.text
    for name in ("../up", "", ".hidden", "a@1", "a\n", "x" * 65):
        assert upload(api, good.zip(), name).status_code == 422
    assert upload(api, bytes(MAX_ARCHIVE_BYTES + 1)).status_code == 413
    assert api.http.post(f"{CHECKPOINTS}/a/deploy", content=bytes(1 << 20)).status_code == 413

    assert api.everything(CHECKPOINTS) == list(tmp_path.glob("checkpoints/*")) == []


def test_another_backbone_is_refused_once_a_worker_has_named_its_own(api, tmp_path):
    upload(api, folder := head_checkpoint(tmp_path / "a"))
    api.bus.streams.put_reports([InferenceReport(camera="yard", detectors=(), backbone="other")])
    wait_for(api.role.health.inference)

    for reply in (upload(api, folder, "again"), deploy(api, "fights")):
        assert (reply.status_code, "another backbone" in reply.text) == (422, True)
    assert deployed(api) == []


def test_shadow_promotion_and_rollback_on_a_config_camera_survive_a_restart(tmp_path):
    with running_api(tmp_path, cameras=CAMERAS) as api:
        for label in "ab":
            upload(api, head_checkpoint(tmp_path / label, label=label))
        assert deploy(api, "fights", cameras=["yard", "yart"]).status_code == 404
        assert (deploy(api, "fights", replaces="nothing").status_code, deployed(api)) == (422, [])
        deploy(api, "fights@1", replaces="events")
        deploy(api, "fights@2", shadow=True)
        assert deploy(api, "fights@2").json()["cameras"] == ["yard"]

    with running_api(tmp_path, cameras=CAMERAS) as api:
        [sent] = next(c for c in wait_for(api.bus.cameras) if c.id == "yard").deployed
        assert (sent.checkpoint, sent.replaces) == ("fights@2", "events")
        api.http.post(f"{YARD}/rollback")
        assert deployed(api) == [("fights@1", False), ("fights@2", True)]
        assert api.http.delete(f"{CHECKPOINTS}/fights@2").status_code == 409

        api.http.delete(f"{YARD}/checkpoints/fights@2")
        assert api.http.delete(f"{CHECKPOINTS}/fights@2").status_code == 204
        assert deployed(api) == [("fights@1", False)]
        assert api.http.post(f"{YARD}/rollback").json()["deployed"] == []
        assert api.http.post(f"{YARD}/rollback").status_code == 409
        wait_for(lambda: not any(camera.deployed for camera in api.bus.cameras()))


def test_a_stored_copy_that_is_damaged_is_never_sent_and_an_upload_mends_it(api, tmp_path):
    upload(api, folder := head_checkpoint(tmp_path / "a"))
    deploy(api, "fights")
    [stored] = tmp_path.glob("checkpoints/*")
    stored.write_bytes(stored.read_bytes()[1:])
    request = CheckpointRequest(digest=stored.stem)
    api.bus.requests.ask(CheckpointRequest, [request])

    wait_for(lambda: "upload it again" in api.get(YARD)["deployed"][0]["detail"])
    assert api.bus.requests.answers([request])[0] is None

    upload(api, folder)
    assert CheckpointBundle.unzip(
        wait_for(lambda: api.bus.requests.answers([request])[0])
    ) == CheckpointBundle.read(folder)


def test_shadow_scores_are_marked_and_do_not_make_a_camera_look_watched(api):
    report = InferenceReport(
        camera="yard", detectors=(DetectorReport(name="scene", status="running", shadow=True),)
    )
    api.bus.streams.put_reports([IngestReport(camera="yard", status="online"), report])
    api.bus.streams.put_scores([api.clock.score(shadow=True)])

    [stored] = wait_for(lambda: api.get(f"{YARD}/scores")["items"])
    wait_for(lambda: api.get(YARD)["detector_reports"])

    labels = {"camera": "yard", "detector": "scene"}
    assert (stored["shadow"], api.get(YARD)["status"]) == (True, "connecting")
    assert (api.metric("score", **labels), api.metric("shadow_score", **labels)) == (None, 0.25)
