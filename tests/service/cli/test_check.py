import pytest

from support.data import REPOSITORY
from support.service import oddframe


def test_the_summary_has_the_meaning_and_no_secret(tmp_path):
    (tmp_path / "site.yml").write_text("""
        token: secret-token
        redis: redis://:secret-redis@cache:6380/1
        cameras:
          door: {url: "rtsp://admin:secret-url@10.0.0.5/live", thresholds: {events: 0.8}}
          hall: {url: "demo:", name: "Caf\\u00e9"}
          yard: {url: "http://10.0.0.6/v?pwd=secret-query", username: u, password: "${YARD}"}
    """)

    result = oddframe(
        "check", "site.yml", cwd=tmp_path, YARD="secret-variable", PYTHONIOENCODING="ascii"
    )

    assert (result.returncode, result.stderr) == (0, "")
    for line in ("3 cameras", "redis://cache:6380/1", "10.0.0.5/live, with a login", "events 0.8"):
        assert line in result.stdout
    assert "secret" not in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["site.yml"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("prot: 80", "site.yml:1: prot: unknown key; did you mean port?"),
        ("backbone: ./absent", "site.yml: backbone: "),
        ("object_model: ./absent.onnx", "site.yml: object_model: "),
        ("token_file: absent", "site.yml: token_file: "),
    ],
)
def test_a_fault_is_one_line(tmp_path, text, expected):
    (tmp_path / "site.yml").write_text(text)

    result = oddframe("check", "site.yml", cwd=tmp_path, ODDFRAME_OBJECT_MODEL=None)

    assert (result.returncode, result.stdout) == (1, "")
    assert [expected in line for line in result.stderr.splitlines()] == [True]


def test_the_manuals_example_is_valid(tmp_path):
    manual = (REPOSITORY / "docs" / "configuration.md").read_text()
    (tmp_path / "site.yml").write_text(manual.split("```yaml\n")[1].split("```")[0])

    result = oddframe("check", "site.yml", cwd=tmp_path, DOOR_PASSWORD="x")

    assert "valid, with 3 cameras" in result.stdout, result.stderr


@pytest.mark.parametrize("command", ["check", "serve --config", "score --detector scene"])
def test_a_url_in_place_of_a_file_is_not_repeated(tmp_path, command):
    result = oddframe(*command.split(), "rtsp://admin:secret@127.0.0.1/live", cwd=tmp_path)

    assert result.returncode == 1
    assert "a URL, not a file" in result.stderr
    assert "secret" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("site.yml", b"", "is empty"),
        ("site.yml", b"# cameras:\n", "only comments"),
        ("labels.XLSX", b"PK\3\4\xff", 'is a workbook. Save it as "CSV UTF-8"'),
    ],
)
def test_a_file_that_holds_nothing_to_check_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)

    result = oddframe("check", name, cwd=tmp_path)

    assert result.returncode == 1
    assert cause in result.stderr
