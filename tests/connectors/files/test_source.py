"""What holds for every format."""

import csv
import gzip
import io
import json
import os
import random
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamcot.errors import UserError
from tests.connectors.files.reading import opened, problems, read, rest
from tests.events.decoded import contents, decode, views

draw = random.Random(0)
EVENTS = [
    {
        "id": f"r{n}",
        "label": draw.choice([None, "ant", "bée"]),
        "views": {
            "text": f'a "red",\nshoe no. {n}',
            "image": None if n == 7 else [draw.random(), None if n == 9 else -draw.random()],
            "seller": {"age": draw.choice([None, 3, 4.5]), "country": draw.choice(["DE", "FR"])},
        },
    }
    for n in range(100)
]


def as_jsonl(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def as_csv(events):
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["id", "label", "text", "image_0", "image_1", "seller.age", "seller.country"])
    for event in events:
        words, image, seller = event["views"].values()
        writer.writerow([event["id"], event["label"], words, *(image or [None] * 2), *seller.values()])
    return text.getvalue().encode()


def as_parquet(rows):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), file, row_group_size=30)
    return file.getvalue()


FILES = {
    "a.jsonl": as_jsonl(EVENTS),
    "a.csv": as_csv(EVENTS),
    "nested.parquet": as_parquet(EVENTS),
    "columns.parquet": as_parquet([{"id": e["id"], "label": e["label"], **e["views"]} for e in EVENTS]),
}
FILES |= {f"{name}.gz": gzip.compress(content) for name, content in FILES.items() if name != "nested.parquet"}
CLEAN = contents([decode(EVENTS)])
each_format = pytest.mark.parametrize("name", FILES)


@each_format
@pytest.mark.parametrize("cut", [7, None])
def test_each_format_gives_the_same_events(saved, name, cut):
    assert contents(read(saved(FILES[name], name), cut)) == CLEAN


@each_format
def test_a_pipe_is_read_as_a_file_is(tmp_path, name):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=[FILES[name]], daemon=True)
    writer.start()
    assert contents(read(pipe)) == CLEAN


@each_format
def test_reading_goes_on_from_a_mark_even_if_the_file_has_moved(saved, name):
    with opened(saved(FILES[name], name), 33) as source:
        assert not source.start([]).resumed
        first, marks = source.poll(1), source.marks()
    with opened(saved(FILES[name], f"moved-{name}")) as source:
        assert source.start(marks).resumed
        assert contents([first, *rest(source)]) == CLEAN


@each_format
def test_records_are_read_again_for_late_labels_also_from_an_earlier_file(saved, name):
    with opened(saved(FILES[name], name)) as source:
        source.start([])
        wanted = np.concatenate([batch.places for batch in rest(source)])[[3, 7, 64, 99]]
        again, marks = source.reread(wanted), source.marks()
    with opened(saved(as_jsonl(EVENTS[50:]), "next.jsonl")) as source:
        assert not source.start(marks).resumed
        later = source.reread(wanted)
    expected = views(decode([EVENTS[n] for n in (3, 7, 64, 99)]).records)
    assert again.ids == later.ids == ["r3", "r7", "r64", "r99"]
    assert views(again.records) == views(later.records) == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: b"\n" + text.replace(b"\n", b"\n \n"),
        lambda text: text.rstrip(),
        lambda text: text.replace(b"\n{", b"\n\xef\xbb\xbf{"),
        lambda text: gzip.compress(text[:999]) + gzip.compress(text[999:]),
    ],
)
def test_json_lines_as_editors_save_them_and_cat_joins_them(saved, change):
    assert contents(read(saved(change(FILES["a.jsonl"]), "a.jsonl"))) == CLEAN


def test_a_bad_line_is_named_by_its_number(saved):
    lines = [as_jsonl(EVENTS[:1]), b"\n{oops\n", b"x" * 2**24 + b"xx\n", as_jsonl(EVENTS[1:2]), b'{"id": "r2", "vi']
    shown, ids = problems(saved(b"".join(lines), "a.jsonl"))
    assert ids == ["r0", "r1"]
    assert [text[:18] for text in shown] == [":3: not valid JSON", ":4: the message is", ":6: not valid JSON"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(EVENTS), "jq -c '.[]'"),
        (json.dumps(EVENTS[0], indent=2), "a JSON document"),
        (FILES["a.jsonl"].decode().encode("utf-16"), "save it as UTF-8"),
        (b"PK\x03\x04 and so on", "a workbook"),
        (FILES["a.jsonl.gz"][:-200], "cut short or damaged"),
        (FILES["nested.parquet"][:-200], "not a whole Parquet file"),
        ("", "holds no records or labels"),
        ("\n \n", "holds no records or labels"),
        ("id,x,label\n", "holds no records or labels"),
        ("just some words\n", "not JSON Lines, Parquet, or CSV"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(saved, content, message):
    with pytest.raises(UserError) as error:
        read(saved(content, "events"))
    assert message in str(error.value)


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"cannot read .*absent: No such file"):
        read(tmp_path / "absent")
