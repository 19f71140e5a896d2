import sqlite3
import time
from contextlib import closing

import pytest

from oddframe.models.core.errors import UserError
from oddframe.service.bus.messages import TrackPoint
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.settings import Settings
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.cameras import CameraStore
from oddframe.service.store.database import MIGRATIONS, Database
from oddframe.service.store.scores import ScoreStore
from oddframe.service.store.window import Window
from support.api import event


def cameras_of(database):
    return CameraRegistry(Settings(), CameraStore(database), time.time)


def test_only_the_owner_can_read_passwords_and_a_removed_one_is_gone(tmp_path):
    with closing(Database(tmp_path)) as database:
        cameras_of(database).add(
            "yard", {"url": "rtsp://127.0.0.1/a", "username": "a", "password": "hunter2"}
        )
        assert any(b"hunter2" in path.read_bytes() for path in tmp_path.glob("oddframe.db*"))
        modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.glob("oddframe.db*")}
        cameras_of(database).remove("yard")

    assert modes == {"oddframe.db": 0o600, "oddframe.db-wal": 0o600, "oddframe.db-shm": 0o600}
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.glob("oddframe.db*"))


def test_a_migration_keeps_the_data_and_an_older_program_then_refuses_the_file(tmp_path):
    with closing(Database(tmp_path)) as database:
        cameras_of(database).add("yard", {"url": "demo:"})
    with closing(Database(tmp_path, (*MIGRATIONS, "CREATE TABLE later (a)"))) as database:
        assert CameraStore(database).records()["yard"].settings == {"url": "demo:"}
    before = database.path.read_bytes()

    with pytest.raises(UserError, match=r"newer.*upgrade"):
        Database(tmp_path)
    assert database.path.read_bytes() == before


def test_a_migration_that_fails_leaves_nothing_behind(tmp_path):
    with pytest.raises(UserError):
        Database(tmp_path, (*MIGRATIONS, "CREATE TABLE later (a); nonsense"))

    with closing(Database(tmp_path)) as database, database.read() as db:
        assert not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'later'").fetchall()


def test_a_damaged_file_is_refused_and_kept(tmp_path):
    (tmp_path / "oddframe.db").write_bytes(b"holiday photos" * 100)

    with pytest.raises(UserError, match=r"oddframe\.db.*move it away"):
        Database(tmp_path)
    assert (tmp_path / "oddframe.db").read_bytes() == b"holiday photos" * 100


def test_another_programs_database_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "oddframe.db")) as other:
        other.execute("CREATE TABLE recipes (name)")

    with pytest.raises(UserError, match="another program"):
        Database(tmp_path)


@pytest.mark.parametrize("version", [1, 4, 5])
def test_an_alert_of_a_released_format_has_no_objects_and_can_go_on_with_some(tmp_path, version):
    body = event("a").alert.model_dump_json(exclude={"objects", "unchecked"})
    insert = (
        "INSERT INTO alerts (id, camera, kind, state, start_us, snapshot, body) "
        "VALUES ('a', 'yard', 'anomaly', 'open', 0, 'none', ?)"
    )
    with closing(Database(tmp_path, MIGRATIONS[:version])) as database:
        database.write(lambda db: db.execute(insert, [body]))

    with closing(Database(tmp_path)) as database:
        alerts, point = AlertStore(database), TrackPoint(400, 7, "bicycle", (0.1, 0.2, 0.3, 0.4))
        old = alerts.get("a")
        assert (old.label, old.objects, old.unchecked, alerts.points(old)) == (
            "fight",
            (),
            False,
            [],
        )
        alerts.record([event("a", 1).model_copy(update={"points": (point,)})])
        assert alerts.points(old) == [point]


def test_scores_and_controls_of_the_first_format_are_kept(tmp_path):
    with closing(Database(tmp_path, MIGRATIONS[:1])) as database:
        for row in (
            "series VALUES (1, 'yard', 'scene')",
            "labels VALUES (1, 'fight')",
            "scores VALUES (1, 0, 400000, 0.25, 0.5, 0, 1, 1)",
            """controls VALUES ('yard', '{"learning":"frozen","reset_at_s":0.0,"masks":[]}')""",
        ):
            database.write(lambda db, row=row: db.execute(f"INSERT INTO {row}"))

    with closing(Database(tmp_path)) as database:
        [score], _ = ScoreStore(database).page("yard", None, Window(10, None, None, None, True))
        assert CameraStore(database).records()["yard"].settings["learning"] == "frozen"
    assert (score.score, score.learning, score.shadow, score.label) == (0.25, True, False, "fight")
