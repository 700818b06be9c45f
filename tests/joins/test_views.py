import json

import numpy as np

from streamcot.events.batch import PLACE
from streamcot.events.decoder import Decoder
from streamcot.joins.views import Deadline, Lookup, Part, merged
from streamcot.settings.fields import Fields


def part(key, offset, time):
    return Part(key, offset, time, 10, None)


def test_a_record_takes_the_oldest_message_with_its_id_within_the_wait():
    lookup = Lookup(5)
    lookup.add(parts := [part(7, 0, 0), part(7, 1, 20), part(8, 2, 20), part(7, 3, 21)])
    for expected in (parts[1], parts[3]):
        assert lookup.find(part(7, 0, 22)) == expected
        lookup.remove(expected)
    assert lookup.find(part(7, 0, 22)) is None
    assert (lookup.oldest, lookup.bytes) == (0, 20)


def test_messages_without_views_leave_only_as_the_mark_passes_them():
    lookup = Lookup(5)
    lookup.add([part(1, 0, 0), stray := part(None, 1, 0), part(2, 2, 9)])
    assert lookup.expire() == [] and lookup.oldest == 0
    lookup.for_records.times.extend([6, 6, 6])
    assert lookup.expire() == [stray] and (lookup.oldest, lookup.unmatched) == (2, 1)


def test_a_lone_time_from_the_future_ends_no_wait():
    deadline = Deadline(5)
    deadline.times.extend([1, 1, 1e9])
    assert not deadline.has_passed(part(1, 0, 0))


def test_the_clock_ends_a_wait_only_once_the_other_partition_is_read():
    deadline, early, late = Deadline(5), part(1, 9, 0), part(2, 10, 0)
    for now, end in ((0, 10), (4, 20)):
        deadline.tick(now, end, 100)
        deadline.other_reached(100)
    assert not deadline.has_passed(early)
    deadline.tick(5, 20, 200)
    deadline.other_reached(199)
    assert not deadline.has_passed(early)
    deadline.other_reached(200)
    assert deadline.has_passed(early) and not deadline.has_passed(late)


def decoded(view, events):
    places = np.array([(0, offset) for offset in events], PLACE)
    return Decoder(Fields(views={view: "v"})).decode([json.dumps(e).encode() for e in events.values()], places)


def test_views_go_to_their_records_rows_and_not_to_another_id():
    leading = decoded("a", {offset: {"id": offset, "v": [offset, 0]} for offset in range(4)})
    other = decoded(
        "b", {1: {"id": 1, "v": [1, 1], "label": "x"}, 2: {"id": 9, "v": [9, 9]}, 3: {"id": 3, "v": [3, 3]}}
    )
    batch = merged(leading, [other], leading.places.tolist())
    view = batch.records.views["2:b"]
    assert view.present.tolist() == [False, True, False, True] and view.values[:, 0].tolist() == [1, 3]
    assert [(label.label, label.after) for label in batch.labels] == [("x", 2)]
