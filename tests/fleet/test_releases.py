import random

import pytest

from streamcot.fleet import releases
from streamcot.fleet.releases import Assembler, Whole, pieces


def latest(log):
    assembler = Assembler()
    for _, value in log:
        assembler.add(value)
    return assembler.latest


@pytest.mark.parametrize("seed", range(20))
def test_the_last_whole_edition_outlasts_crashes_and_compaction(seed, monkeypatch):
    monkeypatch.setattr(releases, "PIECE_BYTES", 10)
    draw, log, whole = random.Random(seed), [], None
    for version in range(1, 30):
        new = Whole(version, 1 - whole.slot if whole else 0, draw.randbytes(draw.randint(1, 60)))
        messages = pieces(new)
        sent = draw.choice([len(messages), draw.randrange(len(messages))])
        log += messages[:sent]
        whole = new if sent == len(messages) else whole
        last = {key: number for number, (key, _) in enumerate(log)}
        log = [message for number, message in enumerate(log) if last[message[0]] == number or draw.random() < 0.3]
        assert latest(log) == whole


def test_strays_and_damaged_pieces_are_passed_over():
    good, [(key, value)] = Whole(1, 0, b"good"), pieces(Whole(2, 1, b"next"))
    assert latest([*pieces(good), (key, None), (key, b"hello"), (key, b"?" * 100), (key, value[:-1] + b"!")]) == good
