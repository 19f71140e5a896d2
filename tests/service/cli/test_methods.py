"""`oddframe methods`."""

import json

from typer.testing import CliRunner

from oddframe.models.core.errors import UserError
from oddframe.models.training.overview import CARDS, cards_text, method_names
from oddframe.service.cli.main import app


def methods(*words):
    return CliRunner().invoke(app, ["methods", *words])


def test_every_method_is_listed_with_its_labels_and_its_delay():
    listed = {each["name"]: each for each in json.loads(methods("--json").stdout)}

    assert list(listed) == method_names()
    assert all(each["source"] for each in listed.values())
    assert [name for name, each in listed.items() if each["delay_s"]] == ["ssmtl"]
    assert (listed["ssmtl"]["delay_s"], listed["mcr-offline"]["delay_s"]) == (0.3, None)
    assert [listed[name]["labels"][:4] for name in ("scene", "pca", "mil")] == ["none"] * 2 + [
        "even"
    ]
    rows = methods().stdout.splitlines()[1 : len(listed) + 1]
    assert [row.split()[0] for row in rows] == list(listed)


def test_the_descriptions_that_need_no_torch_are_the_networks_own():
    assert CARDS.read_text() == cards_text(), "run python -m oddframe.models.training.overview"


def test_each_network_states_its_departures_from_its_paper():
    listed = json.loads(methods("--json").stdout)

    networks = [each for each in listed if each["labels"] == "none: normal footage"]
    assert len(networks) >= 18
    assert [each["name"] for each in networks if "Departures" not in each["about"]] == []


def test_one_method_is_described_however_it_is_typed():
    assert "--variant objects=" in methods("SSMTL").stdout
    assert "Hasan" in methods("Conv_AE").stdout
    assert isinstance(methods("convae").exception, UserError)
