"""The limits in docs/events.md, at and just past their values."""

import pytest

from tests.events.decoded import decode, reasons, view_of


def nested(depth):
    return b'{"k":' * depth + b"1" + b"}" * depth


def with_view(text):
    return b'{"id": 1, "views": {"good": [1], "v": %b}}' % text


@pytest.mark.parametrize(
    ("make", "limit", "reason"),
    [
        (lambda n: b'{"id": 1, "label": 1}'.ljust(n), 4 * 2**20, "larger than 4 MiB"),
        (lambda n: with_view(b"[" + b"0," * (n - 1) + b"0]"), 16_384, "16,385 numbers; the limit is 16,384"),
        (lambda n: {"id": 1, "views": {"v": dict.fromkeys(map(str, range(n)), 1)}}, 16_384, "more than 16,384 values"),
        (lambda n: {"id": 1, "views": {"v": {"k" * n: [1]}}}, 1000, "longer than 1,000 characters"),
        (lambda n: {"id": 1, "views": {"v" * n: [1]}}, 256, "longer than 256 characters"),
        (
            lambda n: {"id": 1, "views": {"a": [0] * 16_384, "b": [0] * 3000, "c": [0] * (n - 19_384)}},
            20_000,
            'view "c" takes the record past 20,000 values',
        ),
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


@pytest.mark.parametrize("wrap", [lambda text: text, lambda text: [text, None]])
def test_only_the_start_of_a_long_text_is_read(wrap):
    assert view_of(wrap("word " * 6000 + "late")) == {"text:v": {"word": 6000}}


def test_a_reason_stays_short_and_printable():
    ((_, reason),) = reasons(decode([{"id": 1, "views": {"\x1b[2J" * 999: [1, "\n" * 9999 + "x"]}}]))
    assert len(reason) < 200 and reason.isprintable()
