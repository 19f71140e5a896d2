import logging

import pytest

from oddframe.service.runtime.logs import RedactingFormatter


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("login p@ss word failed", "login *** failed"),
        ("open 'rtsp://u:un/kn@own@h:554/a'", "open 'rtsp://***@h:554/a'"),
        ("GET /ws?token=abc&after=3", "GET /ws?token=***&after=3"),
        ("camera 1 at http://h:80/a", "camera 1 at http://h:80/a"),
    ],
)
def test_secrets_are_hidden_in_messages_and_tracebacks(text, expected):
    error = ValueError(text)
    record = logging.LogRecord("x", logging.INFO, "", 0, "%s", (text,), (ValueError, error, None))

    lines = RedactingFormatter(lambda: ["p@ss", "p@ss word", "1", ""]).format(record).splitlines()

    assert [line.endswith(" " + expected) for line in lines] == [True, True]
