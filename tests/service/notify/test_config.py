import random
from datetime import UTC, datetime, timedelta

import pytest

from oddframe.models.core.errors import UserError
from oddframe.service.cli.check import check
from oddframe.service.config.loading import load_settings
from oddframe.service.config.schedule import DAYS, Period, parse_days, parse_time, schedule_of
from support.data import REPOSITORY
from support.receivers import SECRET

HOOK = f"webhook: http://127.0.0.1/hidden\n    secret: {SECRET}"
ZONED = f"{HOOK}\n    timezone: europe/berlin\n    schedule:"
WAITS = f"{HOOK}\n    acknowledge_within_s: 60\n    escalate_to:"


def load(tmp_path, text):
    (tmp_path / "site.yml").write_text(f"notifications:\n  guard:\n    {text}\n")
    return load_settings(tmp_path / "site.yml", {}).notifications["guard"]


@pytest.mark.parametrize(
    ("minutes", "spellings"),
    [
        (1320, ["22:00", "22", "2200", "22.00", "22h", "22h00", "10pm", "10 P.M.", "22:00:00"]),
        (390, ["6:30", "06:30", "0630", "630", "6.30am", "6h30"]),
        (0, ["0:00", "12am", "Midnight"]),
        (720, ["12", "12pm", "noon"]),
        (1440, ["24:00"]),
    ],
)
def test_times_as_people_type_them(minutes, spellings):
    assert {parse_time(each) for each in spellings} == {minutes}


@pytest.mark.parametrize("text", ["25:00", "24:01", "13pm", "6:5", "6.5", "10:60", "", "x", "22:"])
def test_what_is_no_time(text):
    with pytest.raises(ValueError, match="not a time"):
        parse_time(text)


@pytest.mark.parametrize(
    ("days", "spellings"),
    [
        ({0, 1, 2, 3, 4}, ["mon-fri", "Monday to Friday", "Mo \u2013 Fr", "weekdays", ["Mon-Fri"]]),
        ({5, 6}, ["weekend", ["Sat", "Sun"], "sat, sun", "Saturdays and Sundays", "Sat. Sun."]),
        ({4, 5, 6, 0}, ["fri-mon"]),
    ],
)
def test_days_as_people_type_them(days, spellings):
    assert {parse_days(each) for each in spellings} == {frozenset(days)}


def test_a_night_belongs_to_its_evening_and_follows_the_clocks(tmp_path):
    receiver = load(tmp_path, f"{ZONED}\n      days: sat\n      from: 22:00\n      to: 06:00")

    def hours(*saturday):
        start = datetime(*saturday, tzinfo=UTC)
        return [n for n in range(-48, 72) if receiver.on_duty(start + timedelta(hours=n))]

    assert hours(2026, 1, 10) == list(range(21, 29))
    assert hours(2026, 3, 28) == list(range(21, 28))
    assert hours(2026, 10, 24) == list(range(20, 29))


def test_a_receiver_has_the_sites_zone_unless_it_names_one(tmp_path):
    assert load(
        tmp_path, f"{HOOK}\n    schedule: {{days: sun}}\ntimezone: Asia/Tokyo"
    ).hours.endswith("(Asia/Tokyo)")
    assert load(tmp_path, f"{HOOK}\n    timezone: UTC\ntimezone: Asia/Tokyo").timezone == "UTC"


