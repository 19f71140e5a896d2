import csv
import json
import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.audit import audit
from oddframe.models.datasets.reading import read_dataset, survey
from oddframe.service.cli.main import app
from oddframe.service.evidence.export import export_alerts
from oddframe.service.store.media import MediaFile, note
from oddframe.service.store.videos import find_video
from oddframe.service.store.window import to_us
from support.api import at, event
from support.media import moving_pictures, write_video
from support.review import judge


def judged(api, n, value, *, start_s=None, step=None, closed=True, note_text="", **fields):
    """An alert of a second, with a video from a second before it to a second after."""
    start_s, database = 100 * n if start_s is None else start_s, api.role.database
    sent = event(f"{n}", closed=closed, start=at(start_s), **fields)
    ended = sent.alert.model_copy(update={"end": at(start_s + 1) if closed else None})
    api.role.alerts.record([sent.model_copy(update={"alert": ended})])

    def attach(db):
        ((number,),) = db.execute("SELECT number FROM alerts WHERE id = ?", [f"{n}"])
        file = MediaFile(number, "clip", 0, 1)
        path = file.under(database.path.parent)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_video(path, moving_pictures(30, 64, 48, step or n + 1))
        note(db, file, (to_us(at(start_s - 1)), to_us(at(start_s + 2))))

    database.write(attach)
    judge(api, f"{n}", value, note=note_text)


def table(folder):
    with (folder / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["alert"]: row for row in csv.DictReader(file)}


def test_the_export_of_a_running_service_is_a_sound_data_set_with_a_lasting_split(api, tmp_path):
    saw = [{"class": "person", "track": 3, "box": [0.0, 0.1, 0.5, 1.0], "fixed": False}]
    for n in range(8):
        judged(api, n, "real" if n % 2 else "false_alarm", objects=saw)
    command = ["export", str(tmp_path / "one"), "--data-dir", str(tmp_path / "data")]
    assert CliRunner().invoke(app, command).exit_code == 0

    assert json.loads(table(tmp_path / "one")["0"]["objects"]) == saw
    dataset = survey(tmp_path / "one")
    assert len(audit(dataset)) == 8
    assert (dataset.findings.errors, dataset.findings.warnings) == ([], [])
    videos = read_dataset(tmp_path / "one")
    assert {(e.label, e.start_s, e.end_s) for v in videos for e in v.events} == {("fight", 1, 2)}
    assert [(v.camera, bool(v.events)) for v in videos if v.split == "test"] == [
        ("yard", False),
        ("yard", True),
    ]

    api.http.delete("/api/v1/alerts/0/verdict")
    judge(api, "7", "false_alarm")
    judged(api, 8, "real", start_s=710)
    judged(api, 9, "real", camera="door")
    export_alerts(tmp_path / "data", tmp_path / "two", ["yard"])
    before, after = (
        {id: r["split"] for id, r in table(tmp_path / f).items()} for f in ("one", "two")
    )
    del before["0"]
    assert after == before | {"8": "test"}


def test_users_text_stays_text_and_what_cannot_be_used_is_counted(api, tmp_path):
    judged(api, 0, "real", label="=1+1", note_text='\t@SUM(A1);=2\n"é"')
    judged(api, 1, "real", label="No")
    judged(api, 2, "false_alarm", step=1)
    judged(api, 3, "real", closed=False)
    judged(api, 4, "real", kind="tamper")
    for n in (5, 6):
        judged(api, n, "real")
    find_video(api.role.database, "5").path.unlink()
    find_video(api.role.database, "6").path.write_bytes(b"not a video")

    _, left_out, _ = export_alerts(tmp_path / "data", tmp_path / "set")
    rows = table(tmp_path / "set")
    assert {id: row["label"] for id, row in rows.items()} == {"0": "'=1+1", "1": "event"}
    assert rows["0"]["note"] == "'@SUM(A1);'=2 \"é\""
    assert list(left_out.values()) == [1] * 4
    assert len(read_dataset(tmp_path / "set")) == len(list(tmp_path.glob("set/*/*"))) == 2


def test_a_refusal_names_the_cause_and_touches_nothing(api, tmp_path):
    data, out = tmp_path / "data", tmp_path / "set"
    with pytest.raises(UserError, match="--data-dir"):
        export_alerts(tmp_path / "typo", out)
    with pytest.raises(UserError, match="Judge some first"):
        export_alerts(data, out)
    judged(api, 0, "real")
    with pytest.raises(UserError, match="Try yard"):
        export_alerts(data, out, ["yrad"])
    with pytest.raises(UserError, match="already there"):
        export_alerts(data, data)
    with closing(sqlite3.connect(data / "oddframe.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="Upgrade"):
        export_alerts(data, out)
    assert list(tmp_path.iterdir()) == [data]
