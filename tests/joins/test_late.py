from streamcot.joins import late
from streamcot.joins.late import Entry, Late, LateQueue


def labels(positions, label="a"):
    return [Late(n, Entry(n, (0, n), (1, -1, 0.5), 0, 7), label, n % 2 == 0, False) for n in positions]


def drained(queue, count):
    taken = []
    while queue:
        taken += queue.front(count)
        queue.pop()
    return taken


def test_labels_come_out_whole_in_their_records_order_and_a_correction_stays_last():
    queue = LateQueue([])
    for some in (labels([9, 2, 5]), labels([5, 1], True), labels([3], 1.5)):
        queue.add(some)
    expected = labels([1], True) + labels([2]) + labels([3], 1.5) + labels([5]) + labels([5], True) + labels([9])
    assert drained(LateQueue(list(queue.chunks)), 4) == expected == drained(queue, 2)


def test_past_its_bytes_it_drops_the_oldest_but_not_those_being_read(monkeypatch):
    monkeypatch.setattr(late, "QUEUE_BYTES", 3000)
    queue = LateQueue([])
    dropped = [queue.add(labels(range(first, first + 10))) for first in range(0, 50, 10)]
    assert dropped == [0, 0, 0, 10, 10] and queue.crowded
    assert [label.key for label in drained(queue, 10)] == [*range(10), *range(30, 50)]
    assert not queue.crowded
