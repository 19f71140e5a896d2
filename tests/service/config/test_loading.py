import traceback
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from oddframe.models.checkpoints.checkpoint import Checkpoint, Manifest, save_checkpoint
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import DEFAULT_PROMPTS
from oddframe.models.core.types import State
from oddframe.service.config.loading import load_settings

DOOR = "cameras:\n  door:\n    url: rtsp://10.0.0.5/live\n    username: admin\n"
quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
passwords = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=1, max_size=8)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "site.yml"

    def load(text, environ=None, options=None, sources=()):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(path, environ or {}, options, sources)

    load.folder = path.parent
    return load


def password(settings):
    return settings.cameras["door"].password.get_secret_value()


def test_defaults_are_private():
    settings = load_settings(None, {})

    assert (settings.host, settings.port, settings.cameras) == ("127.0.0.1", 8000, {})


def test_an_option_beats_a_variable_beats_the_file(load):
    settings = load(
        "port: 1\nhost: file\ndevice: cpu\ntoken: from-file",
        {"ODDFRAME_PORT": "2", "ODDFRAME_HOST": "variable", "ODDFRAME_TOKEN_FILE": "/t"},
        {"port": 3, "host": None},
    )

    assert (settings.port, settings.host, settings.device) == (3, "variable", "cpu")
    assert (settings.token, settings.token_file) == (None, Path("/t"))


def test_a_camera_overrides_the_defaults(load):
    cameras = load("""
        x-login: &login {username: admin, password: shared}
        defaults:
          thresholds: {scene: 0.6, events: 0.7}
        cameras:
          short: rtsp://h/0
          own:
            <<: *login
            url: rtsp://h/1
            password: own
            detectors: scene, prompts
            prompts: smoke, or fire
            thresholds: {prompts: .9}
    """).cameras

    assert cameras["short"].prompts == DEFAULT_PROMPTS
    assert cameras["short"].thresholds == {"scene": 0.6, "events": 0.7}
    assert cameras["own"].source().target == "rtsp://admin:own@h/1"
    assert cameras["own"].detectors == ("scene", "prompts")
    assert cameras["own"].prompts == ("smoke, or fire",)
    assert cameras["own"].thresholds == {"scene": 0.6, "prompts": 0.9}


@pytest.mark.parametrize(
    "typed", ["0123", "1e5", "no", "0x1F", "1_000", "12:30", "1.10", "2024-01-02", "p@ss/#?%41 $x"]
)
def test_a_password_stays_the_text_typed(load, typed):
    assert password(load(f"{DOOR}    password: {typed}\n")) == typed


def test_an_id_stays_the_text_typed(load):
    text = "cameras:\n" + "".join(f"  {name}: rtsp://h/\n" for name in ("01", "1", "no", "null"))

    assert list(load(text).cameras) == ["01", "1", "no", "null"]


@quick
@given(passwords | st.sampled_from(["${OTHER}", "$${X}", "a: b", "null", "\\1", "'\""]))
def test_any_password_survives_the_environment(load, secret):
    assert password(load(DOOR + "    password: ${P}", {"P": secret, "OTHER": "no"})) == secret


@quick
@given(passwords.filter(lambda text: "${" not in text))
def test_any_password_survives_a_yaml_writer(load, secret):
    camera = {"url": "rtsp://h/", "username": "u", "password": secret}

    assert password(load(yaml.safe_dump({"cameras": {"door": camera}}))) == secret


@quick
@given(st.lists(st.sampled_from([*"!&*{}[]:,#'\"\\|>%@`?- \t", "qzq"]), max_size=6))
def test_no_error_shows_an_unquoted_password(load, pieces):
    typed = "".join(pieces) + "qzq"
    for text in (f"{DOOR}    password: {typed}\n", f"cameras: {{door: {{password: {typed}}}}}"):
        try:
            load(text)
        except UserError as error:
            assert "qzq" not in "".join(traceback.format_exception(error, limit=0))


def test_variables_have_defaults_and_an_escape(load):
    settings = load(DOOR + "    password: $${A}$$-${B:-b}-${C:-c}", {"C": "set"})

    assert password(settings) == "${A}$$-b-set"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_files_read_the_same(load, encoding):
    text = DOOR + "    name: Entrée\n"

    assert load(text.replace("\n", "\r\n").encode(encoding)) == load(text)


def test_paths_are_relative_to_the_file(load):
    (load.folder / "my video.mp4").touch()
    manifest = Manifest(method="scene", label="x", threshold=0.5, training_data="", command="")
    save_checkpoint(load.folder / "theft", Checkpoint(manifest, State()))

    settings = load("data_dir: d\ncameras:\n  a: {url: my video.mp4, detectors: [scene, theft]}")

    assert settings.data_dir == load.folder / "d"
    assert settings.cameras["a"].source().target == str(load.folder / "my video.mp4")
    assert settings.cameras["a"].detectors == ("scene", str(load.folder / "theft"))


def test_a_role_needs_only_its_own_files(load):
    text = "redis: redis://h\ncameras:\n  a: {url: absent.mp4, detectors: [models/absent]}"

    assert list(load(text, options={"role": "api"}).cameras) == ["a"]