def test_a_period_covers_just_the_minutes_from_each_of_its_starts():
    rng, monday = random.Random(1), datetime(2026, 5, 4, tzinfo=UTC).timestamp()
    for _ in range(30):
        start, end = rng.sample(range(0, 1440, 30), 2)
        days = rng.sample(range(7), rng.randint(1, 7))
        times = {key: f"{n // 60:02}h{n % 60:02}" for key, n in (("from", start), ("to", end))}
        period = Period(days=[DAYS[day] for day in days], **times)
        steps, covers = range(0, (end - start) % 1440, 30), schedule_of([period], "UTC").covers

        assert {n for n in range(0, 10080, 30) if covers(monday + 60 * n)} == {
            (day * 1440 + start + step) % 10080 for day in days for step in steps
        }


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("mqtt:\xa0mqtt://127.0.0.1\n\n    topic: a", 5, "no-break spaces"),
        ("cameras: [door]", 2, "exactly one of"),
        ("url: http://127.0.0.1/hidden", 3, "write `webhook: URL`"),
        ("webhook: 127.0.0.1/hidden", 3, "expected http://HOST"),
        ("webhook: http://me:hidden/x@127.0.0.1/", 3, "percent-encode"),
        ("webhook: http://127.0.0.1/hidden", 2, "openssl rand"),
        ("webhook: http://127.0.0.1/\n    secret: hidden", 4, "24 to 64 bytes"),
        ("webhook: ${ABSENT}", 3, "ABSENT is not set"),
        ("apprise: hidden://hidden", 3, "not a URL that Apprise can use"),
        ("apprise: ntfy://127.0.0.1/hidden/other?mode=private", 3, "2 recipients"),
        ("mqtt: mqtt://127.0.0.1\n    password: hidden", 2, "no `username`"),
        ("mqtt: mqtt://127.0.0.1\n    topic: a/#", 4, "levels of letters"),
        ("mqtt: mqtts://127.0.0.1\n    ca_file: site.yml", 4, "no certificate"),
        ("mqtt: mqtt://127.0.0.1\n  other:\n    mqtt: mqtt://127.0.0.1", 4, "same broker"),
        (f"{HOOK}\n    topic: x", 5, "not for webhook"),
        (f"{HOOK}\n    kinds: [anomoly]", 5, "did you mean anomaly"),
        (f"{HOOK}\n    cameras: []", 5, "lets nothing through"),
        (f"{HOOK}\n    objects: [car]", 5, "write vehicle"),
        (f"{HOOK}\n    rules: intruder\n    kinds: offline", 6, "add rule to it"),
        (f"{HOOK}\n    repeats: 2", 5, "add `acknowledge_within_s"),
        (f"{HOOK}\n    acknowledge_within_s: nan", 5, "acknowledge_within_s"),
        (f"{WAITS} bos\n  boss:\n    {HOOK}", 6, "did you mean boss"),
        (f"{WAITS} guard", 6, "guard, guard is a circle"),
        (f"{WAITS} boss\n  boss:\n    {WAITS} guard", 6, "guard, boss, guard is a circle"),
        (f"{HOOK}\n    timezone: EST", 5, "IANA"),
        (f"{HOOK}\n    timezone: New York", 5, "America/New_York"),
        (f"{HOOK}\n    schedule: {{days: sun}}", 2, "needs a zone"),
        (f"{ZONED} 22:00-06:00", 6, "from: 22:00, to: 06:00"),
        (f"{ZONED}\n      timezone: UTC", 7, "beside `schedule:`"),
        (f"{ZONED}\n      - days: sun\n      - {{from: 9, to: 5}}", 8, "two ways"),
        (f"{ZONED} {{from: 10, to: 6am}}", 6, "two ways"),
        (f"{ZONED} {{from: 22:00}}", 6, "both"),
        (f"{ZONED} {{from: 10pm, to: 22:00}}", 6, "equals"),
        (f"{ZONED} {{days: []}}", 6, "not a day"),
    ],
)
def test_a_fault_has_its_line_and_remedy_and_no_secret(tmp_path, text, line, expected):
    with pytest.raises(UserError) as caught:
        load(tmp_path, text)

    problem = str(caught.value).partition(f"site.yml:{line}: ")[2]
    assert expected in problem, caught.value
    assert "hidden" not in problem


def test_check_explains_the_manuals_example_without_its_secrets(tmp_path, monkeypatch, capsys):
    example = (REPOSITORY / "docs" / "notifications.md").read_text().split("```yaml\n")[1]
    cameras = 'cameras: {yard: {url: "demo:", detectors: scene, shadow: events}}'
    (tmp_path / "site.yml").write_text(example.split("```")[0] + cameras)
    values = {"BOT_TOKEN": "123456789:hidden", "HOOK_SECRET": SECRET, "MQTT_PASSWORD": "hidden"}
    for name, value in values.items():
        monkeypatch.setenv(name, value)

    check(tmp_path / "site.yml")

    shown = capsys.readouterr().out
    assert "  shadow: events\n" in shown
    assert "notify guards: apprise, tgram\n" in shown
    assert "daily 18:00 to 07:00 the next day; Sat, Sun 00:00 to 24:00 (Europe/Berlin)" in shown
    assert "warning: front-door is not in this file" in shown
    assert "hidden" not in shown
    assert SECRET[6:] not in shown
