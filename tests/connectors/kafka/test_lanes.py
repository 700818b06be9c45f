from hypothesis import given, settings
from hypothesis import strategies as st
from streamcot_connectors.kafka.client import Message
from streamcot_connectors.kafka.lanes import Lane, release


def log_of(number, times):
    return [Message("topic", number, offset, time, None, b"") for offset, time in enumerate(times)]


def drain(logs, data):
    """Fetch in random pieces, the first log as labels, and list all that is released."""
    lanes, released = [Lane(number, number == 0, 0, len(log)) for number, log in enumerate(logs)], []
    while any(lane.behind or lane.held for lane in lanes):
        if behind := [lane for lane in lanes if lane.behind]:
            lane = data.draw(st.sampled_from(behind))
            lane.add(logs[lane.number][lane.position : lane.position + data.draw(st.integers(1, 4))])
        messages, places = release(lanes, labels_wanted=True, limit=3)
        assert places.tolist() == [(message.partition, message.offset) for message in messages]
        released += messages
        assert [lane.mark for lane in lanes] == [sum(m.partition == lane.number for m in released) for lane in lanes]
    return released


TIMES = st.lists(st.lists(st.integers(0, 30), max_size=10), min_size=2, max_size=4)


@settings(derandomize=True, deadline=None)
@given(TIMES, st.data())
def test_every_message_is_released_in_its_lanes_order_whatever_the_times(times, data):
    logs = [log_of(number, lane) for number, lane in enumerate(times)]
    released = drain(logs, data)
    assert [[m for m in released if m.partition == number] for number in range(len(logs))] == logs


@settings(derandomize=True, deadline=None)
@given(TIMES, st.data())
def test_a_label_comes_after_earlier_records_and_before_later_ones(times, data):
    released = drain([log_of(number, sorted(lane)) for number, lane in enumerate(times)], data)
    for row, label in enumerate(released):
        if label.partition == 0:
            assert all(m.time <= label.time for m in released[:row])
            assert all(m.time >= label.time for m in released[row:])


def test_unwanted_labels_wait_until_the_records_have_caught_up():
    labels, records = Lane(0, True, 0, 1), Lane(1, False, 0, 2)
    label, (first, second) = log_of(0, [0]), log_of(1, [5, 6])
    labels.add(label)
    records.add([first])
    assert release([labels, records], labels_wanted=False, limit=9)[0] == [first]
    records.add([second])
    assert release([labels, records], labels_wanted=False, limit=9)[0] == [second]
    assert release([labels, records], labels_wanted=False, limit=9)[0] == label


def test_a_long_backlog_is_released_in_pieces():
    lane = Lane(0, False, 0, 10)
    lane.add(log_of(0, range(10)))
    assert [len(release([lane], True, limit=4)[0]) for _ in range(3)] == [4, 4, 2]
