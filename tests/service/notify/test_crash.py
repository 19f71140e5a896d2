from support import escalating
from support.outage import drill
from support.receivers import BROKER_PASSWORD, SECRET


def test_an_outage_and_kill_9_lose_nothing_and_show_no_secret(tmp_path):
    results, said = drill(tmp_path, rounds=2, alerts_per_round=8)

    for owed, got in results.values():
        assert set(got) == set(owed)
        assert len(got) <= len(owed) + 2
    owed, got = results["hook"]
    assert all(got.index((id, "opened")) < got.index((id, "closed")) for id, _ in owed)
    assert "cannot notify hook" in said
    assert "cannot notify phone" in said
    for secret in ("hidden", SECRET[6:], BROKER_PASSWORD):
        assert secret not in said


def test_kill_9_loses_and_doubles_no_escalation(tmp_path):
    tallies = escalating.drill(tmp_path, kills=2, alerts_per_kill=6, seed=1)

    for tally in tallies.values():
        assert tally.owed >= 12
        assert (tally.lost, tally.doubled, tally.stray) == (0, 0, 0)
        assert tally.sent_again <= 2
