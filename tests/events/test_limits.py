"""The limits in docs/events.md, at and just past their values."""

import pytest

from tests.events.decoded import decode, reasons


def nested(depth):
    return b'{"k":' * depth + b"1" + b"}" * depth


def with_view(text):
    return b'{"id": 1, "views": {"good": [1], "v": %b}}' % text


@pytest.mark.parametrize(
    ("make", "limit", "reason"),
    [
        (lambda n: b'{"id": 1, "label": 1}'.ljust(n), 16 * 2**20, "larger than 16 MiB"),
        (lambda n: with_view(b"[" + b"0," * (n - 1) + b"0]"), 65_536, "65,537 numbers; the limit is 65,536"),
        (lambda n: with_view(nested(n)), 32, "nested more than 32 deep"),
        (lambda n: {"id": 1, "views": {f"v{k}": [k] for k in range(n)}}, 32, "33 views; the limit is 32"),
        (lambda n: {"id": 1, "label": "x" * n}, 1000, "longer than 1,000 characters"),
        (lambda n: {"id": "x" * n, "label": 1}, 10_000, "longer than 10,000 characters"),
        (lambda n: {"id": 1, "label": n}, 2**63 - 1, "send it as a string"),
    ],
)
def test_a_limit(make, limit, reason):
    assert not decode([make(limit)]).rejects
    ((_, given),) = reasons(decode([make(limit + 1)]))
    assert reason in given


@pytest.mark.parametrize("template", [b'{"id": %b, "label": 1}', b'{"id": 1, "label": %b}', with_view(b"%b")])
def test_no_depth_overflows_the_stack(template):
    messages = [template % nested(depth) for depth in (*range(880, 1030, 3), 100_000)]
    assert len(decode(messages).rejects) == len(messages)


def test_a_reason_stays_short_and_printable():
    ((_, reason),) = reasons(decode([{"id": 1, "views": {"\x1b[2J" * 999: [1, "\n" * 9999 + "x"]}}]))
    assert len(reason) < 200 and reason.isprintable()
