import random
from collections import Counter

import msgspec
import pytest

from tests import streams
from tests.labelling.rig import DAY, Rig


def plain(count, per_day=1000, first=0):
    return [{"id": n, "time": n * DAY / per_day, "views": {"v": [n % 7]}} for n in range(first, first + count)]


@pytest.mark.parametrize(
    ("budget", "due"),
    [({"ask_share": 0.03}, 150), ({"ask_per_day": 20}, 100), ({"ask_share": 0.01, "ask_per_day": 20}, 50)],
)
def test_the_budget_is_spent_and_never_passed(tmp_path, budget, due):
    queries = Rig(tmp_path, **budget).feed(plain(5000)).queries
    assert due - 3 <= len({query.id for query in queries}) == len(queries) <= due
    assert sum(query.audit for query in queries) == pytest.approx(due / 10, abs=1)


def test_a_pause_brings_no_flood(tmp_path):
    rig = Rig(tmp_path, ask_per_day=20).feed(plain(1000))
    before = len(rig.queries)
    assert len(rig.feed(plain(1000, first=100_000)).queries) - before <= 2 * 20 + 2


def test_batches_and_restarts_change_nothing_and_labelled_records_are_left_alone(tmp_path):
    events = streams.events(400, share=0.08)
    whole = Rig(tmp_path / "whole", ask_share=0.1).feed(events)
    cut = Rig(tmp_path / "cut", ask_share=0.1).feed(events, 9, restarts=(10, 30))
    assert len(whole.queries) > 35 and (cut.queries, cut.served) == (whole.queries, whole.served)
    assert not {q.id for q in whole.queries} & {event["id"] for event in events if {"views", "label"} <= event.keys()}


def test_it_asks_at_the_border_and_about_a_new_kind_but_audits_anywhere(tmp_path):
    draw, events = random.Random(0), []
    for n in range(2500):
        x, new = draw.uniform(-1, 1), n > 1500 and n % 25 == 0
        views = {name: [x + draw.gauss(0, 0.1), 3 * new + draw.gauss(0, 0.3)] for name in "ab"}
        events.append({"id": [n, round(x, 3), int(new)], "views": views, "label": x > 0 if n < 40 else None})
    queries = Rig(tmp_path, ask_share=0.04, audit_share=0.3).feed(events).queries
    near = Counter((query.audit, abs(query.id[1]) < 0.3) for query in queries if not query.id[2])
    assert near[False, True] > near[False, False] and near[True, True] < near[True, False]
    assert min(query.id[0] for query in queries if query.id[2] and not query.audit) < 1800


def test_a_query_with_a_label_is_its_answer_and_an_audit_is_known_without_its_mark(tmp_path):
    rig = Rig(tmp_path, learns=False, ask_share=0.1, audit_share=0.5).feed(plain(200))
    rig.restart()
    asked = list(rig.queries)
    rig.feed([msgspec.to_builtins(query) | {"label": "a", "audit": None} for query in asked])
    assert [(at, audit) for _, at, *_, audit in rig.learned] == [(query.id, query.audit) for query in asked]
    assert {query.audit for query in asked} == {True, False}


def test_one_view_never_disagrees(tmp_path):
    draw = random.Random(0)
    events = [
        {"id": n, "views": {"v": [x := draw.gauss(0, 1)]}, "label": x + draw.gauss(0, 2) > 0 if n % 8 == 0 else None}
        for n in range(600)
    ]
    reasons = {query.reason for query in Rig(tmp_path, ask_share=0.2).feed(events).queries}
    assert "doubt" in reasons and "disagreement" not in reasons
