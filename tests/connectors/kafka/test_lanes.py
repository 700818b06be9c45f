import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streamcot_connectors.kafka import lanes as module
from streamcot_connectors.kafka.client import Message
from streamcot_connectors.kafka.lanes import Lane, release


def log_of(number, times, value=b""):
    return [Message("topic", number, offset, time, None, value) for offset, time in enumerate(times)]


def holding(number, times, is_labels=False, unread=0, value=b""):
    lane = Lane(number, is_labels, 0, len(times) + unread)
    lane.add(log_of(number, times, value))
    return lane


def drain(logs, choose, size, limit=4):
    """Fetch in pieces, the first log as labels, and list all that is released."""
    lanes, released = [Lane(number, number == 0, 0, len(log)) for number, log in enumerate(logs)], []
    while any(lane.behind or lane.held for lane in lanes):
        if behind := [lane for lane in lanes if lane.behind]:
            lane = choose(behind)
            lane.add(logs[lane.number][lane.position : lane.position + size()])
        messages, places = release(lanes, limit)
        assert places.tolist() == [(message.partition, message.offset) for message in messages]
        released += messages
        assert [lane.mark for lane in lanes] == [sum(m.partition == lane.number for m in released) for lane in lanes]
    return released


def drain_at_random(logs, data):
    return drain(logs, lambda lanes: data.draw(st.sampled_from(lanes)), lambda: data.draw(st.integers(1, 4)))


def drain_one_by_one(logs):
    """As a client does, which hands over all of one partition first."""
    return drain(logs, lambda lanes: lanes[0], lambda: 50, limit=40)


TIMES = st.lists(st.lists(st.integers(-1, 30), max_size=10), min_size=2, max_size=4)


@settings(derandomize=True, deadline=None)
@given(TIMES, st.data())
def test_every_message_is_released_in_its_lanes_order_whatever_the_times(times, data):
    logs = [log_of(number, lane) for number, lane in enumerate(times)]
    released = drain_at_random(logs, data)
    assert [[m for m in released if m.partition == number] for number in range(len(logs))] == logs


@settings(derandomize=True, deadline=None)
@given(TIMES, st.data())
def test_lanes_come_out_in_the_order_of_time(times, data):
    released = drain_at_random([log_of(n, sorted(time + 1 for time in lane)) for n, lane in enumerate(times)], data)
    assert [message.time for message in released] == sorted(message.time for message in released)


def test_partitions_whose_messages_share_one_time_take_turns():
    released = drain_one_by_one([[], log_of(1, [7] * 200), log_of(2, [7] * 200)])
    assert all(8 <= sum(m.partition == 1 for m in released[at : at + 20]) <= 12 for at in range(0, 400, 20))


@pytest.mark.parametrize("lane", [0, 1])
@pytest.mark.parametrize("wrong", [[0], [20], [49], range(20, 35), range(0, 150, 3)])
def test_times_that_are_ahead_hold_back_nothing(lane, wrong):
    times = [list(range(0, 2000, 10)), list(range(5, 2000, 10))]
    for offset in wrong:
        times[lane][offset] += 1_800_000
    released = drain_one_by_one([log_of(0, times[0]), log_of(1, times[1])])
    slack = 16 if wrong == range(20, 35) else 2  # A run goes with the first sound time after it.
    assert all(abs(row // 2 - message.offset) <= slack for row, message in enumerate(released))


def test_a_lone_time_far_behind_pulls_nothing_forward():
    times = list(range(1000, 3000, 10))
    released = drain_one_by_one([[], log_of(1, [*times[:30], 0, *times[31:]]), log_of(2, times)])
    assert all(abs(row // 2 - message.offset) <= 1 for row, message in enumerate(released))


def test_a_fresh_record_does_not_wait_for_a_burst_of_labels_but_a_backlog_does():
    for in_order, expected in [(False, [0, 0, 1]), (True, [0, 0])]:
        lanes = [holding(0, range(100), is_labels=True, unread=1000), holding(1, [5000])]
        assert [message.partition for message in release(lanes, 8, in_order)[0]] == expected


def test_a_lane_that_has_stalled_is_not_waited_for():
    silent, lanes = Lane(0, False, 0, 5), [holding(1, [1, 2])]
    assert not release([silent, *lanes], 8)[0]
    silent.stalled = True
    assert len(release([silent, *lanes], 8)[0]) == 2


@pytest.mark.parametrize("count", [1, 2])
def test_a_batch_is_bounded_in_messages_and_in_bytes(monkeypatch, count):
    lanes = [holding(number, range(10 // count), value=bytes(800)) for number in range(count)]
    assert len(release(lanes, limit=4)[0]) == 4
    monkeypatch.setattr(module, "BATCH_BYTES", 2500)
    assert len(release(lanes, limit=4)[0]) == 2
    monkeypatch.setattr(module, "BATCH_BYTES", 1)
    assert len(release(lanes, limit=4)[0]) == 1
