"""Frigate's and go2rtc's configs, and the config that `oddframe import` prints."""

import random
import subprocess
import sys

import pytest
import yaml

from oddframe.models.core.errors import UserError
from oddframe.service.cli.importing import print_cameras
from oddframe.service.config.camera import check_camera_id
from oddframe.service.config.loading import load_settings
from oddframe.service.importing.files import read_cameras
from oddframe.service.importing.printing import CameraConfig
from oddframe.service.importing.proposal import Proposal, with_ids
from support.service import oddframe

FRIGATE = """
mqtt: {host: broker.test, password: '{FRIGATE_MQTT}'}
birdseye: {}
environment_vars: {FRIGATE_USER: viewer}
detect: {width: 1280, height: 720, fps: 5}
objects: {track: [person, car, dog, package]}
motion: {mask: '0,0,0.3,0,0.3,0.05,0,0.05'}
camera_groups: {outside: {cameras: [drive, porch]}}
go2rtc:
  streams:
    drive: rtsp://admin:hunter2@drive.test/main
    drive_sub:
      - ffmpeg:drive_sub#audio=opus
      - rtsp://admin:hunter2%40@drive.test/sub#backchannel=0
    bell: ring:?token=hunter2
cameras:
  drive:
    ffmpeg:
      inputs:
        - {path: 'rtsp://127.0.0.1:8554/drive', roles: [record]}
        - {path: 'rtsp://127.0.0.1:8554/drive_sub?video', roles: [detect]}
    zones:
      gate: {coordinates: '0,720,640,360,1280,720', inertia: 3}
      steps:
        coordinates: ['0.1,0.5', '0.4,0.5', '0.4,1']
        loitering_time: 30
        objects: [person, package]
      knot: {coordinates: '0,0,1,1,1,0,0,1'}
    review: {alerts: {required_zones: gate}}
    objects: {filters: {car: {mask: '0,0,1,0,1,0.2'}}}
  porch: &porch
    friendly_name: The porch
    ffmpeg:
      inputs: [{path: 'rtsp://{FRIGATE_USER}:{FRIGATE_PASS}@porch.test/live'}]
    detect: {width: 640, height: 360}
    motion:
      mask:
        clock: {coordinates: '0,0,320,0,320,36'}
        tree: {coordinates: '0,0,1,0,1,1', enabled: false}
  shed:
    <<: *porch
    friendly_name:
    ffmpeg: {inputs: [{path: 'rtsp://admin:hunter2@/#?%41{{x}}@shed.test/live'}]}
  old: {<<: *porch, enabled: False}
  bell: {ffmpeg: {inputs: [{path: 'rtsp://localhost:8554/bell'}]}}
  usb: {ffmpeg: {inputs: [{path: /dev/video0}]}}
"""


def read(text, name="config.yml"):
    imported = read_cameras(text.encode(), name)
    return {each.id: each for each in imported.cameras}, "\n".join(imported.notes)


def test_frigate_s_zones_masks_and_alerts_are_carried_over():
    cameras, _ = read(FRIGATE)

    assert cameras["drive"].settings == {
        "group": "outside",
        "ignore_zones": [[[0, 0], [0.3, 0], [0.3, 0.05], [0, 0.05]]],
        "zones": {
            "gate": [[0, 1], [0.5, 0.5], [1, 1]],
            "steps": [[0.1, 0.5], [0.4, 0.5], [0.4, 1]],
        },
        "rules": {
            "gate": {"object": ["person", "vehicle"], "zone": "gate"},
            "steps-loitering": {"object": ["person"], "zone": "steps", "for_s": 30},
        },
    }
    assert cameras["shed"].settings == {"ignore_zones": [[[0, 0], [0.5, 0], [0.5, 0.1]]]}


def test_frigate_s_addresses_are_the_cameras_own(monkeypatch):
    monkeypatch.setenv("FRIGATE_PASS", "of the server")
    cameras, _ = read(FRIGATE, "config.yml.bak")
    porch = cameras["porch"]

    assert cameras["drive"].source().target == "rtsp://admin:hunter2%40@drive.test/sub"
    assert cameras["shed"].password == "hunter2@/#?%41{x}"
    assert (porch.name, porch.variables) == ("The porch", ("FRIGATE_PASS",))
    typed = porch.filled({"FRIGATE_PASS": "a/b"})
    assert typed.source().target == "rtsp://viewer:a%2Fb@porch.test/live"
    assert cameras["bell"].url == "rtsp://localhost:8554/bell"
    assert "files and devices" in cameras["usb"].problem


def test_all_else_in_frigate_s_config_is_listed():
    cameras, notes = read(FRIGATE)
    own = "\n".join(cameras["drive"].notes)

    for part in ("knot is left out: its sides cross", "gate.inertia", "objects.filters.car.mask"):
        assert part in own
    assert "no rule for package in the zone steps" in own
    assert "backchannel" in own
    assert "tree is left out" in cameras["porch"].notes[0]
    assert "`ring:`" in cameras["bell"].notes[0]
    assert notes.splitlines() == [
        "the camera old is left out, as it is disabled",
        "no camera detects on these streams of go2rtc: drive",
        "not carried over: mqtt, detect.fps",
    ]


def test_pixels_are_not_guessed_without_a_size():
    cameras, _ = read(FRIGATE.replace("width: 1280, height: 720, ", ""))

    assert list(cameras["drive"].settings["zones"]) == ["steps"]
    assert any("add the camera's `detect.width`" in note for note in cameras["drive"].notes)


