from concurrent.futures import ThreadPoolExecutor

import pytest

from oddframe.models.core.errors import UserError
from oddframe.service.config.settings import Settings
from oddframe.service.config.tokens import load_tokens


def test_roles_that_start_together_generate_one_private_token(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        [tokens] = set(pool.map(load_tokens, [Settings(data_dir=tmp_path)] * 8))

    assert (tmp_path / "token").read_text().strip() == tokens.admin != tokens.metrics
    assert {(tmp_path / name).stat().st_mode & 0o777 for name in ("token", "metrics-token")} == {
        0o600
    }
    assert tokens.admin not in repr(tokens)
    assert load_tokens(Settings(data_dir=tmp_path / "other")).admin != tokens.admin


def test_given_tokens_are_not_written_down(tmp_path):
    (tmp_path / "m").write_text("\ufefffrom-a-file\r\n")

    tokens = load_tokens(
        Settings(data_dir=tmp_path, token="given", metrics_token_file=tmp_path / "m")
    )

    assert (tokens.admin, tokens.metrics) == ("given", "from-a-file")
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_an_empty_token_file_never_means_no_token(tmp_path):
    (tmp_path / "token").write_text("\n")

    with pytest.raises(UserError, match="token is empty"):
        load_tokens(Settings(data_dir=tmp_path))


def test_the_metrics_token_cannot_be_the_admin_token():
    with pytest.raises(UserError, match="metrics_token equals token"):
        load_tokens(Settings(token="same", metrics_token="same"))