def test_sources_take_the_free_numbers_and_the_defaults(load):
    text = "defaults: {detectors: [scene]}\ncameras: {cam2: 'demo:'}"

    cameras = load(text, sources=["rtsp://a/", "rtsp://b/"]).cameras

    assert {name: camera.view for name, camera in cameras.items()} == {
        "cam1": "rtsp://a/",
        "cam2": "demo:",
        "cam3": "rtsp://b/",
    }
    assert cameras["cam3"].detectors == ("scene",)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (DOOR + "    pasword: hunter2", "door.pasword: unknown key; did you mean password?"),
        (DOOR + "    password:hunter2\n    name: x", ":5: not valid YAML; check the indentation"),
        (DOOR + "    password: @hunter2", ":5: password: not valid YAML"),
        (DOOR + "    password: 'hunter2\n    name: x", ":5: password: not valid YAML"),
        (DOOR + "    password: *hunter2", "single quotes"),
        (DOOR + "    password: !hunter2", ":5: cameras.door.password: YAML reads a leading !"),
        (DOOR + "    password: &hunter2", "does not read this as text"),
        (DOOR + "    password: #hunter2", "does not read this as text"),
        (DOOR + "    password: {hunter2}", "does not read this as text"),
        (DOOR + "\tpassword: hunter2", ":5: password: not valid YAML; replace the tab"),
        (DOOR + "    password: ${UNSET}", "cameras.door.password: the variable UNSET is not set"),
        (DOOR + "  password: hunter2", ":5: cameras.password: belongs to a camera; indent"),
        (DOOR + "  door: rtsp://h/", ":5: cameras.door: also given on line 2"),
        (DOOR + "    detectors: [sceen]", "door.detectors.0: sceen is neither a detector nor"),
        (DOOR + "    detectors: [scene, scene]", "two detectors are called scene"),
        (DOOR + "    detectors: [./]", "is not a checkpoint"),
        (DOOR + "    detectors: []", "cameras.door.detectors: list at least one"),
        (DOOR + "    thresholds: {event: 0.5}", "did you mean events?"),
        (DOOR + "    thresholds:\n      scene: 0,7", ":6: cameras.door.thresholds.scene: expected"),
        (DOOR + "    thresholds: {scene: 70}", "less than or equal to 1"),
        (DOOR + "    thresholds: {scene: nan}", "thresholds.scene: input should be a finite"),
        (DOOR + "    origin: api", "cameras.door.origin: unknown key"),
        (DOOR + "---\n" + DOOR, "second document"),
        ("cameras:\n  door:\n    name: x", ":2: cameras.door.url: is missing"),
        ("cameras:\n  door: rtsp://u:hunter2/x@h/", "cameras.door.url: the URL is ambiguous"),
        ("cameras:\n  door: absent.mp4", "there is no file"),
        ("cameras:\n  rtsp://u:hunter2@h/:", ":2: cameras.…: a camera id is"),
        ("cameras:\n  front door: rtsp://h/", "cameras.front door: a camera id is"),
        ("cameras:\n  - rtsp://u:hunter2@h/", "cameras: expected a map by id"),
        (DOOR + "\xa0\xa0\xa0\xa0name: x", ":5: …: there are no-break spaces"),
        ("port:\xa080\n" + DOOR, "no-break spaces"),
        (f"```yaml\n{DOOR}```", "remove the ``` lines"),
        ("camera: {}", "did you mean cameras?"),
        ("port: eighty", ":1: port: expected a whole number"),
        ("role: api", "role: separate roles talk through Redis"),
        ("redis: redis://:hunter2/x@h", "redis: expected redis://"),
        ("token: hunter2 é", "token: a token travels in a header"),
        ("rtsp://u:hunter2@h/", "expected `key: value` lines"),
        ("name: é".encode("cp1252"), "save it as UTF-8"),
        pytest.param("a: " + "[" * 5000, "nested more than", id="deep"),
        ("a: &a [*a]", "levels"),
        pytest.param("#" * 2**21, "larger than 1 MB", id="large"),
    ],
)  # fmt: skip
def test_a_bad_file_is_named_with_key_and_remedy(load, text, expected):
    with pytest.raises(UserError) as failure:
        load(text)

    message = str(failure.value)
    assert message.startswith(str(load.folder / "site.yml"))
    assert expected in message
    assert "hunter2" not in "".join(traceback.format_exception(failure.value, limit=0))
    assert "\n" not in message


@pytest.mark.parametrize(
    ("environ", "options", "sources", "expected"),
    [
        ({"ODDFRAME_PORT": "x"}, {}, [], "^ODDFRAME_PORT: expected a whole number"),
        ({}, {"port": 70000}, [], "^--port: "),
        ({}, {"role": "worker"}, [], "^--role: .*'ingest'"),
        ({}, {}, ["demo:", "ftp://u:hunter2@h"], "^source 2: .*protocol"),
        ({}, {}, ["site.yml"], "put --config before it"),
    ],
)
def test_a_bad_variable_or_option_is_named(environ, options, sources, expected):
    with pytest.raises(UserError, match=expected):
        load_settings(None, environ, options, sources)
