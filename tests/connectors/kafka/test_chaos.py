"""The chaos benchmark in short: `kill -9` at random moments and a broker restart, under load."""

import pytest

from benchmarks import chaos


@pytest.mark.parametrize(
    ("client", "delivery", "restarts", "apart"),
    [
        ("kafka-python", "exactly_once", 1, False),
        ("kafka-python", "at_least_once", 0, False),
        ("confluent", "exactly_once", 0, True),
    ],
)
def test_nothing_is_lost(broker, tmp_path, monkeypatch, client, delivery, restarts, apart):
    monkeypatch.setattr(chaos, "RATE", 100)  # Each restart then has less to learn again.
    found, _ = chaos.run(broker, tmp_path, client, delivery, kills=3, restarts=restarts, seed=1, apart=apart)
    assert found["labels"] > 0 and chaos.is_sound(found, delivery), found