def test_go2rtc_s_streams():
    cameras, notes = read("""
        api: {password: hunter2}
        env: {HOST: hall.test}
        streams:
          door_h264: ffmpeg:door#video=h264
          door: rtsp://door.test/main
          door_sub: [onvif://door.test, "ffmpeg:rtsp://door.test/sub#video=h264"]
          unifi: rtspx://unifi.test:7441/aB3dE9fGh2K1xYz0
          hall: rtsp://${NAME:admin}:${PASS}@${HOST}/live
          copy: ffmpeg:hall#video=mjpeg
          script: exec:cat /etc/passwd hunter2
          film: ffmpeg:/etc/passwd
          circle: rtsp://127.0.0.1:8554/circle
          hash: rtsp://admin:123#hunter2@cut.test/1
          empty:
    """)

    assert {id: each.url for id, each in cameras.items() if not each.problem} == {
        "door": "rtsp://door.test/sub",
        "unifi": "rtsps://unifi.test:7441/aB3dE9fGh2K1xYz0",
        "hall": "rtsp://hall.test/live",
    }
    assert (cameras["hall"].username, cameras["hall"].variables) == ("admin", ("PASS",))
    assert (
        "`exec:` source cannot be read; add its restream, rtsp://HOST:8554/script"
        in cameras["script"].problem
    )
    assert "hunter2" not in repr(cameras) + notes
    assert notes.splitlines() == [
        "`streams.copy` has the source of `streams.hall`",
        "`streams.door_h264` has the source of `streams.door`",
        "`streams.door` is left out for its sub-stream",
        "not carried over: api",
    ]


def multiplied(first):
    levels = (f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(4))
    return f"a0: &a0 {first}\n{''.join(levels)}streams: {{}}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cameras: {door: {url: 'rtsp://a.test'}}", "oddframe's own"),
        ("streams:\n\tdoor: rtsp://a:hunter2@b", "config.yml:2: .*tab"),
        ("streams: &loop {door: *loop}", "16 levels"),
        (multiplied(list(range(10))), "100000 values"),
        (multiplied("x" * 50_000), "100000 values"),
    ],
    ids=range(5),
)
def test_a_bad_config_is_refused(text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


def test_a_value_of_the_wrong_kind_never_crashes():
    dice = random.Random(3)
    for _ in range(60):
        config = yaml.load(FRIGATE, yaml.CSafeLoader)
        for _ in range(4):
            parent, key = config, dice.choice(["cameras", "cameras", *config])
            while isinstance(child := parent[key], dict | list) and child and dice.random() < 0.85:
                parent, key = (
                    child,
                    dice.choice(list(child if isinstance(child, dict) else range(len(child)))),
                )
            parent[key] = dice.choice([None, "", "x", "-1", [], [[1]], {"a": {}}, [{"a": 1}]])
        try:
            CameraConfig(with_ids(read_cameras(yaml.dump(config).encode(), "a.yml").cameras))
        except UserError as error:
            assert "hunter2" not in str(error)


def test_the_printed_config_means_the_same_and_holds_no_secret(tmp_path):
    dice = random.Random(5)

    def odd():
        return "".join(dice.choices(["${HOME}", "$", *"a1 #:'\"{}é-Ж&*!"], k=4)).strip() or "x"

    urls = ["rtsp://h/1", "http://h/v?user=a&pwd=hunter2&x=hunter2", "rtsps://h/hunter2Xq9zK3mB7a"]
    cameras = with_ids(
        [Proposal(odd(), dice.choice(urls), "no", f"hunter2{odd()}") for _ in range(60)], ["A"]
    )
    config = CameraConfig(cameras)
    (tmp_path / "site.yml").write_text(config.text, encoding="utf-8")
    values = {name: each.value for name, each in config.variables.items()}
    loaded = load_settings(tmp_path / "site.yml", values).cameras

    assert "hunter2" not in config.text
    assert len({check_camera_id(each.id).lower() for each in cameras} - {"a"}) == 60
    for each in cameras:
        assert loaded[each.id].source() == each.source()
        assert (loaded[each.id].name or each.id) == each.name


def test_the_command_s_output_passes_check(tmp_path):
    (tmp_path / "frigate.yml").write_text(FRIGATE)

    result = oddframe("import", "frigate.yml", "--env-file", "site.env", cwd=tmp_path)
    (tmp_path / "site.yml").write_text(result.stdout)
    check = 'set -a; . ./site.env; FRIGATE_PASS=x "$0" -m oddframe.service.cli.main check site.yml'
    checked = subprocess.run(
        ["sh", "-c", check, sys.executable], cwd=tmp_path, capture_output=True, text=True
    )

    assert result.returncode == 1
    assert "left out: usb" in result.stderr
    assert "set FRIGATE_PASS to" in result.stderr
    assert "hunter2" not in result.stdout + result.stderr
    assert (tmp_path / "site.env").stat().st_mode & 0o777 == 0o600
    assert "4 cameras" in checked.stdout, checked.stderr


def test_the_env_file_is_replaced_only_if_nothing_is_lost(tmp_path):
    path = tmp_path / "site.env"
    door, yard = (Proposal(name, f"rtsp://{name}.test/1", "a", name) for name in ("door", "yard"))

    print_cameras([door], path)
    print_cameras([door, yard], path)
    with pytest.raises(UserError, match="holds other values"):
        print_cameras([yard], path)
    with pytest.raises(UserError, match="No such file"):
        print_cameras([yard], tmp_path / "missing/site.env")

    assert path.read_text() == "DOOR_PASSWORD=door\nYARD_PASSWORD=yard\n"
